/*
 * Computes a problem's expected outputs, and holds actual outputs to conv's documented error
 * bounds.
 */
#include "expected.h"

#include "harness.h"
#include "reference.h"
#include "reference_pool.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The documented bound on the relative L2 error, for random data. */
#define L2_BOUND 2e-5

typedef struct segment {
    int64_t n, k, y, x;
} segment;

bool is_transform(const char *algorithm)
{
    return strstr(algorithm, "fft") || strstr(algorithm, "winograd");
}

bool is_pooling(const char *algorithm)
{
    return strstr(algorithm, "pool") || strstr(algorithm, "texture");
}

bool is_resize(const char *algorithm)
{
    return strstr(algorithm, "resize");
}

bool is_rank_filter(const char *algorithm)
{
    return strstr(algorithm, "rank") || strstr(algorithm, "median");
}

static expected allocate(int64_t segments, int64_t width)
{
    const expected e = {.segments = segments,
                        .width = width,
                        .segment = calloc((size_t)segments, sizeof(segment)),
                        .value = calloc((size_t)(segments * width), sizeof(double)),
                        .magnitude = calloc((size_t)(segments * width), sizeof(double)),
                        .window = calloc((size_t)(segments * width), sizeof(reference_window))};
    REQUIRE(e.segment && e.value && e.magnitude && e.window);
    return e;
}

static void compute(expected *e, const problem *p, int64_t index, int64_t row, int64_t x)
{
    const conv_tensor output = reference_image(&p->output.view);
    const int64_t plane = row / output.size[2];
    const segment at = {plane / output.size[1], plane % output.size[1], row % output.size[2], x};
    double *magnitude = e->magnitude + index * e->width;
    e->segment[index] = at;
    for (int64_t i = 0; p->pools && i < e->width; i++)
        e->value[index * e->width + i] = reference_pool_at(
            &p->pool, &p->input.view, (int64_t[]){at.n, at.k, at.y, at.x + i}, magnitude + i);
    if (!p->pools) {
        reference_row(&p->desc, &p->input.view, at.n, at.k, at.y, at.x, e->width,
                      e->value + index * e->width, magnitude);
        reference_windows(&p->desc, &p->input.view, at.n, at.k, at.y, at.x, e->width,
                          e->window + index * e->width);
    }
    for (int64_t i = 0; i < e->width; i++)
        if (magnitude[i] > e->largest_magnitude && isfinite(magnitude[i]))
            e->largest_magnitude = magnitude[i];
}

expected expected_everywhere(const problem *p)
{
    const conv_tensor output = reference_image(&p->output.view);
    expected e = allocate(output.size[0] * output.size[1] * output.size[2], output.size[3]);
    for (int64_t row = 0; row < e.segments; row++)
        compute(&e, p, row, row, 0);
    return e;
}

expected expected_sample(const problem *p, rng *random, int64_t segments, int64_t width)
{
    const conv_tensor output = reference_image(&p->output.view);
    expected e = allocate(segments, width < output.size[3] ? width : output.size[3]);
    const int64_t last_row = output.size[0] * output.size[1] * output.size[2] - 1;
    const int64_t last_x = output.size[3] - e.width;
    e.is_sample = true;
    compute(&e, p, 0, 0, 0);
    compute(&e, p, 1, last_row, last_x);
    for (int64_t i = 2; i < segments; i++) {
        const int64_t row = random_int(random, 0, last_row);
        compute(&e, p, i, row, random_int(random, 0, last_x));
    }
    return e;
}

void expected_destroy(expected *e)
{
    free(e->segment);
    free(e->value);
    free(e->magnitude);
    free(e->window);
}

/* An integer passes only if some value within the tolerance rounds to it. */
static bool is_near(conv_type type, double actual, double value, double tolerance)
{
    if (!isfinite(value) || !isfinite(tolerance)) {
        const double exact = reference_round(type, value);
        return actual == exact || (isnan(actual) && isnan(exact));
    }
    if (isinf(actual) && fabs(value) + tolerance > (type == CONV_F64 ? DBL_MAX : FLT_MAX))
        return (actual > 0) == (value > 0);
    return actual >= reference_round(type, value - tolerance) &&
           actual <= reference_round(type, value + tolerance);
}

/* The bounds of docs/convolution.md, less the rounding of the bias and the residual. */
static double documented_bound(conv_type type, const reference_window *window)
{
    const double scale = window->peak * window->gain;
    if (type != CONV_F32)
        return 0.05 + 2e-6 * scale;
    return window->has_negative ? 1e-4 * scale
                                : fmin(1e-4 * scale, 1e-3 * window->products + 1e-12 * scale);
}

/* The documented bound, and the rounding to the output's type. */
static double tolerance_in_f64(const expected *e, const problem *p, int64_t at)
{
    const reference_window *window = &e->window[at];
    const bool rounds = p->output.view.type == CONV_F32;
    const double underflow = e->magnitude[at] > 0 ? (double)problem_taps(p) * DBL_MIN : 0;
    const double bound = p->pools ? 1e-12 * e->magnitude[at]
                                  : 1e-12 * window->peak * window->gain + 1e-13 * window->addend;
    return bound +
           (rounds ? 0x1p-24 * fabs(e->value[at]) + (e->value[at] != 0) * FLT_MIN : underflow);
}

