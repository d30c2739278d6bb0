/*
 * The three passes of a correlation: rows forward; columns forward, multiplied and back; rows back.
 * `inputs` is [pair][term][a tile], and `outputs` [pair][filter][the rows that are kept].
 */
#include "complex.cl"
#include "fft.h"
#include "gpu/fft/repair_args.h"
#include "planes.cl"

#include "gpu/fft/stockham.h"

/* `filters` has a convi_output_terms for each output channel. */
#define FFT_BUFFERS                                                                                \
    INPUT(in), OUTPUT(out), OUTPUT(residual), INPUT(filters), INPUT(roots), INPUT(spectra),        \
        OUTPUT(inputs), OUTPUT(outputs), OUTPUT(peaks), OUTPUT(near_zero)

typedef struct pair {
    int n, group;
    int2 top, left; /* Of each tile's outputs. */
    bool has_second;
} pair;

INLINE pair pair_of(const fft_job *job, int index)
{
    uint n = job->first_pair + index;
    pair made;
    made.group = divmod(&n, job->groups);
    uint row = 2 * divmod(&n, job->places);
    const int across = divmod(&row, job->x.tiles);
    const bool wraps = across + 1 == job->x.tiles;
    made.n = n;
    made.has_second = !wraps || row + 1 < job->y.tiles;
    made.top = (int2)(row, row + (wraps && made.has_second)) * job->y.step;
    made.left = (int2)(across, wraps ? 0 : across + 1) * job->x.step;
    return made;
}

/* The inputs on which a tile's outputs depend. The others are taken for zeros. */
INLINE int needed(const fft_axis *a)
{
    return a->step + a->piece - 1;
}

/* Takes the group's block of rows off its number, and gives this work-item's row. */
INLINE int take_row(const fft_family *f, uint *group, int rows)
{
    const uint lines = GROUP * POINTS / f->width;
    return divmod(group, (rows + lines - 1) / lines) * lines + ITEM / (uint)(f->width / POINTS);
}

/* Likewise, and gives the offset of this work-item's first point in a tile. */
INLINE int take_column(const fft_family *f, uint *group, const line *l)
{
    return divmod(group, f->width / l->step) * l->step + ITEM % (uint)l->step +
           l->member * f->width;
}

INLINE float level_of(const fft_job *job, const source *s, int top, int left)
{
    const float sample = sample_at(s, column_of(s, job->x.first + left + needed(&job->x) / 2),
                                   job->y.first + top + needed(&job->y) / 2);
    return isfinite(sample) ? sample : 0;
}

KERNEL rows_forward(const fft_job job, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_family f = CONSTANTS(job);
    const line l = row_line(f.width, exchange, AT(const float2, roots));
    const int team = f.width / POINTS;
    uint plane = get_group_id(0);
    const int row = take_row(&f, &plane, needed(&job.y));
    uint index = plane, c = divmod(&index, job.terms);
    const pair p = pair_of(&job, index);
    const int2 x = p.left + job.x.first + divmod(&c, job.x.pieces) * job.x.piece + l.member;
    const int2 y = p.top + job.y.first + divmod(&c, job.y.pieces) * job.y.piece + row;
    const source s =
        source_of(&f.traits, &job.views, AT(const uchar, in), p.n, p.group * job.channels + c);
    const float2 level = f.is_relative ? (float2)(level_of(&job, &s, p.top.x, p.left.x),
                                                  level_of(&job, &s, p.top.y, p.left.y))
                                       : 0;
    float2 v[POINTS];
    uint peak = 0; /* As bits, in which NaN comes above infinity. */
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        v[i] = (float2)(sample_at(&s, column_of(&s, x.x + i * team), y.x),
                        sample_at(&s, column_of(&s, x.y + i * team), y.y)) -
               level;
        const bool is_needed = l.member + i * team < needed(&job.x) && row < needed(&job.y);
        v[i] = (float2)(is_needed ? v[i].x : 0, is_needed && p.has_second ? v[i].y : 0);
        peak = max(peak, max(as_uint(fabs(v[i].x)), as_uint(fabs(v[i].y))));
    }

    local uint group_peak;
    if (ITEM == 0)
        group_peak = 0;
    SYNC();
    if (f.has_peaks)
        atomic_max(&group_peak, min(peak, as_uint(INFINITY)));
    transform(v, &l);
    if (f.has_peaks && ITEM == 0)
        atomic_max(AT(uint, peaks) + job.first_pair + index, group_peak);

    global float2 *to = AT(float2, inputs) + ((size_t)plane * f.height + row) * f.width + l.member;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        if (row < needed(&job.y))
            to[i * team] = v[i];
}

INLINE void load_column(float2 *v, const fft_family *f, const line *l, global const float2 *from,
                        int rows)
{
    const int team = f->height / POINTS;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = l->member + i * team < rows ? from[i * team * f->width] : 0;
}

INLINE void store_column(const float2 *v, const fft_family *f, const line *l, global float2 *to,
                         int rows)
{
    const int team = f->height / POINTS;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        if (l->member + i * team < rows)
            to[i * team * f->width] = v[i];
}

