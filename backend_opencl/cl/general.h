/* The arguments of general.cl. */
#ifndef CONVI_CL_ARGS_GENERAL_H
#define CONVI_CL_ARGS_GENERAL_H

#include "wide.h"

/* The weights are those of convi_pack_general_weights(). */
typedef struct general_args {
    traits constants;
    wide_view in, out, residual;
    wide_axis y, x;
    wide outputs, channels, filters; /* The last two count within a group. */
    wide filter_stride;
    real border_value;
    convi_activation activation;
    float scale; /* As convi_pool_scale(). */
    int is_separable;
    int team_rows, team_columns; /* Powers of two: the work-items that share a window. */
    int is_channels_first;       /* Whether neighbouring outputs are channels, not columns. */
} general_args;

#endif
