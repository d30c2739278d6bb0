/* A template in the form that scores one window exactly: only the mask's pixels, packed. */
#ifndef CONVI_STENCIL_H
#define CONVI_STENCIL_H

#include "kernels/match/resample.h"
#include "match/pattern.h"
#include "match/picture.h"

typedef struct convi_stencil {
    convi_packed_template templ;
    ptrdiff_t channels;
    convi_mask_span *spans;
    ptrdiff_t span_count;
    const float *packed; /* [channels][template.pixels] */
    float low, high;     /* The least and the greatest sample, less its channel's mean. */
} convi_stencil;

/* Only the spans, which is enough to cut windows. Otherwise as convi_stencil_create(). */
conv_status convi_stencil_outline(const conv_context *ctx, const convi_packed_template *templ,
                                  ptrdiff_t channels, convi_stencil *stencil);

/* Takes over the template's memory. Destroy the stencil after a failure too. */
conv_status convi_stencil_create(const conv_context *ctx, const convi_packed_template *templ,
                                 ptrdiff_t channels, convi_stencil *stencil);

/* Accepts a zeroed stencil. */
void convi_stencil_destroy(const conv_context *ctx, convi_stencil *stencil);

static inline ptrdiff_t convi_stencil_samples(const convi_stencil *stencil)
{
    return stencil->channels * stencil->templ.pixels;
}

/* Packs the window at y, x of a host picture as the stencil's own samples are packed. */
void convi_stencil_cut(const conv_context *ctx, const convi_stencil *stencil,
                       const convi_image *picture, ptrdiff_t y, ptrdiff_t x, float *window);

typedef struct convi_comparison {
    /* The score; negated for SSD, so that more is always better; -INFINITY if it is not finite. */
    double merit;
    double gain; /* For ZNCC: the window's contrast, as a multiple of the template's. */
} convi_comparison;

/* In double precision. */
convi_comparison convi_stencil_compare(const conv_context *ctx, const convi_stencil *stencil,
                                       conv_method method, const float *window);

/* From a score to a merit, or back. */
static inline double convi_merit(conv_method method, double score)
{
    return method == CONV_SSD ? 0 - score : score;
}

#endif
