/* Winograd's outputs depend only on their own windows, whatever else their tile holds. */
#include "harness.h"
#include "reference.h"
#include "run_config.h"

#include <float.h>
#include <inttypes.h>

static const char *const algorithms[] = {"winograd4", "winograd2"};

static bool has_winograd(void)
{
    if (test_backend_is_gpu())
        test_skip("only the CPU has Winograd");
    return !test_backend_is_gpu();
}

static problem create_layer(rng *random, int64_t channels, int64_t filters, int64_t side)
{
    conv_desc settings = CONV_DESC_INIT;
    settings.padding = CONV_PAD_SAME;
    settings.window.dilation_y = settings.window.dilation_x = random_chance(random, 20) ? 2 : 1;
    const unsigned layout = random_chance(random, 75) ? LAYOUT_INTERLEAVED : 0;
    const problem_shape shape = {.form = WEIGHTS_FULL,
                                 .channels = channels,
                                 .filters = filters,
                                 .height = side,
                                 .width = side + random_int(random, 0, 3),
                                 .kernel_height = 3,
                                 .kernel_width = 3,
                                 .in_layout = layout,
                                 .out_layout = layout};
    return problem_create(random, shape, &settings);
}

/* The largest magnitude under the taps of an output. */
static double window_magnitude(const problem *p, int64_t y, int64_t x)
{
    const conv_tensor *in = &p->input.view;
    double largest = 0;
    for (int tap = 0; tap < 9; tap++) {
        const int64_t row = y + (tap / 3 - 1) * p->desc.window.dilation_y;
        const int64_t column = x + (tap % 3 - 1) * p->desc.window.dilation_x;
        if (row >= 0 && row < in->size[2] && column >= 0 && column < in->size[3])
            for (int64_t c = 0; c < in->size[1]; c++)
                largest = fmax(largest, fabs(reference_load(in, 0, c, row, column)));
    }
    return largest;
}

static double absolute_sum(const conv_tensor *weights, int64_t k)
{
    double sum = 0;
    for (int64_t i = 0; i < weights->size[1] * 9; i++)
        sum += fabs(reference_load(weights, k, i / 9, i % 9 / 3, i % 3));
    return sum;
}

/* With `nonnegative`, neither the weights nor the samples are negative, and there is no bias. */
static void check_outputs(const problem *p, const expected *e, bool nonnegative)
{
    const conv_tensor *out = &p->output.view;
    const int64_t plane = out->size[2] * out->size[3];
    double sums[128];
    REQUIRE(out->size[1] <= COUNT_OF(sums));
    for (int64_t k = 0; k < out->size[1]; k++)
        sums[k] = absolute_sum(&p->desc.weights, k);
    for (int64_t i = 0; i < plane && !test_failed(); i++) {
        const int64_t y = i / out->size[3], x = i % out->size[3];
        const double magnitude = window_magnitude(p, y, x);
        for (int64_t k = 0; k < out->size[1] && !test_failed(); k++) {
            const double value = e->value[k * plane + i], actual = reference_load(out, 0, k, y, x);
            const double bias = p->desc.bias.rank ? reference_load(&p->desc.bias, 0, 0, 0, k) : 0;
            double bound = 1e-4 * magnitude * sums[k];
            if (nonnegative)
                bound = fmin(bound, 1e-3 * value + 1e-12 * magnitude * sums[k]);
            if (magnitude > 0 || p->in_place)
                bound += 0x1p-23 * (fabs(bias) + fabs(value));
            const bool is_right = isnan(value) ? isnan(actual)
                                               : actual == value || (isfinite(value) &&
                                                                     fabs(actual - value) <= bound);
            if (!is_right || (nonnegative && actual < 0))
                FAIL("(%" PRId64 ", %" PRId64 ", %" PRId64 ") is %.9g, not %.9g within %.2g", k, y,
                     x, actual, value, bound);
        }
    }
}

static void check_layer(const problem *p, bool nonnegative)
{
    conv_context *one = test_context(1), *many = test_context(5);
    expected e = expected_everywhere(p);
    run_config r = run_config_default(one);
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        r.options.algorithm = algorithms[i];
        if (CHECK(run_config_compare(&r, many, p)))
            check_outputs(p, &e, nonnegative);
    }
    expected_destroy(&e);
    conv_context_destroy(one);
    conv_context_destroy(many);
}

