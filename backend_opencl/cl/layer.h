/* The arguments of the kernels for layers. All of a tensor's offsets fit in an int. */
#ifndef CONVI_CL_ARGS_LAYER_H
#define CONVI_CL_ARGS_LAYER_H

#include "common.h"

typedef struct layer_traits {
    traits traits;
    /* As convi_is_float4_aligned(), for each tensor. */
    int in_is_float4, out_is_float4, residual_is_float4;
} layer_traits;

typedef struct window_axis {
    int taps, stride, dilation;
} window_axis;

/* Which input channels a work-item's four filters read. */
enum { DEPTHWISE, SAME_GROUP, MIXED_GROUPS };

typedef struct strips_constants {
    layer_traits layer;
    window_axis y, x;
    int channel_mode;
} strips_constants;

/* The weights are the biases, and then [channel][y][x][filter], with filters padded to float4s. */
typedef struct strips_args {
    strips_constants constants;
    views views;
    int channels, filters; /* Of a group. */
    int all_filters, items;
    convi_divisor vectors, columns, bands;
} strips_args;

/* An entry of the im2col table: where a term's sample lies, relative to the window's corner. */
typedef struct term {
    int offset, y, x;
} __attribute__((aligned(16))) term;

enum { NO_TERM = -(1 << 30) }; /* The y of the terms that pad K to whole tiles. */

/*
 * The weights are the biases [group][filter], then the im2col table, and then for each group and N
 * tile [term][filter]. All are padded to whole tiles.
 */
typedef struct gemm_args {
    layer_traits constants;
    views views;
    int stride_y, stride_x;
    int pixels, pixel_tiles, groups;
    int channels, filters, filter_tiles; /* Of a group. */
    int k_tiles, splits;
} gemm_args;

#endif
