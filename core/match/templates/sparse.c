#include "match/templates/sparse.h"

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

conv_status convi_sparse_create_spans(const conv_context *ctx, const convi_packed_template *templ,
                                      ptrdiff_t channels, convi_sparse_template *sparse)
{
    *sparse = (convi_sparse_template){*templ,        channels, NULL, list_spans(templ, NULL),
                                      templ->values, 0,        0};
    sparse->spans = convi_allocate(ctx, sparse->span_count, sizeof *sparse->spans);
    if (!sparse->spans)
        return CONV_ERR_MEMORY;
    list_spans(templ, sparse->spans);
    return CONV_OK;
}

conv_status convi_sparse_create(const conv_context *ctx, const convi_packed_template *templ,
                                ptrdiff_t channels, convi_sparse_template *sparse)
{
    const conv_status status = convi_sparse_create_spans(ctx, templ, channels, sparse);
    if (status != CONV_OK)
        return status;
    if (templ->mask) {
        float *compact = convi_allocate(ctx, channels * templ->pixels, sizeof *compact);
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

void convi_sparse_destroy(const conv_context *ctx, convi_sparse_template *sparse)
{
    if (sparse->compact != sparse->dense.values)
        convi_free(ctx, sparse->compact);
    convi_free(ctx, sparse->spans);
    convi_free(ctx, sparse->dense.values);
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

convi_window_score convi_score_window(const conv_context *ctx, const convi_sparse_template *sparse,
                                      conv_method method, const float *window)
{
    const convi_packed_template *templ = &sparse->dense;
    const convi_compare_kernels *kernels = ctx->kernels->compare;
    const ptrdiff_t pixels = templ->pixels, samples = convi_sparse_samples(sparse);
    if (method == CONV_ZNCC) {
        double product = 0, centred_energy = 0;
        /* Measured from one of its own samples, a flat window is all zero. */
        for (ptrdiff_t c = 0; c < sparse->channels; c++, window += pixels) {
            const convi_moments sums = kernels->moments(
                window, window[0], sparse->compact + c * pixels, templ->mean[c], pixels);
            product += sums.products;
            centred_energy += sums.squares - sums.sum * sums.sum / (double)pixels;
        }
        return (convi_window_score){normalise(product, centred_energy, templ->centred_energy),
                                    product / templ->centred_energy};
    }

    double score;
    if (method == CONV_SSD) {
        score = -kernels->distance(window, sparse->compact, samples);
    } else if (method == CONV_NCC && is_flat(window, samples)) {
        score = 0;
    } else {
        const convi_moments sums = kernels->moments(window, 0, sparse->compact, 0, samples);
        score = method == CONV_NCC ? normalise(sums.products, sums.squares, templ->energy)
                                   : sums.products;
    }
    return (convi_window_score){.score = isfinite(score) ? score : -INFINITY};
}
