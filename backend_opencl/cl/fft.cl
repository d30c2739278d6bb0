/*
 * The three passes of a correlation: forward along the rows; forward, products and inverse down the
 * columns; inverse along the rows. `inputs` is [pair][term][a tile], and `outputs` is
 * [pair][filter][the rows that are kept].
 */
#include "complex.cl"
#include "fft.h"
#include "gpu/fft/repair_args.h"
#include "planes.cl"

#include "gpu/fft/stockham.h"

/* `filters` has a convi_output_terms for each output channel. */
#define FFT_BUFFERS                                                                                \
    INPUT(in), OUTPUT(out), OUTPUT(residual), INPUT(filters), INPUT(twiddles), INPUT(spectra),     \
        OUTPUT(inputs), OUTPUT(outputs), OUTPUT(max_abs), OUTPUT(near_zero)

typedef struct pair {
    int n, group;
    int2 top, left; /* Of each tile's outputs. */
    bool has_second;
} pair;

INLINE pair pair_of(const fft_args *args, int index)
{
    uint n = args->first_pair + index;
    pair made;
    made.group = divmod(&n, args->groups);
    uint row = 2 * divmod(&n, args->plane_pairs);
    const int across = divmod(&row, args->x.tiles);
    const bool wraps = across + 1 == args->x.tiles;
    made.n = n;
    made.has_second = !wraps || row + 1 < args->y.tiles;
    made.top = (int2)(row, row + (wraps && made.has_second)) * args->y.step;
    made.left = (int2)(across, wraps ? 0 : across + 1) * args->x.step;
    return made;
}

/* The inputs on which a tile's outputs depend. The others are taken for zeros. */
INLINE int needed(const fft_axis *a)
{
    return a->step + a->partition_size - 1;
}

/* Divides the block of rows out of a work-group's number, and returns this work-item's row. */
INLINE int take_row(const fft_constants *f, uint *group, int rows)
{
    const uint lines = GROUP * POINTS / f->width;
    return divmod(group, (rows + lines - 1) / lines) * lines + ITEM / (uint)(f->width / POINTS);
}

/* Likewise for columns. Returns the offset of this work-item's first point in a tile. */
INLINE int take_column(const fft_constants *f, uint *group, const line *l)
{
    return divmod(group, f->width / l->stride) * l->stride + ITEM % (uint)l->stride +
           l->lane * f->width;
}

INLINE float pivot_of(const fft_args *args, const source *s, int top, int left)
{
    const float sample = sample_at(s, column_of(s, args->x.first + left + needed(&args->x) / 2),
                                   args->y.first + top + needed(&args->y) / 2);
    return isfinite(sample) ? sample : 0;
}

KERNEL rows_forward(const fft_args args, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_constants f = CONSTANTS(args);
    const line l = row_line(f.width, exchange, AT(const float2, twiddles));
    const int lanes = f.width / POINTS;
    uint plane = get_group_id(0);
    const int row = take_row(&f, &plane, needed(&args.y));
    uint index = plane, c = divmod(&index, args.terms);
    const pair p = pair_of(&args, index);
    const int2 x =
        p.left + args.x.first + divmod(&c, args.x.partitions) * args.x.partition_size + l.lane;
    const int2 y =
        p.top + args.y.first + divmod(&c, args.y.partitions) * args.y.partition_size + row;
    const source s =
        source_of(&f.traits, &args.views, AT(const uchar, in), p.n, p.group * args.channels + c);
    const float2 pivot = f.is_centred ? (float2)(pivot_of(&args, &s, p.top.x, p.left.x),
                                                 pivot_of(&args, &s, p.top.y, p.left.y))
                                      : 0;
    float2 v[POINTS];
    uint max_abs = 0; /* As bits, in which NaN comes above infinity. */
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        v[i] = (float2)(sample_at(&s, column_of(&s, x.x + i * lanes), y.x),
                        sample_at(&s, column_of(&s, x.y + i * lanes), y.y)) -
               pivot;
        const bool is_needed = l.lane + i * lanes < needed(&args.x) && row < needed(&args.y);
        v[i] = (float2)(is_needed ? v[i].x : 0, is_needed && p.has_second ? v[i].y : 0);
        max_abs = max(max_abs, max(as_uint(fabs(v[i].x)), as_uint(fabs(v[i].y))));
    }

    local uint group_max_abs;
    if (ITEM == 0)
        group_max_abs = 0;
    SYNC();
    if (f.has_max_abs)
        atomic_max(&group_max_abs, min(max_abs, as_uint(INFINITY)));
    transform(v, &l);
    if (f.has_max_abs && ITEM == 0)
        atomic_max(AT(uint, max_abs) + args.first_pair + index, group_max_abs);

    global float2 *to = AT(float2, inputs) + ((size_t)plane * f.height + row) * f.width + l.lane;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        if (row < needed(&args.y))
            to[i * lanes] = v[i];
}

INLINE void load_column(float2 *v, const fft_constants *f, const line *l, global const float2 *from,
                        int rows)
{
    const int lanes = f->height / POINTS;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = l->lane + i * lanes < rows ? from[i * lanes * f->width] : 0;
}