/* Multiplies a random rectangle of pixels by `factor`, and adds `offset`. */
static void change_rectangle(rng *random, const conv_tensor *image, double factor, double offset)
{
    const int64_t top = random_int(random, 0, image->size[2] - 1);
    const int64_t left = random_int(random, 0, image->size[3] - 1);
    const int64_t bottom = random_int(random, top, image->size[2] - 1);
    const int64_t right = random_int(random, left, image->size[3] - 1);
    FOR_EACH_ROW (*image, n, c, y)
        for (int64_t x = left; x <= right && y >= top && y <= bottom; x++)
            tensor_store(image, n, c, y, x, reference_load(image, n, c, y, x) * factor + offset);
}

static void store_somewhere(rng *random, const conv_tensor *image, double value)
{
    const int64_t c = random_int(random, 0, image->size[1] - 1);
    const int64_t y = random_int(random, 0, image->size[2] - 1);
    tensor_store(image, 0, c, y, random_int(random, 0, image->size[3] - 1), value);
}

TEST(winograd_keeps_outliers_and_fills_to_their_windows)
{
    static const double outliers[] = {NAN, INFINITY, -INFINITY, 1e9, -1e4, 1e36};
    rng random = {test_seed()};
    for (int i = 0; has_winograd() && i < 6 + test_scaled(60) && !test_failed(); i++) {
        const int64_t channels = i == 0 ? 64 : random_int(&random, 16, i % 8 ? 40 : 530);
        const int64_t filters = random_int(&random, 1, i % 8 == 1 ? 70 : 20);
        problem p = create_layer(&random, channels, filters, i % 8 == 2 ? 44 : 13);
        if (i % 2)
            problem_add_bias(&p, &random);
        if (i % 3 == 1)
            problem_add_residual_in_place(&p, &random);
        change_rectangle(&random, &p.input.view, pow(10, random_real(&random, -9, 4)), 0);
        change_rectangle(&random, &p.input.view, 0, -9999);
        change_rectangle(&random, &p.input.view, 0, 0);
        store_somewhere(&random, &p.input.view, outliers[i % COUNT_OF(outliers)]);
        check_layer(&p, false);
        problem_destroy(&p);
    }
}

/* Random weights, a few large ones among small ones, or equal ones, whose roundings add up. */
static void fill_weights(rng *random, const problem *p, int kind)
{
    const conv_tensor *weights = &p->desc.weights;
    if (kind == 1)
        problem_fill_weights(p, random, -1e-6, 1e-6);
    for (int64_t k = 0; kind == 1 && k < weights->size[0]; k++)
        tensor_store(weights, k, 0, k % 3, k / 3 % 3, 1);
    if (kind == 2)
        problem_fill_weights(p, random, -0.003, -0.003);
}

/* The ratios span the threshold beyond which a tile is recomputed without the transforms. */
TEST(winograd_is_accurate_beside_samples_of_any_ratio)
{
    rng random = {test_seed()};
    for (int i = 0; has_winograd() && i < 3 + test_scaled(45) && !test_failed(); i++) {
        problem p = create_layer(&random, i % 2 ? 512 : 16, 9, 12);
        const double ratio = pow(2, random_real(&random, 0, 12));
        fill_weights(&random, &p, i % 3);
        for (int64_t pixel = 0; pixel < 12 * 12; pixel++) {
            const int64_t y = pixel / 12, x = pixel % 12;
            const double size = y % 6 < 3 && x % 6 < 3 ? 1 : ratio;
            const double value = size * random_real(&random, 0.9, 1);
            const bool negative = random_chance(&random, 50);
            for (int64_t c = 0; c < p.input.view.size[1]; c++)
                tensor_store(&p.input.view, 0, c, y, x, negative ? -value : value);
        }
        check_layer(&p, false);
        problem_destroy(&p);
    }
}

TEST(winograd_keeps_small_positive_outputs_accurate)
{
    rng random = {test_seed()};
    if (!has_winograd())
        return;
    problem p = create_layer(&random, 32, 16, 16);
    problem_fill_weights(&p, &random, 0, 1e-9);
    tensor_fill(&p.input.view, &random, 0, 1e-9);
    for (int64_t k = 0; k < 16; k++)
        tensor_store(&p.desc.weights, k, k, k % 3, k / 3 % 3, 1);
    for (int i = 0; i < 800; i++)
        store_somewhere(&random, &p.input.view, random_real(&random, 0.5, 1));
    check_layer(&p, true);
    problem_destroy(&p);
}

/* The transforms multiply samples by up to 100 before the small weights scale them down. */
TEST(winograd_does_not_overflow_on_the_largest_floats)
{
    rng random = {test_seed()};
    if (!has_winograd())
        return;
    problem p = create_layer(&random, 16, 16, 12);
    problem_fill_weights(&p, &random, -1e-3, 1e-3);
    tensor_fill(&p.input.view, &random, -FLT_MAX, FLT_MAX);
    check_layer(&p, false);
    problem_destroy(&p);
}
