/* The arguments of the kernels in gpu/resize_kernels.h. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_RESIZE_ARGS_H
#define CONVI_GPU_RESIZE_ARGS_H

#include "gpu/divisor.h"
#include "gpu/index.h"

enum {
    CONVI_RESIZE_GAIN =
        16, /* Each axis divides its weights by the root of this, if they are scaled. */
    CONVI_RESIZE_TILE_ROWS = 8,
    CONVI_RESIZE_TILE_COLUMNS = 512 /* The samples in a row of a tile, before and after. */
};

typedef struct convi_resize_tensor {
    convi_index n_stride, c_stride, h_stride, w_stride;
} convi_resize_tensor;

/* Where a convi_resize_table lies among the kernel's constants. Its weights are [tap][output]. */
typedef struct convi_resize_lookup {
    convi_index first_bytes, weights_bytes;
    int count, taps; /* No taps means that the pass leaves this axis as it is. */
    int stride;      /* Between taps: `count`, padded to whole tiles with weights of 0. */
    int unused;
} convi_resize_lookup;

/* One launch. */
typedef struct convi_resize_pass {
    convi_resize_tensor in, out;
    convi_resize_lookup y, x;
    convi_index channels, groups;
    int in_type, out_type;
    int unscales; /* It multiplies by CONVI_RESIZE_GAIN, since floats are scaled against overflow.
                   */

    /* For resize_tile(). A tile has `tile_channels` channels of `tile_width` outputs. */
    convi_divisor tile_channels, tiles_deep, tiles_across, tiles_down;
    int tile_width;

    /* For resize_outputs(). A team of work-items shares the taps of one output. */
    int team, is_team_adjacent, is_channels_last, unused;
    convi_index outputs;
} convi_resize_pass;

#endif
