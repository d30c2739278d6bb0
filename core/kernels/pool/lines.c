/* The microkernels of pool-lines, each specialised by a constant `variant`. */
#include "base/arith.h"
#include "kernels/pool/reduce.h"

#include <string.h>

enum { GROUP = 4 }; /* Vectors in flight. */

typedef struct variant {
    convi_reducer reducer;
    conv_type in, line;
    bool scales;
} variant;

INLINE ptrdiff_t bytes_of(conv_type type)
{
    return (ptrdiff_t)conv_type_size(type);
}

INLINE ptrdiff_t vector_samples(variant k)
{
    return (ptrdiff_t)sizeof(vec) / bytes_of(k.line);
}

/* Returns a + sign * b, where the vectors' bits are packed 16-bit integers. */
INLINE vec add_u16(vec a, int sign, vec b)
{
    union {
        vec bits;
        uint16_t words __attribute__((vector_size(sizeof(vec))));
    } x = {a}, y = {b};
    x.words = sign > 0 ? x.words + y.words : x.words - y.words;
    return x.bits;
}

INLINE vec reduce_samples(variant k, vec a, vec b)
{
    switch (k.line) {
    case CONV_F32:
        return reduce2(k.reducer, a, b);
    case CONV_U8:
    case CONV_U16:
        switch (k.reducer) {
        case CONVI_REDUCE_MEAN: /* Integer sums are always 16-bit. */
            return add_u16(a, 1, b);
        case CONVI_REDUCE_MAX:
            return k.line == CONV_U8 ? vec_max_u8(a, b) : vec_max_u16(a, b);
        }
        break;
    case CONV_I16:
    case CONVI_TYPES_BEYOND_F32:
        break;
    }
    __builtin_unreachable();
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

static __attribute__((noinline)) const char *pad_part(const char *from, ptrdiff_t bytes, char *to)
{
    store_bits(to, vec_set(0));
    return memcpy(to, from, bytes);
}

/* Loads a whole vector if `part` is 0, or else `part` samples. */
INLINE vec load_input(variant k, const char *from, ptrdiff_t part)
{
    _Alignas(vec) char padded[sizeof(vec)];
    if (part && k.in == CONV_F32)
        return vec_load_part((const float *)from, (int)part);
    if (part)
        from = pad_part(from, part * bytes_of(k.in), padded);
    if (k.in == CONV_U8 && k.line == CONV_U16)
        return vec_load_u8_as_u16((const uint8_t *)from);
    return k.line == k.in ? load_bits(from) : load_samples(k.in, from);
}

INLINE void store_part(conv_type type, char *to, vec bits, ptrdiff_t part)
{
    if (type == CONV_F32)
        vec_store_part((float *)to, bits, (int)part);
    else
        memcpy(to, (vec[]){bits}, part * bytes_of(type));
}

/* The columns that the vertical pass holds in registers. */
typedef struct strip {
    variant variant;
    int vectors;
    ptrdiff_t part;
    const char *in;
    ptrdiff_t in_stride_bytes, height;
    float scale;
} strip;

INLINE void clear(const strip *s, vec *pooled)
{
    UNROLLED_FOR (int v = 0; v < s->vectors; v++)
        pooled[v] = vec_set(convi_line_identity(s->variant.reducer, s->variant.line));
}

INLINE void prefetch_row(const strip *s, ptrdiff_t y, ptrdiff_t prefetch_bytes)
{
    const ptrdiff_t bytes = s->vectors * vector_samples(s->variant) * bytes_of(s->variant.in);
    if (prefetch_bytes && s->vectors == GROUP)
        UNROLLED_FOR (int i = 0; i < bytes; i += CONVI_CACHE_LINE)
            prefetch_far((uintptr_t)s->in + (uintptr_t)y * (uintptr_t)s->in_stride_bytes +
                         prefetch_bytes + i);
}

INLINE vec load_vector(const strip *s, ptrdiff_t y, int v)
{
    const ptrdiff_t stride = vector_samples(s->variant) * bytes_of(s->variant.in);
    const vec samples =
        load_input(s->variant, s->in + y * s->in_stride_bytes + v * stride, s->part);
    return s->variant.scales ? vec_mul(samples, vec_set(s->scale)) : samples;
}

INLINE void accumulate_row(const strip *s, ptrdiff_t y, vec *pooled)
{
    if ((size_t)y < (size_t)s->height)
        UNROLLED_FOR (int v = 0; v < s->vectors; v++)
            pooled[v] = reduce_samples(s->variant, pooled[v], load_vector(s, y, v));
}

INLINE void store_line(const strip *s, char *line, const vec *pooled)
{
    if (s->part)
        store_part(s->variant.line, line, pooled[0], s->part);
    else
        UNROLLED_FOR (int v = 0; v < s->vectors; v++)
            store_bits(line + v * sizeof(vec), pooled[v]);
}

/*
 * Pools `count` windows that start on adjacent rows. It reduces the rows that they all share once,
 * and extends that upwards and then downwards, so that each row is loaded once.
 */
INLINE void pool_strip(const strip *s, const convi_pool_vertical *d, ptrdiff_t top, ptrdiff_t count,
                       char *lines)
{
    vec pooled[GROUP];
    clear(s, pooled);
    for (ptrdiff_t i = d->taps - 1; i >= count; i--)
        accumulate_row(s, top + i * d->dilation, pooled);
    for (ptrdiff_t i = count - 1; i >= 0; i--) {
        accumulate_row(s, top + i, pooled);
        store_line(s, lines + i * d->line_bytes, pooled);
        prefetch_row(s, top + (d->taps - 1) * d->dilation + i, d->prefetch_bytes);
    }
    clear(s, pooled);
    for (ptrdiff_t i = 1; i < count; i++) {
        char *line = lines + i * d->line_bytes;
        vec whole[GROUP];
        accumulate_row(s, top + d->taps - 1 + i, pooled);
        UNROLLED_FOR (int v = 0; v < s->vectors; v++)
            whole[v] = reduce_samples(s->variant, pooled[v], load_bits(line + v * sizeof(vec)));
        store_line(s, line, whole);
    }
}

INLINE void running_sum_strip(const strip *s, const convi_pool_vertical *d, const char *above,
                              char *lines)
{
    vec sums[GROUP];
    UNROLLED_FOR (int v = 0; v < s->vectors; v++)
        sums[v] = load_bits(above + v * sizeof(vec));
    for (ptrdiff_t y = d->top; y < d->top + d->rows; y++, lines += d->line_bytes) {
        if ((size_t)(y - 1) < (size_t)s->height)
            UNROLLED_FOR (int v = 0; v < s->vectors; v++) {
                const vec leaving = load_vector(s, y - 1, v);
                sums[v] = s->variant.line == CONV_F32 ? vec_sub(sums[v], leaving)
                                                      : add_u16(sums[v], -1, leaving);
            }
        accumulate_row(s, y + d->taps - 1, sums);
        store_line(s, lines, sums);
        prefetch_row(s, y + d->taps - 1, d->prefetch_bytes);
    }
}

INLINE void pool_columns(variant k, int vectors, ptrdiff_t part, const convi_pool_vertical *d,
                         ptrdiff_t x)
{
    const strip s = {k,         vectors, part, d->in + x * bytes_of(k.in), d->in_stride_bytes,
                     d->height, d->scale};
    const ptrdiff_t offset = x * bytes_of(k.line);
    if (k.reducer == CONVI_REDUCE_MEAN && convi_is_integer(k.in) && d->above)
        running_sum_strip(&s, d, d->above + offset, d->lines + offset);
    else
        for (ptrdiff_t y = 0; y < d->rows; y += d->shared_rows)
            pool_strip(&s, d, d->top + y * d->stride, convi_min(d->shared_rows, d->rows - y),
                       d->lines + y * d->line_bytes + offset);
}

/* The last group, or the last vector, overlaps the one before it. */
INLINE void vertical(variant k, const convi_pool_vertical *given)
{
    const convi_pool_vertical d = *given; /* A copy that no store can alias. */
    const ptrdiff_t samples = vector_samples(k), group = GROUP * samples;
    ptrdiff_t x = 0;
    if (LANES > 1 && d.count > 0 && d.count < samples) {
        pool_columns(k, 1, d.count, &d, 0);
        return;
    }
    for (; d.count >= group && x + samples < d.count; x += group)
        pool_columns(k, GROUP, 0, &d, convi_min(x, d.count - group));
    for (; x < d.count; x += samples)
        pool_columns(k, 1, 0, &d, convi_min(x, d.count - samples));
}

INLINE void pool_terms(variant k, int vectors, const convi_pool_horizontal *a, ptrdiff_t offset,
                       vec *pooled)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        pooled[v] = load_bits(a->terms[0] + offset + v * sizeof(vec));
    for (ptrdiff_t i = 1; i < a->term_count; i++) {
        const float *term = opaque((const float *)(a->terms[i] + offset));
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const vec next = load_bits((const char *)term + v * sizeof(vec));
            pooled[v] = reduce_samples(
                k, pooled[v],
                convi_is_selection(k.reducer) && k.line == CONV_F32 ? vec_keep(next) : next);
        }
    }
}

