/* Plans, matchers and nets through every ordeal. */
#include "../match/mock_scorer.h"
#include "../net/mock_net.h"
#include "alloc_faults.h"
#include "workload.h"

#include <stdlib.h>

/* The slowest builds take one variant in three. */
static int thinning(void)
{
    return test_scaled(100) > 10 ? 1 : 3;
}

/* A GPU's even variants are staged; the CPU's are much like its odd ones. */
static int first_variant(void)
{
    return !test_backend_is_gpu();
}

static int variant_step(void)
{
    return (test_backend_is_gpu() ? 1 : 2) * thinning();
}

/* The first problem that an algorithm takes, or PLAN_PROBLEMS. */
static int problem_for(conv_context *ctx, int algorithm)
{
    int problem = 0;
    while (problem < PLAN_PROBLEMS && !plan_workload(ctx, plan_variant(problem, algorithm, true)))
        problem++;
    return problem;
}

/* Each problem with the default algorithm, and each algorithm on one problem. */
static void for_each_plan(conv_context *ctx, void (*check)(conv_context *ctx, int variant))
{
    for (int variant = first_variant(); variant < plan_variant(0, 0, false);
         variant += variant_step())
        check(ctx, variant);
    for (int algorithm = 0; conv_context_algorithm(ctx, algorithm); algorithm++) {
        if (algorithm % thinning() != 0)
            continue;
        test_note("algorithm %s", conv_context_algorithm(ctx, algorithm));
        const int problem = problem_for(ctx, algorithm);
        if (problem < PLAN_PROBLEMS)
            check(ctx, plan_variant(problem, algorithm, true));
        else /* Some need a library or a kind of GPU, and some need vectors. */
            CHECK(test_backend_is_gpu() || conv_context_backend(ctx)[0] == 's');
    }
}

static void starve_plan(conv_context *ctx, int variant)
{
    check_with_alloc_faults(ctx, plan_workload, variant, test_scaled(60));
}

TEST(faults_of_memory_in_plans)
{
    conv_context *ctx = test_context(2);
    for_each_plan(ctx, starve_plan);
    report_alloc_faults();
    conv_context_destroy(ctx);
}

TEST(faults_of_memory_in_matchers)
{
    conv_context *ctx = test_context(2);
    for (int variant = first_variant(); variant < MATCH_VARIANTS; variant += variant_step())
        check_with_alloc_faults(ctx, match_workload, variant, test_scaled_twice(200));
    report_alloc_faults();
    conv_context_destroy(ctx);
}

TEST(faults_of_memory_in_nets)
{
    conv_context *ctx = test_context(2);
    for (int variant = first_variant(); variant < NET_VARIANTS; variant += variant_step())
        check_with_alloc_faults(ctx, net_workload, variant, test_scaled_twice(1000));
    report_alloc_faults();
    conv_context_destroy(ctx);
}

/* The mock has only the slowest algorithms, so it gets small problems and the first variants. */
TEST(mock_faults_of_memory)
{
    enum { STRIP_BYTES = 8000 };
    static const int problems[] = {0, 1, 6, 7};
    conv_context *ctx = mock_matching_gpu(STRIP_BYTES);
    for (int i = 0; i < 2 * COUNT_OF(problems); i++)
        check_with_alloc_faults(ctx, plan_workload, plan_variant(problems[i / 2], -1, i % 2),
                                test_scaled_twice(200));
    for (int variant = 0; variant < MATCH_VARIANTS / 2; variant++)
        check_with_alloc_faults(ctx, match_workload, variant, test_scaled_twice(200));
    mock_gpu_destroy(ctx);
    ctx = mock_net_gpu();
    for (int variant = 0; variant < NET_VARIANTS / 2; variant++)
        check_with_alloc_faults(ctx, net_workload, variant, test_scaled_twice(1000));
    mock_gpu_destroy(ctx);
    report_alloc_faults();
}

static void check_plan_in_odd_modes(conv_context *ctx, int variant)
{
    (void)ctx;
    check_in_other_float_modes(plan_workload, variant);
}

TEST(faults_spare_the_float_mode)
{
    conv_context *ctx = test_context(1);
    for_each_plan(ctx, check_plan_in_odd_modes);
    conv_context_destroy(ctx);
    for (int variant = first_variant(); variant < MATCH_VARIANTS; variant += variant_step())
        check_in_other_float_modes(match_workload, variant);
    for (int variant = first_variant(); variant < NET_VARIANTS; variant += variant_step())
        check_in_other_float_modes(net_workload, variant);
}

TEST(faults_spare_four_threads_on_one_context)
{
    check_on_four_threads(plan_workload, plan_variant(0, 0, false) / thinning());
    check_on_four_threads(match_workload, MATCH_VARIANTS / thinning());
    check_on_four_threads(net_workload, NET_VARIANTS);
}

TEST(faults_spare_a_forked_child)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU does not survive fork()");
        return;
    }
    check_in_child(match_workload, MATCH_VARIANTS - 1);
    check_in_child(net_workload, 0);
}

static size_t find_parts(void *matcher, const conv_tensor *picture)
{
    size_t count;
    REQUIRE_OK(conv_matcher_find(matcher, picture, NULL, &count));
    return count;
}

static void soak_matcher(int frames, double angle)
{
    const conv_tensor picture = workload_noise(conv_tensor_planar(NULL, CONV_U8, 1, 1, 48, 64), 1);
    conv_template parts[] = {CONV_TEMPLATE_INIT, CONV_TEMPLATE_INIT};
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    conv_context *ctx = test_context(2);
    conv_matcher *matcher;
    parts[0].image = conv_tensor_region(picture, 2, 3, 11, 11);
    parts[1].image = conv_tensor_region(picture, 20, 30, 13, 15);
    options.subpixel = 1;
    options.angle_from = -angle;
    options.angle_to = angle;
    for (int round = 0; round < 2; round++) { /* In the first, the context makes what it keeps. */
        if (round == 1)
            alloc_faults_begin(ctx);
        REQUIRE_OK(conv_matcher_create(ctx, parts, COUNT_OF(parts), &options, &matcher));
        if (round == 1)
            check_flat_memory(find_parts, matcher, &picture, 15, frames);
        else
            find_parts(matcher, &picture);
        conv_matcher_destroy(matcher);
    }
    alloc_faults_end(ctx);
    conv_context_destroy(ctx);
    free(picture.data);
}

TEST(faults_spare_a_matcher_frame_after_frame)
{
    soak_matcher(test_scaled(200), 0);
    soak_matcher(test_scaled(100), 3);
}

TEST(huge_run_of_100000_frames_through_a_matcher)
{
    soak_matcher(test_scaled(100000), 0);
}
