/*
 * The headers in this folder are both C and OpenCL C, and define the kernels' arguments. Each
 * struct of arguments begins with a struct of ints, which a specialised program compiles in as
 * constants.
 */
#ifndef CONVI_CL_ARGS_COMMON_H
#define CONVI_CL_ARGS_COMMON_H

#include "backend/activation.h"
#include "gpu/divisor.h"

#ifdef __OPENCL_C_VERSION__
typedef long wide;
#else
typedef long long wide __attribute__((aligned(8))); /* As on the device, on i386 too. */
#endif

/* The types that load(), store() and type_bytes() handle. The host sets them by type_code(). Only a
 * program that is built with REAL_IS_DOUBLE takes F64. */
enum { F32, U8, U16, I16, F64 };

/* The values of conv_border. */
enum { CONSTANT, REPLICATE, REFLECT, REFLECT101, WRAP };

/* How a window reduces its samples. */
enum { WEIGHTED_SUM, AVERAGE, MAXIMUM };

#ifndef __OPENCL_C_VERSION__
#include <base/types.h>

/* Kernels are compiled at run time, so this switch is where a new type fails to compile. */
static inline int type_code(conv_type type)
{
    switch (type) {
    case CONV_F32:
        return F32;
    case CONV_U8:
        return U8;
    case CONV_U16:
        return U16;
    case CONV_I16:
        return I16;
    case CONV_F64:
        return F64;
    case CONVI_NOT_SAMPLE_TYPES:
        break;
    }
    __builtin_unreachable();
}
#endif

typedef struct sampling {
    int type;
    int is_packed; /* Whether w_stride is 1. */
} sampling;

/* Strides are in elements. */
typedef struct view {
    wide n_stride, c_stride;
    int h_stride, w_stride;
    int h, w;
} view;

/* The specialisation constants that all filters have. */
typedef struct traits {
    sampling in, out, residual;
    int reducer, has_residual, has_activation;
    int border;
    int is_far;    /* Whether a window reaches out by an image's size or more. */
    int pixel;     /* The columns of one pixel, if channels were merged. */
    int saturates; /* As convi_never_overflows(), for the tiled filters. */
} traits;

/* The run-time arguments that all filters have. */
typedef struct views {
    view in, out, residual;
    int top, left; /* The padding. */
    float border_value;
    convi_activation activation;
    /* Prevents overflow. It scales an average's samples, or a tiled filter's weights. */
    float scale;
    /* An average divides by its taps within these. */
    int counted_top, counted_bottom, counted_left, counted_right;
} views;

/*
 * The polyphase decomposition of an axis. Tap t + phases of one output reads the same sample as tap
 * t of the output `spacing` further on. So the taps of one phase can share a tile, in groups of
 * `group_taps`.
 */
typedef struct axis_partition {
    int taps, stride, dilation;
    int phases, spacing;
    int group_taps, tap_groups; /* `tap_groups` counts those of all phases. */
} axis_partition;

#endif
