#ifndef CONVI_CL_JOB_GENERAL_H
#define CONVI_CL_JOB_GENERAL_H

#include "common.h"

typedef struct wide_view {
    wide n, c, h, w;
    wide n_step, c_step, h_step, w_step;
} wide_view;

typedef struct wide_axis {
    wide taps, stride, dilation, pad;
    wide counted_begin, counted_end; /* An average divides by its taps within these. */
} wide_axis;

/* The weights are the biases, and then the filters, or a column and a row. */
typedef struct general_job {
    forms family;
    wide_view in, out, residual;
    wide_axis y, x;
    wide outputs, channels, filters; /* The last two of a group. */
    wide filter_step;
    float border_value, low, high;
    float scale; /* Of an average's samples, as convi_pool_scale(). */
    int is_separable;
    int team_rows, team_columns; /* Powers of two: the work-items that share a window. */
    int is_channels_first;       /* Whether neighbouring outputs are channels, not columns. */
} general_job;

#endif
