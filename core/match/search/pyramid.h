/*
 * Halves frames and templates with the binomial filter 1 3 3 1, so that a pixel of one level lies
 * midway between two of the level below. A limiter keeps each result between its two middle taps.
 * So glare, a fill value or NaN reaches only the pixels that cover it, and not their neighbours.
 */
#ifndef CONVI_MATCH_SEARCH_PYRAMID_H
#define CONVI_MATCH_SEARCH_PYRAMID_H

#include "match/image.h"
#include "match/templates/builder.h"
#include "runtime/array.h"

/* Pixels around a halved image. Beyond them, repeating its edges is as repeating the original's. */
enum { CONVI_PYRAMID_BORDER = 2 };

/* A coordinate, so many levels further up; or down, for a negative number. */
static inline double convi_at_level(double coordinate, int levels)
{
    return ldexp(coordinate + 0.5, -levels) - 0.5;
}

/* Makes a planar f32 image in `memory`, with its border. */
conv_status convi_image_halve(const conv_context *ctx, const convi_image *from, convi_array *memory,
                              convi_image *half);

/* Copies a rectangle likewise, and repeats the edges. `part` comes with its origin and size. */
conv_status convi_image_pad(const conv_context *ctx, const convi_image *from, convi_array *memory,
                            convi_image *part);

/* What becomes of a template's rim when it is halved. */
typedef enum convi_rim {
    CONVI_RIM_DROP, /* The mask keeps the pixels that owe nothing to what lies around it. */
    CONVI_RIM_KEEP, /* It keeps those that it covers, for a mask whose rim is the part's outline. */
    CONVI_RIM_ZEROS /* Zeros lie around a filter, which grows by CONVI_PYRAMID_BORDER each side. */
} convi_rim;

/* The mask may be left with no pixel. */
conv_status convi_template_halve(const conv_context *ctx, const convi_packed_template *from,
                                 ptrdiff_t channels, convi_rim rim, convi_packed_template *half);

#endif
