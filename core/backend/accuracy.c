/*
 * Errors are in units of u * M * S, where u is 2^-24 in f32 and 2^-53 in f64. Each addition errs by
 * at most u of its partial sum. On a flat image those errors can all have one sign, so a sum of n
 * terms drifts by n times its mean partial sum. On other images they add up like a random walk.
 */
#include "backend/accuracy.h"

#include "base/arith.h"

/* With longer sides, an average of nearly equal samples could miss the L2 bound of 2e-5. */
enum { MAX_PLAIN_SIDE = 512 };

static const double UNIT = 0x1p-24, UNIT_F64 = 0x1p-53;
/* For the products, the bias, an average's division and the like. */
static const double OTHER_ROUNDINGS = 3;

static double largest_sample(const convi_problem *p)
{
    const double largest = convi_largest_magnitude(p->in.type);
    return p->border == CONV_BORDER_CONSTANT ? fmax(largest, fabs(p->border_value)) : largest;
}

/* The error that the sums may have. */
static double tolerance(const convi_problem *p)
{
    if (convi_is_f64(p))
        return 1e-12 / UNIT_F64 - OTHER_ROUNDINGS;
    const double gain = convi_has_weights(p) ? fmax(p->sums.gain, UNIT) : 1;
    const double relative = p->needs_compensation ? CONVI_COMPENSATED_RUN * UNIT
                            : !convi_is_integer(p->out.type)
                                ? 1e-4
                                : 2e-6 + 0.05 / (largest_sample(p) * gain);
    /* A filter without negative weights must also keep 1e-3 of its output. */
    return fmin(relative, 5e-4) / UNIT - OTHER_ROUNDINGS;
}

/* The larger of the drift and five standard deviations of the random walk. */
static double sum_error(double terms, double mean_partial_sum)
{
    return fmax(terms * mean_partial_sum, fmin(terms, 1.25 * sqrt(terms)));
}

/* The mean partial sum is the larger of that in the given order, and that in a random order. */
convi_filter_measures convi_measure_reals(const convi_problem *p, const void *weights,
                                          ptrdiff_t count)
{
    convi_filter_measures m = {0};
    double partial_sums = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double weight = convi_real(p, weights, i);
        m.sum += weight;
        m.gain += fabs(weight);
        m.has_negative |= weight < 0;
        m.has_positive |= weight > 0;
        partial_sums += fabs(m.sum);
    }
    const double mean = fmax(partial_sums / (double)count, fabs(m.sum) / 2);
    m.mean_partial_sum = m.gain > 0 ? mean / m.gain : 0;
    return m;
}

/* The measures of the outer product of two factors. */
static convi_filter_measures measure_product(convi_filter_measures y, convi_filter_measures x)
{
    return (convi_filter_measures){
        y.sum * x.sum, y.gain * x.gain, fmax(y.mean_partial_sum, x.mean_partial_sum),
        (y.has_negative && x.has_positive) || (y.has_positive && x.has_negative),
        (y.has_positive && x.has_positive) || (y.has_negative && x.has_negative)};
}

convi_filter_measures convi_measure_filter(const convi_problem *p, ptrdiff_t k)
{
    if (p->weights)
        return convi_measure_reals(p, convi_real_address(p, p->any_weights, k * p->filter_stride),
                                   (ptrdiff_t)convi_filter_taps(p));
    const convi_filter_measures plane =
        measure_product(convi_measure_reals(p, p->any_column, p->y.taps),
                        convi_measure_reals(p, p->any_row, p->x.taps));
    return p->any_tube ? measure_product(convi_measure_reals(p, p->any_tube, p->z.taps), plane)
                       : plane;
}

static convi_sum_measures measure_filters(const convi_problem *p)
{
    convi_sum_measures all = {0, 0};
    for (ptrdiff_t k = 0; k < convi_distinct_filters(p); k++) {
        const convi_filter_measures filter = convi_measure_filter(p, k);
        all.gain = fmax(all.gain, filter.gain);
        all.mean_partial_sum = fmax(all.mean_partial_sum, filter.mean_partial_sum);
    }
    return all;
}

