/* Poolings whose answers are known by hand, and those that running sums get wrong. */
#include "pooling.h"
#include "reference.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static void check_random_data(conv_context *ctx, rng *random, problem_shape shape,
                              const conv_pool_desc *desc)
{
    problem p = pooling_create(random, shape, desc);
    pooling_check(ctx, &p);
}

static bool skips_gpu(const char *reason)
{
    if (test_backend_is_gpu())
        test_skip("%s", reason);
    return test_backend_is_gpu();
}

/* Checks one row's result against a known answer, and against the reference. */
static void check_row(conv_pool_desc desc, conv_type type, const double *row, int width,
                      const double *answer, int outputs)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    desc.height = 1;
    desc.window.pad_top = desc.window.pad_bottom = 0;
    problem p = pooling_create(
        &random, (problem_shape){.width = width, .in_type = type, .out_type = type}, &desc);
    for (int x = 0; x < width; x++)
        tensor_store(&p.input.view, 0, 0, 0, x, row[x]);
    REQUIRE(CHECK_EQUAL(p.output.view.size[3], outputs));
    FOR_EACH_RUN_CONFIG (r, ctx)
        if (run_config_run(&r, &p))
            for (int x = 0; x < outputs; x++)
                CHECK_EQUAL(reference_load(&p.output.view, 0, 0, 0, x), answer[x]);
    pooling_check(ctx, &p);
    conv_context_destroy(ctx);
}

TEST(pool_ceil_mode_starts_no_window_in_the_padding)
{
    conv_pool_desc desc = pooling_square(CONV_POOL_MAX, 2, 2, 1);
    desc.ceil_mode = 1;
    check_row(desc, CONV_F32, (double[]){-1, -2, -3, -4, -5}, 5, (double[]){-1, -2, -4}, 3);
}

TEST(pool_ceil_mode_keeps_a_first_window_that_sticks_out)
{
    conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 3, 2, 0);
    desc.ceil_mode = desc.count_padding = 1;
    check_row(desc, CONV_F32, (double[]){1, 4}, 2, (double[]){2.5}, 1);
    desc.pooling = CONV_POOL_MAX;
    check_row(desc, CONV_F32, (double[]){-4, -1}, 2, (double[]){-1}, 1);
}

TEST(pool_counts_the_padding_but_not_what_lies_past_it)
{
    const double row[] = {6, 12, 18, 24};
    conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 3, 2, 1);
    desc.ceil_mode = 1;
    check_row(desc, CONV_F32, row, 4, (double[]){9, 18, 24}, 3);
    desc.count_padding = 1;
    check_row(desc, CONV_F32, row, 4, (double[]){6, 18, 12}, 3);
}

TEST(pool_rounds_halves_to_even)
{
    const double row[] = {15, 0, 0, 0, 0, 0, 21, 0, 0, 0, 0, 0, 255, 255, 255, 255, 255, 255};
    check_row(pooling_square(CONV_POOL_AVERAGE, 6, 6, 0), CONV_U8, row, 18, (double[]){2, 4, 255},
              3);
}

TEST(pool_nan_affects_only_its_windows)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 6; i++) {
        const int64_t side = (int64_t[]){3, 13, 20}[i / 2];
        const conv_pool_desc desc = pooling_square((conv_pooling)(i % 2), side, 1, 0);
        problem p = pooling_create(&random, (problem_shape){.height = 64, .width = 64}, &desc);
        tensor_store(&p.input.view, 0, 0, 32, 32, NAN);
        FOR_EACH_RUN_CONFIG (r, ctx)
            if (run_config_run(&r, &p))
                CHECK_EQUAL(tensor_count_nonfinite(&p.output.view), side * side);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Bright rows come first, so that any trace of them shows in the dark ones. */
TEST(pool_does_not_drift_over_5120_rows)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 31, 1, 0);
    for (int wide = 0; wide < 2; wide++) {
        const problem_shape shape = {.height = wide ? 32 : 5120, .width = wide ? 5120 : 32};
        problem p = pooling_create(&random, shape, &desc);
        const conv_tensor bright = conv_tensor_slice(p.input.view, 2 + wide, 0, 2500);
        tensor_fill(&p.input.view, &random, 0, 1e-3);
        tensor_fill(&bright, &random, 1e6, 1e7);
        pooling_check(ctx, &p);
    }
    conv_context_destroy(ctx);
}