KERNEL columns_forward(const fft_job job, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_family f = CONSTANTS(job);
    const line l = column_line(f.height, exchange, AT(const float2, roots) + f.width);
    uint plane = get_group_id(0);
    const int first = take_column(&f, &plane, &l);
    global float2 *at = AT(float2, inputs) + (size_t)plane * f.height * f.width + first;
    float2 v[POINTS];
    load_column(v, &f, &l, at, needed(&job.y));
    transform(v, &l);
    store_column(v, &f, &l, at, f.height);
}

KERNEL columns_back(const fft_job job, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_family f = CONSTANTS(job);
    const line l = column_line(f.height, exchange, AT(const float2, roots) + f.width);
    const size_t area = f.height * f.width;
    const bool is_fused = IS_SPECIALISED && f.is_fused;
    uint index = get_group_id(0);
    const int first = take_column(&f, &index, &l), terms = is_fused ? 1 : job.terms;
    const int group = (job.first_pair + index) % job.groups;
    global const float2 *inputs = AT(float2, inputs) + index * terms * area + first;
    float2 samples[POINTS];
    if (is_fused) {
        load_column(samples, &f, &l, inputs, needed(&job.y));
        transform(samples, &l);
    }

    for (int k = 0; k < job.filters; k++) {
        const int filter = (group * job.group_filters + job.first_filter + k) * job.filter_stride;
        global const float2 *spectra = AT(const float2, spectra) + filter * terms * area + first;
        float2 v[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++)
            v[i] = 0;
        for (int term = 0; term < terms; term++) {
            UNROLL
            for (int i = 0; i < POINTS; i++) {
                const size_t at = term * area + i * (area / POINTS);
                const float2 weight = spectra[at];
                v[i] += times(is_fused ? samples[i] : inputs[at], (float2)(weight.x, -weight.y));
            }
        }
        transform_back(v, &l);
        store_column(v, &f, &l,
                     AT(float2, outputs) +
                         (size_t)(index * job.filters + k) * job.y.step * f.width + first,
                     job.y.step);
    }
}

KERNEL rows_back(const fft_job job, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_family f = CONSTANTS(job);
    const line l = row_line(f.width, exchange, AT(const float2, roots));
    const int team = f.width / POINTS;
    uint plane = get_group_id(0);
    const int row = take_row(&f, &plane, job.y.step);
    global const float2 *from =
        AT(float2, outputs) + ((size_t)plane * job.y.step + min(row, job.y.step - 1)) * f.width;
    float2 v[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = from[l.member + i * team];
    transform_back(v, &l);

    const int own = divmod(&plane, job.filters);
    const pair p = pair_of(&job, plane);
    const int k = p.group * job.group_filters + job.first_filter + own;
    const convi_output_terms none = {0, 0};
    const convi_output_terms terms =
        f.is_relative ? none : AT(const convi_output_terms, filters)[k];
    const float scale = as_float(as_uint(1.f) - ((31 - clz(f.height * f.width)) << 23));
    const int2 y = p.top + row, x = p.left + l.member;
    /* Oclgrind gets min() of a vector and a scalar wrong. */
    const int2 room = min(job.x.outputs - p.left, (int2)(job.x.step)) - l.member;
    float lowest = INFINITY;
    UNROLL
    for (int i = 0; i < 2 * POINTS; i++) {
        const int at = i % POINTS * team;
        const bool is_second = i >= POINTS;
        const float value = is_second ? v[i % POINTS].y : v[i % POINTS].x;
        if (row >= job.y.step || (is_second && !p.has_second) ||
            (is_second ? y.y : y.x) >= job.y.outputs || at >= (is_second ? room.y : room.x))
            continue;
        lowest = fmin(lowest, value * scale);
        store_output(&f.traits, &job.views,
                     epilogue_of(&f.traits, &job.views, AT(uchar, out), AT(uchar, residual), p.n, k,
                                 is_second ? y.y : y.x, (is_second ? x.y : x.x) + at),
                     0, value * scale + terms.bias);
    }
    if (f.has_near_zero && terms.min_output > 0 &&
        lowest < terms.min_output * AT(float, peaks)[job.first_pair + plane])
        atomic_or(AT(uint, near_zero) + job.first_pair + plane, 1);
}

/* A group for each filter adds up the largest magnitudes of its terms' spectra. */
KERNEL gains(const fft_job job, INPUT(spectra), OUTPUT(gains))
{
    local float partials[GROUP];
    const int area = job.constants.height * job.constants.width;
    global const float2 *spectrum = AT(const float2, spectra) + get_group_id(0) * job.terms * area;
    float gain = 0;
    for (int term = 0; term < job.terms; term++, spectrum += area) {
        float largest = 0;
        for (int i = ITEM; i < area; i += GROUP)
            largest = fmax(largest, dot(spectrum[i], spectrum[i]));
        gain += sqrt(team_reduce(partials, MAXIMUM, largest, ITEM, GROUP, 1));
    }
    if (ITEM == 0)
        AT(float, gains)[get_group_id(0)] = gain;
}
