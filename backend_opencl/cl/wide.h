/* Tensors and windows for kernels with 64-bit indices. */
#ifndef CONVI_CL_ARGS_WIDE_H
#define CONVI_CL_ARGS_WIDE_H

#include "common.h"

typedef struct wide_view {
    wide n, c, h, w;
    wide n_stride, c_stride, h_stride, w_stride;
} wide_view;

typedef struct wide_axis {
    wide taps, stride, dilation, pad;
    wide counted_begin, counted_end; /* An average divides by its taps within these. */
} wide_axis;

#ifndef __OPENCL_C_VERSION__
#include <backend/pooling.h>

static inline wide_view wide_view_of(const convi_layout *l)
{
    return (wide_view){l->n, l->c, l->h, l->w, l->n_stride, l->c_stride, l->h_stride, l->w_stride};
}

static inline wide_axis wide_axis_of(convi_pool_axis a)
{
    return (wide_axis){a.axis.taps, a.axis.stride,   a.axis.dilation,
                       a.axis.pad,  a.counted_begin, a.counted_end};
}
#endif

#endif
