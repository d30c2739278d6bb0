/* Microkernels that pool floats: they sum, or take a maximum that propagates NaN. */
#ifndef CONVI_KERNELS_POOL_POOL_H
#define CONVI_KERNELS_POOL_POOL_H

#include "backend/pooling.h"

struct convi_prefetch;

/*
 * A reciprocal in two parts. fma(sum, high, sum * low) is the exact quotient wherever a float can
 * hold that, so ties stay ties. Both parts are positive, so an infinite sum stays infinite.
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

/* A fixed-point reciprocal: (sum + half) * factor >> (16 + shift) is the rounded mean of bytes. */
typedef struct convi_short_inverse {
    uint16_t half, factor, shift;
} convi_short_inverse;

/* The factor is 0 for an even count, which has ties, and above 127, where it is too coarse. */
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

/* `runs` runs of `length` adjacent outputs, whose windows have one shape. Strides are in reals. */
typedef struct convi_pool_windows {
    const real *in;
    real *out;
    ptrdiff_t runs, length, in_stride, out_stride;
    ptrdiff_t rows, columns, row_stride, column_stride;
    real scale, divisor;   /* An average is sum(sample * scale) / divisor. */
    convi_inverse inverse; /* The microkernel sets this. */
    bool stream; /* Non-temporal stores, which need a fence later. The runs are then rows. */
} convi_pool_windows;

/* The last step of van Herk's method, for `count` columns: out = reduce(suffix, prefix, last). */
typedef struct convi_pool_join {
    const real *suffix, *prefix, *last; /* Lines of `count` reals. */
    const real *carried;                /* The high part of a compensated prefix. */
    real *next_prefix;                  /* Receives reduce(prefix, last). */
    const real *counts;                 /* A sum is divided by counts[x] * rows. */
    real rows;
    ptrdiff_t count;
    real *out;
    ptrdiff_t prefetch_bytes; /* The prefetch distance from `out`. */
    bool stream;
} convi_pool_join;

typedef struct convi_reducer_kernels {
    void (*windows)(const convi_pool_windows *windows);
    void (*join)(const convi_pool_join *join);
    /* Scans down `rows` lines in place, starting from `first`. Rounds `count` up to 4 vectors. */
    void (*scan)(const real *first, real *lines, ptrdiff_t count, ptrdiff_t rows,
                 ptrdiff_t line_stride);
    /*
     * Van Herk's method in place, on `blocks` + 1 blocks of `taps` items. An item is `size` reals,
     * in whole vectors. Item i outside the last block becomes reduce(items[i..i + taps)). For
     * `ahead`, a column is one block.
     */
    void (*van_herk)(real *items, ptrdiff_t size, ptrdiff_t taps, ptrdiff_t blocks,
                     const struct convi_prefetch *ahead);
    /* Returns reduce(partial, line[0..count)). Only short partial sums are made in f32. */
    double (*reduce_line)(double partial, const real *line, ptrdiff_t count);
} convi_reducer_kernels;

typedef struct convi_pool_kernels {
    convi_reducer_kernels reducers[CONVI_REDUCERS];
    convi_reducer_kernels compensated_sum; /* It has only `join`, `scan` and `van_herk`. */
    /* Applies carry_into() to `count` reals, which are whole vectors. */
    void (*carry)(real *totals, real *rests, ptrdiff_t count);
    /* These transpose between LANES lines and one vector per column, LANES columns at a time. */
    void (*transpose_in)(const real *lines, ptrdiff_t stride, ptrdiff_t count, real *columns);
    void (*transpose_out)(const real *columns, ptrdiff_t count, real *lines, ptrdiff_t stride);
    /* Packs `count` items of `size` reals (whole vectors) that lie `stride` reals apart. */
    void (*gather)(real *items, ptrdiff_t size, ptrdiff_t stride, ptrdiff_t count);
} convi_pool_kernels;

enum { CONVI_PIXEL_ROWS = 2 };

/* One call of pool-pixels: CONVI_PIXEL_ROWS output rows, or a single one. */
typedef struct convi_pixel_pass {
    uintptr_t in; /* Column 0, under the first row of taps. */
    char *out;
    ptrdiff_t in_stride_bytes, out_stride_bytes, channels;
    convi_pool_axis x;   /* Without dilation. */
    unsigned valid_rows; /* One bit for each input row that is not padding. */
    bool is_single_row;
    bool has_full_rows;                 /* Whether each average's divisor counts all its rows. */
    float row_counts[CONVI_PIXEL_ROWS]; /* The rows that it counts otherwise. */
    float scale;                        /* convi_pool_scale(), or 1. */
} convi_pixel_pass;

typedef struct convi_pixel_kernel {
    /* Computes one vector of channels from `channel` on, for output columns [x, end). */
    void (*run)(const convi_pixel_pass *pass, ptrdiff_t channel, ptrdiff_t x, ptrdiff_t end);
    convi_reducer reducer;
    int taps, stride; /* Along both axes. */
    int min_channels; /* That must exist from `channel` on. */
} convi_pixel_kernel;

#endif
