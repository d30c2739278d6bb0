/*
 * A score is made from its window's moments and its correlation. Where the transforms may have
 * erred too much for so quiet a window, or the moments cannot be used, it is summed directly.
 *
 * Moments are a float4: a sample of the window, the mean less that, and the variance. The last is
 * exactly 0 if the window is flat, and only then. They are merged from those of its parts, and
 * nothing is ever subtracted, so they do not depend on how bright or broken the surroundings are.
 */
#include "window.cl"

/*
 * The most that a correlation errs, over its pair's peak times its filter's gain. Noise of full
 * scale comes to this in the largest tiles; steps, stripes and hot pixels stay under it.
 */
#define TRANSFORM_ERROR 1e-6f
/* What the correlation may take of the promised 1e-3 and 1e-5. */
#define NORMALISED_TOLERANCE 9.5e-4f
#define PLAIN_TOLERANCE 8e-6f
#define LEAST_SQUARE 1e-30f /* Below it, f32 has lost digits. */

typedef struct merger {
    float level, offset, variance, excess;
    float unevenness; /* Not 0 even where the squares of differences are. */
} merger;

/* Welford's update, with Kahan's sum. */
INLINE void merge_item(merger *m, item part, float share, float4 moments)
{
    const float distance = (moments.x - m->level) + moments.y - m->offset;
    const float added = distance * distance * part.spread + (moments.z * share - m->excess);
    const float variance = m->variance + added;
    m->offset += distance * part.share;
    m->excess = (variance - m->variance) - added;
    m->variance = variance;
    m->unevenness += fabs(distance) + moments.z;
}

INLINE float frame_sample(const merge_job *job, int type, global const uchar *plane, int y, int x)
{
    const bool is_inside = is_within(y, job->frame.h) && is_within(x, job->frame.w);
    const float sample =
        load(plane, type, is_inside ? y * (int)job->frame.h_step + x * (int)job->frame.w_step : 0);
    return is_inside ? sample : 0;
}

/* The frame is the last source. */
KERNEL merge(const merge_job job, INPUT(in), INPUT(items), OUTPUT(planes))
{
    const score_family f = FAMILY(job);
    const region part = job.part;
    uint c = get_global_id(0);
    const int x = take(&c, part.pitch), y = take(&c, part.rows);
    if (x >= part.columns || c >= f.channels)
        return;
    global const uchar *samples = AT(const uchar, in) + c * job.frame.c_step * type_bytes(f.type);
    global float4 *own = AT(float4, planes) + c * part.area + y * part.pitch + x;
    global const item *next = AT(const item, items) + job.step.first_item;
    merger m = {
        frame_sample(&job, f.type, samples, part.top + y + next->y, part.left + x + next->x), 0, 0,
        0, 0};
    UNROLL
    for (int s = 0; s < MERGE_SOURCES - 1; s++) {
        global const float4 *from = own + (size_t)job.step.source[s].plane * f.channels * part.area;
        UNROLL_SOME
        for (int i = 0; i < job.step.source[s].items; i++, next++) {
            const item it = *next;
            merge_item(&m, it, job.step.source[s].share, from[it.y * part.pitch + it.x]);
        }
    }
    UNROLL_SOME
    for (int i = 0; i < job.step.source[MERGE_SOURCES - 1].items; i++, next++) {
        const item it = *next;
        const float sample =
            frame_sample(&job, f.type, samples, part.top + y + it.y, part.left + x + it.x);
        merge_item(&m, it, 0, (float4)(sample, -0.f, -0.f, 0));
    }
    own[(size_t)job.step.target * f.channels * part.area] =
        (float4)(m.level, m.offset, m.unevenness > 0 && m.variance < FLT_MIN ? FLT_MIN : m.variance,
                 0);
}

/* One window's moments as they bear on one pattern. */
typedef struct comparison {
    float variance;
    float product, squares; /* Of the channels' means; for SSD, of their differences. */
    bool is_flat;           /* In all the channels together. */
    bool is_usable;         /* Whether all is within the range in which f32 can score it. */
} comparison;

