/* The memory that plans take: from the caller's allocator, and as workspace. */
#include "counting_allocator.h"
#include "generate.h"
#include "harness.h"
#include "run_config.h"

#include <stdlib.h>
#include <string.h>

enum { MEGABYTE = 1000000 };

TEST(resources_come_from_the_allocator_before_the_run)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    rng random = {test_seed()};
    REQUIRE_OK(create_counting_context(&counts, 2, &ctx));
    for (int i = 0; i < test_scaled(100) && !test_failed(); i++) {
        problem p = generate_problem(&random, 5e5);
        expected e = expected_everywhere(&p);
        problem_note(&p, "");
        FOR_EACH_RUN_CONFIG (r, ctx) {
            conv_plan *plan;
            const int live = counts.live;
            if (r.buffers || plan_problem(ctx, &p, &r.options, &plan) == CONV_ERR_UNSUPPORTED)
                continue;
            REQUIRE(plan && counts.live > live);
            const int calls = counts.calls;
            if (CHECK_OK(run_problem(plan, &p, NULL)))
                expected_check(&e, &p, conv_plan_algorithm(plan));
            if (!test_backend_is_gpu())
                CHECK_EQUAL(counts.calls, calls);
            conv_plan_destroy(plan);
        }
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
    CHECK_EQUAL(counts.live, 0);
}

/* Creates and destroys a context, a stream, a buffer and a plan, up to the first failure. */
static conv_status make_everything(counting_allocator *counts, const problem *p,
                                   const conv_plan_options *options)
{
    conv_context *ctx = NULL;
    conv_stream *stream = NULL;
    conv_buffer *buffer = NULL;
    conv_plan *plan = NULL;
    conv_status status = create_counting_context(counts, 2, &ctx);
    if (status == CONV_OK)
        status = conv_stream_create(ctx, &stream);
    if (status == CONV_OK)
        status = conv_buffer_create(ctx, CONV_BUFFER_PAGE_LOCKED, 1000, &buffer);
    if (status == CONV_OK)
        status = plan_problem(ctx, p, options, &plan);
    if (status != CONV_OK)
        CHECK(!plan && *conv_last_error());
    conv_plan_destroy(plan);
    conv_buffer_destroy(buffer);
    conv_stream_destroy(stream);
    conv_context_destroy(ctx);
    CHECK_EQUAL(counts->live, 0);
    return status;
}

TEST(resources_may_run_out_at_any_allocation)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(test_backend_is_gpu() ? 10 : 60) && !test_failed(); i++) {
        problem p = generate_problem(&random, 1e5);
        problem_note(&p, "");
        FOR_EACH_RUN_CONFIG (r, ctx) {
            counting_allocator enough = {0};
            if (r.buffers || make_everything(&enough, &p, &r.options) == CONV_ERR_UNSUPPORTED)
                continue;
            CHECK_THAT(enough.calls, >, 0);
            for (int call = 1; call <= enough.calls; call++) {
                counting_allocator failing = {.fail_at = call};
                CHECK_EQUAL(make_everything(&failing, &p, &r.options), CONV_ERR_MEMORY);
            }
        }
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(resources_stay_within_the_workspace_limit)
{
    static const size_t limits[] = {0, 5000, 100000, 2000000};
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int64_t size = 3; size <= 255; size += size < 35 ? 2 : 11) {
        problem_shape shape = {.height = 300,
                               .width = 500,
                               .kernel_height = size,
                               .kernel_width = size,
                               .form = (weight_form)(size / 2 % 2),
                               .unfilled = true};
        problem large = problem_create(&random, shape, NULL);
        shape.height = 2;
        shape.width = 40;
        shape.unfilled = false;
        problem small = problem_create(&random, shape, NULL);
        expected e = expected_everywhere(&small);
        for (int i = 0; i < COUNT_OF(limits); i++) {
            run_config r = run_config_default(ctx);
            conv_plan *plan;
            r.options.workspace_limit = limits[i];
            r.own_workspace = true;
            run_config_check(&r, &small, &e);
            problem_note(&large, "");
            if (CHECK_OK(plan_problem(ctx, &large, &r.options, &plan)))
                CHECK_THAT(conv_plan_workspace_size(plan), <=, limits[i]);
            conv_plan_destroy(plan);
        }
        expected_destroy(&e);
        problem_destroy(&small);
        problem_destroy(&large);
    }
    conv_context_destroy(ctx);
}

