/* Microkernels that split rows with missing data into values and weights, and merge the results. */
#ifndef CONVI_KERNELS_FILTER_MISSING_H
#define CONVI_KERNELS_FILTER_MISSING_H

#include "backend/missing_rule.h"

#include <conv/tensor.h>

#include <stddef.h>
#include <stdint.h>

enum { CONVI_MISSING_PREFETCH_BYTES = 2048, CONVI_MISSING_COUNT_UNIT = 257 };

/* Each array has room for `count` reals, rounded up to whole vectors, which are all processed. */
typedef struct convi_missing_row {
    real *values, *weights;
    ptrdiff_t count;
    /*
     * For alpha only. The row holds whole pixels of `pixel` samples, which divides the lanes, or
     * else one channel. The alpha channel's row lies `alpha` reals on, so 0 for whole pixels.
     */
    ptrdiff_t pixel, alpha;
    /*
     * If this is not 0, an average of T bytes stores no weights: each valid sample x becomes
     * x + offset, with offset = 257 * T - 128. The average / 257 then rounds to the number of valid
     * samples. The merge takes a filter whose sum is T, and whose bias is -offset.
     */
    real offset;
} convi_missing_row;

/*
 * A row of samples. The whole vectors from `begin` to before `end` are contiguous in the caller's
 * tensor. The others pass through `staged`, as reals.
 */
typedef struct convi_sample_row {
    real *staged; /* Indexed from the start of the row. It may be the row's `values`. */
    conv_type type;
    char *samples; /* Sample `begin`. */
    ptrdiff_t begin, end;
    /* An input may be several rows to average. Those in `staged` are the row's `count` apart. */
    ptrdiff_t rows, stride_bytes;
    /* An f32 output may have non-temporal stores, if it is aligned to a cache line. */
    bool streams;
    uintptr_t prefetched; /* Is prefetched in step with an output's stores. */
} convi_sample_row;

typedef struct convi_missing_kernels {
    /* Returns whether any sample is missing or transparent. */
    bool (*split)(const convi_missing_rule *rule, const convi_missing_row *row,
                  const convi_sample_row *input);
    /* Whether any filtered alpha in a row that holds the alpha channel is at most `threshold`. */
    bool (*has_transparent)(const convi_missing_rule *rule, const convi_missing_row *row,
                            real threshold);
    /*
     * `output->begin` must be 0. `weights` may be NULL where no output needs them, and `anchors`
     * if none is missing.
     */
    void (*merge)(const convi_missing_rule *rule, const convi_missing_row *row, const real *anchors,
                  convi_missing_filter filter, const convi_sample_row *output);
} convi_missing_kernels;

#endif
