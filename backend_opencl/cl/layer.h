/* The jobs of the kernels for layers. All of a tensor's offsets fit in an int. */
#ifndef CONVI_CL_JOB_LAYER_H
#define CONVI_CL_JOB_LAYER_H

#include "common.h"

typedef struct layer_forms {
    forms forms;
    /* Whether each four channels of a pixel are floats that lie a multiple of 16 bytes apart. */
    int in_quads, out_quads, residual_quads;
} layer_forms;

typedef struct window_axis {
    int taps, stride, dilation;
} window_axis;

/* How the four filters of a work-item find their channels. */
enum { SIDE_BY_SIDE, SHARED, SCATTERED };

typedef struct strips_family {
    layer_forms layer;
    window_axis y, x;
    int gathering;
} strips_family;

/* The weights are the biases, and then [channel][y][x][filter], all in whole quads. */
typedef struct strips_job {
    strips_family family;
    views views;
    int channels, filters; /* Of a group. */
    int all_filters, items;
    divisor quads, columns, bands;
} strips_job;

/* One term of a sum: where its sample lies from the window's corner. */
typedef struct term {
    int offset, y, x;
} __attribute__((aligned(16))) term;

enum { NO_TERM = -(1 << 30) }; /* The y of those that only fill up a step. */

/*
 * The weights are the biases [group][filter], then the terms, and then for each group and tile of
 * filters [term][filter]; all padded to whole tiles and steps.
 */
typedef struct gemm_job {
    layer_forms family;
    views views;
    int stride_y, stride_x;
    int pixels, pixel_tiles, groups;
    int channels, filters, filter_tiles; /* Of a group. */
    int steps, splits;
} gemm_job;

#endif
