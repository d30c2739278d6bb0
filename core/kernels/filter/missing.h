/* Splits rows with missing data into values and weights, and merges the filtered rows. */
#ifndef CONVI_KERNELS_FILTER_MISSING_H
#define CONVI_KERNELS_FILTER_MISSING_H

#include "backend/missing_rule.h"

#include <conv/tensor.h>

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

/* Whole vectors of a row, from `begin` to before `end`, that lie packed in the caller's tensor. */
typedef struct convi_packed_run {
    conv_type type;
    char *samples; /* Sample `begin`. */
    ptrdiff_t begin, end;
} convi_packed_run;

typedef struct convi_missing_kernels {
    /*
     * Splits the samples of `input`, and the rest of the row, which is in `values` already. Returns
     * whether any is missing or transparent.
     */
    bool (*split)(const convi_missing_rule *rule, const convi_missing_row *row,
                  const convi_packed_run *input);
    /*
     * Stores the outputs in `output`, which begins with the row, and leaves the rest in `values`.
     * `weights` may be NULL where split() found nothing missing, and `anchors` if there are none.
     */
    void (*merge)(const convi_missing_rule *rule, const convi_missing_row *row,
                  const float *anchors, convi_missing_filter filter,
                  const convi_packed_run *output);
} convi_missing_kernels;

#endif