static double tolerance_at(const expected *e, const problem *p, const char *algorithm, int64_t at)
{
    if (problem_is_f64(p))
        return tolerance_in_f64(e, p, at);
    /*
     * Rounding errors of an f32 sum grow like a random walk. This allows 6 standard deviations or
     * more.
     */
    const double taps = (double)problem_taps(p), relative = (8 + 2 * sqrt(taps)) * 0x1p-24;
    const double rounding = relative * e->magnitude[at] +
                            (is_transform(algorithm) ? L2_BOUND * e->largest_magnitude : 0);
    /* An average with a border is a convolution, whose plain sums may drift on a flat image. */
    if (p->pools && p->pool.has_border)
        return rounding + fmin(taps * taps / 8 * 0x1p-24, 1e-4) * e->magnitude[at];
    if (p->pools)
        return rounding;
    const reference_window *window = &e->window[at];
    const double underflow = window->peak > 0 && e->magnitude[at] > 0 ? taps * FLT_MIN : 0;
    const double bound = documented_bound(p->output.view.type, window) + 0x1p-23 * window->addend;
    /* Fixed point is designed to use the whole bound. The other two may run it on their copies. */
    const bool is_fixed_point = p->input.view.type == CONV_U8 && p->output.view.type != CONV_F32 &&
                                strstr("fixed_point batched row_blocks", algorithm);
    return (p->is_hard || is_fixed_point ? bound : fmin(rounding, bound)) + underflow;
}

/*
 * Whether an output is exempt because max|sample| * sum|weights| exceeds FLT_MAX. The partial sums
 * of the layer algorithms, and of OpenCL's `general`, may then overflow.
 */
static bool may_overflow(const expected *e, const problem *p, const char *algorithm, int64_t at)
{
    if (problem_is_f64(p)) /* Then the sums of the reference may overflow. */
        return e->window[at].peak * e->window[at].gain > DBL_MAX;
    const char *never_overflow = strcmp(test_backend(), "opencl") == 0
                                     ? "fft direct separable batched"
                                     : "fft direct separable batched general";
    return !strstr(never_overflow, algorithm) && e->window[at].peak * e->window[at].gain > FLT_MAX;
}

/*
 * Where a kernel is wider than the image, taps of opposite signs may meet the same infinity. Their
 * sum is NaN, but once a plan has folded them into one tap it is an infinity.
 */
static bool is_folded_infinity(const problem *p, double value, double actual)
{
    if (p->pools || !isnan(value) || p->desc.border == CONV_BORDER_CONSTANT)
        return false;
    const conv_desc *d = &p->desc;
    const conv_tensor input = reference_image(&p->input.view);
    const int64_t height =
        d->weights.rank ? d->weights.size[d->weights.rank - 2] : d->column.size[0];
    const int64_t width = d->weights.rank ? d->weights.size[d->weights.rank - 1] : d->row.size[0];
    const conv_type type = p->output.view.type;
    return ((height - 1) * d->window.dilation_y >= input.size[2] ||
            (width - 1) * d->window.dilation_x >= input.size[3]) &&
           (actual == reference_round(type, d->clamp_min) ||
            actual == reference_round(type, d->clamp_max));
}

static bool is_wrongly_negative(const expected *e, const problem *p, int64_t at, double actual)
{
    return !p->pools && actual < 0 && !e->window[at].has_negative && e->window[at].addend == 0 &&
           e->value[at] >= 0;
}

bool expected_check(const expected *e, const problem *p, const char *algorithm)
{
    const conv_tensor *output = &p->output.view;
    double error_squares = 0, value_squares = 0, magnitude_squares = 0;

    for (int64_t index = 0; index < e->segments; index++) {
        const segment at = e->segment[index];
        for (int64_t i = 0; i < e->width; i++) {
            const int64_t flat = index * e->width + i;
            const double value = e->value[flat], magnitude = e->magnitude[flat];
            const double tolerance = tolerance_at(e, p, algorithm, flat);
            const double actual = reference_load(output, at.n, at.k, at.y, at.x + i);
            if (may_overflow(e, p, algorithm, flat) || is_folded_infinity(p, value, actual))
                continue;
            if (!is_near(output->type, actual, value, tolerance) ||
                is_wrongly_negative(e, p, flat, actual)) {
                FAIL("%s gave %.9g at (%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                     "), expected %.9g within %.2g",
                     algorithm, actual, at.n, at.k, at.y, at.x + i, value, tolerance);
                return false;
            }
            if (isfinite(magnitude) && isfinite(value) && isfinite(actual)) {
                error_squares += (actual - value) * (actual - value);
                value_squares += value * value;
                magnitude_squares += magnitude * magnitude;
            }
        }
    }
    if (e->is_sample && !CHECK_EQUAL(tensor_count_nonfinite(output), 0))
        return false;
    /* A relative error is meaningless where the sums cancel throughout, or a clamp removes them. */
    if (output->type != CONV_F32 || problem_is_f64(p) ||
        sqrt(value_squares) <= sqrt(magnitude_squares) / 64)
        return true;
    const double l2_error = sqrt(error_squares / value_squares);
    return CHECK_THAT(l2_error, <=, L2_BOUND);
}

bool needs_x86(const char *algorithm)
{
    return strcmp(algorithm, "stencil") == 0 || strcmp(algorithm, "symmetric") == 0;
}
