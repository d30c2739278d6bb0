/*
 * Halves pictures and patterns with the filter 1 3 3 1, so that a pixel of one level lies midway
 * between two of the level below.
 */
#ifndef CONVI_PYRAMID_H
#define CONVI_PYRAMID_H

#include "match/pattern.h"
#include "match/picture.h"
#include "memory/array.h"

/* A coordinate, so many levels further up; or down, for a negative number. */
static inline double convi_at_level(double coordinate, int levels)
{
    return ldexp(coordinate + 0.5, -levels) - 0.5;
}

/* These two make planar f32 pictures in `memory`, and repeat the edges. */
conv_status convi_picture_halve(const conv_context *ctx, const convi_picture *from,
                                convi_array *memory, convi_picture *half);
conv_status convi_picture_pad(const conv_context *ctx, const convi_picture *from, ptrdiff_t rows,
                              ptrdiff_t columns, convi_array *memory, convi_picture *padded);

/* The mask keeps the pixels that owe nothing to what lies around the template; maybe none. */
conv_status convi_pattern_halve(const conv_context *ctx, const convi_pattern *from,
                                ptrdiff_t channels, convi_pattern *half);

#endif
