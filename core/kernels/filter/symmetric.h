/*
 * Microkernels for a separable filter whose factors are symmetric or antisymmetric. They filter as
 * many rows at a time as a vector has lanes.
 */
#ifndef CONVI_KERNELS_FILTER_SYMMETRIC_H
#define CONVI_KERNELS_FILTER_SYMMETRIC_H

#include <stdbool.h>
#include <stddef.h>

struct convi_prefetch;

/* 2 * radius + 1 taps, of which these are the first radius + 1. */
typedef struct convi_symmetric_taps {
    const float *weights;
    ptrdiff_t radius;
    bool negates; /* Each of the other taps is the negative of its mirror image. */
} convi_symmetric_taps;

/* `columns` is a transposed band: one vector for each sample of a row. Counts are whole vectors. */
typedef struct convi_symmetric_kernels {
    /* Filters `count` samples down lanes + 2 * radius lines. */
    void (*vertical)(const convi_symmetric_taps *taps, const float *const *lines, ptrdiff_t count,
                     float *columns);
    /*
     * Filters `count` pixels of `spacing` samples each, and overwrites the columns. It transposes
     * the results into rows that lie `stride` apart.
     */
    void (*horizontal)(const convi_symmetric_taps *taps, float *columns, ptrdiff_t count,
                       ptrdiff_t spacing, float *rows, ptrdiff_t stride,
                       const struct convi_prefetch *ahead);
} convi_symmetric_kernels;

#endif
