/* The arguments of separable.cl. */
#ifndef CONVI_CL_ARGS_SEPARABLE_H
#define CONVI_CL_ARGS_SEPARABLE_H

#include "common.h"

enum { SHORT_TAPS = 32 };

typedef struct separable_constants {
    traits traits;
    axis_partition y, x;
    int width;      /* A work-group's output columns. */
    int row_stride; /* Of the tile in local memory. */
} separable_constants;

/* The weights are the column, the row, and then a bias for each channel. */
typedef struct separable_args {
    separable_constants constants;
    views views;
    convi_divisor across, bands, channels;
    float weights[2 * SHORT_TAPS]; /* The column and the row again, if they are short. */
} separable_args;

#endif
