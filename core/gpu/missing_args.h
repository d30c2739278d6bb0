/* The arguments of the kernels in gpu/missing_kernels.h. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_MISSING_ARGS_H
#define CONVI_GPU_MISSING_ARGS_H

#include "backend/missing_rule.h"
#include "gpu/index.h"

enum {
    CONVI_MISSING_GROUP = 128, /* The work-items of a group, unless a device has fewer. */
    CONVI_MISSING_BLOCK = 8,   /* The rows that a work-item loads at a time. */
    CONVI_MISSING_TILE_ROWS = 16
};

/* The reals of a pixel in a fused kernel's tile, and the pixels of a row. One more pads it. */
#define CONVI_MISSING_PARTS(method)                                                                \
    ((method) == CONVI_MISSING_ALPHA ? 4 : (method) == CONVI_MISSING_MEAN ? 2 : 1)
#define CONVI_MISSING_TILE_WIDTH(method, group)                                                    \
    ((group) / ((method) == CONVI_MISSING_ALPHA ? 2 : 1))

/* As convi_layout. */
typedef struct convi_missing_tensor {
    convi_index n, c, h, w;
    convi_index n_stride, c_stride, h_stride, w_stride;
    convi_index has_vectors; /* A pixel is 4 adjacent samples, at a multiple of 4. */
} convi_missing_tensor;

/* As convi_pool_axis, with the anchor of convi_missing. */
typedef struct convi_missing_axis {
    convi_index taps, stride, pad, anchor, counted_begin, counted_end;
} convi_missing_axis;

/*
 * The kernels' constants are a convi_missing_filter for each output channel. For strides of 1,
 * the weights follow: the kernel's columns in turn, or the column and then the row.
 */
typedef struct convi_missing_args {
    convi_missing_tensor in, out, split, filtered; /* As in convi_missing_job. */
    convi_missing_axis y, x, z;
    convi_index group_inputs, group_outputs; /* The channels of a filter's group. */
    convi_index items;                       /* The blocks that the split or the merge has. */
    /* A volume's slices take `slice_items` each. An image is one slice. */
    convi_index slice_items, in_slices;
    convi_index in_slice_bytes, out_slice_bytes, split_slice_stride, filtered_slice_stride;
    convi_missing_rule rule;
    int in_type, out_type, border, has_anchor;
    real border_value;

    /* The rest is for the fused kernels. A tile has one channel or, with alpha, all of them. */
    int tile_rows, tile_columns; /* Of its outputs. */
    int tiles_down, tiles_across;
    int is_separable;
    real tap_weight; /* The mean weight of a tap, with the scale that prevents an overflow. */
} convi_missing_args;

#endif
