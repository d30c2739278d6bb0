/* The tiled FFT convolution: tile boundaries, hard data, determinism, and when it is chosen. */
#include "hard_data.h"
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static void set_sample(const problem *p, int64_t c, int64_t y, int64_t x, float value)
{
    memcpy(reference_address(&p->input.view, 0, c, y, x), &value, sizeof value);
}

static bool run_by_fft(int threads, const problem *p)
{
    conv_context *ctx = test_context(threads);
    run_config r = run_config_default(ctx);
    r.options.algorithm = "fft";
    const bool ran = CHECK(run_config_run(&r, p) != NULL);
    conv_context_destroy(ctx);
    return ran;
}

static void check_sample_of(problem *p, rng *random)
{
    conv_context *ctx = test_context(2);
    expected e = expected_sample(p, random, 24, 40);
    run_config r = run_config_default(ctx);
    r.options.algorithm = "fft";
    CHECK(run_config_check(&r, p, &e) != NULL);
    expected_destroy(&e);
    conv_context_destroy(ctx);
    problem_destroy(p);
}

/* The whole image is one tile, and the sizes cover every radix. */
TEST(fft_takes_a_kernel_as_large_as_the_image)
{
    rng random = {test_seed()};
    static const int64_t SIDES[][2] = {{16, 80}, {48, 40}, {80, 24}, {128, 96}, {160, 128}};
    for (int i = 0; i < COUNT_OF(SIDES); i++) {
        const problem_shape shape = {.height = SIDES[i][0],
                                     .width = SIDES[i][1],
                                     .kernel_height = SIDES[i][0],
                                     .kernel_width = SIDES[i][1],
                                     .border = (conv_border)i};
        problem p = problem_create(&random, shape, NULL);
        problem_note(&p, "");
        check_sample_of(&p, &random);
    }
}

TEST(fft_joins_tiles_of_interleaved_pixels_with_a_stride)
{
    if (test_backend_is_gpu()) {
        test_skip("a GPU's fft takes no stride");
        return;
    }
    rng random = {test_seed()};
    conv_desc settings = CONV_DESC_INIT;
    settings.window = (conv_window){2, 3, 2, 1, 20, 9, 11, 30};
    const problem_shape shape = {.batch = 2,
                                 .channels = 4,
                                 .height = 500,
                                 .width = 700,
                                 .filters = 4,
                                 .groups = 2,
                                 .kernel_height = 17,
                                 .kernel_width = 22,
                                 .form = WEIGHTS_FULL,
                                 .border = CONV_BORDER_REFLECT,
                                 .in_type = CONV_U16,
                                 .out_type = CONV_U8,
                                 .in_layout = LAYOUT_INTERLEAVED,
                                 .out_layout = LAYOUT_INTERLEAVED};
    problem p = problem_create(&random, shape, &settings);
    problem_add_bias(&p, &random);
    check_sample_of(&p, &random);
}

TEST(fft_keeps_outliers_to_their_windows)
{
    rng random = {test_seed()};
    conv_desc settings = CONV_DESC_INIT;
    settings.padding = CONV_PAD_SAME;
    settings.window.dilation_x = 2;
    const problem_shape shape = {.channels = 2,
                                 .height = 90,
                                 .width = 200,
                                 .filters = 2,
                                 .kernel_height = 11,
                                 .kernel_width = 9,
                                 .form = WEIGHTS_FULL,
                                 .border = CONV_BORDER_WRAP};
    problem p = problem_create(&random, shape, &settings);
    for (int i = 0; i < 20 * 30; i++)
        set_sample(&p, 1, 40 + i / 30, 100 + i % 30, NAN);
    set_sample(&p, 0, 0, 3, INFINITY);
    set_sample(&p, 1, 4, 7, -INFINITY);
    set_sample(&p, 0, 70, 50, 1e30f);
    set_sample(&p, 1, 20, 170, -2e38f);

    conv_context *ctx = test_context(2);
    check_every_config(ctx, &p, NULL);
    conv_context_destroy(ctx);
    problem_destroy(&p);
}

