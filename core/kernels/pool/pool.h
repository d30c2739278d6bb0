/* The pooling kernels. Each either adds samples, or takes their maximum, which passes NaN on. */
#ifndef CONVI_KERNELS_POOL_POOL_H
#define CONVI_KERNELS_POOL_POOL_H

#include "backend/pooling.h"

struct convi_prefetch;

/*
 * A fused sum * high + sum * low is the quotient wherever a float can hold that, so halves stay
 * halves. Both parts are positive, so an infinite sum stays infinite.
 */
typedef struct convi_inverse {
    float high, low;
} convi_inverse;

static inline convi_inverse convi_inverse_of(double divisor)
{
    const double inverse = 1 / divisor;
    const float high = (float)(inverse * (1 - 0x1p-22));
    return (convi_inverse){high, (float)(inverse - high)};
}

/* (sum + half) * factor >> (16 + shift) is the nearest integer to the average of some bytes. */
typedef struct convi_short_inverse {
    uint16_t half, factor, shift;
} convi_short_inverse;

/* The factor is 0 for an even count, which has ties, and past 127, where it could be too coarse. */
static inline convi_short_inverse convi_short_inverse_of(ptrdiff_t count)
{
    if (count % 2 == 0 || count < 3 || count > 127)
        return (convi_short_inverse){0, 0, 0};
    uint16_t shift = 1;
    while (2 << shift < count)
        shift++;
    return (convi_short_inverse){(uint16_t)(count / 2), (uint16_t)((65536 << shift) / count + 1),
                                 shift};
}

/* Runs of adjacent outputs, whose windows are adjacent and of one shape. Steps are in floats. */
typedef struct convi_pool_windows {
    const float *in;
    float *out;
    ptrdiff_t runs, length, in_stride, out_stride;
    ptrdiff_t rows, columns, row_stride, column_stride;
    float scale, divisor;  /* Of a sum's samples, and of the sum. */
    convi_inverse inverse; /* The kernel's own. */
    bool stream; /* The runs are a few rows, and bypass the caches. Needs a fence later. */
} convi_pool_windows;

/* A line of `count` windows, each in two parts that have been pooled already. */
typedef struct convi_pool_join {
    const float *suffix, *prefix, *last; /* The lower part is `lower` and the line `last`. */
    const float *carried; /* For compensated sums: more of the lower part, which stays apart. */
    float *next_prefix;   /* Receives the lower part. */
    const float *counts;  /* A sum is divided by counts[x] * rows. */
    float rows;
    ptrdiff_t count;
    float *out;
    ptrdiff_t prefetch_bytes; /* The bytes to the output that is prefetched. */
    bool stream;
} convi_pool_join;

typedef struct convi_reducer_kernels {
    void (*windows)(const convi_pool_windows *windows);
    void (*join)(const convi_pool_join *join);
    /* Each of `rows` lines takes in `first` and the lines before it, four vectors at a time. */
    void (*scan)(const float *first, float *lines, ptrdiff_t count, ptrdiff_t rows,
                 ptrdiff_t line_stride);
    /*
     * In `blocks` + 1 blocks of `taps` items of `size` floats, which is whole vectors: each item
     * but those of the last block becomes that of the `taps` items from it on. A column of `ahead`
     * is a block.
     */
    void (*van_herk)(float *items, ptrdiff_t size, ptrdiff_t taps, ptrdiff_t blocks,
                     const struct convi_prefetch *ahead);
    /* That of `so_far` and all of a line. Only short sums are made in f32. */
    double (*reduce_line)(double partial, const float *line, ptrdiff_t count);
} convi_reducer_kernels;

typedef struct convi_pool_kernels {
    convi_reducer_kernels reducers[CONVI_REDUCERS];
    convi_reducer_kernels compensated_sum; /* It has `join`, `merge` and `slide`. */
    /* These two take whole vectors. The first is a step of a compensated sum, as carry_into(). */
    void (*carry)(float *totals, float *rests, ptrdiff_t count);
    void (*scale)(float *values, ptrdiff_t count, float factor);
    /*
     * Between as many lines as a vector has lanes, `pitch` floats apart, and a vector for each of
     * their `count` columns, which is whole vectors.
     */
    void (*transpose_in)(const float *lines, ptrdiff_t line_stride, ptrdiff_t count,
                         float *columns);
    void (*transpose_out)(const float *columns, ptrdiff_t count, float *lines,
                          ptrdiff_t line_stride);
    /* Packs `count` items of `size` floats, which is whole vectors, that lie `step` apart. */
    void (*gather)(float *items, ptrdiff_t size, ptrdiff_t stride, ptrdiff_t count);
    /*
     * The sums of `count` windows of `taps` whole numbers, each from the one before it, so they
     * must be exact. They begin in the last lane of the first vector of `sums`. It may read and
     * write for a vector past the ends.
     */
    void (*running_sums)(const float *line, ptrdiff_t taps, ptrdiff_t count, float *sums);
} convi_pool_kernels;

#endif
