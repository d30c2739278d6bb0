/* Run-length encodes a template's mask, and gathers the samples under it. */
#include "match/matcher.h"

/* Only counts them if `spans` is NULL. */
static ptrdiff_t list_spans(const convi_packed_template *templ, convi_mask_span *spans)
{
    ptrdiff_t count = 0;
    for (int32_t y = 0; y < templ->h; y++) {
        for (int32_t x = 0; x < templ->w; x++) {
            if (!convi_template_has(templ, y, x))
                continue;
            const int32_t first = x;
            while (convi_template_has(templ, y, x + 1))
                x++;
            if (spans)
                spans[count] = (convi_mask_span){y, first, x + 1 - first};
            count++;
        }
    }
    return count;
}

conv_status convi_sparse_create_spans(conv_matcher *matcher, const convi_packed_template *templ,
                                      convi_sparse_template *sparse)
{
    *sparse = (convi_sparse_template){*templ, matcher->channels, .compact = templ->values};
    matcher->max_samples = convi_max(matcher->max_samples, convi_sparse_samples(sparse));
    sparse->span_count = list_spans(templ, NULL);
    sparse->spans = convi_zone_allocate(&matcher->zone, sparse->span_count, sizeof *sparse->spans);
    if (!sparse->spans)
        return CONV_ERR_MEMORY;
    list_spans(templ, sparse->spans);
    return CONV_OK;
}

conv_status convi_sparse_create(conv_matcher *matcher, const convi_packed_template *templ,
                                convi_sparse_template *sparse)
{
    const ptrdiff_t channels = matcher->channels;
    const conv_status status = convi_sparse_create_spans(matcher, templ, sparse);
    if (status != CONV_OK)
        return status;
    if (templ->mask) {
        float *compact =
            convi_zone_allocate(&matcher->zone, channels * templ->pixels, sizeof(float));
        if (!compact)
            return CONV_ERR_MEMORY;
        sparse->compact = compact;
        const ptrdiff_t area = templ->h * templ->w;
        for (ptrdiff_t i = 0; i < channels * area; i++)
            if (templ->mask[i % area])
                *compact++ = templ->values[i];
    }
    for (ptrdiff_t c = 0; c < channels; c++) {
        for (ptrdiff_t i = c * templ->pixels; i < (c + 1) * templ->pixels; i++) {
            const float value = (float)(sparse->compact[i] - templ->mean[c]);
            sparse->low = value < sparse->low ? value : sparse->low;
            sparse->high = value > sparse->high ? value : sparse->high;
        }
    }
    return CONV_OK;
}

void convi_gather_window(const conv_context *ctx, const convi_sparse_template *sparse,
                         const convi_image *image, ptrdiff_t y, ptrdiff_t x, float *window)
{
    const convi_layout layout = image->layout;
    const convi_mask_span *const end = sparse->spans + sparse->span_count;
    for (ptrdiff_t c = 0; c < sparse->channels; c++) {
        const char *corner = convi_pixel(image, c, y, x);
        for (const convi_mask_span *span = sparse->spans; span < end; window += span++->length)
            ctx->kernels->line->load(layout.type,
                                     corner + convi_byte_offset(&layout, 0, 0, span->y, span->x),
                                     layout.w_stride, span->length, window);
    }
}
