#ifndef CONVI_CL_JOB_DIRECT_H
#define CONVI_CL_JOB_DIRECT_H

#include "common.h"

typedef struct direct_family {
    forms forms;
    axis_cut y, x;
    int has_one_channel;
} direct_family;

/* A unit is one work-group's share of a group's filters. */
typedef struct direct_job {
    direct_family family;
    views views;
    divisor across, bands, groups;
    divisor units; /* These three of a group. */
    int channels, filters;
    /* Between the units' weights: FILTERS biases, then [channel][x][y][FILTERS]. May be 0. */
    int unit_step;
} direct_job;

#endif
