#include "expected.h"

#include "harness.h"
#include "reference.h"
#include "reference_pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What conv promises for random data. */
#define L2_BOUND 2e-5

typedef struct piece {
    int64_t n, k, y, x;
} piece;

bool is_transform(const char *algorithm)
{
    return strstr(algorithm, "fft") || strstr(algorithm, "winograd");
}

bool is_pooling(const char *algorithm)
{
    return strstr(algorithm, "pool") || strstr(algorithm, "texture");
}

static expected allocate(int64_t pieces, int64_t width)
{
    const expected e = {.pieces = pieces,
                        .width = width,
                        .piece = calloc((size_t)pieces, sizeof(piece)),
                        .value = calloc((size_t)(pieces * width), sizeof(double)),
                        .magnitude = calloc((size_t)(pieces * width), sizeof(double))};
    REQUIRE(e.piece && e.value && e.magnitude);
    return e;
}

static void compute(expected *e, const problem *p, int64_t index, int64_t row, int64_t x)
{
    const conv_tensor output = reference_image(&p->output.view);
    const int64_t plane = row / output.size[2];
    const piece at = {plane / output.size[1], plane % output.size[1], row % output.size[2], x};
    double *magnitude = e->magnitude + index * e->width;
    e->piece[index] = at;
    for (int64_t i = 0; p->pools && i < e->width; i++)
        e->value[index * e->width + i] = reference_pool_at(
            &p->pool, &p->input.view, (int64_t[]){at.n, at.k, at.y, at.x + i}, magnitude + i);
    if (!p->pools)
        reference_row(&p->desc, &p->input.view, at.n, at.k, at.y, at.x, e->width,
                      e->value + index * e->width, magnitude);
    for (int64_t i = 0; i < e->width; i++)
        if (magnitude[i] > e->largest_magnitude && isfinite(magnitude[i]))
            e->largest_magnitude = magnitude[i];
}

expected expected_everywhere(const problem *p)
{
    const conv_tensor output = reference_image(&p->output.view);
    expected e = allocate(output.size[0] * output.size[1] * output.size[2], output.size[3]);
    for (int64_t row = 0; row < e.pieces; row++)
        compute(&e, p, row, row, 0);
    return e;
}

expected expected_sample(const problem *p, rng *random, int64_t pieces, int64_t width)
{
    const conv_tensor output = reference_image(&p->output.view);
    expected e = allocate(pieces, width < output.size[3] ? width : output.size[3]);
    const int64_t last_row = output.size[0] * output.size[1] * output.size[2] - 1;
    const int64_t last_x = output.size[3] - e.width;
    e.is_sample = true;
    compute(&e, p, 0, 0, 0);
    compute(&e, p, 1, last_row, last_x);
    for (int64_t i = 2; i < pieces; i++) {
        const int64_t row = random_int(random, 0, last_row);
        compute(&e, p, i, row, random_int(random, 0, last_x));
    }
    return e;
}

void expected_destroy(expected *e)
{
    free(e->piece);
    free(e->value);
    free(e->magnitude);
}

/* An integer passes only if some value within the tolerance rounds to it. */
static bool is_near(conv_type type, double actual, double value, double tolerance)
{
    if (!isfinite(value) || !isfinite(tolerance)) {
        const double exact = reference_round(type, value);
        return actual == exact || (isnan(actual) && isnan(exact));
    }
    return actual >= reference_round(type, value - tolerance) &&
           actual <= reference_round(type, value + tolerance);
}

/*
 * A transform errs by 1e-7 of its tile's largest sample, also where no tap meets one: in the gaps
 * of a transposed convolution, or with every tap in the padding. In the output's scale.
 */
static double error_between_taps(const expected *e, const problem *p)
{
    if (!p->desc.transposed && e->largest_magnitude > 0)
        return 0;
    const conv_tensor input = reference_image(&p->input.view);
    double largest = 0;
    for (int64_t n = 0; n < input.size[0]; n++)
        for (int64_t c = 0; c < input.size[1]; c++)
            for (int64_t i = 0; i < input.size[2] * input.size[3]; i++) {
                const double x = reference_load(&input, n, c, i / input.size[3], i % input.size[3]);
                largest = isfinite(x) ? fmax(largest, fabs(x)) : largest;
            }
    return 1e-7 * largest * full_scale(p->output.view.type) / full_scale(input.type);
}

bool expected_check(const expected *e, const problem *p, const char *algorithm)
{
    /* The roundings of a sum in f32 add up like a random walk; this is 6 deviations or more. */
    const double relative = (8 + 2 * sqrt((double)problem_taps(p))) * 0x1p-24;
    const conv_tensor *output = &p->output.view;
    const double absolute = is_transform(algorithm)
                                ? fmax(L2_BOUND * e->largest_magnitude, error_between_taps(e, p))
                                : 0;
    double error_squares = 0, value_squares = 0, magnitude_squares = 0;

    for (int64_t index = 0; index < e->pieces; index++) {
        const piece at = e->piece[index];
        for (int64_t i = 0; i < e->width; i++) {
            const double value = e->value[index * e->width + i];
            const double magnitude = e->magnitude[index * e->width + i];
            const double tolerance = relative * magnitude + absolute;
            const double actual = reference_load(output, at.n, at.k, at.y, at.x + i);
            if (!is_near(output->type, actual, value, tolerance)) {
                FAIL("%s gave %.9g at (%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                     "), expected %.9g within %.2g",
                     algorithm, actual, at.n, at.k, at.y, at.x + i, value, tolerance);
                return false;
            }
            if (isfinite(magnitude) && isfinite(value)) {
                error_squares += (actual - value) * (actual - value);
                value_squares += value * value;
                magnitude_squares += magnitude * magnitude;
            }
        }
    }
    if (e->is_sample && !CHECK_EQUAL(tensor_count_nonfinite(output), 0))
        return false;
    /* A relative error says nothing where the sums cancel throughout, or a clamp removes them. */
    if (output->type != CONV_F32 || sqrt(value_squares) <= sqrt(magnitude_squares) / 64)
        return true;
    const double l2_error = sqrt(error_squares / value_squares);
    return CHECK_THAT(l2_error, <=, L2_BOUND);
}
