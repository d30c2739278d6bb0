/* The score of one window, summed directly. Only the window's own samples bear on it. */
#ifndef CONVI_WINDOW_CL
#define CONVI_WINDOW_CL

#include "common.cl"
#include "score.h"

/* What the plain sums may err, of the sum of their terms' magnitudes. */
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

/* A candidate must not be lost to the error, and core takes its score anew. */
INLINE float plain_score(const window *in, int channels, int method, bool is_lenient)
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
    return is_lenient && method == CCORR ? sum.total + PRODUCT_ERROR * magnitude : sum.total;
}

typedef struct survey {
    float first; /* The first sample under the mask. */
    float mean;  /* Of the differences from that. */
    float reach; /* Their largest magnitude. Not finite if a sample is not. */
} survey;

INLINE survey survey_channel(const window *in, int c, float pixels)
{
    survey found = {0, 0, 0};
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
            found.reach = max_or_nan(found.reach, fabs(sample - found.first));
        }
        found.mean += sum;
    }
    return found;
}

/* Of a channel's scaled samples about a level: the plain sum, the squares, and the products. */
INLINE float3 sum_channel(const window *in, int c, float2 level, float scale, float2 own_level,
                          float own_scale)
{
    float3 sums = 0;
    for (int y = 0; y < in->h; y++) {
        float3 row = 0;
        for (int x = 0; x < in->w; x++) {
            const float value =
                (template_value(in, c, y, x) - own_level.x - own_level.y) * own_scale;
            const float sample = (window_sample(in, c, y, x) - level.x - level.y) * scale;
            row += isnan(value) ? (float3)0 : sample * (float3)(1, sample, value);
        }
        sums += row;
    }
    return sums;
}

/* Samples are scaled by their reach, so that no square leaves the range of f32. */
INLINE float normalised_score(const window *in, int channels, int method,
                              global const template_info *of)
{
    const float spread = method == ZNCC ? of->sigma : of->rms;
    float squares = 0, products = 0, reach = 0x1p-125f, first = 0;
    bool is_flat = true;
    for (int c = 0; c < channels; c++) {
        const survey found = survey_channel(in, c, of->pixels);
        if (!isfinite(found.reach))
            return 0;
        first = c == 0 ? found.first : first;
        is_flat = is_flat && found.reach == 0 && (method == ZNCC || found.first == first);
        if (is_flat && (method == ZNCC || c == channels - 1))
            continue;
        const float wider =
            clamp(found.reach + (method == ZNCC ? 0 : fabs(found.first)), reach, 0x1p125f);
        const float shrink = reach / wider, centred = method == ZNCC;
        const float3 sums =
            sum_channel(in, c, centred * (float2)(found.first, found.mean), 1 / wider,
                        centred * (float2)(of->mean[c].high, of->mean[c].low), 1 / spread);
        squares = squares * shrink * shrink + sums.y - centred * sums.x * sums.x / of->pixels;
        products = products * shrink + sums.z;
        reach = wider;
    }
    const float score = products * rsqrt(squares * of->pixels);
    return is_flat || !isfinite(score) ? 0 : clamp(score, -1.f, 1.f);
}

INLINE float exact_score(const score_family *f, const frame *image, global const uchar *samples,
                         global const float *values, global const template_info *of, wide y, wide x)
{
    const window in = {
        samples, values + of->first_value, image, f->type, of->h, of->w, y + of->top, x + of->left};
    if (f->method == CCORR || f->method == SSD)
        return plain_score(&in, f->channels, f->method, !isnan(of->min_signed_score));
    return normalised_score(&in, f->channels, f->method, of);
}

#endif