/* Widens each vector of 16-bit sums to two vectors of floats. */
INLINE void widen(int vectors, vec *sums)
{
    _Alignas(vec) uint16_t words[2 * GROUP * LANES];
    memcpy(words, sums, vectors * sizeof(vec));
    const uint16_t *stored = (const uint16_t *)opaque((const float *)words);
    UNROLLED_FOR (int v = 0; v < 2 * vectors; v++)
        sums[v] = vec_load_u16(stored + v * LANES);
}

INLINE bool are_full_windows(const convi_pool_divisors *d, ptrdiff_t y, ptrdiff_t x,
                             ptrdiff_t count)
{
    return d->rows[y] == d->full_rows && x >= d->full_begin && x + count <= d->full_end;
}

INLINE void divide(const convi_pool_divisors *d, ptrdiff_t y, ptrdiff_t x, int vectors, vec *sums)
{
    if (are_full_windows(d, y, x, vectors * LANES))
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = divide_by(sums[v], d->columns[x] * d->full_rows, d->inverse);
    else
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[v] = vec_div(sums[v],
                              vec_mul(vec_load(d->columns + x + v * LANES), vec_set(d->rows[y])));
}

INLINE void store_averages(conv_type type, char *to, const vec *averages, int vectors,
                           ptrdiff_t part)
{
    _Alignas(vec) char converted[2 * sizeof(vec)];
    store_vectors(type, part ? converted : to, averages, vectors);
    if (part)
        memcpy(to, converted, part * bytes_of(type));
}

