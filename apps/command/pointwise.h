/* Pointwise passes and reductions over a view of N, C, H, W, with any type and strides. */
#ifndef CONV_APPS_POINTWISE_H
#define CONV_APPS_POINTWISE_H

#include "files/image.h"

/* An empty range has `min` above `max`. */
typedef struct value_range {
    double min, max;
} value_range;

/* A sample v becomes (v - origin) * scale + base. */
typedef struct linear_map {
    double origin, scale, base;
} linear_map;

typedef struct clip_stats {
    int64_t clipped, nan_count;
    value_range range; /* Of the mapped samples, before any was clipped. */
} clip_stats;

value_range pointwise_finite_range(const conv_tensor *view);

/*
 * The range without outliers: percentiles 0.2 and 99.8 of a few thousand finite samples. The
 * minimum and the maximum may be fill values that cover any area, so they count only if there is no
 * other value.
 */
value_range pointwise_robust_range(const conv_tensor *view);

/*
 * Applies the map from one view to another of the same size. For an integer type it rounds half to
 * even, as the library does, clips to the range from the type's minimum to `maxval` and replaces
 * NaN with 0, and counts the last two.
 */
clip_stats pointwise_map(const conv_tensor *from, linear_map map, const conv_tensor *to,
                         int32_t maxval);

void clip_stats_add(clip_stats *total, clip_stats more);

/* BT.601 luma of one RGB image, as f32. Reuses `luma` if it has that size already. */
bool pointwise_luma(const conv_tensor *rgb, image *luma);

#endif