TEST(pool_global_average_of_equal_values)
{
    const conv_pool_desc desc = CONV_POOL_DESC_INIT;
    const float tenth = 0.1F;
    float mean = 0;
    conv_tensor input = conv_tensor_matrix(&tenth, 5120, 700);
    const conv_tensor output = conv_tensor_matrix(&mean, 1, 1);
    conv_context *ctx = test_context(0);
    conv_plan *plan;
    input.stride[0] = input.stride[1] = 0;
    REQUIRE_OK(conv_plan_create_pool(ctx, &desc, &input, &output, NULL, &plan));
    CHECK_OK(conv_plan_run(plan, &input, &output, NULL));
    CHECK_THAT(fabs((double)mean / tenth - 1), <=, 2e-6);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
}

/* Checks that the mean of an image that is all `level` is `level`, within `tolerance`. */
static void check_flat_mean(conv_context *ctx, problem_shape shape, int64_t stride, double level,
                            double tolerance)
{
    rng random = {test_seed()};
    conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, shape.kernel_width, stride, 0);
    desc.height = shape.kernel_height;
    shape.height += desc.height;
    shape.width += desc.width;
    shape.out_type = shape.in_type;
    shape.out_layout = shape.in_layout;
    problem p = pooling_create(&random, shape, &desc);
    tensor_fill(&p.input.view, &random, level, level);
    FOR_EACH_RUN_CONFIG (r, ctx)
        if (run_config_run(&r, &p))
            check_all_outputs(&p, level, tolerance);
    problem_destroy(&p);
}

TEST(pool_long_means_of_equal_values_do_not_drift)
{
    static const int64_t windows[][2] = {{1, 50000}, {50000, 1}, {2, 9000}, {9000, 9}, {500, 300}};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < 2 * COUNT_OF(windows); i++) {
        const problem_shape shape = {.kernel_height = windows[i / 2][0],
                                     .kernel_width = windows[i / 2][1],
                                     .height = 2,
                                     .width = 3,
                                     .in_type = i % 2 ? CONV_F32 : CONV_U16};
        check_flat_mean(ctx, shape, 1, 60001, i % 2 ? 60001 * 2e-5 : 0);
    }
    conv_context_destroy(ctx);
}

TEST(pool_means_of_the_largest_floats_do_not_overflow)
{
    static const int64_t sides[] = {2, 3, 5, 7, 31};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < 4 * COUNT_OF(sides); i++) {
        const int64_t side = sides[i / 4];
        const problem_shape shape = {.kernel_height = side,
                                     .kernel_width = side,
                                     .height = i % 2 ? 3 : 36,
                                     .width = 40,
                                     .channels = i % 2 ? 17 : 1,
                                     .in_layout = LAYOUT_INTERLEAVED};
        check_flat_mean(ctx, shape, 1 + i / 2 % 2, -FLT_MAX, side == 2 ? 0 : 2e-6 * FLT_MAX);
    }
    for (int64_t width = 513; width < 5000; width = 2 * width - 1)
        check_flat_mean(ctx,
                        (problem_shape){.kernel_height = 3, .kernel_width = width, .width = 40}, 1,
                        FLT_MAX, 2e-6 * FLT_MAX);
    conv_context_destroy(ctx);
}

TEST(pool_means_of_the_smallest_floats_do_not_vanish)
{
    if (skips_gpu("an OpenCL device may flush the scaled samples"))
        return;
    conv_context *ctx = test_context(0);
    const problem_shape shape = {.kernel_height = 3, .kernel_width = 3, .height = 3, .width = 40};
    check_flat_mean(ctx, shape, 1, 0x1p-124, 0x1p-124 * 2e-6);
    conv_context_destroy(ctx);
}

TEST(pool_batches_of_small_images)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 6; i++) {
        const conv_pool_desc desc = pooling_square((conv_pooling)(i % 2), 3, 1 + i / 4, 1);
        const conv_type type = (conv_type)(i % 3);
        const problem_shape shape = {
            .batch = 300, .height = 8, .width = 7, .in_type = type, .out_type = type};
        check_random_data(ctx, &random, shape, &desc);
    }
    conv_context_destroy(ctx);
}

TEST(pool_tall_narrow_images)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 12; i++) {
        conv_pool_desc desc = pooling_square((conv_pooling)(i % 2), 3, 1 + i / 6, 1);
        const conv_type type = i % 4 < 2 ? CONV_F32 : CONV_U8;
        desc.height = 4;
        desc.window.pad_bottom = 2;
        desc.ceil_mode = desc.count_padding = i % 5 < 3;
        const problem_shape shape = {
            .height = 601, .width = 1 + i % 3, .in_type = type, .out_type = type};
        check_random_data(ctx, &random, shape, &desc);
    }
    conv_context_destroy(ctx);
}

