/* Small windows, two columns apart, on planes of floats. Steps are in floats. */
#ifndef CONVI_KERNELS_POOL_PLANES_H
#define CONVI_KERNELS_POOL_PLANES_H

#include "plan/pooling.h"

enum { CONVI_MAX_PLANE_TAPS = 5 };

typedef struct convi_pool_planes {
    const float *in; /* Row 0, and likewise `out`. */
    float *out;
    ptrdiff_t planes, in_plane_step, out_plane_step;
    ptrdiff_t first_row, end_row, in_step, out_step;
    ptrdiff_t width; /* Of the output. The input's is at least a vector. */
    ptrdiff_t ahead; /* From an input to one that is prefetched. */
    /* No dilation. Along x the stride is 2, and the taps are 2 to CONVI_MAX_PLANE_TAPS. */
    const convi_pool_axis *y, *x;
    bool maximum;
} convi_pool_planes;

#endif
