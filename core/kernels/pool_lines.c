/* Each kernel is written once, and specialised by the constants `max` and the input's `type`. */
#include "base/arith.h"
#include "kernels/isa.h"

#include <math.h>
#include <string.h>

enum { GROUP = 4 }; /* Vectors in flight. */

INLINE conv_type line_type(bool max, conv_type type)
{
    return max ? type : CONV_F32;
}

INLINE ptrdiff_t bytes_of(conv_type type)
{
    return (ptrdiff_t)conv_type_size(type);
}

INLINE ptrdiff_t vector_samples(bool max, conv_type type)
{
    return (ptrdiff_t)sizeof(vec) / bytes_of(line_type(max, type));
}

INLINE vec both(bool max, conv_type type, vec a, vec b)
{
    return !max               ? vec_add(a, b)
           : type == CONV_F32 ? vec_max(a, b)
           : type == CONV_U8  ? vec_max_u8(a, b)
                              : vec_max_u16(a, b);
}

INLINE vec load_bits(const char *from)
{
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void store_bits(char *to, vec a)
{
    memcpy(to, &a, sizeof a);
}

/* A whole vector if `part` is 0, and else so many samples. */
INLINE vec load_input(bool max, conv_type type, const char *from, ptrdiff_t part)
{
    _Alignas(vec) char padded[sizeof(vec)];
    if (part && type == CONV_F32)
        return vec_load_part((const float *)from, (int)part);
    if (part) {
        store_bits(padded, vec_set(0));
        from = memcpy(padded, from, part * bytes_of(type));
    }
    return line_type(max, type) == type ? load_bits(from)
           : type == CONV_U8            ? vec_load_u8((const uint8_t *)from)
                                        : vec_load_u16((const uint16_t *)from);
}

INLINE void store_part(conv_type type, char *to, vec bits, ptrdiff_t part)
{
    if (type == CONV_F32)
        vec_store_part((float *)to, bits, (int)part);
    else
        memcpy(to, (vec[]){bits}, part * bytes_of(type));
}

/* Some columns of a pass down. */
typedef struct strip {
    bool max;
    conv_type type;
    int vectors;
    ptrdiff_t part;
    const char *in;
    ptrdiff_t in_step, height;
} strip;

INLINE void clear(const strip *s, vec *pooled)
{
    UNROLLED_FOR (int v = 0; v < s->vectors; v++)
        pooled[v] = vec_set(s->max && s->type == CONV_F32 ? -INFINITY : 0);
}

INLINE void prefetch_row(const strip *s, ptrdiff_t y, ptrdiff_t ahead)
{
    const ptrdiff_t bytes = s->vectors * vector_samples(s->max, s->type) * bytes_of(s->type);
    if (ahead && s->vectors == GROUP)
        UNROLLED_FOR (int i = 0; i < bytes; i += CONVI_CACHE_LINE)
            prefetch_far((uintptr_t)s->in + (uintptr_t)y * (uintptr_t)s->in_step + ahead + i);
}

INLINE void take_row(const strip *s, ptrdiff_t y, vec *pooled)
{
    if ((size_t)y >= (size_t)s->height)
        return;
    const char *row = s->in + y * s->in_step;
    const ptrdiff_t step = vector_samples(s->max, s->type) * bytes_of(s->type);
    UNROLLED_FOR (int v = 0; v < s->vectors; v++)
        pooled[v] =
            both(s->max, s->type, pooled[v], load_input(s->max, s->type, row + v * step, s->part));
}

INLINE void store_line(const strip *s, char *line, const vec *pooled)
{
    if (s->part)
        store_part(line_type(s->max, s->type), line, pooled[0], s->part);
    else
        UNROLLED_FOR (int v = 0; v < s->vectors; v++)
            store_bits(line + v * sizeof(vec), pooled[v]);
}

/*
 * Windows that start on `count` adjacent rows share the rows of the last that lie in the first.
 * From there they grow upwards, and then downwards, so each row is loaded once.
 */
INLINE void pool_strip(const strip *s, const convi_pool_down *d, ptrdiff_t top, ptrdiff_t count,
                       char *lines)
{
    vec pooled[GROUP];
    clear(s, pooled);
    for (ptrdiff_t i = d->taps - 1; i >= count; i--)
        take_row(s, top + i * d->dilation, pooled);
    for (ptrdiff_t i = count - 1; i >= 0; i--) {
        take_row(s, top + i, pooled);
        store_line(s, lines + i * d->pitch, pooled);
        prefetch_row(s, top + (d->taps - 1) * d->dilation + i, d->ahead);
    }
    clear(s, pooled);
    for (ptrdiff_t i = 1; i < count; i++) {
        char *line = lines + i * d->pitch;
        vec whole[GROUP];
        take_row(s, top + d->taps - 1 + i, pooled);
        UNROLLED_FOR (int v = 0; v < s->vectors; v++)
            whole[v] = both(s->max, s->type, pooled[v], load_bits(line + v * sizeof(vec)));
        store_line(s, line, whole);
    }
}

INLINE void slide_strip(const strip *s, const convi_pool_down *d, const char *above, char *lines)
{
    vec sums[GROUP];
    UNROLLED_FOR (int v = 0; v < s->vectors; v++)
        sums[v] = load_bits(above + v * sizeof(vec));
    for (ptrdiff_t y = d->top; y < d->top + d->rows; y++, lines += d->pitch) {
        const ptrdiff_t step = LANES * bytes_of(s->type);
        if ((size_t)(y - 1) < (size_t)s->height)
            UNROLLED_FOR (int v = 0; v < s->vectors; v++)
                sums[v] =
                    vec_sub(sums[v], load_input(false, s->type,
                                                s->in + (y - 1) * s->in_step + v * step, s->part));
        take_row(s, y + d->taps - 1, sums);
        store_line(s, lines, sums);
        prefetch_row(s, y + d->taps - 1, d->ahead);
    }
}

INLINE void pool_columns(bool max, conv_type type, int vectors, ptrdiff_t part,
                         const convi_pool_down *d, ptrdiff_t x)
{
    const strip s = {max, type, vectors, part, d->in + x * bytes_of(type), d->in_step, d->height};
    const ptrdiff_t offset = x * bytes_of(line_type(max, type));
    if (!max && type != CONV_F32 && d->above)
        slide_strip(&s, d, d->above + offset, d->lines + offset);
    else
        for (ptrdiff_t y = 0; y < d->rows; y += d->sharing)
            pool_strip(&s, d, d->top + y * d->stride, convi_min(d->sharing, d->rows - y),
                       d->lines + y * d->pitch + offset);
}

/* The last group, or the last vector, overlaps the one before it. */
INLINE void down(bool max, conv_type type, const convi_pool_down *given)
{
    const convi_pool_down d = *given; /* A copy that no store can alias. */
    const ptrdiff_t samples = vector_samples(max, type), group = GROUP * samples;
    ptrdiff_t x = 0;
    if (LANES > 1 && d.count > 0 && d.count < samples) {
        pool_columns(max, type, 1, d.count, &d, 0);
        return;
    }
    for (; d.count >= group && x + samples < d.count; x += group)
        pool_columns(max, type, GROUP, 0, &d, convi_min(x, d.count - group));
    for (; x < d.count; x += samples)
        pool_columns(max, type, 1, 0, &d, convi_min(x, d.count - samples));
}

INLINE void pool_terms(bool max, conv_type type, int vectors, const convi_pool_along *a,
                       ptrdiff_t offset, vec *pooled)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        pooled[v] = load_bits(a->terms[0] + offset + v * sizeof(vec));
    for (ptrdiff_t i = 1; i < a->term_count; i++) {
        const float *term = opaque((const float *)(a->terms[i] + offset));
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const vec next = load_bits((const char *)term + v * sizeof(vec));
            pooled[v] = both(max, type, pooled[v], max && type == CONV_F32 ? vec_keep(next) : next);
        }
    }
}