INLINE void store_column(const float2 *v, const fft_constants *f, const line *l, global float2 *to,
                         int rows)
{
    const int lanes = f->height / POINTS;
    UNROLL
    for (int i = 0; i < POINTS; i++)
        if (l->lane + i * lanes < rows)
            to[i * lanes * f->width] = v[i];
}

KERNEL columns_forward(const fft_args args, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_constants f = CONSTANTS(args);
    const line l = column_line(f.height, exchange, AT(const float2, twiddles) + f.width);
    uint plane = get_group_id(0);
    const int first = take_column(&f, &plane, &l);
    global float2 *at = AT(float2, inputs) + (size_t)plane * f.height * f.width + first;
    float2 v[POINTS];
    load_column(v, &f, &l, at, needed(&args.y));
    transform(v, &l);
    store_column(v, &f, &l, at, f.height);
}

KERNEL columns_inverse(const fft_args args, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_constants f = CONSTANTS(args);
    const line l = column_line(f.height, exchange, AT(const float2, twiddles) + f.width);
    const size_t area = f.height * f.width;
    const bool is_fused = IS_SPECIALISED && f.is_fused;
    uint index = get_group_id(0);
    const int first = take_column(&f, &index, &l), terms = is_fused ? 1 : args.terms;
    const int group = (args.first_pair + index) % args.groups;
    global const float2 *inputs = AT(float2, inputs) + index * terms * area + first;
    float2 samples[POINTS];
    if (is_fused) {
        load_column(samples, &f, &l, inputs, needed(&args.y));
        transform(samples, &l);
    }

    for (int k = 0; k < args.filters; k++) {
        const int filter =
            (group * args.group_filters + args.first_filter + k) * args.filter_stride;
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
                v[i] += multiply(is_fused ? samples[i] : inputs[at], (float2)(weight.x, -weight.y));
            }
        }
        inverse_transform(v, &l);
        store_column(v, &f, &l,
                     AT(float2, outputs) +
                         (size_t)(index * args.filters + k) * args.y.step * f.width + first,
                     args.y.step);
    }
}

KERNEL rows_inverse(const fft_args args, FFT_BUFFERS)
{
    local float2 exchange[EXCHANGE];
    const fft_constants f = CONSTANTS(args);
    const line l = row_line(f.width, exchange, AT(const float2, twiddles));
    const int lanes = f.width / POINTS;
    uint plane = get_group_id(0);
    const int row = take_row(&f, &plane, args.y.step);
    global const float2 *from =
        AT(float2, outputs) + ((size_t)plane * args.y.step + min(row, args.y.step - 1)) * f.width;
    float2 v[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++)
        v[i] = from[l.lane + i * lanes];
    inverse_transform(v, &l);

    const int own = divmod(&plane, args.filters);
    const pair p = pair_of(&args, plane);
    const int k = p.group * args.group_filters + args.first_filter + own;
    const convi_output_terms none = {0, 0};
    const convi_output_terms terms = f.is_centred ? none : AT(const convi_output_terms, filters)[k];
    const float scale = as_float(as_uint(1.f) - ((31 - clz(f.height * f.width)) << 23));
    const int2 y = p.top + row, x = p.left + l.lane;
    /* Oclgrind gets min() of a vector and a scalar wrong. */
    const int2 room = min(args.x.outputs - p.left, (int2)(args.x.step)) - l.lane;
    float lowest = INFINITY;
    UNROLL
    for (int i = 0; i < 2 * POINTS; i++) {
        const int at = i % POINTS * lanes;
        const bool is_second = i >= POINTS;
        const float value = is_second ? v[i % POINTS].y : v[i % POINTS].x;
        if (row >= args.y.step || (is_second && !p.has_second) ||
            (is_second ? y.y : y.x) >= args.y.outputs || at >= (is_second ? room.y : room.x))
            continue;
        lowest = fmin(lowest, value * scale);
        store_output(&f.traits, &args.views,
                     epilogue_of(&f.traits, &args.views, AT(uchar, out), AT(uchar, residual), p.n,
                                 k, is_second ? y.y : y.x, (is_second ? x.y : x.x) + at),
                     0, value * scale + terms.bias);
    }
    if (f.has_near_zero && terms.min_output > 0 &&
        lowest < terms.min_output * AT(float, max_abs)[args.first_pair + plane])
        atomic_or(AT(uint, near_zero) + args.first_pair + plane, 1);
}

/* A work-group for each filter adds up the largest magnitudes of its terms' spectra. */
KERNEL gains(const fft_args args, INPUT(spectra), OUTPUT(gains))
{
    local float partials[GROUP];
    const int area = args.constants.height * args.constants.width;
    global const float2 *spectrum = AT(const float2, spectra) + get_group_id(0) * args.terms * area;
    float gain = 0;
    for (int term = 0; term < args.terms; term++, spectrum += area) {
        float largest = 0;
        for (int i = ITEM; i < area; i += GROUP)
            largest = fmax(largest, dot(spectrum[i], spectrum[i]));
        gain += sqrt(team_reduce(partials, MAXIMUM, largest, ITEM, GROUP, 1));
    }
    if (ITEM == 0)
        AT(float, gains)[get_group_id(0)] = gain;
}
