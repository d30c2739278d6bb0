#ifndef CONVI_CL_JOB_GENERAL_H
#define CONVI_CL_JOB_GENERAL_H

#include "wide.h"

/* The weights are the biases, and then the filters, or a column and a row. */
typedef struct general_job {
    forms family;
    wide_view in, out, residual;
    wide_axis y, x;
    wide outputs, channels, filters; /* The last two of a group. */
    wide filter_stride;
    float border_value;
    convi_activation activation;
    float scale; /* Of an average's samples, as convi_pool_scale(). */
    int is_separable;
    int team_rows, team_columns; /* Powers of two: the work-items that share a window. */
    int is_channels_first;       /* Whether neighbouring outputs are channels, not columns. */
} general_job;

#endif
