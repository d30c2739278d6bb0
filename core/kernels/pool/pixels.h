/* Pools floats whose channels are adjacent, with small square windows. Steps are in bytes. */
#ifndef CONVI_KERNELS_POOL_PIXELS_H
#define CONVI_KERNELS_POOL_PIXELS_H

#include "backend/pooling.h"

enum { CONVI_PIXEL_ROWS = 2 };

/* One or CONVI_PIXEL_ROWS rows of outputs. */
typedef struct convi_pixel_pass {
    uintptr_t in; /* Column 0, under the first row of taps. */
    char *out;
    ptrdiff_t in_stride_bytes, out_stride_bytes, channels;
    convi_pool_axis x;   /* Without dilation. */
    unsigned valid_rows; /* A bit for each row of inputs that exists. */
    bool is_single_row;
    bool has_full_rows;                 /* Each average counts all its rows of taps, */
    float row_counts[CONVI_PIXEL_ROWS]; /* or else so many. */
    float scale;                        /* As convi_pool_scale(), or 1. */
} convi_pixel_pass;

typedef struct convi_pixel_kernel {
    /* Makes the vector from `channel` on, in the columns from `x` to before `end`. */
    void (*run)(const convi_pixel_pass *pass, ptrdiff_t channel, ptrdiff_t x, ptrdiff_t end);
    convi_reducer reducer;
    int taps, stride; /* Along both axes. */
    int min_channels; /* From `channel` on. */
} convi_pixel_kernel;

#endif
