/* The arguments of the kernels in gpu/missing_kernels.h. This file is C, CUDA and OpenCL C. */
#ifndef CONVI_GPU_MISSING_ARGS_H
#define CONVI_GPU_MISSING_ARGS_H

#include "backend/missing_rule.h"

#ifdef __OPENCL_C_VERSION__
typedef long convi_index;
#else
typedef long long convi_index __attribute__((aligned(8))); /* As on the device, on i386 too. */
#endif

enum {
    CONVI_MISSING_GROUP = 128, /* The work-items of a group, unless a device has fewer. */
    CONVI_MISSING_BLOCK = 8    /* The rows that a work-item takes at a time. */
};

/* As convi_layout. */
typedef struct convi_missing_tensor {
    convi_index n, c, h, w;
    convi_index n_stride, c_stride, h_stride, w_stride;
} convi_missing_tensor;

/* As convi_pool_axis, with the anchor of convi_missing. */
typedef struct convi_missing_axis {
    convi_index taps, stride, pad, anchor, counted_begin, counted_end;
} convi_missing_axis;

/*
 * The kernels' constants are a convi_missing_filter for each output channel. For a fused filter,
 * the weights follow: the kernel's columns in turn, or the column and then the row.
 */
typedef struct convi_missing_args {
    convi_missing_tensor in, out, split, filtered; /* As in convi_missing_job. */
    convi_missing_axis y, x;
    convi_index group_inputs, group_outputs; /* The channels of a filter's group. */
    convi_index items;                       /* The blocks that the split or the merge has. */
    convi_missing_rule rule;
    int in_type, out_type, border, has_anchor;
    float border_value;

    /* The rest is for the fused kernels. A tile has `pixel` channels: all of them, or one. */
    int pixel, tile_rows, tile_columns; /* The last two count its outputs, in pixels. */
    int tiles_down, tiles_across;
    int is_separable;
    float scale; /* A power of two by which an average multiplies its samples, against overflow. */
} convi_missing_args;

#endif
