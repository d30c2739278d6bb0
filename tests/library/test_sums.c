/*
 * Accuracy of long sums and large biases, and shapes that a plan lowers before it picks an
 * algorithm.
 */
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <float.h>
#include <string.h>

/* Checks that all outputs of every algorithm but the FFT lie within `tolerance` of `value`. */
static void check_flat(conv_context *ctx, const problem *p, double value, double tolerance)
{
    FOR_EACH_RUN_CONFIG (r, ctx) {
        const char *forced = r.options.algorithm;
        if (!(forced && strcmp(forced, "fft") == 0) && run_config_run(&r, p))
            check_all_outputs(p, value, tolerance);
    }
}

/* A mean with equal weights, of a flat image that is a little larger than the kernel. */
static void check_box(conv_context *ctx, problem_shape shape, double level)
{
    rng random = {test_seed()};
    const conv_desc valid = CONV_DESC_INIT;
    shape.height = shape.kernel_height + 1;
    shape.width = shape.kernel_width + 2;
    problem p = problem_create(&random, shape, &valid);
    const double weight = 1 / (double)problem_taps(&p);
    if (shape.form == WEIGHTS_SEPARABLE) {
        const double down = 1 / (double)shape.kernel_height, across = weight / down;
        tensor_fill(&p.desc.column, &random, down, down);
        tensor_fill(&p.desc.row, &random, across, across);
    } else {
        problem_fill_weights(&p, &random, weight, weight);
    }
    tensor_fill(&p.input.view, &random, level, level);
    check_flat(ctx, &p, level, shape.out_type == CONV_F32 ? 1e-4 * level : 0);
    problem_destroy(&p);
}

/* On a flat image every addition may round the same way. */
TEST(sums_of_equal_taps_do_not_drift)
{
    static const problem_shape shapes[] = {
        {.form = WEIGHTS_SEPARABLE, .kernel_height = 3, .kernel_width = 16000},
        {.form = WEIGHTS_SEPARABLE, .kernel_height = 16000, .kernel_width = 3},
        {.form = WEIGHTS_SEPARABLE, .kernel_height = 3001, .kernel_width = 1},
        {.form = WEIGHTS_SEPARABLE, .kernel_height = 701, .kernel_width = 203},
        {.form = WEIGHTS_SHARED, .kernel_height = 1, .kernel_width = 15001},
        {.form = WEIGHTS_SHARED, .kernel_height = 125, .kernel_width = 127},
        {.form = WEIGHTS_SHARED, .kernel_height = 37, .kernel_width = 41, .channels = 3},
        {.form = WEIGHTS_FULL,
         .kernel_height = 5,
         .kernel_width = 5,
         .channels = 600,
         .filters = 6}};
    conv_context *ctx = test_context(0);
    for (int i = 0; i < 2 * COUNT_OF(shapes) && !test_failed(); i++) {
        problem_shape shape = shapes[i / 2];
        shape.in_type = shape.out_type = i % 2 ? CONV_F32 : CONV_U16;
        shape.in_layout = shape.out_layout = LAYOUT_INTERLEAVED;
        check_box(ctx, shape, 60001);
        check_box(ctx, shape, 45003);
    }
    conv_context_destroy(ctx);
}

/*
 * Each product is under half an ulp of the bias, so it would be lost in an accumulator that started
 * from the bias.
 */