INLINE void pool_outputs(variant k, int vectors, ptrdiff_t part, bool stream,
                         const convi_pool_horizontal *a, ptrdiff_t y, ptrdiff_t x)
{
    const ptrdiff_t offset = y * a->line_bytes + x * a->stride * bytes_of(k.line);
    const conv_type out_type = convi_is_selection(k.reducer) ? k.line : a->type;
    char *to = a->out + y * a->out_stride_bytes + x * bytes_of(out_type);
    vec pooled[2 * GROUP];
    if (k.line == CONV_F32 && a->stride == 2) {
        pool_terms(k, 2 * vectors, a, offset, pooled);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            pooled[v] = vec_evens(pooled[2 * v], pooled[2 * v + 1]);
    } else {
        pool_terms(k, vectors, a, offset, pooled);
    }
    if (k.reducer == CONVI_REDUCE_MEAN && a->divisors && k.line == CONV_U16) {
        const convi_short_inverse by = a->divisors->short_inverse;
        if (!part && by.factor && are_full_windows(a->divisors, y, x, 2 * vectors * LANES)) {
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                vec_store_quotients((uint8_t *)to + 2 * v * LANES, pooled[v], by.half, by.factor,
                                    by.shift);
            return;
        }
        widen(vectors, pooled);
        divide(a->divisors, y, x, 2 * vectors, pooled);
        store_averages(CONV_U8, to, pooled, 2 * vectors, part);
        return;
    }
    if (k.reducer == CONVI_REDUCE_MEAN && a->divisors)
        divide(a->divisors, y, x, vectors, pooled);

    if (k.line == CONV_F32 && out_type != k.line) {
        store_averages(out_type, to, pooled, vectors, part);
    } else if (part) {
        store_part(k.line, to, pooled[0], part);
    } else if (k.line == CONV_F32 && stream) {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            vec_stream((float *)to + v * LANES, pooled[v]);
    } else {
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            store_bits(to + v * sizeof(vec), pooled[v]);
    }
}