INLINE void divide(const convi_pool_divisors *d, ptrdiff_t y, ptrdiff_t x, int vectors, vec *sums)
{
    if (d->rows[y] == d->whole_rows && x >= d->whole_begin && x + vectors * LANES <= d->whole_end)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = divide_by(sums[v], d->columns[x] * d->whole_rows, d->inverse);
    else
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = vec_div(sums[v],
                              vec_mul(vec_load(d->columns + x + v * LANES), vec_set(d->rows[y])));
}

INLINE void pool_outputs(bool max, conv_type type, int vectors, ptrdiff_t part, bool stream,
                         const convi_pool_along *a, ptrdiff_t y, ptrdiff_t x)
{
    const ptrdiff_t offset = y * a->pitch + x * a->stride * bytes_of(type);
    const conv_type out_type = max ? type : a->type;
    char *to = a->out + y * a->out_step + x * bytes_of(out_type);
    vec pooled[2 * GROUP];
    if (type == CONV_F32 && a->stride == 2) {
        pool_terms(max, type, 2 * vectors, a, offset, pooled);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            pooled[v] = vec_evens(pooled[2 * v], pooled[2 * v + 1]);
    } else {
        pool_terms(max, type, vectors, a, offset, pooled);
    }
    if (!max && a->divisors)
        divide(a->divisors, y, x, vectors, pooled);

    if (part) {
        _Alignas(vec) char converted[sizeof(vec)] = {0};
        if (out_type != type) {
            store_vectors(out_type, converted, pooled, 1);
            pooled[0] = load_bits(converted);
        }
        store_part(out_type, to, pooled[0], part);
    } else if (out_type != type) {
        store_vectors(out_type, to, pooled, vectors);
    } else if (type == CONV_F32 && stream) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vec_stream((float *)to + v * LANES, pooled[v]);
    } else {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            store_bits(to + v * sizeof(vec), pooled[v]);
    }
}