TEST(pool_every_width_ends_at_an_unmapped_page)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(65 * 4) && !test_failed(); step++) {
        const int i = test_shuffled(step, 65 * 4);
        const conv_pool_desc desc = pooling_square((conv_pooling)(i / 65 % 2), 3, 1 + i / 130, 1);
        check_random_data(ctx, &random, (problem_shape){.height = 19, .width = 1 + i % 65}, &desc);
    }
    conv_context_destroy(ctx);
}

/* Several tiles, and windows that are made of one to three levels of smaller ones. */
TEST(pool_wide_windows_on_wide_rows)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(18) && !test_failed(); i++) {
        const conv_type type = (conv_type)(i % 3);
        conv_pool_desc desc = pooling_square((conv_pooling)(i % 2), 2, 1 + i % 5 / 3, 1);
        desc.width = random_int(&random, 8, 12) * (int64_t[]){1, 5, 25}[i / 3 % 3];
        desc.window.pad_left = random_int(&random, 0, desc.width - 1);
        const problem_shape shape = {.height = 3, .width = 8500, .in_type = type, .out_type = type};
        check_random_data(ctx, &random, shape, &desc);
    }
    conv_context_destroy(ctx);
}

/* The reciprocal of an area is seldom exact, but a mean that lies halfway still goes to even. */
TEST(pool_rounds_halves_to_even_for_any_area)
{
    enum { WIDTH = 256, MAX_ROWS = 50 };
    static uint8_t in[MAX_ROWS][WIDTH];
    uint8_t out[WIDTH - 1];
    for (int i = 0; i < MAX_ROWS * WIDTH; i++)
        in[i / WIDTH][i % WIDTH] = (uint8_t)(i % WIDTH);
    conv_context *ctx = test_context(0);
    for (int rows = 1; rows <= MAX_ROWS; rows += test_backend_is_gpu() ? 20 : 1) {
        conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 2, 1, 0);
        desc.height = rows;
        const conv_tensor input = conv_tensor_planar(in, CONV_U8, 1, 1, rows, WIDTH);
        const conv_tensor output = conv_tensor_planar(out, CONV_U8, 1, 1, 1, WIDTH - 1);
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create_pool(ctx, &desc, &input, &output, NULL, &plan));
        REQUIRE_OK(conv_plan_run(plan, &input, &output, NULL));
        for (int x = 0; x < WIDTH - 1 && !test_failed(); x++)
            CHECK_EQUAL(out[x], x + x % 2);
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}

/* Column x sums to x, so the row holds every possible sum of `rows` bytes. */
TEST(pool_rounds_every_sum_of_an_odd_count_of_bytes)
{
    conv_context *ctx = test_context(0);
    for (int rows = 3; rows <= 131 && !test_failed(); rows += test_backend_is_gpu() ? 62 : 2) {
        const int width = UINT8_MAX * rows + 1;
        uint8_t *in = malloc((size_t)width * (rows + 1));
        REQUIRE(in);
        uint8_t *out = in + (size_t)width * rows;
        for (int i = 0; i < rows * width; i++)
            in[i] = (uint8_t)((i % width + i / width) / rows);
        conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 1, 1, 0);
        desc.height = rows;
        const conv_tensor input = conv_tensor_planar(in, CONV_U8, 1, 1, rows, width);
        const conv_tensor output = conv_tensor_planar(out, CONV_U8, 1, 1, 1, width);
        conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
        options.algorithm = test_backend_is_gpu() ? NULL : "pool-lines";
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create_pool(ctx, &desc, &input, &output, &options, &plan));
        REQUIRE_OK(conv_plan_run(plan, &input, &output, NULL));
        for (int x = 0; x < width && !test_failed(); x++)
            CHECK_EQUAL(out[x], round((double)x / rows));
        conv_plan_destroy(plan);
        free(in);
    }
    conv_context_destroy(ctx);
}

