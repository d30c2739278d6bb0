/* Results are bit-identical for any number of threads, any executor and concurrent callers. */
#define _POSIX_C_SOURCE 200809L

#include "generate.h"
#include "harness.h"
#include "run_config.h"
#include "workload.h"

#include <fenv.h>
#include <pthread.h>

enum { POOL_THREADS = 5, CALLERS = 4 };

typedef struct pool {
    int max_tasks;
    bool backwards; /* Runs the tasks on the calling thread, last first. */
} pool;

typedef struct pool_task {
    void (*run)(void *argument, int index);
    void *argument;
} pool_task;

/* The caller's threads may be in any rounding mode. */
static void run_task(void *argument, int index)
{
    const pool_task *task = argument;
    fesetround(FE_DOWNWARD);
    task->run(task->argument, index);
    CHECK_EQUAL(fegetround(), FE_DOWNWARD);
}

static void pool_run(void *user, int count, void (*run)(void *argument, int index), void *argument)
{
    pool *self = user;
    REQUIRE(count <= POOL_THREADS);
    if (count > self->max_tasks)
        self->max_tasks = count;
    if (self->backwards) {
        while (count-- > 0)
            run(argument, count);
        return;
    }
    run_on_new_threads(NULL, count, run_task, &(pool_task){run, argument});
}

/* Runs random problems on `first`, again on each of `others`, and compares the bits. */
static void check_same_bits(conv_context *first, conv_context *const *others, int count,
                            int rounding)
{
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(60) && !test_failed(); i++) {
        problem p = (i % 3 ? generate_problem : generate_layer)(&random, 1e7);
        FOR_EACH_RUN_CONFIG (r, first) {
            if (!run_config_run(&r, &p))
                continue;
            guarded kept = guarded_copy(&p.output);
            for (int other = 0; other < count; other++) {
                run_config again = r;
                again.ctx = others[other];
                fesetround(rounding);
                CHECK(run_config_run(&again, &p) && guarded_equal(&p.output, &kept));
                CHECK_EQUAL(fegetround(), rounding);
                fesetround(FE_TONEAREST);
            }
            guarded_destroy(&kept);
        }
        problem_destroy(&p);
    }
}

TEST(threads_of_any_number_give_the_same_bits)
{
    conv_context *contexts[] = {test_context(1), test_context(2), test_context(7)};
    check_same_bits(contexts[0], contexts, COUNT_OF(contexts), FE_TONEAREST);
    for (int i = 0; i < COUNT_OF(contexts); i++)
        conv_context_destroy(contexts[i]);
}

/* A sum of negative zeros shows whether padding is skipped (-0) or multiplied (+0). */
TEST(threads_of_any_number_skip_the_same_padding)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU partitions a layer by its thread count");
        return;
    }
    const problem_shape shape = {.form = WEIGHTS_FULL,
                                 .channels = 48,
                                 .height = 12,
                                 .width = 20,
                                 .filters = 128,
                                 .kernel_height = 3,
                                 .kernel_width = 3};
    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    desc.window.dilation_y = 7;
    rng random = {test_seed()};
    problem p = problem_create(&random, shape, &desc);
    problem_add_bias(&p, &random);
    tensor_fill(&p.weights.view, &random, 1, 2);
    for (int64_t k = 0; k < shape.filters; k++)
        tensor_store(&p.bias.view, 0, 0, 0, k, -0.0);
    for (int64_t c = 0; c < shape.channels; c++)
        for (int64_t i = 0; i < shape.height * shape.width; i++)
            tensor_store(&p.input.view, 0, c, i / shape.width, i % shape.width, -0.0);

    conv_context *several = test_context(5);
    run_config one = run_config_default(test_context(1));
    one.options.algorithm = "gemm";
    REQUIRE(run_config_compare(&one, several, &p));
    problem_destroy(&p);
    conv_context_destroy(one.ctx);
    conv_context_destroy(several);
}

TEST(threads_ignore_and_keep_the_rounding_mode)
{
    conv_context *ctx = test_context(2);
    check_same_bits(ctx, &ctx, 1, FE_UPWARD);
    conv_context_destroy(ctx);
}