static void check_by_fft(conv_context *ctx, const problem *p, size_t workspace_limit)
{
    expected e = expected_everywhere(p);
    run_config r = run_config_default(ctx);
    r.options.algorithm = "fft";
    r.options.workspace_limit = workspace_limit;
    CHECK(run_config_check(&r, p, &e) != NULL);
    expected_destroy(&e);
}

/*
 * A background of noise from `low` to `high`, with `value` at `points` random pixels, or for 0
 * points on the image's left part.
 */
typedef struct scene {
    double low, high, value;
    int points;
} scene;

static void draw_scene(const problem *p, rng *random, scene s)
{
    const conv_tensor image = reference_image(&p->input.view);
    tensor_fill(&image, random, s.low, s.high);
    for (int i = 0; i < s.points; i++) {
        const int64_t y = random_int(random, 0, image.size[2] - 1);
        tensor_store(&image, 0, 0, y, random_int(random, 0, image.size[3] - 1), s.value);
    }
    for (int64_t y = 0; s.points == 0 && y < image.size[2]; y++)
        for (int64_t x = 0; x < image.size[3] / 3 + y / 4; x++)
            tensor_store(&image, 0, 0, y, x, s.value);
}

TEST(fft_is_right_on_stars_fills_and_zeros)
{
    static const scene SCENES[] = {
        {0.5, 1.5, 1e8, 1}, {1, 2, 1e12, 1},       {0.01, 0.02, -9999, 0}, {0, 0, 1, 6},
        {0.5, 1.5, 0, 0},   {0, 1, -FLT_MAX, 0},   {0, 1, 9.97e36, 0},     {0, 1, -INFINITY, 0},
        {0, 1, NAN, 12},    {-1, 1, INFINITY, 12}, {1e-30, 2e-30, 1, 2}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 2 * COUNT_OF(SCENES) && !test_failed(); i++) {
        const problem_shape shape = {.height = 60,
                                     .width = 150,
                                     .kernel_height = 15,
                                     .kernel_width = 25,
                                     .border = (conv_border)(i % 5)};
        problem p = problem_create(&random, shape, NULL);
        draw_scene(&p, &random, SCENES[i / 2]);
        if (i % 2)
            problem_make_blur(&p, &random);
        check_by_fft(ctx, &p, SIZE_MAX);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* A small workspace makes small tiles, so that clean ones lie beside hard ones. */
TEST(fft_is_right_on_hard_data_over_many_tiles)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < test_scaled(60) && !test_failed(); i++) {
        problem_shape shape = {.height = 150, .width = 330, .form = WEIGHTS_FULL};
        shape.channels = random_chance(&random, 25) ? 2 : 1;
        shape.filters = random_chance(&random, 25) ? 5 : 1;
        shape.kernel_height = random_int(&random, 1, 21);
        shape.kernel_width = random_int(&random, 5, 17);
        shape.border = (conv_border)random_int(&random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
        shape.in_type = shape.out_type =
            random_chance(&random, 50) ? draw_sample_type(&random) : CONV_F32;
        problem p = problem_create(&random, shape, NULL);
        tensor_fill_hard(&p.input.view, &random);
        if (random_chance(&random, 60))
            problem_make_blur(&p, &random);
        if (random_chance(&random, 15))
            problem_add_residual_in_place(&p, &random);
        check_by_fft(ctx, &p, i % 2 ? SIZE_MAX : 400000);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Dilation makes windows that are larger than a GPU's tiles, and so are summed in pieces. */
TEST(fft_is_right_on_hard_data_under_huge_windows)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 2 + test_scaled(10) && !test_failed(); i++) {
        conv_desc settings = CONV_DESC_INIT;
        settings.padding = CONV_PAD_SAME;
        settings.window.dilation_y = i % 2 ? 170 : 3;
        settings.window.dilation_x = i % 2 ? 2 : 170;
        const problem_shape shape = {.height = i % 2 ? 700 : 40,
                                     .width = i % 2 ? 40 : 700,
                                     .kernel_height = 8,
                                     .kernel_width = 9,
                                     .border = (conv_border)(i % 5)};
        problem p = problem_create(&random, shape, &settings);
        tensor_fill_hard(&p.input.view, &random);
        if (i % 4 < 2)
            problem_make_blur(&p, &random);
        check_by_fft(ctx, &p, SIZE_MAX);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* There are so few tiles that a GPU splits each among several work-groups. */
TEST(fft_is_right_on_hard_data_under_a_large_kernel)
{
    rng random = {test_seed()};
    const problem_shape shape = {
        .height = 200, .width = 260, .kernel_height = 101, .kernel_width = 121};
    problem p = problem_create(&random, shape, NULL);
    problem_make_blur(&p, &random);
    draw_scene(&p, &random, (scene){1e-20, 2e-20, 1e30, 1});
    set_sample(&p, 0, 3, 250, 1);
    set_sample(&p, 0, 190, 4, 1e15f);
    check_sample_of(&p, &random);
}

/* Noise whose level falls by `orders` decimal orders from 1e300, again and again. */
static void draw_slopes(const problem *p, rng *random, double orders)
{
    const conv_tensor image = reference_image(&p->input.view);
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = 0; x < image.size[3]; x++) {
            const double level = pow(10, 300 - orders * (double)((x + y) % 400) / 400);
            tensor_store(&image, n, c, y, x, level * random_real(random, -1, 1));
        }
}

static bool has_fft_in_f64(conv_context *ctx)
{
    const bool has = strcmp(conv_context_backend(ctx), "opencl") != 0;
    if (!has)
        test_skip("OpenCL's fft takes no f64");
    return has;
}

TEST(fft_in_f64_is_right_on_stars_fills_and_zeros)
{
    static const scene SCENES[] = {
        {-1, 1, 0, 1},    {1, 2, 60, 3},        {0.5, 1.5, 1e300, 2},  {0, 0, 1, 6},
        {0.5, 1.5, 0, 0}, {0, 1, -DBL_MAX, 0},  {0, 1, 1e300, 0},      {0, 1, -INFINITY, 0},
        {0, 1, NAN, 3},   {-1, 1, INFINITY, 3}, {1e-290, 2e-290, 1, 2}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 2 * COUNT_OF(SCENES) && !test_failed() && has_fft_in_f64(ctx); i++) {
        const problem_shape shape = {.height = 90,
                                     .width = 230,
                                     .kernel_height = 33,
                                     .kernel_width = 41,
                                     .border = (conv_border)(i % 5),
                                     .in_type = CONV_F64,
                                     .out_type = CONV_F64};
        problem p = problem_create(&random, shape, NULL);
        draw_scene(&p, &random, SCENES[i / 2]);
        p.is_hard = true;
        if (i % 2)
            problem_make_blur(&p, &random);
        if (i % 3 == 0)
            problem_add_bias(&p, &random);
        check_by_fft(ctx, &p, i % 4 ? SIZE_MAX : 1000000);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The slopes need so many bands that a GPU sums most windows directly. */
TEST(fft_in_f64_is_right_on_a_very_wide_range)
{
    static const struct {
        int64_t height, width, dilation_y, dilation_x, channels;
    } KERNELS[] = {{63, 63, 1, 1, 1}, {27, 131, 1, 1, 1}, {19, 30, 1, 1, 2},
                   {9, 12, 3, 2, 1},  {11, 9, 110, 1, 1}, {5, 10, 1, 120, 2}};
    rng random = {test_seed()};
    conv_context *ctx = test_context(2);
    for (int i = 0; i < 2 * COUNT_OF(KERNELS) && !test_failed() && has_fft_in_f64(ctx); i++) {
        conv_desc settings = CONV_DESC_INIT;
        settings.padding = CONV_PAD_SAME;
        settings.window.dilation_y = KERNELS[i / 2].dilation_y;
        settings.window.dilation_x = KERNELS[i / 2].dilation_x;
        const problem_shape shape = {.channels = KERNELS[i / 2].channels,
                                     .height = 70,
                                     .width = 390,
                                     .filters = KERNELS[i / 2].channels,
                                     .kernel_height = KERNELS[i / 2].height,
                                     .kernel_width = KERNELS[i / 2].width,
                                     .form = WEIGHTS_FULL,
                                     .border = (conv_border)(i % 5),
                                     .in_type = CONV_F64,
                                     .out_type = CONV_F64};
        problem p = problem_create(&random, shape, &settings);
        p.is_hard = true;
        draw_slopes(&p, &random, i % 2 ? 580 : 40);
        tensor_store(&p.input.view, 0, 0, 3, 380, -INFINITY);
        tensor_store(&p.input.view, 0, 0, 67, 5, i % 3 ? NAN : -DBL_MAX);
        if (i % 4 == 0)
            problem_add_residual_in_place(&p, &random);
        check_by_fft(ctx, &p, SIZE_MAX);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(fft_in_f64_is_chosen_only_for_large_kernels)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(1);
    const conv_tensor image = conv_tensor_planar(NULL, CONV_F64, 1, 1, 2000, 2000);
    for (int side = 5; side <= 63 && has_fft_in_f64(ctx); side += 58) {
        const problem_shape shape = {.kernel_height = side, .kernel_width = side};
        problem p = problem_create(&random, shape, NULL);
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create(ctx, &p.desc, &image, &image, NULL, &plan));
        CHECK_EQUAL(is_transform(conv_plan_algorithm(plan)), side > 5);
        conv_plan_destroy(plan);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(fft_gives_the_same_bits_on_any_threads)
{
    rng random = {test_seed()};
    const problem_shape shape = {
        .height = 400, .width = 600, .kernel_height = 19, .kernel_width = 19};
    problem p = problem_create(&random, shape, NULL);
    set_sample(&p, 0, 30, 40, 1e20f);
    set_sample(&p, 0, 370, 560, 1e6f);
    const size_t bytes = (size_t)(shape.height * shape.width) * sizeof(float);
    void *first = malloc(bytes);
    REQUIRE(first && run_by_fft(1, &p));
    memcpy(first, reference_address(&p.output.view, 0, 0, 0, 0), bytes);
    if (run_by_fft(3, &p))
        CHECK(memcmp(first, reference_address(&p.output.view, 0, 0, 0, 0), bytes) == 0);
    free(first);
    problem_destroy(&p);
}

TEST(fft_is_chosen_for_large_kernels_but_not_for_small_integer_ones)
{
    rng random = {test_seed()};
    conv_context *ctx = test_context(1);
    const conv_tensor image = conv_tensor_planar(NULL, CONV_F32, 1, 1, 2000, 2000);
    for (int side = 15; side <= 63; side += 48) {
        const problem_shape shape = {.kernel_height = side, .kernel_width = side};
        problem p = problem_create(&random, shape, NULL);
        conv_plan *plan;
        problem_fill_weights(&p, &random, 1, 1);
        tensor_store(&p.desc.weights, 0, 0, 0, 0, 2); /* A box has an algorithm of its own. */
        REQUIRE_OK(conv_plan_create(ctx, &p.desc, &image, &image, NULL, &plan));
        if (!test_backend_is_gpu())
            CHECK_EQUAL(is_transform(conv_plan_algorithm(plan)), side > 15);
        conv_plan_destroy(plan);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* The smallest tile that holds the kernel would yield only two output rows for each transform. */
TEST(fft_tiles_are_well_larger_than_a_huge_kernel)
{
    enum { SIDE = 767 };
    if (test_backend_is_gpu())
        return;
    rng random = {test_seed()};
    conv_context *ctx = test_context(1);
    const conv_tensor image = conv_tensor_planar(NULL, CONV_F32, 1, 1, 1400, 1400);
    const problem_shape shape = {.kernel_height = SIDE, .kernel_width = SIDE};
    problem p = problem_create(&random, shape, NULL);
    conv_plan *plan;
    REQUIRE_OK(conv_plan_create(ctx, &p.desc, &image, &image, NULL, &plan));
    const double min_bytes = 2.0 * SIDE * SIDE * sizeof(float);
    CHECK_THAT((double)conv_plan_workspace_size(plan), >, 2 * min_bytes);
    conv_plan_destroy(plan);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}
