/* A template for scoring single windows: its mask in run-length form, and the samples under it. */
#ifndef CONVI_MATCH_TEMPLATES_SPARSE_H
#define CONVI_MATCH_TEMPLATES_SPARSE_H

#include "kernels/kernels.h"
#include "match/image.h"
#include "match/templates/builder.h"

typedef struct convi_sparse_template {
    convi_packed_template dense;
    ptrdiff_t channels;
    convi_mask_span *spans;
    ptrdiff_t span_count;
    const float *compact; /* [channels][dense.pixels] */
    float low, high;      /* The minimum and maximum of (sample - its channel's mean). */
} convi_sparse_template;

/* Like convi_sparse_create(), but makes only the spans, which is enough to gather windows. */
conv_status convi_sparse_create_spans(const conv_context *ctx, const convi_packed_template *templ,
                                      ptrdiff_t channels, convi_sparse_template *sparse);

/* Takes over the template's memory. Destroy the result after a failure too. */
conv_status convi_sparse_create(const conv_context *ctx, const convi_packed_template *templ,
                                ptrdiff_t channels, convi_sparse_template *sparse);

/* Accepts a zeroed struct. */
void convi_sparse_destroy(const conv_context *ctx, convi_sparse_template *sparse);

static inline ptrdiff_t convi_sparse_samples(const convi_sparse_template *sparse)
{
    return sparse->channels * sparse->dense.pixels;
}

/* Gathers the window at y, x of a host image into the order of `compact`, as f32. */
void convi_gather_window(const conv_context *ctx, const convi_sparse_template *sparse,
                         const convi_image *image, ptrdiff_t y, ptrdiff_t x, float *window);

typedef struct convi_window_score {
    /* Signed; -INFINITY if it is not finite. */
    double score;
    double gain; /* For ZNCC: the window's contrast, as a multiple of the template's. */
} convi_window_score;

/* Negates SSD, so that higher is better for every method. It is its own inverse. */
static inline double convi_signed_score(conv_method method, double score)
{
    return method == CONV_SSD ? 0 - score : score;
}

#endif
