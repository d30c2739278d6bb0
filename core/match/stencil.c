#include "match/stencil.h"

#include "kernels/kernels.h"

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

conv_status convi_stencil_outline(const conv_context *ctx, const convi_packed_template *templ,
                                  ptrdiff_t channels, convi_stencil *stencil)
{
    *stencil =
        (convi_stencil){*templ, channels, NULL, list_spans(templ, NULL), templ->values, 0, 0};
    stencil->spans = convi_allocate(ctx, stencil->span_count, sizeof *stencil->spans);
    if (!stencil->spans)
        return CONV_ERR_MEMORY;
    list_spans(templ, stencil->spans);
    return CONV_OK;
}

conv_status convi_stencil_create(const conv_context *ctx, const convi_packed_template *templ,
                                 ptrdiff_t channels, convi_stencil *stencil)
{
    const conv_status status = convi_stencil_outline(ctx, templ, channels, stencil);
    if (status != CONV_OK)
        return status;
    if (templ->mask) {
        float *packed = convi_allocate(ctx, channels * templ->pixels, sizeof *packed);
        if (!packed)
            return CONV_ERR_MEMORY;
        stencil->packed = packed;
        const ptrdiff_t area = templ->h * templ->w;
        for (ptrdiff_t i = 0; i < channels * area; i++)
            if (templ->mask[i % area])
                *packed++ = templ->values[i];
    }
    for (ptrdiff_t c = 0; c < channels; c++) {
        for (ptrdiff_t i = c * templ->pixels; i < (c + 1) * templ->pixels; i++) {
            const float value = (float)(stencil->packed[i] - templ->mean[c]);
            stencil->low = value < stencil->low ? value : stencil->low;
            stencil->high = value > stencil->high ? value : stencil->high;
        }
    }
    return CONV_OK;
}

void convi_stencil_destroy(const conv_context *ctx, convi_stencil *stencil)
{
    if (stencil->packed != stencil->templ.values)
        convi_free(ctx, stencil->packed);
    convi_free(ctx, stencil->spans);
    convi_free(ctx, stencil->templ.values);
}

void convi_stencil_cut(const conv_context *ctx, const convi_stencil *stencil,
                       const convi_image *picture, ptrdiff_t y, ptrdiff_t x, float *window)
{
    const convi_layout layout = picture->layout;
    const convi_mask_span *const end = stencil->spans + stencil->span_count;
    for (ptrdiff_t c = 0; c < stencil->channels; c++) {
        const char *corner = convi_pixel(picture, c, y, x);
        for (const convi_mask_span *span = stencil->spans; span < end; window += span++->length)
            ctx->kernels->line->load(layout.type,
                                     corner + convi_byte_offset(&layout, 0, 0, span->y, span->x),
                                     layout.w_stride, span->length, window);
    }
}

/* Within rounding of 1 or -1 is exactly that, so a perfect match passes a threshold of 1. */
static double normalise(double product, double squares, double template_squares)
{
    if (!(squares > 0) || !isfinite(squares) || template_squares == 0)
        return 0;
    const double score = product / sqrt(squares * template_squares);
    return fabs(score) > 1 - 1e-12 ? copysign(1, score) : score;
}

static bool is_flat(const float *window, ptrdiff_t samples)
{
    for (ptrdiff_t i = 1; i < samples; i++)
        if (window[i] != window[0])
            return false;
    return true;
}

convi_comparison convi_stencil_compare(const conv_context *ctx, const convi_stencil *stencil,
                                       conv_method method, const float *window)
{
    const convi_packed_template *templ = &stencil->templ;
    const convi_compare_kernels *kernels = ctx->kernels->compare;
    const ptrdiff_t pixels = templ->pixels, samples = convi_stencil_samples(stencil);
    if (method == CONV_ZNCC) {
        double product = 0, deviation = 0;
        /* Measured from one of its own samples, a flat window is all zero. */
        for (ptrdiff_t c = 0; c < stencil->channels; c++, window += pixels) {
            const convi_moments sums = kernels->moments(
                window, window[0], stencil->packed + c * pixels, templ->mean[c], pixels);
            product += sums.products;
            deviation += sums.squares - sums.sum * sums.sum / (double)pixels;
        }
        return (convi_comparison){normalise(product, deviation, templ->centred_energy),
                                  product / templ->centred_energy};
    }

    double merit;
    if (method == CONV_SSD) {
        merit = -kernels->distance(window, stencil->packed, samples);
    } else if (method == CONV_NCC && is_flat(window, samples)) {
        merit = 0;
    } else {
        const convi_moments sums = kernels->moments(window, 0, stencil->packed, 0, samples);
        merit = method == CONV_NCC ? normalise(sums.products, sums.squares, templ->energy)
                                   : sums.products;
    }
    return (convi_comparison){.merit = isfinite(merit) ? merit : -INFINITY};
}
