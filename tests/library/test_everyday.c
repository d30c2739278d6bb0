/* The named one-call functions, the cache of their plans, and kernels that are found separable. */
#include "generate.h"
#include "hard_data.h"
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <float.h>
#include <pthread.h>
#include <string.h>

/* Stores column[y] * row[x], rounded to f32, as the weights of a problem with a 2-D kernel. */
static void set_product(const problem *p, const double *column, const double *row)
{
    const conv_tensor weights = reference_image(&p->desc.weights);
    FOR_EACH_ROW (weights, k, c, y)
        for (int64_t x = 0; x < weights.size[3]; x++)
            tensor_store(&weights, k, c, y, x, column[y] * row[x]);
}

static problem square_problem(rng *random, int64_t side, conv_type type)
{
    const problem_shape shape = {.height = 150,
                                 .width = 400,
                                 .kernel_height = side,
                                 .kernel_width = side,
                                 .border = CONV_BORDER_REFLECT,
                                 .in_type = type};
    return problem_create(random, shape, NULL);
}

static const char *default_algorithm(conv_context *ctx, const problem *p)
{
    const run_config r = run_config_default(ctx);
    expected e = expected_everywhere(p);
    const char *algorithm = run_config_check(&r, p, &e);
    expected_destroy(&e);
    return algorithm ? algorithm : "";
}

