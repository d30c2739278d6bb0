/* Checks the window's size, stride, dilation and padding along one axis, and counts the outputs. */
#ifndef CONVI_AXIS_H
#define CONVI_AXIS_H

#include "backend/problem.h"

typedef struct convi_axis_request {
    const char *name, *before_name, *after_name;
    int64_t size, taps, stride, dilation, before, after;
    conv_padding padding;
} convi_axis_request;

convi_axis_request convi_vertical(const conv_window *window, conv_padding padding, int64_t size,
                                  int64_t taps);
convi_axis_request convi_horizontal(const conv_window *window, conv_padding padding, int64_t size,
                                    int64_t taps);

conv_status convi_axis_read(const convi_axis_request *r, convi_axis *axis, ptrdiff_t *outputs);

/* Also gives the padding after the input, and checks that no window misses the input. */
conv_status convi_axis_read_pooled(const convi_axis_request *r, bool ceil_mode, convi_axis *axis,
                                   ptrdiff_t *after, ptrdiff_t *outputs);

conv_status convi_axis_read_transposed(const convi_axis_request *r, int64_t output_pad,
                                       convi_axis *axis, ptrdiff_t *outputs);

#endif
