#ifndef CONVI_CL_JOB_SEPARABLE_H
#define CONVI_CL_JOB_SEPARABLE_H

#include "common.h"

enum { SHORT_TAPS = 32 };

typedef struct separable_family {
    forms forms;
    axis_cut y, x;
    int width; /* Of a work-group's outputs. */
    int pitch; /* Of its tile. */
} separable_family;

/* The weights are the column, the row, and then a bias for each channel. */
typedef struct separable_job {
    separable_family family;
    views views;
    divisor across, bands, channels;
    float weights[2 * SHORT_TAPS]; /* The column and the row again, if they are short. */
} separable_job;

#endif
