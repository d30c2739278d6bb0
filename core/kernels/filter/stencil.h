/* Microkernels that filter f32 with a small square window in registers, from the image itself. */
#ifndef CONVI_KERNELS_FILTER_STENCIL_H
#define CONVI_KERNELS_FILTER_STENCIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONVI_MAX_STENCIL_SIDE = 7, CONVI_MAX_STENCIL_ROWS = 8, CONVI_MAX_STENCIL_LANES = 16 };

/* One tap of a row's first or last vector of outputs. It permutes a vector of that row. */
typedef struct convi_edge_tap {
    ptrdiff_t first; /* The vector's first sample. */
    int32_t order[CONVI_MAX_STENCIL_LANES];
    float is_border[CONVI_MAX_STENCIL_LANES]; /* 1 in the lanes of a constant border, else 0. */
} convi_edge_tap;

/* A band of rows. Columns count samples. A row holds a vector, and a halo on each side of it. */
typedef struct convi_stencil_band {
    const float *const *in; /* [kernel->rows + side - 1] */
    float *out;
    ptrdiff_t out_stride, rows, width; /* Only the first `rows` are stored. */
    ptrdiff_t spacing;                 /* The samples between a row's taps. */
    const float *weights;              /* [side][side], or a column and then a row. */
    const convi_edge_tap *edges;       /* [left, right][side] */
    float border_value;
} convi_stencil_band;

typedef struct convi_stencil_kernel {
    void (*run)(const convi_stencil_band *band);
    int side, is_separable, rows;
} convi_stencil_kernel;

#endif