/* Short sums suffice whatever their weights are, which spares most layers a pass over those. */
void convi_measure_sums(convi_problem *p)
{
    p->sums = (convi_sum_measures){.gain = INFINITY, .mean_partial_sum = 1};
    if (p->kind == CONVI_CONVOLUTION && !convi_plain_sum_suffices(p))
        p->sums = measure_filters(p);
}

/* Whether f32 holds a pooling's sum of so many samples exactly. If not, its error is up to a third
 * of their number. */
static bool is_exact(const convi_problem *p, double samples)
{
    return convi_is_max_pooling(p) || samples * largest_sample(p) * UNIT <= 1;
}

bool convi_plain_sum_suffices(const convi_problem *p)
{
    if (p->kind == CONVI_POOLING)
        return is_exact(p, convi_filter_taps(p)) || convi_filter_taps(p) / 3 <= tolerance(p);
    return sum_error(convi_filter_taps(p), p->sums.mean_partial_sum) <= tolerance(p);
}

bool convi_roundings_suffice(const convi_problem *p, double roundings)
{
    return roundings <= tolerance(p);
}

bool convi_blocked_sum_suffices(const convi_problem *p, ptrdiff_t run)
{
    const double taps = convi_filter_taps(p), terms = (double)run + ceil(taps / (double)run);
    return sum_error(fmin(taps, terms), p->sums.mean_partial_sum) <= tolerance(p);
}

bool convi_separable_sums_suffice(const convi_problem *p)
{
    const double height = (double)p->y.taps, width = (double)p->x.taps;
    if (convi_has_weights(p))
        return sum_error(height + width + (double)(convi_depth_taps(p) - 1),
                         p->sums.mean_partial_sum) <= tolerance(p);
    const double longest = fmax(height, width);
    const double inexact = is_exact(p, longest) ? longest : height + width;
    return convi_is_max_pooling(p) ||
           ((longest <= MAX_PLAIN_SIDE || convi_is_f64(p)) && inexact / 3 <= tolerance(p));
}

/* The weights are symmetric, so the partial sums are on average a little over half of S. */
bool convi_resize_sums_suffice(const convi_problem *p, ptrdiff_t terms)
{
    return sum_error((double)terms, 0.55) <= tolerance(p);
}

static float scale_for(const convi_problem *p, double gain)
{
    enum { MAX_EXPONENT = 24 }; /* Scaled weights and their inverses stay far from the limits. */
    int exponent;
    frexp(gain * 1.01, &exponent);
    return convi_is_integer(p->in.type) ? 1
                                        : ldexpf(1, -(int)convi_clamp(exponent, 0, MAX_EXPONENT));
}

float convi_overflow_scale(const convi_problem *p, const void *weights, ptrdiff_t count)
{
    return scale_for(p, convi_measure_reals(p, weights, count).gain);
}

float convi_filter_scale(const convi_problem *p)
{
    return p->weights ? scale_for(p, measure_filters(p).gain)
                      : convi_overflow_scale(p, p->any_column, p->y.taps) *
                            convi_overflow_scale(p, p->any_row, p->x.taps);
}

bool convi_never_overflows(const convi_problem *p)
{
    return p->in.type == p->compute_type && measure_filters(p).gain <= CONVI_SATURATION &&
           convi_measure_reals(p, p->epilogue.any_bias, p->out.c).gain == 0;
}

bool convi_is_blur(const convi_problem *p)
{
    enum { MAX_CHANNELS = 4 };
    return p->kind == CONVI_CONVOLUTION && p->in.c / p->groups <= MAX_CHANNELS &&
           p->out.type == p->compute_type && !p->epilogue.has_residual &&
           convi_never_overflows(p) && measure_filters(p).gain > 0.999;
}
