/*
 * Microkernels that pool one axis at a time. Lines hold floats, or else integers, of which two or
 * four times as many fit a vector. Integer lines serve for maxima, and for short sums of bytes.
 */
#ifndef CONVI_KERNELS_POOL_LINES_H
#define CONVI_KERNELS_POOL_LINES_H

#include "kernels/pool/pool.h"

/* The vertical pass: pools `rows` windows down their columns into lines, skipping the padding. */
typedef struct convi_pool_vertical {
    const char *in; /* Row 0. */
    ptrdiff_t in_stride_bytes, height;
    ptrdiff_t top, stride, dilation, taps;
    ptrdiff_t rows, count;
    /* The windows that share their loads: up to `taps` if stride and dilation are 1, or else 1. */
    ptrdiff_t shared_rows;
    /* For running sums of integers, the line of the window one row above the first. Or NULL. */
    const char *above;
    char *lines; /* Each, and `above`, may be read for a whole vector even if `count` is less. */
    ptrdiff_t line_bytes;
    ptrdiff_t prefetch_bytes; /* The prefetch distance from a window's last row, or 0. */
    float scale;              /* Multiplies f32 samples before they are summed. */
} convi_pool_vertical;

/* An average is its sum divided by columns[x] * rows[y]. */
typedef struct convi_pool_divisors {
    const float *columns, *rows;
    ptrdiff_t full_begin, full_end; /* The samples whose divisors count every column. */
    float full_rows;                /* The usual value of rows[y]. */
    convi_inverse inverse;          /* Both inverses are those of a full window's area. */
    convi_short_inverse short_inverse;
} convi_pool_divisors;

/* The horizontal pass: out[y][x] = reduce over i of terms[i][y][x * stride]. */
typedef struct convi_pool_horizontal {
    const char *const *terms; /* Each may be read for a vector past its last sample. */
    ptrdiff_t term_count, line_bytes;
    ptrdiff_t stride; /* 1, or for floats also 2. */
    ptrdiff_t rows, count;
    const convi_pool_divisors *divisors; /* Or NULL. */
    char *out;
    ptrdiff_t out_stride_bytes;
    conv_type type; /* A sum may become an integer if it is below 2^31. */
    bool stream;    /* Non-temporal stores, only for floats. They need a fence later. */
    bool prefetch;  /* Whether to prefetch the output's next row. */
} convi_pool_horizontal;

/*
 * A float whose bits, repeated, are the reducer's identity in lines of this type. For unsigned
 * integers, the identity of both a sum and a maximum is 0.
 */
static inline float convi_line_identity(convi_reducer reducer, conv_type line)
{
    return convi_is_integer(line) ? 0 : convi_reducer_identity(reducer);
}

typedef struct convi_pool_line_kernels {
    void (*vertical)(const convi_pool_vertical *vertical);
    void (*horizontal)(const convi_pool_horizontal *horizontal);
    convi_reducer reducer;
    conv_type in, line; /* Averages that are summed in 16 bits can only become bytes. */
} convi_pool_line_kernels;

#endif
