/* Small edge cases with known answers: borders, even kernels, rounding, saturation and NaN. */
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <string.h>

/* The elements of a tensor, in the order N, C, H, W. */
typedef struct values {
    const double *next;
    int left;
} values;

#define VALUES(...)                                                                                \
    ((values){(const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))})

static double next_value(values *list)
{
    REQUIRE(list->left > 0);
    list->left--;
    return *list->next++;
}

static void set_values(const conv_tensor *view, values list)
{
    const conv_tensor image = reference_image(view);
    FOR_EACH_ROW (image, n, c, y)
        for (int64_t x = 0; x < image.size[3]; x++)
            tensor_store(&image, n, c, y, x, next_value(&list));
}

/* Checks the reference against the listed outputs, and the library against the reference. */
static void check_known(problem *p, values input, values kernel, values output)
{
    const conv_tensor image = reference_image(&p->output.view);
    set_values(&p->input.view, input);
    set_values(&p->desc.weights, kernel);
    problem_note(p, "The reference");
    FOR_EACH_ROW (image, n, k, y)
        for (int64_t x = 0; x < image.size[3]; x++)
            CHECK_EQUAL(
                reference_round(image.type, reference_at(&p->desc, &p->input.view, n, k, y, x)),
                next_value(&output));
    CHECK_EQUAL(output.left, 0);

    conv_context *ctx = test_context(0);
    check_exactly(ctx, p);
    conv_context_destroy(ctx);
    problem_destroy(p);
}

static problem small(problem_shape shape)
{
    rng random = {test_seed()};
    return problem_create(&random, shape, NULL);
}

TEST(case_even_kernel)
{
    problem p = small((problem_shape){.width = 4, .kernel_width = 2});
    check_known(&p, VALUES(1, 2, 3, 4), VALUES(1, 10), VALUES(10, 21, 32, 43));

    p = small((problem_shape){.height = 4, .kernel_height = 2});
    check_known(&p, VALUES(1, 2, 3, 4), VALUES(1, 10), VALUES(10, 21, 32, 43));

    p = small((problem_shape){.width = 4, .kernel_width = 2});
    p.desc.flip = 1;
    check_known(&p, VALUES(1, 2, 3, 4), VALUES(1, 10), VALUES(1, 12, 23, 34));
}

TEST(case_borders)
{
    static const double extended[][10] = {
        [CONV_BORDER_CONSTANT] = {9, 9, 9, 1, 2, 3, 4, 9, 9, 9},
        [CONV_BORDER_REPLICATE] = {1, 1, 1, 1, 2, 3, 4, 4, 4, 4},
        [CONV_BORDER_REFLECT] = {3, 2, 1, 1, 2, 3, 4, 4, 3, 2},
        [CONV_BORDER_REFLECT101] = {4, 3, 2, 1, 2, 3, 4, 3, 2, 1},
        [CONV_BORDER_WRAP] = {2, 3, 4, 1, 2, 3, 4, 1, 2, 3},
    };
    rng random = {test_seed()};
    conv_desc settings = CONV_DESC_INIT;
    settings.window.pad_left = settings.window.pad_right = 3;
    settings.border_value = 9;
    for (int border = 0; border < COUNT_OF(extended); border++) {
        const problem_shape shape = {.width = 4, .border = (conv_border)border};
        problem p = problem_create(&random, shape, &settings);
        check_known(&p, VALUES(1, 2, 3, 4), VALUES(1), (values){extended[border], 10});
    }
}

TEST(case_groups_stride_dilation_bias_and_clamp)
{
    rng random = {test_seed()};
    conv_desc settings = CONV_DESC_INIT;
    settings.window.stride_x = 3;
    settings.window.dilation_x = 2;
    settings.clamp_max = 1000;
    const problem_shape shape = {.form = WEIGHTS_FULL,
                                 .channels = 2,
                                 .filters = 2,
                                 .groups = 2,
                                 .width = 6,
                                 .kernel_width = 2};
    problem p = problem_create(&random, shape, &settings);
    p.desc.bias = conv_tensor_vector((const float[]){0.5f, -1}, 2);
    check_known(&p, VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), VALUES(1, 10, 100, 2),
                VALUES(31.5, 64.5, 717, 1000));
}

TEST(case_one_pixel_reflects_onto_itself)
{
    problem p = small((problem_shape){.kernel_width = 3, .border = CONV_BORDER_REFLECT101});
    check_known(&p, VALUES(5), VALUES(1, 1, 1), VALUES(15));
}

TEST(case_u8_sum_saturates)
{
    problem p = small(
        (problem_shape){.width = 2, .kernel_width = 2, .in_type = CONV_U8, .out_type = CONV_U8});
    check_known(&p, VALUES(200, 200), VALUES(1, 1), VALUES(200, 255));
}