TEST(sums_take_the_bias_last)
{
    static const problem_shape shapes[] = {
        {.form = WEIGHTS_SHARED, .kernel_height = 7, .kernel_width = 7},
        {.form = WEIGHTS_SEPARABLE, .kernel_height = 9, .kernel_width = 9},
        {.form = WEIGHTS_FULL,
         .kernel_height = 3,
         .kernel_width = 3,
         .channels = 20,
         .filters = 20,
         .groups = 20},
        {.form = WEIGHTS_FULL,
         .kernel_height = 3,
         .kernel_width = 3,
         .channels = 16,
         .filters = 16,
         .groups = 4},
        {.form = WEIGHTS_FULL,
         .kernel_height = 3,
         .kernel_width = 3,
         .channels = 128,
         .filters = 24}};
    const double bias = 1024, unit = 0x1p-13, weight = 0x1p-8;
    const conv_desc valid = CONV_DESC_INIT;
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 2 * COUNT_OF(shapes) && !test_failed(); i++) {
        problem_shape shape = shapes[i / 2];
        shape.height = 12;
        shape.width = 20;
        shape.in_layout = shape.out_layout = i % 2 ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
        problem p = problem_create(&random, shape, &valid);
        const bool is_separable = shape.form == WEIGHTS_SEPARABLE;
        const double taps = (double)problem_taps(&p);
        const double product = 0.4 * unit / (is_separable ? 9 : taps > 1000 ? 32 : 1);
        const double sample = product / weight / (is_separable ? weight : 1);
        problem_add_bias(&p, &random);
        tensor_fill(&p.desc.bias, &random, bias, bias);
        problem_fill_weights(&p, &random, weight, weight);
        tensor_fill(&p.input.view, &random, sample, sample);
        check_flat(ctx, &p, bias + taps * product, unit);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* A blur keeps a fill of -FLT_MAX, and a derivative gives 0, though partial sums would overflow. */
TEST(sums_on_the_largest_floats_do_not_overflow)
{
    static const char *const algorithms[] = {"direct", "separable"};
    static const float smooth[] = {1, 2, 1}, slope[] = {-1, 0, 1};
    const conv_desc valid = CONV_DESC_INIT;
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    run_config r = run_config_default(ctx);
    for (int i = 0; i < 24 && !test_failed(); i++) {
        const bool blurs = i >= 4;
        const int64_t taps = blurs ? i / 2 + 1 : 3;
        const problem_shape shape = {.form = WEIGHTS_SEPARABLE,
                                     .height = 20,
                                     .width = 120,
                                     .kernel_height = taps,
                                     .kernel_width = taps};
        problem p = problem_create(&random, shape, &valid);
        for (int64_t tap = 0; tap < taps; tap++) {
            tensor_store(&p.desc.column, 0, 0, 0, tap,
                         blurs ? 1 / (double)taps : (i / 2 ? smooth : slope)[tap]);
            tensor_store(&p.desc.row, 0, 0, 0, tap,
                         blurs ? 1 / (double)taps : (i / 2 ? slope : smooth)[tap]);
        }
        tensor_fill(&p.input.view, &random, -FLT_MAX, -FLT_MAX);
        r.options.algorithm = algorithms[i % 2];
        if (CHECK(run_config_run(&r, &p)))
            check_all_outputs(&p, blurs ? -FLT_MAX : 0, 1e-4 * FLT_MAX);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Small and large planes, many channels, batches and narrow images, each with weights of sum 1. */
static problem draw_blur(rng *random)
{
    static const int64_t channels[] = {1, 1, 3, 4, 16, 35};
    conv_desc settings = CONV_DESC_INIT;
    settings.padding = CONV_PAD_SAME;
    settings.window.stride_y = settings.window.stride_x = 1 + random_chance(random, 25);
    problem_shape s = {.form = (weight_form)random_int(random, WEIGHTS_SHARED, WEIGHTS_FULL)};
    s.channels = channels[random_int(random, 0, COUNT_OF(channels) - 1)];
    s.groups = s.channels <= 4 && random_chance(random, 40) ? 1 : s.channels;
    s.filters = s.form == WEIGHTS_FULL && s.groups == 1 ? random_int(random, 1, 16) : s.channels;
    s.batch = s.channels == 1 && random_chance(random, 30) ? 20 : 1;
    s.width = random_int(random, 2, random_chance(random, 50) ? 12 : 70);
    s.height = s.batch * s.channels * s.width <= 12 ? 700 : random_int(random, 8, 24);
    s.kernel_height = s.kernel_width = random_chance(random, 50) ? 3 : random_int(random, 2, 7);
    s.border = random_chance(random, 50) ? CONV_BORDER_CONSTANT : CONV_BORDER_REFLECT101;
    s.in_layout = s.out_layout = random_chance(random, 50) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    problem p = problem_create(random, s, &settings);
    /* A little over 1, as the rounding of a normalized kernel may leave it. */
    const double weight = (1 + 2e-7) / (double)problem_taps(&p);
    const double factor = s.form == WEIGHTS_SEPARABLE ? sqrt(weight) : weight;
    problem_fill_weights(&p, random, factor, factor);
    return p;
}

TEST(sums_of_a_blur_stay_finite_on_the_largest_floats_in_any_shape)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    const run_config r = run_config_default(ctx);
    for (int i = 0; i < 30 + test_scaled(150) && !test_failed(); i++) {
        problem p = draw_blur(&random);
        const conv_tensor image = reference_image(&p.input.view);
        const conv_tensor half = conv_tensor_region(image, 0, 0, image.size[2] / 2, image.size[3]);
        tensor_fill(&half, &random, -FLT_MAX, -FLT_MAX);
        const bool has_infinity = i % 4 == 3;
        if (has_infinity)
            tensor_store(&image, 0, 0, 0, 0, -INFINITY);
        expected e = expected_everywhere(&p);
        CHECK(run_config_check(&r, &p, &e) &&
              run_config_run(&r, &p)); /* The check erases the output. */
        const conv_tensor out = reference_image(&p.output.view);
        int64_t infinite = 0;
        FOR_EACH_ROW (out, n, c, y)
            for (int64_t x = 0; x < out.size[3]; x++)
                infinite += !isfinite(reference_load(&out, n, c, y, x));
        CHECK_EQUAL(infinite > 0, has_infinity);
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Any border, stride, dilation and padding, for a kernel that may be much wider than the image. */
static problem draw_wide_kernel(rng *random)
{
    conv_desc settings = CONV_DESC_INIT;
    conv_window *w = &settings.window;
    problem_shape s = {.form = (weight_form)random_int(random, WEIGHTS_SHARED, WEIGHTS_FULL)};
    s.border = (conv_border)random_int(random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
    s.channels = random_int(random, 1, 3);
    s.filters = s.form == WEIGHTS_FULL ? random_int(random, 1, 3) : 1;
    s.batch = 2;
    s.height = random_int(random, 1, 9);
    s.width = random_int(random, 1, 9);
    s.kernel_height = random_int(random, 1, 60);
    s.kernel_width = random_int(random, 30, 60);
    s.in_layout = s.out_layout = random_chance(random, 50) ? LAYOUT_INTERLEAVED : LAYOUT_PLANAR;
    int64_t *const spacings[] = {&w->stride_y, &w->stride_x, &w->dilation_y, &w->dilation_x};
    for (int i = 0; i < COUNT_OF(spacings); i++)
        *spacings[i] = random_chance(random, 70) ? 1 : random_int(random, 2, 3);
    settings.border_value = random_chance(random, 50) ? 0 : 0.75F;
    settings.padding = random_chance(random, 50) ? CONV_PAD_SAME : CONV_PAD_EXPLICIT;
    if (settings.padding == CONV_PAD_EXPLICIT) {
        const int64_t down = s.kernel_height * w->dilation_y + 3;
        const int64_t across = s.kernel_width * w->dilation_x + 3;
        w->pad_top = random_int(random, 0, down);
        w->pad_bottom = down - w->pad_top;
        w->pad_left = random_int(random, 0, across);
        w->pad_right = across - w->pad_left;
    }
    return problem_create(random, s, &settings);
}

TEST(sums_of_folded_kernels_equal_the_whole_ones)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 10 + test_scaled(150) && !test_failed(); i++) {
        problem p = draw_wide_kernel(&random);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Unfolded, it would be too long for `separable`, and take trillions of multiply-adds. */
TEST(sums_fold_a_box_of_a_million_taps_for_every_border)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    run_config r = run_config_default(ctx);
    r.options.algorithm = "separable";
    for (int border = CONV_BORDER_CONSTANT; border <= CONV_BORDER_WRAP; border++) {
        const problem_shape shape = {.form = WEIGHTS_SEPARABLE,
                                     .height = 40,
                                     .width = 50,
                                     .kernel_height = 1 << 20,
                                     .kernel_width = 1 << 20,
                                     .border = (conv_border)border,
                                     .in_type = CONV_U16,
                                     .out_type = CONV_U16};
        problem p = problem_create(&random, shape, NULL);
        p.desc.border_value = 60001;
        problem_fill_weights(&p, &random, 0x1p-20, 0x1p-20);
        tensor_fill(&p.input.view, &random, 60001, 60001);
        if (CHECK(run_config_run(&r, &p)))
            check_all_outputs(&p, 60001, 0);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Covers full groups of images, a partial last group, and images that are not contiguous. */
TEST(sums_on_batches_of_small_images_equal_the_reference)
{
    conv_context *ctx = test_context(0), *other = test_context(3);
    rng random = {test_seed()};
    for (int i = 0; i < 6 + test_scaled(30) && !test_failed(); i++) {
        problem_shape s = {.form = (weight_form)(i % 2), .border = (conv_border)(i % 5)};
        s.batch = random_int(&random, 16, i % 2 ? 80 : 300);
        s.channels = i % 4 == 3 ? 3 : 1;
        s.height = random_int(&random, 2, 8);
        s.width = random_int(&random, 2, 8);
        s.kernel_height = s.kernel_width = random_int(&random, 2, 5);
        s.in_type = (conv_type)(i % 3);
        s.out_type = i % 7 == 6 ? CONV_F32 : s.in_type;
        s.in_layout = s.out_layout = i < 6 ? LAYOUT_INTERLEAVED : layout_usual(&random);
        problem p = problem_create(&random, s, NULL);
        run_config r = run_config_default(ctx);
        check_every_config(ctx, &p, NULL);
        r.options.algorithm = test_backend_is_gpu() ? NULL : "batched";
        CHECK(run_config_compare(&r, other, &p) || i >= 6);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
    conv_context_destroy(other);
}

TEST(sums_on_tall_narrow_images_equal_the_reference)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 6 + test_scaled(60) && !test_failed(); i++) {
        conv_desc settings = CONV_DESC_INIT;
        settings.padding = CONV_PAD_SAME;
        settings.window.stride_y = 1 + i % 7 / 5;
        settings.window.dilation_x = 1 + i % 11 / 8;
        problem_shape s = {.form = (weight_form)(i % 3), .border = (conv_border)(i % 5)};
        s.channels = s.filters = i % 4 ? 1 : 2;
        s.height = random_int(&random, 520, 700);
        s.width = i % 2 ? 1 : random_int(&random, 2, 4);
        s.kernel_height = random_int(&random, 1, 7);
        s.kernel_width = random_int(&random, 1, 7);
        s.in_type = s.out_type = random_chance(&random, 50) ? CONV_U8 : CONV_F32;
        s.in_layout = s.out_layout = layout_usual(&random);
        problem p = problem_create(&random, s, &settings);
        if (random_chance(&random, 30))
            problem_add_residual(&p, &random, s.out_type, s.out_layout);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}