/* 16 bits hold the sum of 257 bytes. A float holds that of 65,793 bytes, or of 256 words. */
TEST(pool_averages_bright_integers_on_both_sides_of_exact_sums)
{
    static const struct {
        conv_type type;
        int64_t height, width, more_columns;
    } windows[] = {{CONV_U8, 257, 1, 140},  {CONV_U8, 1, 257, 140},   {CONV_U8, 16, 16, 140},
                   {CONV_U8, 129, 2, 140},  {CONV_U8, 2, 129, 140},   {CONV_U8, 256, 257, 20},
                   {CONV_U8, 257, 257, 20}, {CONV_U16, 16, 16, 1500}, {CONV_U16, 16, 17, 1500}};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < COUNT_OF(windows); i++) {
        conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, windows[i].width, 1, 0);
        desc.height = windows[i].height;
        const int64_t white = windows[i].type == CONV_U8 ? UINT8_MAX : UINT16_MAX;
        const problem_shape shape = {.height = desc.height + 4,
                                     .width = desc.width + windows[i].more_columns,
                                     .in_type = windows[i].type,
                                     .out_type = windows[i].type};
        problem p = pooling_create(&random, shape, &desc);
        for (int64_t y = 0; y < shape.height; y++)
            for (int64_t x = 0; x < shape.width; x++)
                tensor_store(&p.input.view, 0, 0, y, x,
                             (double)(white - random_chance(&random, 30)));
        pooling_check(ctx, &p);
    }
    conv_context_destroy(ctx);
}

/* A vector of outputs may have padding on either side, or both, and may overlap another. */
TEST(pool_takes_small_windows_on_planes_of_every_width)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int64_t width = 5; width <= 70 && !test_failed(); width += test_backend_is_gpu() ? 30 : 1)
        for (int64_t i = 0; i < 8; i++) {
            const int64_t taps = 2 + i / 2, stride = 1 + i % 2;
            const conv_pooling kind =
                random_chance(&random, 50) ? CONV_POOL_MAX : CONV_POOL_AVERAGE;
            conv_pool_desc desc =
                pooling_square(kind, taps, stride, random_int(&random, 0, taps - 1));
            desc.ceil_mode = random_chance(&random, 50);
            desc.count_padding = random_chance(&random, 50);
            /* Many short planes share a block, and a tall one takes several. */
            const bool tall = random_chance(&random, 10);
            const problem_shape shape = {
                .channels = tall ? 2 : 18, .height = tall ? 201 : 7, .width = width};
            check_random_data(ctx, &random, shape, &desc);
        }
    conv_context_destroy(ctx);
}

/* Checks that both contexts give the same bits, and destroys the problem. */
static void compare_contexts(conv_context *one, conv_context *several, problem p)
{
    FOR_EACH_RUN_CONFIG (r, one)
        run_config_compare(&r, several, &p);
    problem_destroy(&p);
}

TEST(pool_is_the_same_for_any_thread_count)
{
    const problem_shape plane = {.height = 700, .width = 150};
    const problem_shape pixels = {.channels = 19,
                                  .height = 203,
                                  .width = 150,
                                  .in_layout = LAYOUT_INTERLEAVED,
                                  .out_layout = LAYOUT_INTERLEAVED};
    conv_context *one = test_context(1), *several = test_context(5);
    rng random = {test_seed()};
    for (int64_t side = 3; side <= 21; side += 9) {
        const conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, side, 1 + side % 2, 1);
        compare_contexts(one, several, pooling_create(&random, plane, &desc));
    }
    if (!test_backend_is_gpu()) {
        const conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 3, 1, 1);
        compare_contexts(one, several, pooling_create(&random, pixels, &desc));
    }
    conv_context_destroy(one);
    conv_context_destroy(several);
}

TEST(api_pool_workspace_stays_under_8_mb)
{
    const conv_tensor images[] = {conv_tensor_interleaved(NULL, CONV_F32, 1, 2048, 64, 64),
                                  conv_tensor_interleaved(NULL, CONV_F32, 1, 31, 2000, 2000),
                                  conv_tensor_planar(NULL, CONV_F32, 1, 1, 5120, 5120)};
    const int64_t sides[] = {13, 399, 1001};
    conv_context *ctx = test_context(1);
    for (int i = 0; i < COUNT_OF(sides); i++) {
        const conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, sides[i], 1, sides[i] / 2);
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create_pool(ctx, &desc, images + i, images + i, NULL, &plan));
        CHECK(strcmp(conv_plan_algorithm(plan), "pool-general") != 0);
        CHECK(conv_plan_workspace_size(plan) < 8000000);
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}

TEST(pool_huge_windows_take_thin_slices_of_channels)
{
    if (skips_gpu("only the CPU slices channels"))
        return;
    conv_context *ctx = test_context(2);
    rng random = {test_seed()};
    for (int64_t channels = 9; channels < 40; channels += 26) {
        const conv_pool_desc desc = pooling_square(CONV_POOL_AVERAGE, 101, 2, 1);
        problem_shape shape = {.channels = channels, .height = 103, .width = 107};
        shape.in_layout = shape.out_layout = LAYOUT_INTERLEAVED;
        check_random_data(ctx, &random, shape, &desc);
    }
    conv_context_destroy(ctx);
}