/* `type` is that of the lines. Groups are stored aligned, and single vectors overlap them. */
INLINE void along(bool max, conv_type type, const convi_pool_along *given)
{
    const convi_pool_along a = *given;
    const ptrdiff_t samples = vector_samples(max, type), group = GROUP * samples;
    const ptrdiff_t out_bytes = bytes_of(a.type);
    if (LANES > 1 && a.count > 0 && a.count < samples) {
        for (ptrdiff_t y = 0; y < a.rows; y++)
            pool_outputs(max, type, 1, a.count, false, &a, y, 0);
        return;
    }
    for (ptrdiff_t y = 0; y < a.rows; y++) {
        const uintptr_t out = (uintptr_t)(a.out + y * a.out_step);
        const bool aligns = a.type == type && a.count >= 2 * group;
        const ptrdiff_t first = aligns ? (ptrdiff_t)(-out % sizeof(vec)) / bytes_of(type) : 0;
        ptrdiff_t x = first;
        for (; x + group <= a.count; x += group) {
            for (ptrdiff_t i = 0; a.prefetch && i < group * out_bytes; i += CONVI_CACHE_LINE)
                prefetch_far(out + a.out_step + x * out_bytes + i);
            pool_outputs(max, type, GROUP, 0, a.stream && aligns, &a, y, x);
        }
        for (; x < a.count + (first > 0) * samples; x += samples)
            pool_outputs(max, type, 1, 0, false, &a, y,
                         x < a.count ? convi_min(x, a.count - samples) : 0);
    }
}

#define SPECIALISE(kernel, name, max, type)                                                        \
    static void kernel##_##name(const convi_pool_##kernel *pass)                                   \
    {                                                                                              \
        kernel(max, type, pass);                                                                   \
    }

SPECIALISE(down, sum_f32, false, CONV_F32)
SPECIALISE(down, sum_u8, false, CONV_U8)
SPECIALISE(down, sum_u16, false, CONV_U16)
SPECIALISE(along, sum, false, CONV_F32)
SPECIALISE(down, max_f32, true, CONV_F32)
SPECIALISE(along, max_f32, true, CONV_F32)
#if LANES > 1
SPECIALISE(down, max_u8, true, CONV_U8)
SPECIALISE(along, max_u8, true, CONV_U8)
SPECIALISE(down, max_u16, true, CONV_U16)
SPECIALISE(along, max_u16, true, CONV_U16)
#endif

const convi_pool_line_kernels ISA_NAME(pool_lines)[2][3] = {
    [false][CONV_F32] = {down_sum_f32, along_sum}, [false][CONV_U8] = {down_sum_u8, along_sum},
    [false][CONV_U16] = {down_sum_u16, along_sum}, [true][CONV_F32] = {down_max_f32, along_max_f32},
#if LANES > 1
    [true][CONV_U8] = {down_max_u8, along_max_u8}, [true][CONV_U16] = {down_max_u16, along_max_u16},
#endif
};
