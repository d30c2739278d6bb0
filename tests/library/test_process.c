/* How conv behaves in its caller's process: the threads it starts, CPU affinity, and fork(). */
#define _GNU_SOURCE

#include "harness.h"
#include "run_config.h"
#include "sanitizer.h"
#include "thread_count.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum { HANG_SECONDS = 120 };

/* Enough work to be spread over threads. */
static problem sizeable_problem(void)
{
    rng random = {test_seed()};
    const problem_shape shape = {
        .height = 500, .width = 700, .kernel_height = 5, .kernel_width = 5};
    return problem_create(&random, shape, NULL);
}

static void plan_and_run(conv_context *ctx, const problem *p)
{
    conv_plan *plan;
    REQUIRE_OK(plan_problem(ctx, p, NULL, &plan));
    CHECK_OK(run_problem(plan, p, NULL));
    conv_plan_destroy(plan);
}

static void call_in_child(conv_plan *plan, const problem *p, const guarded *kept)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx;
    options.backend = test_backend();
    options.threads = 4;
    if (test_backend_is_gpu()) {
        CHECK(run_problem(plan, p, NULL) != CONV_OK);
        CHECK(conv_context_create(&options, &ctx) != CONV_OK);
        return;
    }
    CHECK_OK(run_problem(plan, p, NULL));
    CHECK(guarded_equal(&p->output, kept));
    REQUIRE_OK(conv_context_create(&options, &ctx));
    plan_and_run(ctx, p);
    CHECK(guarded_equal(&p->output, kept));
    conv_context_destroy(ctx);
}

TEST(process_can_fork_between_calls)
{
    if (!test_can_fork())
        return;
    conv_context *ctx = test_context(4);
    problem p = sizeable_problem();
    conv_plan *plan;
    REQUIRE_OK(plan_problem(ctx, &p, NULL, &plan));
    REQUIRE_OK(run_problem(plan, &p, NULL));
    guarded kept = guarded_copy(&p.output);

    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        call_in_child(plan, &p, &kept);
        _exit(test_failed());
    }
    int child_status;
    REQUIRE(waitpid(child, &child_status, 0) == child);
    CHECK_EQUAL(child_status, 0);
    CHECK_OK(run_problem(plan, &p, NULL));
    CHECK(guarded_equal(&p.output, &kept));

    guarded_destroy(&kept);
    conv_plan_destroy(plan);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

#ifdef __linux__

/* Threads outlive the case that started them, so the name makes this one run first. */
TEST(alone_one_thread_starts_no_other)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU's driver has threads of its own");
        return;
    }
    const long before = count_threads();
    conv_context *one = test_context(1), *four = test_context(4);
    problem p = sizeable_problem();
    CHECK_EQUAL(conv_context_threads(one), 1);
    plan_and_run(one, &p);
    CHECK_EQUAL(count_threads(), before);

    plan_and_run(four, &p);
    CHECK_THAT(count_threads(), <, before + 4 + UNDER_THREAD_SANITIZER); /* It has one too. */
    CHECK_THAT(count_threads(), >, before);
    problem_destroy(&p);
    conv_context_destroy(one);
    conv_context_destroy(four);
}

TEST(process_affinity_limits_the_default_threads)
{
    cpu_set_t allowed, some;
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CPU_ZERO(&some);
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&some) < 2; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CPU_SET(cpu, &some);
        REQUIRE(sched_setaffinity(0, sizeof some, &some) == 0);
        conv_context *ctx = test_context(0);
        CHECK_THAT(conv_context_threads(ctx), <=, CPU_COUNT(&some));
        conv_context_destroy(ctx);
    }
    REQUIRE(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
}

#ifdef _OPENMP

/* Nested teams end with their region, so one thread of the caller counts while two others call. */
TEST(process_openmp_loop_does_not_multiply_threads)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU's driver has threads of its own");
        return;
    }
    conv_context *ctx = test_context(4);
    problem problems[] = {sizeable_problem(), sizeable_problem()};
    plan_and_run(ctx, &problems[0]);
    guarded kept = guarded_copy(&problems[0].output);
    const int levels = omp_get_max_active_levels();
    atomic_int calling = COUNT_OF(problems);
    long before = 0, max_threads = 0;

    omp_set_max_active_levels(4);
#pragma omp parallel num_threads(3)
    {
#pragma omp single
        before = count_threads();
#pragma omp for schedule(static)
        for (int i = 0; i <= COUNT_OF(problems); i++) {
            if (i < COUNT_OF(problems)) {
                for (int repeat = 0; repeat < test_scaled(20); repeat++)
                    plan_and_run(ctx, &problems[i]);
                calling--;
            }
            while (i == COUNT_OF(problems) && calling) {
                const long now = count_threads();
                max_threads = now > max_threads ? now : max_threads;
            }
        }
    }
    omp_set_max_active_levels(levels);

    CHECK_THAT(max_threads, <=, before);
    for (int i = 0; i < COUNT_OF(problems); i++) {
        CHECK(guarded_equal(&problems[i].output, &kept));
        problem_destroy(&problems[i]);
    }
    guarded_destroy(&kept);
    conv_context_destroy(ctx);
}

#endif
#endif