/* Large enough for non-temporal stores, with rows at every alignment. */
TEST(large_pooling)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(3); i++) {
        const conv_pool_desc desc =
            pooling_square((conv_pooling)(i % 2), (int64_t[]){3, 5, 31}[i % 3], 1, 1);
        problem p = pooling_create(&random, (problem_shape){.height = 2400, .width = 3001}, &desc);
        expected e = expected_sample(&p, &random, 8, 3001);
        const run_config r = run_config_default(ctx);
        run_config_check(&r, &p, &e);
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(api_pool_in_one_call)
{
    const uint8_t pixels[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
    float means[2] = {0};
    const conv_tensor input = conv_tensor_planar(pixels, CONV_U8, 1, 1, 2, 4);
    const conv_tensor output = conv_tensor_matrix(means, 2, 1);
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    conv_job job = CONV_JOB_INIT;
    desc.height = 1;
    CHECK_OK(conv_pool(&desc, &input, &output));
    CHECK(means[0] == 2.5F && means[1] == 6.5F);
    CHECK_OK(conv_pool_desc_job(&desc, &input, &output, &job));
    CHECK_EQUAL(job.bytes, sizeof pixels + sizeof means);
}

enum { VOLUME_D = 5, VOLUME_H = 6, VOLUME_W = 19, VOLUME_SIZE = VOLUME_D * VOLUME_H * VOLUME_W };

static double pool_volume_at(const conv_pool_desc *d, const float *volume, int64_t z, int64_t y,
                             int64_t x)
{
    const int64_t taps = d->depth * d->height * d->width;
    double sum = 0, largest = -INFINITY;
    for (int64_t i = 0; i < taps; i++) {
        const int64_t k = z + i / (d->height * d->width) - d->depth / 2;
        const int64_t j = y + i / d->width % d->height - d->height / 2;
        const int64_t at[] = {
            reference_border_index(d->border, k, VOLUME_D),
            reference_border_index(d->border, j, VOLUME_H),
            reference_border_index(d->border, x + i % d->width - d->width / 2, VOLUME_W)};
        const double sample = at[0] < 0 || at[1] < 0 || at[2] < 0
                                  ? d->border_value
                                  : volume[(at[0] * VOLUME_H + at[1]) * VOLUME_W + at[2]];
        sum += sample;
        largest = fmax(largest, sample);
    }
    return d->pooling == CONV_POOL_MAX ? largest : sum / (double)taps;
}

/* Naming NaN as missing, where there is none, takes another path to the same outputs. */
TEST(pool_volumes_with_borders)
{
    static float in[VOLUME_SIZE], out[VOLUME_SIZE];
    rng random = {test_seed()};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < VOLUME_SIZE; i++)
        in[i] = (float)random_real(&random, 0, 1);
    for (int i = 0; i < 40 && !test_failed(); i++) {
        conv_pool_desc d = CONV_POOL_DESC_INIT;
        d.volume = d.has_border = 1;
        d.padding = CONV_PAD_SAME;
        d.depth = random_int(&random, 2, 7);
        d.height = random_int(&random, 1, 4);
        d.width = random_int(&random, 1, 9);
        d.border = (conv_border)(i % 5);
        d.border_value = 0.96875;
        d.pooling = (conv_pooling)(i / 5 % 2);
        d.missing = i / 10 % 2 ? CONV_MISSING_NAN : CONV_MISSING_NONE;
        const int64_t stride = d.window.stride_x = 1 + i / 20, width = (VOLUME_W - 1) / stride + 1;
        const conv_tensor input = conv_tensor_dense(
            in, CONV_F32, 5, (const int64_t[]){1, 1, VOLUME_D, VOLUME_H, VOLUME_W});
        const conv_tensor output =
            conv_tensor_dense(out, CONV_F32, 5, (const int64_t[]){1, 1, VOLUME_D, VOLUME_H, width});
        conv_plan *plan;
        test_note("Case %d", i);
        REQUIRE_OK(conv_plan_create_pool(ctx, &d, &input, &output, NULL, &plan));
        REQUIRE_OK(conv_plan_run(plan, &input, &output, NULL));
        REQUIRE_OK(conv_stream_wait(ctx, NULL));
        for (int64_t at = 0; at < VOLUME_D * VOLUME_H * width && !test_failed(); at++) {
            const int64_t row = at / width;
            const double exact =
                pool_volume_at(&d, in, row / VOLUME_H, row % VOLUME_H, at % width * stride);
            CHECK_THAT(fabs(out[at] - exact), <=, 1e-5);
        }
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}
