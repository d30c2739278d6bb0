/* The forms of a template on the host. The matcher's zone holds the memory of those that last. */
#ifndef CONVI_MATCH_TEMPLATES_TEMPLATE_H
#define CONVI_MATCH_TEMPLATES_TEMPLATE_H

#include "backend/context.h"
#include "base/zone.h"
#include "kernels/kernels.h"
#include "match/image.h"

/* The writable planes and mask of a packed template under construction. */
typedef struct convi_template_builder {
    ptrdiff_t channels, h, w;
    float *values;
    uint8_t *mask;
} convi_template_builder;

/* Both arrays start as zero. `values` is NULL if there is no memory. */
convi_template_builder convi_builder_create(convi_zone *zone, ptrdiff_t channels, ptrdiff_t h,
                                            ptrdiff_t w);

/* Zeroes the values outside the mask, and computes the statistics. The memory stays the same. */
convi_packed_template convi_builder_finish(const convi_template_builder *builder);

/* Checks and packs the matcher's template `index`, except for its threshold. */
conv_status convi_template_read(conv_matcher *matcher, const conv_template *given, ptrdiff_t index);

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

/* A template for scoring single windows: its mask in run-length form, and the samples under it. */
typedef struct convi_sparse_template {
    convi_packed_template dense;
    ptrdiff_t channels;
    convi_mask_span *spans;
    ptrdiff_t span_count;
    const float *compact; /* [channels][dense.pixels] */
    float low, high;      /* The minimum and maximum of (sample - its channel's mean). */
} convi_sparse_template;

/* Makes only the spans, which is enough to gather windows. Raises the matcher's `max_samples`. */
conv_status convi_sparse_create_spans(conv_matcher *matcher, const convi_packed_template *templ,
                                      convi_sparse_template *sparse);

/* Likewise makes all of it. */
conv_status convi_sparse_create(conv_matcher *matcher, const convi_packed_template *templ,
                                convi_sparse_template *sparse);

static inline ptrdiff_t convi_sparse_samples(const convi_sparse_template *sparse)
{
    return sparse->channels * sparse->dense.pixels;
}

/* Gathers the window at y, x of a host image into the order of `compact`, as f32. */
void convi_gather_window(const conv_context *ctx, const convi_sparse_template *sparse,
                         const convi_image *image, ptrdiff_t y, ptrdiff_t x, float *window);

typedef struct convi_window_score {
    double score; /* Signed; -INFINITY if it is not finite. */
    double gain;  /* For ZNCC: the window's contrast, as a multiple of the template's. */
} convi_window_score;

/* Negates SSD, so that higher is better for every method. It is its own inverse. */
static inline double convi_signed_score(conv_method method, double score)
{
    return method == CONV_SSD ? 0 - score : score;
}

#endif
