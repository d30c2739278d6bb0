/*
 * Image pyramids of frames and templates. The filter is the binomial 1 3 3 1, so that a pixel lies
 * midway between two of the level below. A limiter keeps each result between its two middle taps,
 * so that glare, a fill value or NaN reaches only the pixels that cover it.
 */
#ifndef CONVI_MATCH_SEARCH_PYRAMID_H
#define CONVI_MATCH_SEARCH_PYRAMID_H

#include "match/templates/template.h"
#include "runtime/array.h"

/* The border of a halved image. Beyond it, repeating its edges equals repeating the original's. */
enum { CONVI_PYRAMID_BORDER = 2 };

/* A coordinate, so many levels further up; or down, for a negative number. */
static inline double convi_at_level(double coordinate, int levels)
{
    return ldexp(coordinate + 0.5, -levels) - 0.5;
}

/* Makes a planar f32 image in `memory`, with its border. */
conv_status convi_image_halve(const conv_context *ctx, const convi_image *from, convi_array *memory,
                              convi_image *half);

/* Likewise copies a rectangle, with repeated edges. The caller sets `part`'s origin and size. */
conv_status convi_image_pad(const conv_context *ctx, const convi_image *from, convi_array *memory,
                            convi_image *part);

/* What becomes of a template's rim when it is halved. */
typedef enum convi_rim {
    CONVI_RIM_DROP, /* The mask keeps only the pixels whose taps all lie inside it. */
    CONVI_RIM_KEEP, /* It keeps those whose middle taps do, for a mask that hugs the outline. */
    CONVI_RIM_ZEROS /* Zeros lie around a filter, which grows by CONVI_PYRAMID_BORDER each side. */
} convi_rim;

/* The mask may be left with no pixel. */
conv_status convi_template_halve(conv_matcher *matcher, const convi_packed_template *from,
                                 convi_rim rim, convi_packed_template *half);

#endif
