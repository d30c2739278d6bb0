/*
 * Dense layers as an implicit matrix product: a pixel's row of the matrix is never written out,
 * but is a list of segments of the input. Pixels near a border of zeros have shorter lists. With
 * few channels, as in first layers, a row of taps is one segment.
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
    ptrdiff_t depth, kc; /* Inputs count through channels, then columns, then rows. */
    /* For each group, round and panel, [inputs][filters]. */
    const float *weights;
    const float *bias; /* [groups][filters], and room for a vector. */
} convi_gemm_layer;

static inline bool convi_splits_depth(const convi_gemm_layer *g)
{
    return g->kc < g->depth;
}

/* In whole pairs. */
static inline ptrdiff_t convi_packed_depth(const convi_gemm_layer *g)
{
    return (g->depth + g->kernel->kr - 1) & -g->kernel->kr;
}

void convi_gemm_compute(const convi_layer *layer, const convi_layer_block *block);

#endif
