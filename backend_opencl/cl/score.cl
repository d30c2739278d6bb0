/*
 * A score is made from its window's moments and its correlation. Where the transforms may have
 * erred too much for so quiet a window, or the moments cannot be used, it is summed directly.
 */
#include "moments.cl"
#include "window.cl"

/* One window's moments as they bear on one template. */
typedef struct comparison {
    float variance;
    float product, squares; /* Of the channels' means; for SSD, of their differences. */
    bool is_flat;           /* In all the channels together. */
    bool is_usable;         /* Whether all is within the range in which f32 can score it. */
} comparison;

INLINE comparison compare(const score_family *f, global const template_info *of,
                          global const float *variances, global const float2 *means, int area)
{
    comparison made = {0, 0, 0, true, true};
    bool is_zero = true;
    for (int c = 0; c < f->channels; c++) {
        made.variance += variances[c * area];
        if (f->method == ZNCC)
            continue;
        const float2 m = means[c * area];
        const float mean =
            f->method == SSD ? (m.x - of->mean[c].high) + (m.y - of->mean[c].low) : m.x + m.y;
        made.product += mean * (of->mean[c].high * of->inverse_rms);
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
 * The correlation is with the template less its mean, over pixels * sigma. Gives NaN if an `error`
 * in it would be too much.
 */
INLINE float score_of(int method, global const template_info *of, comparison window,
                      float correlation, float error)
{
    if (window.variance == 0)
        correlation = error = 0;
    if (!window.is_usable || !isfinite(correlation))
        return NAN;
    const float energy = window.variance + window.squares;
    if (method == SSD) {
        const float scale = of->sigma * of->sigma + energy;
        const float distance = max_or_nan(scale - 2 * of->sigma * correlation, 0);
        return 2 * of->sigma * error <= CONVI_PLAIN_TOLERANCE * scale ? distance * of->pixels : NAN;
    }
    const float share = method == ZNCC ? 1 : of->sigma * of->inverse_rms;
    const float sum = correlation * share + window.product, inverse = rsqrt(energy);
    if (method != CCORR) {
        const bool is_close = error * share * inverse <= CONVI_NORMALISED_TOLERANCE;
        return window.is_flat ? 0 : is_close ? clamp(sum * inverse, -1.f, 1.f) : NAN;
    }
    if (error * share * inverse > of->ccorr_tolerance)
        return NAN;
    const float lenience =
        isnan(of->min_signed_score) ? 0 : 2 * CONVI_PLAIN_TOLERANCE * sqrt(energy);
    return (sum + lenience) * of->rms * of->pixels;
}

/* The largest peak of the pairs that hold rows `top` to `bottom` of a column. */
INLINE float find_peak(const score_job *job, global const float *peaks, int top, int bottom, int x)
{
    const int column = divide(x, job->tile_columns), last = divide(bottom, job->tile_rows);
    float peak = 0;
    for (int row = divide(top, job->tile_rows); row <= last; row++)
        peak = fmax(peak, peaks[(row * job->tiles_across + column) / 2]);
    return peak;
}

/* A work-item takes SCORE_ROWS positions of one column. The maps may be the correlations. */
KERNEL score(const score_job job, INPUT(in), INPUT(templates), INPUT(values), OUTPUT(maps),
             OUTPUT(correlations), INPUT(variances), INPUT(means), INPUT(gains), INPUT(peaks))
{
    const score_family f = CONSTANTS(job);
    const convi_region part = job.part;
    const int run = f.has_moments ? SCORE_ROWS : 1;
    uint k = get_group_id(0), band = fast_divmod(&k, job.blocks) * GROUP + ITEM;
    const int x = fast_divmod(&band, job.pitch), top = band * run;
    global const template_info *of = AT(const template_info, templates) + job.first + k;
    const int rows = min(run, min(part.rows, of->rows - part.top) - top);
    if (rows <= 0 || x >= min(part.columns, of->columns - part.left))
        return;
    global float *map = AT(float, maps) + k * job.map_stride + top * job.row_stride + x;

    uint doubtful = f.has_moments ? 0 : 1;
    if (f.has_moments) {
        const float error = CONVI_CORRELATION_ERROR * AT(const float, gains)[k] *
                            find_peak(&job, AT(const float, peaks), top, top + rows - 1, x);
        float scores[SCORE_ROWS];
        UNROLL
        for (int i = 0; i < SCORE_ROWS; i++) {
            const int y = top + min(i, rows - 1), at = y * job.moment_stride + x;
            scores[i] =
                score_of(f.method, of,
                         compare(&f, of, AT(const float, variances) + at,
                                 AT(const float2, means) + at, job.moment_area),
                         AT(float, correlations)[k * part.area + y * part.stride + x], error);
        }
        UNROLL
        for (int i = 0; i < SCORE_ROWS; i++)
            if (i < rows) {
                map[i * job.row_stride] = scores[i];
                doubtful |= !isfinite(scores[i]) << i;
            }
    }
    for (int i = 0; doubtful; i++, doubtful >>= 1)
        if (doubtful & 1)
            map[i * job.row_stride] =
                exact_score(&f, &job.frame, AT(const uchar, in), AT(const float, values), of,
                            part.top + (wide)top + i, part.left + (wide)x);
}