TEST(threads_stay_asleep_for_a_small_call)
{
    pool counted = {0};
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = test_backend();
    options.threads = POOL_THREADS;
    options.executor = (conv_executor){pool_run, &counted};
    REQUIRE_OK(conv_context_create(&options, &ctx));
    rng random = {test_seed()};
    problem p = problem_create(
        &random, (problem_shape){.height = 64, .width = 64, .kernel_height = 3, .kernel_width = 3},
        NULL);
    const run_config r = run_config_default(ctx);
    CHECK(run_config_run(&r, &p));
    CHECK_EQUAL(counted.max_tasks, 0);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

TEST(threads_of_the_callers_executor)
{
    pool pools[] = {{.backwards = false}, {.backwards = true}};
    conv_context *alone = test_context(1), *pooled[COUNT_OF(pools)];
    for (int i = 0; i < COUNT_OF(pools); i++) {
        conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
        options.backend = test_backend();
        options.threads = POOL_THREADS;
        options.executor = (conv_executor){pool_run, &pools[i]};
        REQUIRE_OK(conv_context_create(&options, &pooled[i]));
        CHECK_EQUAL(conv_context_threads(pooled[i]), POOL_THREADS);
    }
    check_same_bits(alone, pooled, COUNT_OF(pooled), FE_TONEAREST);

    rng random = {test_seed()};
    problem p = problem_create(
        &random,
        (problem_shape){.height = 600, .width = 800, .kernel_height = 5, .kernel_width = 5}, NULL);
    for (int i = 0; i < COUNT_OF(pools); i++) {
        const run_config r = run_config_default(pooled[i]);
        run_config_run(&r, &p);
        if (!test_backend_is_gpu())
            CHECK_THAT(pools[i].max_tasks, >, 1);
        conv_context_destroy(pooled[i]);
    }
    problem_destroy(&p);
    conv_context_destroy(alone);
}

typedef struct caller {
    conv_context *ctx;
    conv_plan *shared; /* Or NULL, for a plan of its own. */
    bool own_workspace;
    pthread_barrier_t *start;
    problem p;
    expected e;
} caller;

static void *call_repeatedly(void *argument)
{
    const caller *self = argument;
    conv_plan *plan = self->shared;
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    conv_buffer *workspace = NULL;
    pthread_barrier_wait(self->start);
    if (!plan)
        REQUIRE_OK(plan_problem(self->ctx, &self->p, NULL, &plan));
    if (self->own_workspace && conv_plan_workspace_size(plan)) {
        options.workspace_size = conv_plan_workspace_size(plan);
        REQUIRE_OK(
            conv_buffer_create(self->ctx, CONV_BUFFER_DEVICE, options.workspace_size, &workspace));
        options.workspace = conv_buffer_data(workspace);
    }
    for (int i = 0; i < test_scaled(20); i++)
        if (CHECK_OK(run_problem(plan, &self->p, &options)))
            expected_check(&self->e, &self->p, conv_plan_algorithm(plan));
    conv_buffer_destroy(workspace);
    if (!self->shared)
        conv_plan_destroy(plan);
    return NULL;
}

static void check_callers(bool share_plan, bool own_workspace)
{
    conv_context *ctx = test_context(2);
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    pthread_barrier_t start;
    conv_plan *shared = NULL;
    rng data = {test_seed()};
    REQUIRE(pthread_barrier_init(&start, NULL, CALLERS) == 0);

    for (int i = 0; i < CALLERS; i++) {
        rng weights = {test_seed() + (share_plan ? 0 : (uint64_t)i)};
        const problem_shape shape = {.channels = 3,
                                     .height = 90,
                                     .width = 200,
                                     .kernel_height = 7,
                                     .kernel_width = 7,
                                     .in_type = CONV_U8};
        problem p = problem_create(&weights, shape, NULL);
        tensor_fill(&p.input.view, &data, 0, 255);
        if (share_plan && !shared)
            REQUIRE_OK(plan_problem(ctx, &p, NULL, &shared));
        callers[i] = (caller){ctx, shared, own_workspace, &start, p, expected_everywhere(&p)};
    }
    for (int i = 0; i < CALLERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]) == 0);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        expected_destroy(&callers[i].e);
        problem_destroy(&callers[i].p);
    }
    pthread_barrier_destroy(&start);
    conv_plan_destroy(shared);
    conv_context_destroy(ctx);
}

TEST(threads_with_four_kernels_share_a_context)
{
    check_callers(false, false);
}

TEST(threads_share_a_plan)
{
    check_callers(true, false);
    check_callers(true, true);
}

static void *fail_elsewhere(void *unused)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;
    CHECK_ERROR(conv_backend_query("theirs", &info), CONV_ERR_ARGUMENT, "theirs");
    return unused;
}

TEST(threads_have_their_own_message)
{
    conv_backend_info info = CONV_BACKEND_INFO_INIT;
    pthread_t thread;
    const conv_status status = conv_backend_query("mine", &info);
    REQUIRE(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0);
    pthread_join(thread, NULL);
    CHECK_ERROR(status, CONV_ERR_ARGUMENT, "mine");
}
