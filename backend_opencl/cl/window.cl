/* Scores one window by direct sums, which no sample outside it can affect. */
#ifndef CONVI_WINDOW_CL
#define CONVI_WINDOW_CL

#include "common.cl"
#include "score.h"

/* The error bound of a compensated sum of products, relative to the sum of their magnitudes. */
#define PRODUCT_ERROR 4e-7f

typedef struct window {
    global const uchar *samples;
    global const float *values; /* The template's. */
    const frame *frame;
    int type, h, w;
    wide top, left;
} window;

/* Zeros lie around the frame. */
INLINE float window_sample(const window *in, int c, int y, int x)
{
    const wide row = in->top + y, column = in->left + x;
    if (row < 0 || row >= in->frame->h || column < 0 || column >= in->frame->w)
        return 0;
    return load(in->samples, in->type,
                c * in->frame->c_stride + row * in->frame->h_stride + column * in->frame->w_stride);
}

INLINE float template_value(const window *in, int c, int y, int x)
{
    return in->values[((wide)c * in->h + y) * in->w + x];
}

/* CCORR or SSD. The margin keeps the error from losing a candidate, which core then rescores. */
INLINE float plain_score(const window *in, int channels, int method, bool adds_margin)
{
    long_sum sum = {0, 0};
    float magnitude = 0;
    for (int c = 0; c < channels; c++)
        for (int y = 0; y < in->h; y++)
            for (int x = 0; x < in->w; x++) {
                const float value = template_value(in, c, y, x),
                            sample = window_sample(in, c, y, x);
                const float term =
                    method == SSD ? (sample - value) * (sample - value) : sample * value;
                add_to(&sum, isnan(value) ? 0 : term);
                magnitude += isnan(value) ? 0 : fabs(term);
            }
    return adds_margin && method == CCORR ? sum.total + PRODUCT_ERROR * magnitude : sum.total;
}

typedef struct channel_stats {
    float first; /* The first sample under the mask. */
    float mean;  /* Of the differences from that. */
    float range; /* Their largest magnitude. Not finite if a sample is not. */
} channel_stats;

INLINE channel_stats measure_channel(const window *in, int c, float pixels)
{
    channel_stats found = {0, 0, 0};
    const float share = 1 / pixels;
    bool has_first = false;
    for (int y = 0; y < in->h; y++) {
        float sum = 0;
        for (int x = 0; x < in->w; x++) {
            const float sample = window_sample(in, c, y, x);
            if (isnan(template_value(in, c, y, x)))
                continue;
            found.first = has_first ? found.first : sample;
            has_first = true;
            sum += (sample - found.first) * share;
            found.range = max_or_nan(found.range, fabs(sample - found.first));
        }
        found.mean += sum;
    }
    return found;
}

/*
 * Sums a channel's scaled differences from `pivot`, their squares, and their products with the
 * template.
 */
INLINE float3 sum_channel(const window *in, int c, float2 pivot, float scale, float2 own_pivot,
                          float own_scale)
{
    float3 sums = 0;
    for (int y = 0; y < in->h; y++) {
        float3 row = 0;
        for (int x = 0; x < in->w; x++) {
            const float value =
                (template_value(in, c, y, x) - own_pivot.x - own_pivot.y) * own_scale;
            const float sample = (window_sample(in, c, y, x) - pivot.x - pivot.y) * scale;
            row += isnan(value) ? (float3)0 : sample * (float3)(1, sample, value);
        }
        sums += row;
    }
    return sums;
}

/* Samples are scaled by their range, so that no square overflows or underflows. */
INLINE float normalised_score(const window *in, int channels, int method,
                              global const template_info *templ)
{
    const float spread = method == ZNCC ? templ->sigma : templ->rms;
    float squares = 0, products = 0, range = 0x1p-125f, first = 0;
    bool is_flat = true;
    for (int c = 0; c < channels; c++) {
        const channel_stats found = measure_channel(in, c, templ->pixels);
        if (!isfinite(found.range))
            return 0;
        first = c == 0 ? found.first : first;
        is_flat = is_flat && found.range == 0 && (method == ZNCC || found.first == first);
        if (is_flat && (method == ZNCC || c == channels - 1))
            continue;
        const float wider =
            clamp(found.range + (method == ZNCC ? 0 : fabs(found.first)), range, 0x1p125f);
        const float shrink = range / wider, centred = method == ZNCC;
        const float3 sums =
            sum_channel(in, c, centred * (float2)(found.first, found.mean), 1 / wider,
                        centred * (float2)(templ->mean[c].high, templ->mean[c].low), 1 / spread);
        squares = squares * shrink * shrink + sums.y - centred * sums.x * sums.x / templ->pixels;
        products = products * shrink + sums.z;
        range = wider;
    }
    const float score = products * rsqrt(squares * templ->pixels);
    return is_flat || !isfinite(score) ? 0 : clamp(score, -1.f, 1.f);
}

INLINE float exact_score(const score_constants *f, const frame *image, global const uchar *samples,
                         global const float *values, global const template_info *templ, wide y,
                         wide x)
{
    const window in = {samples,        values + templ->first_value,
                       image,          f->type,
                       templ->h,       templ->w,
                       y + templ->top, x + templ->left};
    if (f->method == CCORR || f->method == SSD)
        return plain_score(&in, f->channels, f->method, !isnan(templ->min_signed_score));
    return normalised_score(&in, f->channels, f->method, templ);
}

#endif
