/* The arguments of direct.cl. */
#ifndef CONVI_CL_ARGS_DIRECT_H
#define CONVI_CL_ARGS_DIRECT_H

#include "common.h"

typedef struct direct_constants {
    traits traits;
    axis_partition y, x;
    int has_one_channel;
} direct_constants;

/* A unit is the few filters that one work-group computes. */
typedef struct direct_args {
    direct_constants constants;
    views views;
    convi_divisor across, bands, groups;
    convi_divisor units; /* This and the next two count within a group. */
    int channels, filters;
    /* May be 0. A unit's weights are FILTERS biases, then [channel][x][y][FILTERS]. */
    int unit_stride;
} direct_args;

#endif
