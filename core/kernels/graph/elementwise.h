/* The SIMD kernels of a network's elementwise steps. No result depends on its lane. */
#ifndef CONVI_KERNELS_GRAPH_ELEMENTWISE_H
#define CONVI_KERNELS_GRAPH_ELEMENTWISE_H

#include "backend/graph.h"

/* A matrix of floats. Strides are in floats, and may be zero or negative in a source. */
typedef struct convi_strided_rows {
    float *at;
    ptrdiff_t stride, row_stride;
} convi_strided_rows;

typedef struct convi_elementwise_kernels {
    /* Takes a matrix with contiguous rows for each input of the function. `out` may be one. */
    void (*apply)(const convi_elementwise *e, const convi_strided_rows *in, convi_strided_rows out,
                  ptrdiff_t columns, ptrdiff_t rows);
    void (*copy)(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns, ptrdiff_t rows);
} convi_elementwise_kernels;

#endif