INLINE comparison compare(const score_family *f, global const pattern *of,
                          global const float4 *moments, int area)
{
    comparison made = {0, 0, 0, true, true};
    bool is_zero = true;
    for (int c = 0; c < f->channels; c++) {
        const float4 m = moments[c * area];
        made.variance += m.z;
        if (f->method == ZNCC)
            continue;
        const float mean =
            f->method == SSD ? (m.x - of->level[c]) + (m.y - of->offset[c]) : m.x + m.y;
        made.product += mean * (of->level[c] * of->inverse_rms);
        made.squares += mean * mean;
        made.is_flat = made.is_flat && m.x == moments->x;
        is_zero = is_zero && mean == 0;
    }
    const float energy = made.variance + made.squares;
    made.is_flat = made.is_flat && made.variance == 0;
    made.is_usable = isfinite(energy) && (made.variance == 0 || made.variance > LEAST_SQUARE) &&
                     (is_zero || energy > LEAST_SQUARE);
    return made;
}

/*
 * The correlation is with the pattern less its mean, over pixels * sigma. Gives NaN if an `error`
 * in it would be too much.
 */
INLINE float score_of(int method, global const pattern *of, comparison window, float correlation,
                      float error)
{
    if (window.variance == 0)
        correlation = error = 0;
    if (!window.is_usable || !isfinite(correlation))
        return NAN;
    const float energy = window.variance + window.squares;
    if (method == SSD) {
        const float scale = of->sigma * of->sigma + energy;
        const float distance = larger(scale - 2 * of->sigma * correlation, 0);
        return 2 * of->sigma * error <= PLAIN_TOLERANCE * scale ? distance * of->pixels : NAN;
    }
    const float share = method == ZNCC ? 1 : of->sigma * of->inverse_rms;
    const float sum = correlation * share + window.product, inverse = rsqrt(energy);
    if (method != CCORR) {
        const bool is_close = error * share * inverse <= NORMALISED_TOLERANCE;
        return window.is_flat ? 0 : is_close ? clamp(sum * inverse, -1.f, 1.f) : NAN;
    }
    if (error * share * inverse > PLAIN_TOLERANCE)
        return NAN;
    const float lenience = isnan(of->least_merit) ? 0 : 2 * PLAIN_TOLERANCE * sqrt(energy);
    return (sum + lenience) * of->rms * of->pixels;
}

/* The maps may be the correlations. */
KERNEL score(const score_job job, INPUT(in), INPUT(patterns), INPUT(values), OUTPUT(maps),
             OUTPUT(correlations), INPUT(moments), INPUT(gains), INPUT(peaks))
{
    const score_family f = FAMILY(job);
    const region part = job.part;
    uint k = get_group_id(0), y = take(&k, job.blocks) * GROUP + ITEM;
    const uint x = take(&y, part.pitch);
    global const pattern *of = AT(const pattern, patterns) + job.first + k;
    if ((int)y >= min(part.rows, of->rows - part.top) ||
        (int)x >= min(part.columns, of->columns - part.left))
        return;

    float score = NAN;
    if (f.has_moments) {
        const int tile = y / job.tile_rows * job.tiles_across + x / job.tile_columns;
        const float error =
            TRANSFORM_ERROR * AT(const float, gains)[k] * AT(const float, peaks)[tile / 2];
        const comparison window =
            compare(&f, of, AT(const float4, moments) + y * job.moment_pitch + x, job.moment_area);
        score = score_of(f.method, of, window,
                         AT(float, correlations)[k * part.area + y * part.pitch + x], error);
    }
    if (!isfinite(score))
        score = exact_score(&f, &job.frame, AT(const uchar, in), AT(const float, values), of,
                            part.top + (wide)y, part.left + (wide)x);
    AT(float, maps)[k * job.map_step + y * job.map_pitch + x] = score;
}
