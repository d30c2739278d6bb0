/*
 * Kernels that pool one axis at a time. Lines hold floats, or else integers, which fill a vector
 * two or four times as well: for their maximum, and for short sums of bytes. Steps are in bytes.
 */
#ifndef CONVI_KERNELS_POOL_LINES_H
#define CONVI_KERNELS_POOL_LINES_H

#include "kernels/pool/pool.h"

/* Pools the columns of `rows` windows, each into a line. Rows outside the plane are left out. */
typedef struct convi_pool_vertical {
    const char *in; /* Row 0. */
    ptrdiff_t in_stride_bytes, height;
    ptrdiff_t top, stride, dilation, taps;
    ptrdiff_t rows, count;
    ptrdiff_t
        shared_rows; /* Up to `taps` windows at a time, if stride and dilation are 1; else 1. */
    /* For exact sums of integers: the line of the window a row above the first, or NULL. */
    const char *above;
    char *lines;
    ptrdiff_t line_bytes;
    ptrdiff_t
        prefetch_bytes; /* The bytes from each window's last row to one that is prefetched, or 0. */
    float scale;        /* Of the floats that are summed. */
} convi_pool_vertical;

/* An average is its sum over columns[x] * rows[y]. */
typedef struct convi_pool_divisors {
    const float *columns, *rows;
    ptrdiff_t full_begin, full_end; /* The samples whose windows count all their columns. */
    float full_rows;                /* What the windows of most rows count. */
    convi_inverse inverse;          /* Of a whole window's area, and so is the next. */
    convi_short_inverse short_inverse;
} convi_pool_divisors;

/* Output x of row y pools sample x * stride of row y of each of the `terms`. */
typedef struct convi_pool_horizontal {
    const char *const *terms; /* Each may be read for a vector past its last sample. */
    ptrdiff_t term_count, line_bytes;
    ptrdiff_t stride; /* 1, or for floats also 2. */
    ptrdiff_t rows, count;
    const convi_pool_divisors *divisors; /* Or NULL. */
    char *out;
    ptrdiff_t out_stride_bytes;
    conv_type type; /* A sum may become an integer if it is below 2^31. */
    bool stream;    /* Only for floats. Needs a fence later. */
    bool prefetch;  /* Of the output's next row. */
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