TEST(case_region_is_isolated)
{
    rng random = {test_seed()};
    problem p = small((problem_shape){.height = 3, .width = 3, .kernel_width = 3});
    guarded_destroy(&p.input);
    p.input = layout_create(&random, CONV_F32, (const int64_t[]){1, 1, 8, 9}, LAYOUT_PLANAR);
    tensor_fill(&p.input.view, &random, 100, 100);
    p.input.view = conv_tensor_region(p.input.view, 2, 4, 3, 3);
    check_known(&p, VALUES(1, 1, 1, 1, 1, 1, 1, 1, 1), VALUES(1, 1, 1),
                VALUES(2, 3, 2, 2, 3, 2, 2, 3, 2));
}

/* Each value fills the lanes of whole vectors, and of a row's tail. */
static void check_conversions(conv_type type, const double (*pairs)[2], int count)
{
    enum { WIDTH = 211 };
    double input[WIDTH], output[WIDTH];
    for (int shift = 0; shift < count; shift += 3) {
        for (int x = 0; x < WIDTH; x++) {
            input[x] = pairs[(x + shift) % count][0];
            output[x] = pairs[(x + shift) % count][1];
        }
        problem p = small((problem_shape){.width = WIDTH, .out_type = type});
        check_known(&p, (values){input, WIDTH}, VALUES(1), (values){output, WIDTH});
    }
}

TEST(case_integers_round_half_to_even_and_saturate)
{
    static const double u8[][2] = {{0.5, 0},    {1.5, 2},     {2.5, 2},     {0.49999997, 0},
                                   {2.5001, 3}, {127.5, 128}, {254.5, 254}, {255.5, 255},
                                   {-0.5, 0},   {-1, 0},      {300, 255}};
    static const double u16[][2] = {{0.5, 0},         {1.5, 2},         {255.5, 256},
                                    {32766.5, 32766}, {32767.5, 32768}, {65534.5, 65534},
                                    {65535.5, 65535}, {70000, 65535},   {-1, 0}};
    check_conversions(CONV_U8, u8, COUNT_OF(u8));
    check_conversions(CONV_U16, u16, COUNT_OF(u16));
    static const double i16[][2] = {{-0.5, 0},          {-1.5, -2},       {-2.5, -2},
                                    {2.5, 2},           {32766.5, 32766}, {32767.5, 32767},
                                    {-32767.5, -32768}, {-32769, -32768}};
    check_conversions(CONV_I16, i16, COUNT_OF(i16));
    static const conv_type types[] = {CONV_U8, CONV_U16, CONV_I16};
    for (int i = 0; i < COUNT_OF(types); i++) {
        const conv_type type = types[i];
        const double top = full_scale(type), low = lowest_value(type);
        const double beyond[][2] = {{NAN, 0},    {INFINITY, top}, {-INFINITY, low}, {3e9, top},
                                    {-3e9, low}, {1e30, top},     {65536, top}};
        check_conversions(type, beyond, COUNT_OF(beyond));
    }
}

