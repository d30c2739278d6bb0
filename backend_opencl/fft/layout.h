/* The tiles and batches that a correlation by FFT is cut into. */
#ifndef CONVI_CL_FFT_LAYOUT_H
#define CONVI_CL_FFT_LAYOUT_H

#include "backend/fft_weights.h"

typedef struct convi_cl_tile_axis {
    int size, step;    /* Of a transform, and of its outputs. */
    int piece, pieces; /* Of the window. */
} convi_cl_tile_axis;

typedef struct convi_cl_tiling {
    convi_cl_tile_axis y, x;
    int terms, batch_pairs, batch_filters;
    size_t input_bytes, workspace_bytes; /* The first is the part of the transformed inputs. */
    double seconds;                      /* Infinite if there is no tiling. */
} convi_cl_tiling;

convi_cl_tiling convi_cl_choose_tiling(const conv_context *ctx, const convi_problem *problem,
                                       const char **why);

#endif
