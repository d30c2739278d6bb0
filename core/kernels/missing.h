/* Splits rows with missing data into values and weights, and merges the filtered rows. */
#ifndef CONVI_KERNELS_MISSING_H
#define CONVI_KERNELS_MISSING_H

#include "plan/missing_rule.h"

#include <stddef.h>

/* Each array has room for `count` floats, rounded up to whole vectors, which are all processed. */
typedef struct convi_missing_row {
    float *values, *weights;
    ptrdiff_t count;
    /*
     * For alpha only. The row holds whole pixels of `pixel` samples, which divides the lanes, or
     * else one channel. The alpha channel's row lies `alpha` floats on, so 0 for whole pixels.
     */
    ptrdiff_t pixel, alpha;
} convi_missing_row;

typedef struct convi_missing_kernels {
    /* Splits the samples in `values`, in place. Returns whether any is missing or transparent. */
    bool (*split)(const convi_missing_rule *rule, const convi_missing_row *row);
    /*
     * Leaves the outputs in `values`. `weights` may be NULL where split() found nothing missing,
     * and `anchors` may be NULL if there are none.
     */
    void (*merge)(const convi_missing_rule *rule, const convi_missing_row *row,
                  const float *anchors, convi_missing_filter filter);
} convi_missing_kernels;

#endif