/* Weights of one half put many outputs exactly on a tie. */
TEST(case_ties_in_images)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 6; i++) {
        problem_shape shape = {.form = (weight_form)(i % 3),
                               .channels = 3,
                               .height = 5,
                               .width = 131,
                               .kernel_height = 2,
                               .kernel_width = 2};
        shape.in_type = shape.out_type = i < 3 ? CONV_U8 : CONV_U16;
        shape.in_layout = shape.out_layout = LAYOUT_INTERLEAVED;
        problem p = problem_create(&random, shape, NULL);
        const double weight = shape.form == WEIGHTS_SEPARABLE ? 0.5 : 0.125;
        problem_fill_weights(&p, &random, weight, weight);
        check_exactly(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* Sums past 2^31 are where a conversion by way of int32 goes wrong. */
TEST(case_huge_sums_saturate)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 3 * 3 * 2; i++) {
        const problem_shape shape = {.form = (weight_form)(i % 3),
                                     .in_type = (conv_type)(i / 3 % 3),
                                     .out_type = i < 9 ? CONV_U8 : CONV_U16,
                                     .height = 4,
                                     .width = 150,
                                     .kernel_height = 2,
                                     .kernel_width = 3};
        problem p = problem_create(&random, shape, NULL);
        problem_fill_weights(&p, &random, -1e10, 2e10);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* A kernel that is zero-padded to a rounder size would spread `value` beyond its windows. */
static void check_nonfinite_stays_local(conv_context *ctx, problem_shape shape, double value)
{
    rng random = {test_seed()};
    problem p = problem_create(&random, shape, NULL);
    problem_fill_weights(&p, &random, 0.1, 1);
    tensor_store(&p.input.view, 0, 0, shape.height / 2, shape.width / 2, value);
    if (isnan(value) && shape.kernel_width % 2) { /* NaN passes through a clamp. */
        p.desc.clamp_min = 0;
        p.desc.clamp_max = 6;
    }

    expected e = expected_everywhere(&p);
    FOR_EACH_RUN_CONFIG (r, ctx) {
        const char *algorithm = run_config_run(&r, &p);
        if (algorithm && expected_check(&e, &p, algorithm))
            CHECK_EQUAL(tensor_count_nonfinite(&p.output.view),
                        shape.kernel_height * shape.kernel_width);
    }
    expected_destroy(&e);
    problem_destroy(&p);
}

TEST(case_nan_and_infinity_affect_only_their_windows)
{
    conv_context *ctx = test_context(0);
    check_nonfinite_stays_local(
        ctx, (problem_shape){.height = 64, .width = 64, .kernel_height = 13, .kernel_width = 13},
        NAN);
    for (int step = 0; step < test_scaled(35 * 4) && !test_failed(); step++) {
        const int i = test_shuffled(step, 35 * 4);
        const int64_t size = 1 + i % 35, kind = i / 35 % 4;
        problem_shape shape = {.form = kind % 2 ? WEIGHTS_SEPARABLE : WEIGHTS_SHARED,
                               .kernel_height = kind < 2 ? size : 1 + i % 7,
                               .kernel_width = size,
                               .channels = kind < 2 ? 1 : 3,
                               .width = size + 29};
        shape.height = shape.kernel_height + 4;
        shape.in_layout = shape.out_layout = LAYOUT_INTERLEAVED;
        check_nonfinite_stays_local(ctx, shape,
                                    i % 3 == 0   ? NAN
                                    : i % 3 == 1 ? INFINITY
                                                 : -INFINITY);
    }
    conv_context_destroy(ctx);
}

TEST(case_widths_1_to_65_touch_no_guard_page)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int step = 0; step < test_scaled(65 * 12) && !test_failed(); step++) {
        const int i = test_shuffled(step, 65 * 12);
        const int variant = i / 65;
        problem_shape shape = {.width = 1 + i % 65,
                               .height = 3,
                               .kernel_height = 3,
                               .kernel_width = 3,
                               .form = (weight_form)(variant % 2)};
        shape.in_type = shape.out_type = (conv_type)(variant % 3);
        shape.in_layout = shape.out_layout =
            LAYOUT_INTERLEAVED | (variant / 6 % 2 ? LAYOUT_AT_START : 0);
        shape.channels = random_chance(&random, 50) ? 1 : 3;
        shape.border = (conv_border)random_int(&random, CONV_BORDER_CONSTANT, CONV_BORDER_WRAP);
        problem p = problem_create(&random, shape, NULL);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(case_pixels_of_many_filters_are_written_whole)
{
    static const int64_t filters[] = {5, 8, 15, 16, 17};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 3 * COUNT_OF(filters) && !test_failed(); i++) {
        const problem_shape shape = {.width = 63 + i % 3,
                                     .height = 2,
                                     .filters = filters[i / 3],
                                     .out_type = (conv_type)random_int(&random, CONV_F32, CONV_U16),
                                     .out_layout = LAYOUT_INTERLEAVED};
        problem p = problem_create(&random, shape, NULL);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/*
 * Each output row near such a border has its own range of taps, and 71 channels need several KC
 * blocks.
 */
TEST(case_tall_windows_reach_far_into_the_padding)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU cuts the border into bands");
        return;
    }
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 6 && !test_failed(); i++) {
        const problem_shape shape = {.form = WEIGHTS_FULL,
                                     .channels = i % 2 ? 71 : 3,
                                     .height = 20,
                                     .width = 12,
                                     .filters = 5,
                                     .kernel_height = 7 + 4 * (i / 2),
                                     .kernel_width = 3,
                                     .in_layout = LAYOUT_INTERLEAVED};
        conv_desc desc = CONV_DESC_INIT;
        desc.padding = CONV_PAD_EXPLICIT;
        desc.window.pad_top = desc.window.pad_bottom = shape.kernel_height;
        desc.window.pad_left = desc.window.pad_right = 2;
        problem p = problem_create(&random, shape, &desc);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

static void fill_gaussian(const conv_tensor *vector, double sigma)
{
    const int64_t radius = vector->size[0] / 2;
    for (int64_t i = -radius; i <= radius; i++)
        tensor_store(vector, 0, 0, 0, radius + i,
                     exp((double)(-i * i) / (2 * sigma * sigma)) / (sigma * sqrt(8 * atan(1))));
}

TEST(case_gaussian_of_sigma_250)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    problem p = small((problem_shape){.form = WEIGHTS_SEPARABLE,
                                      .height = 120,
                                      .width = 170,
                                      .kernel_height = 2001,
                                      .kernel_width = 2001,
                                      .in_type = CONV_U8,
                                      .border = CONV_BORDER_REFLECT101});
    fill_gaussian(&p.desc.column, 250);
    fill_gaussian(&p.desc.row, 250);
    expected e = expected_sample(&p, &random, 2, 4);
    const run_config r = run_config_default(ctx);
    run_config_check(&r, &p, &e);
    expected_destroy(&e);
    problem_destroy(&p);

    /* Few outputs, for the algorithms that visit all four million taps of each. */
    p = small((problem_shape){.form = WEIGHTS_SEPARABLE,
                              .height = 1,
                              .width = 3,
                              .kernel_height = 2001,
                              .kernel_width = 2001,
                              .in_type = CONV_U8,
                              .border = CONV_BORDER_REPLICATE});
    fill_gaussian(&p.desc.column, 250);
    fill_gaussian(&p.desc.row, 250);
    check_every_config(ctx, &p, NULL);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

/* Any other CPU algorithm would take hundreds of megabytes, or hours. */
TEST(case_tall_columns_stay_separable)
{
    static const int64_t heights[] = {2001, 16384};
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    const run_config r = run_config_default(ctx);
    for (int i = 0; i < COUNT_OF(heights); i++) {
        problem p = small((problem_shape){.form = WEIGHTS_SEPARABLE,
                                          .channels = 4,
                                          .height = 9,
                                          .width = 70,
                                          .kernel_height = heights[i],
                                          .kernel_width = 9,
                                          .in_layout = LAYOUT_INTERLEAVED,
                                          .border = CONV_BORDER_REFLECT101});
        problem_fill_weights(&p, &random, 0, 1);
        expected e = expected_sample(&p, &random, 2, 4);
        const char *algorithm = run_config_check(&r, &p, &e);
        CHECK(algorithm && (test_backend_is_gpu() || strcmp(algorithm, "separable") == 0));
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

static void check_layer(problem_shape shape, bool positive)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    shape.form = WEIGHTS_FULL;
    for (unsigned layout = LAYOUT_PLANAR; layout <= LAYOUT_INTERLEAVED; layout++) {
        shape.in_layout = shape.out_layout = layout;
        problem p = problem_create(&random, shape, NULL);
        if (positive) {
            tensor_fill(&p.input.view, &random, 0, 1);
            problem_fill_weights(&p, &random, 0, 1);
        }
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(case_64_channels_of_6x6)
{
    check_layer((problem_shape){.channels = 64,
                                .filters = 5,
                                .height = 13,
                                .width = 37,
                                .kernel_height = 6,
                                .kernel_width = 6},
                false);
}

TEST(case_512_positive_channels)
{
    check_layer((problem_shape){.channels = 512,
                                .filters = 16,
                                .height = 7,
                                .width = 9,
                                .kernel_height = 3,
                                .kernel_width = 3},
                true);
}

/* Winograd's error grows with the number of channels, so it declines more than these. */
TEST(case_2048_channels_are_the_limit_of_winograd)
{
    problem_shape shape = {.form = WEIGHTS_FULL,
                           .channels = 2048,
                           .filters = 4,
                           .height = 5,
                           .width = 6,
                           .kernel_height = 3,
                           .kernel_width = 3};
    check_layer(shape, false);
    check_layer(shape, true);
    if (test_backend_is_gpu())
        return;

    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    conv_plan *plan;
    options.algorithm = "winograd4";
    shape.channels++;
    problem p = problem_create(&random, shape, NULL);
    CHECK_EQUAL(plan_problem(ctx, &p, &options, &plan), CONV_ERR_UNSUPPORTED);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

TEST(case_identity_keeps_twelve_bits)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (unsigned layout = LAYOUT_PLANAR; layout <= LAYOUT_INTERLEAVED; layout++) {
        problem p = small((problem_shape){.form = WEIGHTS_FULL,
                                          .channels = 64,
                                          .filters = 64,
                                          .height = 16,
                                          .width = 16,
                                          .in_layout = layout,
                                          .out_layout = layout});
        tensor_fill(&p.input.view, &random, 4095, 4095);
        problem_fill_weights(&p, &random, 0, 0);
        for (int k = 0; k < 64; k++)
            tensor_store(&p.desc.weights, k, k, 0, 0, 1);
        CHECK_EQUAL(reference_at(&p.desc, &p.input.view, 0, 63, 15, 15), 4095);
        check_exactly(ctx, &p);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}
