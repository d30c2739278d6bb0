/*
 * The arithmetic of missing data for one sample: how an input is split into a value and a weight,
 * and how the filtered parts are merged into an output. CUDA and OpenCL share these functions, and
 * kernels/filter/missing.c has their vector forms.
 */
#ifndef CONVI_BACKEND_MISSING_RULE_H
#define CONVI_BACKEND_MISSING_RULE_H

#include "backend/activation.h"

#ifndef __OPENCL_C_VERSION__
#include <float.h>
#include <math.h>
#include <stdbool.h>
#endif

/* The input is split into values and, for the first two methods, weights. Both are filtered. */
typedef enum convi_missing_method {
    CONVI_MISSING_NONE,
    /* Normalized convolution: the values are x or 0, and the weights are 1 or 0. */
    CONVI_MISSING_MEAN,
    /* The values are (colour * alpha, alpha), and the weights are (colour, 1). */
    CONVI_MISSING_ALPHA,
    /* Missing samples become NaN, which reaches every window that holds one. */
    CONVI_MISSING_PROPAGATE,
    /* Missing samples become -infinity, which wins only in a window that holds nothing else. */
    CONVI_MISSING_MAXIMUM
} convi_missing_method;

typedef struct convi_missing_rule {
    int method;
    real centre, radius; /* A sample is valid if abs(sample - centre) > radius. */
    real fill;           /* The value of a missing sample. */
    real min_weight;     /* Up to this share of the kernel's sum, a weight is rounding error. */
    convi_activation activation;
    int has_activation;
    real min, max; /* The range of valid outputs, which excludes a marker at either end of it. */
    /* Any other marker is `pivot`. Outputs are moved off it, to `below` or to `above`. */
    real pivot, below, above;
    real marker; /* A missing output. */
} convi_missing_rule;

/* A value and a weight, before or after they are filtered. */
typedef struct __attribute__((aligned(8))) convi_weighted {
    real value, weight;
} convi_weighted;

/* The sum of the weights, and the bias, of one output channel. */
typedef struct convi_missing_filter {
    real sum, bias;
} convi_missing_filter;

CONVI_ANYWHERE static inline bool convi_missing_has_weights(int method)
{
    return method == CONVI_MISSING_MEAN || method == CONVI_MISSING_ALPHA;
}

CONVI_ANYWHERE static inline convi_weighted convi_missing_split(const convi_missing_rule *rule,
                                                                real sample)
{
    const bool is_valid = REAL_MATH(fabs)(sample - rule->centre) > rule->radius;
    const convi_weighted split = {is_valid ? sample : rule->fill, is_valid ? 1.0f : 0.0f};
    return split;
}

CONVI_ANYWHERE static inline convi_weighted convi_alpha_split(real sample, real alpha,
                                                              bool is_alpha)
{
    const real colour = is_alpha ? 1 : sample;
    const convi_weighted split = {alpha > 0 ? colour * alpha : 0, colour};
    return split;
}

/* total * (sum / weight) + bias. A finite total stays finite, however that is rounded. */
CONVI_ANYWHERE static inline real convi_missing_mean(real total, real weight,
                                                     convi_missing_filter filter)
{
    const real limit = REAL_MATH(fmax)(REAL_MATH(fabs)(total), REAL_MAX),
               mean = total * (filter.sum / weight);
    return (REAL_MATH(fabs)(mean) > limit ? REAL_MATH(copysign)(limit, mean) : mean) + filter.bias;
}

/* Applies the activation, and keeps the output off the marker. NaN becomes the marker. */
CONVI_ANYWHERE static inline real convi_missing_finish(const convi_missing_rule *rule, real value)
{
    const real active = rule->has_activation ? convi_activate(rule->activation, value) : value;
    const real clamped = REAL_MATH(fmin)(REAL_MATH(fmax)(active, rule->min), rule->max);
    const real below = REAL_MATH(fmin)(clamped, rule->below),
               above = REAL_MATH(fmax)(clamped, rule->above);
    const real moved = clamped < rule->pivot ? below : above;
    return isnan(value) ? rule->marker : moved;
}

CONVI_ANYWHERE static inline real convi_alpha_merge(const convi_missing_rule *rule,
                                                    convi_weighted own, convi_weighted alpha,
                                                    bool is_alpha, convi_missing_filter filter)
{
    const bool is_visible = !is_alpha && alpha.value > rule->min_weight * filter.sum;
    const real total = is_visible || is_alpha ? own.value : own.weight;
    return convi_missing_finish(
        rule, convi_missing_mean(total, is_visible ? alpha.value : alpha.weight, filter));
}

#endif
