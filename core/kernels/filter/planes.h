/* Microkernels that filter or pool f32 planes with small square windows. Strides are in floats. */
#ifndef CONVI_KERNELS_FILTER_PLANES_H
#define CONVI_KERNELS_FILTER_PLANES_H

#include "backend/pooling.h"

typedef struct convi_plane_pass {
    const float *in; /* Row 0 of the first plane, as is `out`. */
    float *out;
    ptrdiff_t planes, in_plane_stride, out_plane_stride;
    ptrdiff_t first_row, end_row, in_stride, out_stride;
    ptrdiff_t width;               /* Of the output. */
    ptrdiff_t in_ahead, out_ahead; /* Prefetch distances. */
    convi_pool_axis y, x;          /* Without dilation. */
    const float *weights;          /* For each plane, the bias and then the taps. */
    float scale;                   /* convi_pool_scale(), or 1. */
    bool has_activation;
    convi_activation activation;
} convi_plane_pass;

typedef struct convi_plane_kernel {
    void (*run)(const convi_plane_pass *pass);
    convi_kind kind;       /* A convolution has a border of zeros. */
    convi_reducer reducer; /* CONVI_REDUCE_MEAN for a convolution. */
    int taps, stride;      /* Along both axes. */
    int min_width;         /* Of the input. */
} convi_plane_kernel;

#endif
