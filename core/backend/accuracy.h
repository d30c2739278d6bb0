/*
 * Whether plain sums keep conv's bounds on each output: an error of 1e-4 * M * S in f32, 1e-12 * M
 * * S in f64, and 0.05 + 2e-6 * M * S before the rounding to an integer. M is the largest magnitude
 * in the window, and S = sum(abs(weights)). An algorithm whose sums do not keep them compensates,
 * or declines.
 */
#ifndef CONVI_BACKEND_ACCURACY_H
#define CONVI_BACKEND_ACCURACY_H

#include "backend/problem.h"

/* The most terms between two steps of a compensated sum, which then keeps every bound. */
enum { CONVI_COMPENSATED_RUN = 24 };

/*
 * A step of a compensated sum (Dekker's Fast2Sum). Adds `rest` to `*total`, and returns the
 * rounding error, to which the caller adds the next terms.
 */
CONVI_ANYWHERE static inline double convi_carry(double *total, double rest)
{
    const double sum = *total + rest, lost = rest - (sum - *total);
    *total = sum;
    return fabs(sum) < INFINITY ? lost : 0;
}

/* A summary of one filter's weights. The numbers are NaN if a weight is. */
typedef struct convi_filter_measures {
    double sum;
    double gain;             /* S = sum(abs(weights)) */
    double mean_partial_sum; /* As in convi_sum_measures. */
    bool has_negative, has_positive;
} convi_filter_measures;

/* Measures `count` of the problem's reals. */
convi_filter_measures convi_measure_reals(const convi_problem *problem, const void *weights,
                                          ptrdiff_t count);

/* Measures filter `k`, which may be separable. */
convi_filter_measures convi_measure_filter(const convi_problem *problem, ptrdiff_t k);

/* Fills `problem->sums` from the weights. */
void convi_measure_sums(convi_problem *problem);

/* For one sum over all the taps of an average or a filter, even if they are given as a column and a
 * row. */
bool convi_plain_sum_suffices(const convi_problem *problem);

/* For sums that err by at most so many roundings of the whole: 2^-24 * M * S each, in f32. */
bool convi_roundings_suffice(const convi_problem *problem, double roundings);

/* For sums of at most `run` taps each, which are then added up. */
bool convi_blocked_sum_suffices(const convi_problem *problem, ptrdiff_t run);

/* For a sum along one axis, and then a sum of those along the other: of a filter or an average. */
bool convi_separable_sums_suffice(const convi_problem *problem);

/* For a resize whose two sums have so many terms together. */
bool convi_resize_sums_suffice(const convi_problem *problem, ptrdiff_t terms);

/*
 * A power of two for `count` of the problem's reals, so that no sum of their products with samples
 * can overflow. It is 1 for integer samples.
 */
float convi_overflow_scale(const convi_problem *problem, const void *weights, ptrdiff_t count);

/* The same for all the problem's filters. */
float convi_filter_scale(const convi_problem *problem);

/*
 * Whether no output can be larger than the largest sample, but for rounding: the samples are reals,
 * S is at most CONVI_SATURATION, and there is no bias. Finite samples then give finite outputs.
 */
bool convi_never_overflows(const convi_problem *problem);

/*
 * Whether that holds for filters of up to 4 channels, with reals as outputs and no residual, and S
 * is about 1. On a fill of -FLT_MAX, rounding alone can then make a plain sum overflow.
 */
bool convi_is_blur(const convi_problem *problem);

#endif
