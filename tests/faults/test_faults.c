/* Plans, matchers and nets under every stress test of workload.h. */
#include "../match/mock_scorer.h"
#include "../net/mock_net.h"
#include "alloc_faults.h"
#include "expected.h"
#include "workload.h"

#include <stdlib.h>

/* The slowest builds take one variant in three. */
static int variant_spacing(void)
{
    return test_scaled(100) > 10 ? 1 : 3;
}

/*
 * Even variants use host tensors, which a GPU stages. On the CPU they add nothing, and are skipped.
 */
static int first_variant(void)
{
    return !test_backend_is_gpu();
}

static int variant_step(void)
{
    return (test_backend_is_gpu() ? 1 : 2) * variant_spacing();
}

/* The first problem that an algorithm takes, or PLAN_PROBLEMS. */
static int problem_for(conv_context *ctx, int algorithm)
{
    int index = 0;
    while (index < PLAN_PROBLEMS && !plan_workload(ctx, plan_variant(index, algorithm, true)))
        index++;
    return index;
}

/* Each problem with the default algorithm, and each algorithm on one problem. */
static void for_each_plan(conv_context *ctx, void (*check)(conv_context *ctx, int variant))
{
    for (int variant = first_variant(); variant < plan_variant(0, 0, false);
         variant += variant_step())
        check(ctx, variant);
    for (int algorithm = 0; conv_context_algorithm(ctx, algorithm); algorithm++) {
        if (algorithm % variant_spacing() != 0)
            continue;
        test_note("algorithm %s", conv_context_algorithm(ctx, algorithm));
        const int index = problem_for(ctx, algorithm);
        if (index < PLAN_PROBLEMS)
            check(ctx, plan_variant(index, algorithm, true));
        else /* Some need a library or a kind of GPU, and some need vectors. */
            CHECK(test_backend_is_gpu() || conv_context_backend(ctx)[0] == 's' ||
                  (conv_context_backend(ctx)[0] == 'n' &&
                   needs_x86(conv_context_algorithm(ctx, algorithm))));
    }
}

static void check_plan_with_faults(conv_context *ctx, int variant)
{
    check_with_alloc_faults(ctx, plan_workload, variant, test_scaled(60));
}

TEST(faults_of_memory_in_plans)
{
    conv_context *ctx = test_context(2);
    for_each_plan(ctx, check_plan_with_faults);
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

static void check_plan_in_other_modes(conv_context *ctx, int variant)
{
    (void)ctx;
    check_in_other_float_modes(plan_workload, variant);
}

TEST(faults_float_mode_is_kept_and_changes_no_result)
{
    conv_context *ctx = test_context(1);
    for_each_plan(ctx, check_plan_in_other_modes);
    conv_context_destroy(ctx);
    for (int variant = first_variant(); variant < MATCH_VARIANTS; variant += variant_step())
        check_in_other_float_modes(match_workload, variant);
    for (int variant = first_variant(); variant < NET_VARIANTS; variant += variant_step())
        check_in_other_float_modes(net_workload, variant);
}

TEST(faults_four_threads_share_a_context)
{
    check_on_four_threads(plan_workload, plan_variant(0, 0, false) / variant_spacing());
    check_on_four_threads(match_workload, MATCH_VARIANTS / variant_spacing());
    check_on_four_threads(net_workload, NET_VARIANTS);
}

TEST(faults_forked_child_gets_the_same_results)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU does not survive fork()");
        return;
    }
    check_in_child(match_workload, MATCH_VARIANTS - 1);
    check_in_child(net_workload, 0);
}

static size_t count_hits(void *matcher, const conv_tensor *image)
{
    size_t count;
    REQUIRE_OK(conv_matcher_find(matcher, image, NULL, &count));
    return count;
}

static void soak_matcher(int frames, double angle)
{
    const conv_tensor image = workload_noise(conv_tensor_planar(NULL, CONV_U8, 1, 1, 48, 64), 1);
    conv_template templates[] = {CONV_TEMPLATE_INIT, CONV_TEMPLATE_INIT};
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    conv_context *ctx = test_context(2);
    conv_matcher *matcher;
    templates[0].image = conv_tensor_region(image, 2, 3, 11, 11);
    templates[1].image = conv_tensor_region(image, 20, 30, 13, 15);
    options.subpixel = 1;
    options.angle_from = -angle;
    options.angle_to = angle;
    for (int round = 0; round < 2; round++) { /* Round 0 fills the context's caches. */
        if (round == 1)
            alloc_faults_begin(ctx);
        REQUIRE_OK(conv_matcher_create(ctx, templates, COUNT_OF(templates), &options, &matcher));
        if (round == 1)
            check_flat_memory(count_hits, matcher, &image, 15, frames);
        else
            count_hits(matcher, &image);
        conv_matcher_destroy(matcher);
    }
    alloc_faults_end(ctx);
    conv_context_destroy(ctx);
    free(image.data);
}

TEST(faults_matcher_memory_stays_flat)
{
    soak_matcher(test_scaled(200), 0);
    soak_matcher(test_scaled(100), 3);
}

TEST(huge_run_of_100000_frames_through_a_matcher)
{
    soak_matcher(test_scaled(100000), 0);
}