/* Groups of vectors are stored aligned. Single vectors, which overlap them, cover the ends. */
INLINE void horizontal(variant k, const convi_pool_horizontal *given)
{
    const convi_pool_horizontal a = *given;
    const ptrdiff_t samples = vector_samples(k), group = GROUP * samples;
    const ptrdiff_t out_bytes = bytes_of(a.type);
    if (LANES > 1 && a.count > 0 && a.count < samples) {
        for (ptrdiff_t y = 0; y < a.rows; y++)
            pool_outputs(k, 1, a.count, false, &a, y, 0);
        return;
    }
    for (ptrdiff_t y = 0; y < a.rows; y++) {
        const uintptr_t out = (uintptr_t)(a.out + y * a.out_stride_bytes);
        const bool aligns = a.type == k.line && a.count >= 2 * group;
        const ptrdiff_t first = aligns ? (ptrdiff_t)(-out % sizeof(vec)) / out_bytes : 0;
        ptrdiff_t x = first;
        for (; x + group <= a.count; x += group) {
            for (ptrdiff_t i = 0; a.prefetch && i < group * out_bytes; i += CONVI_CACHE_LINE)
                prefetch_far(out + a.out_stride_bytes + x * out_bytes + i);
            pool_outputs(k, GROUP, 0, a.stream && aligns, &a, y, x);
        }
        for (; x < a.count + (first > 0) * samples; x += samples)
            pool_outputs(k, 1, 0, false, &a, y, x < a.count ? convi_min(x, a.count - samples) : 0);
    }
}

#define SPECIALISE(kernel, name, reducer, in, line)                                                \
    static void kernel##_##name(const convi_pool_##kernel *pass)                                   \
    {                                                                                              \
        kernel((variant){CONVI_REDUCE_##reducer, in, line}, pass);                                 \
    }
#define SPECIALISE_BOTH(...) SPECIALISE(vertical, __VA_ARGS__) SPECIALISE(horizontal, __VA_ARGS__)

static void vertical_sum(const convi_pool_vertical *pass)
{
    if (pass->scale == 1)
        vertical((variant){CONVI_REDUCE_MEAN, CONV_F32, CONV_F32, false}, pass);
    else
        vertical((variant){CONVI_REDUCE_MEAN, CONV_F32, CONV_F32, true}, pass);
}

SPECIALISE(horizontal, sum, MEAN, CONV_F32, CONV_F32)
SPECIALISE_BOTH(max, MAX, CONV_F32, CONV_F32)
SPECIALISE(vertical, sum_u8, MEAN, CONV_U8, CONV_F32)
SPECIALISE(vertical, sum_u16, MEAN, CONV_U16, CONV_F32)
#if LANES > 1
SPECIALISE_BOTH(short_sum, MEAN, CONV_U8, CONV_U16)
SPECIALISE_BOTH(max_u8, MAX, CONV_U8, CONV_U8)
SPECIALISE_BOTH(max_u16, MAX, CONV_U16, CONV_U16)
#endif

const convi_pool_line_kernels ISA_NAME(pool_lines)[] = {
#if LANES > 1
    {vertical_short_sum, horizontal_short_sum, CONVI_REDUCE_MEAN, CONV_U8, CONV_U16},
    {vertical_max_u8, horizontal_max_u8, CONVI_REDUCE_MAX, CONV_U8, CONV_U8},
    {vertical_max_u16, horizontal_max_u16, CONVI_REDUCE_MAX, CONV_U16, CONV_U16},
#endif
    {vertical_max, horizontal_max, CONVI_REDUCE_MAX, CONV_F32, CONV_F32},
    {vertical_sum, horizontal_sum, CONVI_REDUCE_MEAN, CONV_F32, CONV_F32},
    {vertical_sum_u8, horizontal_sum, CONVI_REDUCE_MEAN, CONV_U8, CONV_F32},
    {vertical_sum_u16, horizontal_sum, CONVI_REDUCE_MEAN, CONV_U16, CONV_F32},
    {NULL},
};