/* All that the plan allocates counts, so a copy of the image cannot hide outside the workspace. */
static void check_footprint(conv_context *ctx, counting_allocator *counts, const conv_desc *desc,
                            const conv_tensor *image)
{
    const size_t max_bytes = (size_t)conv_context_threads(ctx) * 8 * MEGABYTE;
    FOR_EACH_RUN_CONFIG (r, ctx) {
        conv_plan *plan;
        counts->total_bytes = 0;
        const conv_status status = conv_plan_create(ctx, desc, image, image, &r.options, &plan);
        if ((r.options.algorithm && status == CONV_ERR_UNSUPPORTED) || !CHECK_OK(status))
            continue;
        test_note("%s on %lldx%lld", conv_plan_algorithm(plan), (long long)image->size[2],
                  (long long)image->size[3]);
        CHECK_THAT(conv_plan_workspace_size(plan), <, max_bytes);
        CHECK_THAT(counts->total_bytes, <, max_bytes);
        conv_plan_destroy(plan);
    }
}

TEST(resources_do_not_grow_with_the_image)
{
    if (test_backend_is_gpu()) {
        test_skip("the bound is for CPU threads");
        return;
    }
    static const int64_t sizes[][2] = {{2000000, 8}, {8, 2000000}, {4000, 5000}};
    static const int64_t kernels[] = {3, 31, 101};
    counting_allocator counts = {0};
    conv_context *ctx;
    rng random = {test_seed()};
    REQUIRE_OK(create_counting_context(&counts, 2, &ctx));
    for (int i = 0; i < 2 * COUNT_OF(kernels); i++) {
        const problem_shape shape = {.form = (weight_form)(i % 2),
                                     .kernel_height = kernels[i / 2],
                                     .kernel_width = kernels[i / 2],
                                     .border = CONV_BORDER_WRAP};
        problem p = problem_create(&random, shape, NULL);
        for (int s = 0; s < COUNT_OF(sizes); s++) {
            const conv_tensor planar =
                conv_tensor_planar(NULL, CONV_F32, 1, 1, sizes[s][0], sizes[s][1]);
            const conv_tensor interleaved =
                conv_tensor_interleaved(NULL, CONV_U8, 1, 3, sizes[s][0], sizes[s][1]);
            check_footprint(ctx, &counts, &p.desc, &planar);
            check_footprint(ctx, &counts, &p.desc, &interleaved);
        }
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(resources_of_layers_stay_small_with_any_channels)
{
    if (test_backend_is_gpu()) {
        test_skip("the bound is for CPU threads");
        return;
    }
    static const char *const algorithms[] = {"auto", "gemm", "winograd2", "winograd4"};
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    for (int64_t channels = 32; channels <= 2048; channels *= 8) {
        const problem_shape shape = {.form = WEIGHTS_FULL,
                                     .channels = channels,
                                     .filters = 8,
                                     .kernel_height = 3,
                                     .kernel_width = 3};
        problem p = problem_create(&random, shape, NULL);
        const conv_tensor input = conv_tensor_planar(NULL, CONV_F32, 1, channels, 300, 500);
        const conv_tensor output = conv_tensor_planar(NULL, CONV_F32, 1, 8, 300, 500);
        for (int a = 0; a < COUNT_OF(algorithms); a++) {
            conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
            conv_plan *plan;
            options.algorithm = algorithms[a];
            test_note("%s on %lld channels", algorithms[a], (long long)channels);
            if (CHECK_OK(conv_plan_create(ctx, &p.desc, &input, &output, &options, &plan)))
                CHECK_THAT(conv_plan_workspace_size(plan), <, 8e6);
            conv_plan_destroy(plan);
        }
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(resources_include_a_copy_of_the_description)
{
    conv_context *ctx = test_context(0);
    for (int form = WEIGHTS_SHARED; form <= WEIGHTS_FULL; form++) {
        FOR_EACH_RUN_CONFIG (r, ctx) {
            rng random = {test_seed()};
            const problem_shape shape = {.form = (weight_form)form,
                                         .height = 9,
                                         .width = 50,
                                         .kernel_height = 3,
                                         .kernel_width = 3};
            problem p = problem_create(&random, shape, NULL);
            problem_add_bias(&p, &random);
            expected e = expected_everywhere(&p);
            conv_plan *plan = NULL;
            if (!r.buffers && plan_problem(ctx, &p, &r.options, &plan) != CONV_ERR_UNSUPPORTED) {
                problem_fill_weights(&p, &random, NAN, NAN);
                guarded_destroy(&p.bias);
                if (CHECK_OK(run_problem(plan, &p, NULL)))
                    expected_check(&e, &p, conv_plan_algorithm(plan));
            }
            conv_plan_destroy(plan);
            expected_destroy(&e);
            problem_destroy(&p);
        }
    }
    conv_context_destroy(ctx);
}
