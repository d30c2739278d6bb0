/* Checks a sliding window's size, stride, dilation and padding, and counts its outputs. */
#ifndef CONVI_PLAN_AXIS_H
#define CONVI_PLAN_AXIS_H

#include "backend/problem.h"

/* The fields of a caller's description that concern its window. */
typedef struct convi_window_desc {
    conv_window window;
    conv_padding padding;
    int64_t height, width;
    int64_t output_pad_y, output_pad_x; /* Of a transposed convolution. */
    bool ceil_mode;                     /* Of a pooling. */
} convi_window_desc;

/* Sets the axes and the output's height and width, of a problem that has its kind and its input. */
conv_status convi_axes_read(const convi_window_desc *desc, convi_problem *problem);

#endif
