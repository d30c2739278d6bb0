/*
 * Dense layers by implicit GEMM, with M = pixels, N = filters and K = taps * channels. The im2col
 * matrix is never written: each pixel's row of it is a list of segments of the input. Pixels next
 * to zero padding have shorter lists. In an undilated layer of one group, a row of taps is one
 * segment.
 */
#ifndef CONVI_LAYER_GEMM_H
#define CONVI_LAYER_GEMM_H

#include "cpu/layer/layer.h"

enum { CONVI_MAX_SKIPPING_TAPS = 11 }; /* Along an axis. With more, the border is staged. */

typedef struct convi_gemm_layer {
    convi_layer layer;
    const convi_gemm_kernel *kernel;
    ptrdiff_t channels, filters; /* Of a group. */
    ptrdiff_t padded_filters, nr;
    ptrdiff_t depth, kc; /* K, which counts channels first, then columns, then rows; and KC. */
    /* [groups][KC blocks][panels], each packed by `kernel`. */
    const float *weights;
    const float *bias; /* [groups][filters], padded by one vector. */
} convi_gemm_layer;

static inline bool convi_splits_depth(const convi_gemm_layer *g)
{
    return g->kc < g->depth;
}

/* K, rounded up to a multiple of KR. */
static inline ptrdiff_t convi_packed_depth(const convi_gemm_layer *g)
{
    return (g->depth + g->kernel->kr - 1) & -g->kernel->kr;
}

void convi_gemm_compute(const convi_layer *layer, const convi_layer_block *block);

#endif
