/* Microkernels that pool channels-last f32 with small square windows. */
#ifndef CONVI_KERNELS_POOL_PIXELS_H
#define CONVI_KERNELS_POOL_PIXELS_H

#include "backend/pooling.h"

enum { CONVI_PIXEL_ROWS = 2 };

/* One call's output rows: CONVI_PIXEL_ROWS of them, or a single one. */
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