TEST(a_product_runs_as_its_factors_do)
{
    enum { SIDE = 13 };
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    double column[SIDE], row[SIDE];
    for (int i = 0; i < SIDE; i++) {
        column[i] = exp(-(i - 5) * (i - 5) / 3.0);
        row[i] = random_real(&random, -1, 1);
    }
    problem p = square_problem(&random, SIDE, CONV_F32);
    set_product(&p, column, row);
    CHECK_TEXT(default_algorithm(ctx, &p), "separable");
    p.is_hard = true;
    for (int i = 0; i < 5; i++) {
        tensor_fill_hard(&p.input.view, &random);
        default_algorithm(ctx, &p);
    }

    /* One weight in a far corner is 1% off, which shows beside a bright sample. */
    tensor_store(&p.desc.weights, 0, 0, SIDE - 1, 0, 1.01 * column[SIDE - 1] * row[0]);
    CHECK(strcmp(default_algorithm(ctx, &p), "separable") != 0);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

TEST(a_product_of_whole_numbers_stays_exact)
{
    static const double column[] = {3, 10, 7, 10, 3, 9, 6}, row[] = {-6, 10, 15, 0, 21, 35, 14};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    problem p = square_problem(&random, COUNT_OF(row), CONV_U8);
    set_product(&p, column, row);
    check_exactly(ctx, &p);
    problem_destroy(&p);
    conv_context_destroy(ctx);
}

TEST(a_product_of_unlike_factors_keeps_the_range)
{
    static const double SAMPLES[] = {-FLT_MAX, 1e-25}, RATIOS[] = {1e15, 1e-15};
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 8; i++) {
        const int64_t side = i & 4 ? 31 : 5;
        problem p = problem_create(&random,
                                   (problem_shape){.height = 70,
                                                   .width = 80,
                                                   .kernel_height = side,
                                                   .kernel_width = side,
                                                   .form = WEIGHTS_SEPARABLE,
                                                   .border = CONV_BORDER_REFLECT},
                                   NULL);
        const double tap = 1 / (double)side, ratio = RATIOS[i & 1], sample = SAMPLES[i >> 1 & 1];
        const run_config r = run_config_default(ctx);
        tensor_fill(&p.desc.column, &random, tap * ratio, tap * ratio);
        tensor_fill(&p.desc.row, &random, tap / ratio, tap / ratio);
        tensor_fill(&p.input.view, &random, sample, sample);
        if (run_config_run(&r, &p))
            check_all_outputs(&p, sample, 1e-4 * fabs(sample));
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

/* From scipy.ndimage.gaussian_filter1d() of an impulse, with a sigma of 0.7, reversed. */
TEST(api_gaussian_taps_are_scipys)
{
    static const double EXPECTED[][7] = {
        {5.85246234399e-05, 0.0096189308142, 0.205399652633, 0.569845783858, 0.205399652633,
         0.0096189308142, 5.85246234399e-05},
        {-0.000358314021061, -0.0392609420988, -0.419182964558, 0, 0.419182964558, 0.0392609420988,
         0.000358314021061},
        {0.0020743213056, 0.140618272211, 0.436292473315, -1.1629505793, 0.436292473315,
         0.140618272211, 0.0020743213056},
        {-0.0112374201524, -0.413703388213, 0.820558073062, 0, -0.820558073062, 0.413703388213,
         0.0112374201524}};
    for (int order = 0; order < COUNT_OF(EXPECTED); order++) {
        double taps[7];
        REQUIRE_OK(conv_gaussian_taps(0.7, order, 7, taps));
        for (int i = 0; i < 7; i++)
            CHECK_THAT(fabs(taps[i] - EXPECTED[order][i]), <=, 1e-11);
    }
    double taps[3];
    CHECK_OK(conv_gaussian_taps(1e-300, 0, 3, taps));
    CHECK(taps[0] == 0 && taps[1] == 1 && taps[2] == 0);
}

enum { DEPTH = 30, SIDE = 40 };
static double input[DEPTH][SIDE][SIDE], output[DEPTH][SIDE][SIDE];

static conv_tensor view_of(const void *samples, int rank)
{
    return conv_tensor_dense(samples, CONV_F64, rank,
                             (const int64_t[]){DEPTH, SIDE, SIDE} + 3 - rank);
}

/* On z * y^2 * x, each derivative is known, and a blur adds the variance. Truncation costs 1%. */
TEST(api_gaussian_takes_a_sigma_and_an_order_for_each_axis)
{
    for (int z = 0; z < DEPTH; z++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++)
                input[z][y][x] = (z + 1) * (y - 20) * (y - 20) * x;
    const conv_tensor in = view_of(input, 2), out = view_of(output, 2);
    CHECK_OK(conv_gaussian(2, 0, 0, 0, CONV_BORDER_REFLECT, &in, &out));
    CHECK_THAT(fabs(output[0][21][10] / ((1 + 4) * 10) - 1), <=, 0.01);
    CHECK_OK(conv_gaussian(1, 3, 0, 1, CONV_BORDER_REFLECT, &in, &out));
    CHECK_THAT(fabs(output[0][22][20] / (4 + 1) - 1), <=, 0.01);
    CHECK_OK(conv_gaussian(3, 1, 1, 0, CONV_BORDER_REFLECT, &in, &out));
    CHECK_THAT(fabs(output[0][17][20] / (2 * -3 * 20) - 1), <=, 0.01);

    const conv_tensor volume = view_of(input, 3), filtered = view_of(output, 3);
    CHECK_OK(conv_gaussian_3d((const double[]){2, 1.5, 1}, (const int[]){1, 2, 0}, CONV_BORDER_WRAP,
                              &volume, &filtered));
    CHECK_THAT(fabs(output[15][20][7] / (2 * 7) - 1), <=, 0.01);
    CHECK_OK(conv_box_3d(4, 3, 1, CONV_BORDER_WRAP, &volume, &filtered));
    CHECK_THAT(fabs(output[9][20][6] - 9.5 * 2 / 3 * 6), <=, 1e-10);
}

TEST(api_named_filters_refuse_bad_arguments)
{
    const conv_tensor in = view_of(input, 2), out = view_of(output, 2);
    const conv_border border = CONV_BORDER_REFLECT;
    const uint8_t empty[9] = {0};
    double taps[4];
    CHECK_ERROR(conv_gaussian(-1.5, 1, 0, 0, border, &in, &out), CONV_ERR_ARGUMENT, "sigma -1.5");
    CHECK_ERROR(conv_gaussian(1, NAN, 0, 0, border, &in, &out), CONV_ERR_ARGUMENT, "sigma nan");
    CHECK_ERROR(conv_gaussian(INFINITY, 1, 0, 0, border, &in, &out), CONV_ERR_ARGUMENT, "inf");
    CHECK_ERROR(conv_gaussian(1, 1, 0, -2, border, &in, &out), CONV_ERR_ARGUMENT, "order -2");
    CHECK_ERROR(conv_gaussian(0, 1, 1, 0, border, &in, &out), CONV_ERR_ARGUMENT,
                "derivative sigma");
    CHECK_ERROR(conv_gaussian(1, 1, 0, 0, border, NULL, &out), CONV_ERR_ARGUMENT, "input NULL");
    CHECK_ERROR(conv_gaussian_3d(NULL, NULL, border, &in, &out), CONV_ERR_ARGUMENT, "sigmas NULL");
    CHECK_ERROR(conv_gaussian_taps(1, 0, 4, taps), CONV_ERR_ARGUMENT, "4 odd");
    CHECK_ERROR(conv_box(-1, 3, border, &in, &out), CONV_ERR_ARGUMENT, "-1");
    CHECK_ERROR(conv_box(3, 0, border, &in, &out), CONV_ERR_ARGUMENT, "horizontal 0");
    CHECK_ERROR(conv_median(-3, 3, border, &in, &out), CONV_ERR_ARGUMENT, "-3");
    CHECK_ERROR(conv_morphology(CONV_RANK_MAX, empty, 3, 3, border, &in, &out), CONV_ERR_ARGUMENT,
                "footprint");
    CHECK_ERROR(conv_resize_with(NULL, &in, &out), CONV_ERR_ARGUMENT, "description NULL");
}

/* Draws from so few kernels, layouts and borders that most calls find a plan, and some evict one.
 */
static void *repeat_calls(void *argument)
{
    enum { WIDTH = 24 };
    rng random = {test_seed() + *(const uint64_t *)argument};
    float samples[2 * WIDTH], result[WIDTH], kernel[3] = {1, 0, 2}, bias;
    for (int i = 0; i < 2000 && !test_failed(); i++) {
        conv_tensor in = conv_tensor_vector(samples, WIDTH);
        const conv_tensor out = conv_tensor_vector(result, WIDTH);
        conv_desc desc = CONV_DESC_INIT;
        for (int x = 0; x < COUNT_OF(samples); x++)
            samples[x] = (float)random_int(&random, -99, 99);
        kernel[1] = (float)random_int(&random, 0, 2);
        bias = (float)random_int(&random, 0, 1);
        in.stride[0] *= random_int(&random, 1, 2);
        desc.weights = conv_tensor_matrix(kernel, 1, 3);
        desc.bias = conv_tensor_vector(&bias, 1);
        desc.padding = CONV_PAD_SAME;
        desc.border = random_chance(&random, 50) ? CONV_BORDER_WRAP : CONV_BORDER_CONSTANT;
        CHECK_OK(conv_convolve(&desc, &in, &out));
        for (int x = 0; x < WIDTH; x++)
            CHECK_EQUAL(result[x], reference_at(&desc, &in, 0, 0, 0, x));
        CHECK_ERROR(conv_convolve(&desc, &out, &out), CONV_ERR_ARGUMENT, "overlap");
    }
    return NULL;
}

TEST(api_repeated_calls_never_share_the_wrong_plan)
{
    pthread_t threads[3];
    uint64_t seeds[] = {1, 2, 3};
    for (int i = 0; i < COUNT_OF(threads); i++)
        REQUIRE(pthread_create(threads + i, NULL, repeat_calls, seeds + i) == 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}
