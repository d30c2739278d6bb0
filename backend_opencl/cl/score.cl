/*
 * Makes each score from its window's moments and its correlation. Where the window's variance is so
 * low that the FFT's error could matter, or the moments cannot be used, it is summed directly.
 */
#include "moments.cl"
#include "window.cl"

/* The terms of a score that come from the window's moments and the template's means. */
typedef struct window_terms {
    float variance;
    float product, squares; /* Of the channels' means; for SSD, of their differences. */
    bool is_flat;           /* In all the channels together. */
    bool is_usable;         /* Whether all is within the range in which f32 can score it. */
} window_terms;

INLINE window_terms find_terms(const score_constants *f, global const template_info *templ,
                               global const float *variances, global const float2 *means, int area)
{
    window_terms made = {0, 0, 0, true, true};
    bool is_zero = true;
    for (int c = 0; c < f->channels; c++) {
        made.variance += variances[c * area];
        if (f->method == ZNCC)
            continue;
        const float2 m = means[c * area];
        const float mean =
            f->method == SSD ? (m.x - templ->mean[c].high) + (m.y - templ->mean[c].low) : m.x + m.y;
        made.product += mean * (templ->mean[c].high * templ->inverse_rms);
        made.squares += mean * mean;
        made.is_flat = made.is_flat && m.x == means->x;
        is_zero = is_zero && mean == 0;
    }
    const float energy = made.variance + made.squares;
    made.is_flat = made.is_flat && made.variance == 0;
    made.is_usable = isfinite(energy) && (made.variance == 0 || made.variance > CONVI_MIN_SQUARE) &&
                     (is_zero || energy > CONVI_MIN_SQUARE);
    return made;
}

/*
 * The correlation is with (template - mean) / (pixels * sigma). Returns NaN if an `error` in it
 * could break the bound.
 */
INLINE float score_of(int method, global const template_info *templ, window_terms window,
                      float correlation, float error)
{
    if (window.variance == 0)
        correlation = error = 0;
    if (!window.is_usable || !isfinite(correlation))
        return NAN;
    const float energy = window.variance + window.squares;
    if (method == SSD) {
        const float scale = templ->sigma * templ->sigma + energy;
        const float distance = max_or_nan(scale - 2 * templ->sigma * correlation, 0);
        return 2 * templ->sigma * error <= CONVI_PLAIN_TOLERANCE * scale ? distance * templ->pixels
                                                                         : NAN;
    }
    const float ratio = method == ZNCC ? 1 : templ->sigma * templ->inverse_rms;
    const float sum = correlation * ratio + window.product, inverse = rsqrt(energy);
    if (method != CCORR) {
        const bool is_accurate = error * ratio * inverse <= CONVI_NORMALISED_TOLERANCE;
        return window.is_flat ? 0 : is_accurate ? clamp(sum * inverse, -1.f, 1.f) : NAN;
    }
    if (error * ratio * inverse > templ->ccorr_tolerance)
        return NAN;
    const float margin =
        isnan(templ->min_signed_score) ? 0 : 2 * CONVI_PLAIN_TOLERANCE * sqrt(energy);
    return (sum + margin) * templ->rms * templ->pixels;
}

/* The largest magnitude in the pairs that hold rows `top` to `bottom` of a column. */
INLINE float find_max_abs(const score_args *args, global const float *max_abs, int top, int bottom,
                          int x)
{
    const int column = divide(x, args->tile_columns), last = divide(bottom, args->tile_rows);
    float largest = 0;
    for (int row = divide(top, args->tile_rows); row <= last; row++)
        largest = fmax(largest, max_abs[(row * args->tiles_across + column) / 2]);
    return largest;
}

/* A work-item takes SCORE_ROWS positions of one column. The maps may be the correlations. */
KERNEL score(const score_args args, INPUT(in), INPUT(templates), INPUT(values), OUTPUT(maps),
             OUTPUT(correlations), INPUT(variances), INPUT(means), INPUT(gains), INPUT(max_abs))
{
    const score_constants f = CONSTANTS(args);
    const convi_region region = args.region;
    const int run = f.has_moments ? SCORE_ROWS : 1;
    uint k = get_group_id(0), band = fast_divmod(&k, args.blocks) * GROUP + ITEM;
    const int x = fast_divmod(&band, args.stride), top = band * run;
    global const template_info *templ = AT(const template_info, templates) + args.first + k;
    const int rows = min(run, min(region.rows, templ->rows - region.top) - top);
    if (rows <= 0 || x >= min(region.columns, templ->columns - region.left))
        return;
    global float *map = AT(float, maps) + k * args.map_stride + top * args.row_stride + x;

    uint needs_exact = f.has_moments ? 0 : 1;
    if (f.has_moments) {
        const float error = CONVI_CORRELATION_ERROR * AT(const float, gains)[k] *
                            find_max_abs(&args, AT(const float, max_abs), top, top + rows - 1, x);
        float scores[SCORE_ROWS];
        UNROLL
        for (int i = 0; i < SCORE_ROWS; i++) {
            const int y = top + min(i, rows - 1), at = y * args.moment_stride + x;
            scores[i] =
                score_of(f.method, templ,
                         find_terms(&f, templ, AT(const float, variances) + at,
                                    AT(const float2, means) + at, args.moment_area),
                         AT(float, correlations)[k * region.area + y * region.stride + x], error);
        }
        UNROLL
        for (int i = 0; i < SCORE_ROWS; i++)
            if (i < rows) {
                map[i * args.row_stride] = scores[i];
                needs_exact |= !isfinite(scores[i]) << i;
            }
    }
    for (int i = 0; needs_exact; i++, needs_exact >>= 1)
        if (needs_exact & 1)
            map[i * args.row_stride] =
                exact_score(&f, &args.frame, AT(const uchar, in), AT(const float, values), templ,
                            region.top + (wide)top + i, region.left + (wide)x);
}
