/* Builds packed templates, from a conv_template or from other packed templates. */
#ifndef CONVI_MATCH_TEMPLATES_BUILDER_H
#define CONVI_MATCH_TEMPLATES_BUILDER_H

#include "backend/context.h"

/* The writable planes and mask of a packed template under construction. */
typedef struct convi_template_builder {
    ptrdiff_t channels, h, w;
    float *values;
    uint8_t *mask;
} convi_template_builder;

/* Both arrays start as zero. They share one allocation, which is freed through `values`. */
conv_status convi_builder_create(const conv_context *ctx, ptrdiff_t channels, ptrdiff_t h,
                                 ptrdiff_t w, convi_template_builder *builder);

/* Zeroes the values outside the mask, and computes the statistics. The memory stays the same. */
convi_packed_template convi_builder_finish(const convi_template_builder *builder);

/*
 * Checks and packs template `index`, except for its threshold. `*channels` is 0 for the first
 * template, and then what the others must have. Free the values after a failure too.
 */
conv_status convi_template_read(const conv_context *ctx, const conv_template *given,
                                ptrdiff_t index, ptrdiff_t *channels, convi_packed_template *templ);

/* Whether a pixel lies within the template and its mask. */
static inline bool convi_template_has(const convi_packed_template *templ, ptrdiff_t y, ptrdiff_t x)
{
    return y >= 0 && y < templ->h && x >= 0 && x < templ->w &&
           (!templ->mask || templ->mask[y * templ->w + x]);
}

static inline float convi_template_at(const convi_packed_template *templ, ptrdiff_t c, ptrdiff_t y,
                                      ptrdiff_t x)
{
    return templ->values[(c * templ->h + y) * templ->w + x];
}

/* From pixel y, x to the one that is dy, dx further; 0 if that lies outside the mask. */
static inline double convi_forward_difference(const convi_packed_template *templ, ptrdiff_t c,
                                              ptrdiff_t y, ptrdiff_t x, int dy, int dx)
{
    const double here = convi_template_at(templ, c, y, x);
    return convi_template_has(templ, y + dy, x + dx)
               ? convi_template_at(templ, c, y + dy, x + dx) - here
               : 0;
}

#endif
