/* Passes over all the samples of a view of N, C, H, W, with any type and strides. */
#ifndef CONV_APPS_LEVELS_H
#define CONV_APPS_LEVELS_H

#include "files/image.h"

/* Without any sample, `least` is above `greatest`. */
typedef struct level_range {
    float least, greatest;
} level_range;

/* A sample v becomes (v - origin) * scale + base. */
typedef struct level_map {
    double origin, scale, base;
} level_map;

typedef struct level_losses {
    int64_t clipped, not_numbers;
    level_range reach; /* Of the mapped samples, before any was clipped. */
} level_losses;

level_range levels_finite_range(const conv_tensor *view);

/*
 * The range without outliers: percentiles 0.2 and 99.8 of some thousands of the finite samples. The
 * least and the greatest value may be fills of any area, so they count only if there is no other.
 */
level_range levels_robust_range(const conv_tensor *view);

/*
 * Maps one view onto another of its sizes. For an integer type it rounds half to even, as the
 * library does, clips to 0..maxval, turns NaN into 0, and says what that has lost.
 */
level_losses levels_map(const conv_tensor *from, level_map map, const conv_tensor *to,
                        int32_t maxval);

void level_losses_add(level_losses *total, level_losses more);

/* BT.601 luma of one RGB picture, as f32. Reuses `luma` if it has that size already. */
bool levels_luma(const conv_tensor *rgb, image *luma);

#endif
