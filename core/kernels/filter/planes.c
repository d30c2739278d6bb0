/*
 * Filters or pools planes in strips that are one vector wide. A strip walks down its planes, so its
 * masks for the left and right padding are computed once, and each input row is loaded once.
 */
#include "kernels/filter/planes.h"

#include "base/arith.h"
#include "kernels/pool/reduce.h"

#if LANES > 1

enum { MAX_TAPS = 5, MAX_LANES = 16 };

/* The compile-time constants of one specialisation. */
typedef struct shape {
    convi_kind kind;
    convi_reducer reducer;
    int taps, stride;
    bool scales;
} shape;

INLINE bool averages(shape s)
{
    return s.kind == CONVI_POOLING && s.reducer == CONVI_REDUCE_MEAN;
}

#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
static const float lane_numbers[MAX_LANES] = {LANE_NUMBERS};

/* A `source` describes the load of one vector, which may overhang either end of its row. */
#ifdef VEC_LOADS_ANY_LANES

enum { MIN_WIDTH = 1, EDGES_ARE_FREE = true };

typedef vec_mask source;

INLINE source source_at(ptrdiff_t column, ptrdiff_t size)
{
    return vec_mask_between((int)convi_clamp(-column, 0, LANES),
                            (int)convi_clamp(size - column, 0, LANES));
}

INLINE vec load_source(uintptr_t column, const source *from, vec padding)
{
    return vec_load_masked((const float *)column, *from, padding);
}

#else

enum { MIN_WIDTH = LANES, EDGES_ARE_FREE = false };

typedef struct source {
    ptrdiff_t shift; /* The load moves left by this many bytes, to lie within the row. */
    vec_order order;
    vec outside; /* Above 0 in the lanes that are padding. */
} source;

INLINE source source_at(ptrdiff_t column, ptrdiff_t size)
{
    static const int32_t rotations[2 * MAX_LANES] = {LANE_NUMBERS, LANE_NUMBERS};
    const ptrdiff_t shift = column - convi_clamp(column, 0, size - LANES);
    const vec lane = vec_add(vec_load(lane_numbers), vec_set((float)shift));
    return (source){shift * (ptrdiff_t)sizeof(float),
                    vec_load_order(rotations + (shift & (MAX_LANES - 1))),
                    vec_larger(vec_sub(vec_set(0), lane), vec_sub(lane, vec_set(LANES - 1)))};
}

INLINE vec load_source(uintptr_t column, const source *from, vec padding)
{
    const vec within = vec_load((const float *)(column - from->shift));
    return vec_if_less(vec_set(0), from->outside, padding, vec_permute(within, from->order));
}

#endif

/* What is the same for one vector of outputs in every row and plane. */
typedef struct strip {
    uintptr_t in; /* In row 0 of the first plane, under the first tap. */
    float *out;
    ptrdiff_t first_top, end_top; /* The input rows where its windows start. */
    int part;
    float scale;
    bool inside; /* No source overhangs the row. */
    source sources[MAX_TAPS];
    vec columns;   /* The columns in each average's divisor, times the scale. */
    vec high, low; /* The reciprocal of columns * taps, split as in convi_inverse. */
} strip;

/* With a stride of 2, the taps are deinterleaved from adjacent vectors. */
INLINE int source_count(shape s)
{
    return s.stride == 1 || s.taps == 2 ? s.taps : 3;
}

INLINE int source_stride(shape s)
{
    return s.stride == 1 ? 1 : LANES;
}

INLINE void fit_to_edges(shape s, const convi_pool_axis *x, ptrdiff_t left, strip *k)
{
    for (int i = 0; i < source_count(s); i++)
        k->sources[i] = source_at(left + i * source_stride(s), x->size);
    if (!averages(s))
        return;
    const vec first = vec_mul(vec_load(lane_numbers), vec_set((float)s.stride));
    const vec begin = vec_set((float)(x->counted_begin - left));
    const vec end = vec_set((float)(x->counted_end - left));
    const vec columns = vec_sub(vec_clamp(vec_add(first, vec_set((float)s.taps)), begin, end),
                                vec_clamp(first, begin, end));
    k->columns = vec_mul(columns, vec_set(k->scale));
    const vec area = vec_mul(k->columns, vec_set((float)s.taps));
    k->high = vec_div(vec_set(1 - 0x1p-22f), area);
    k->low = vec_div(vec_fnma(k->high, area, vec_set(1)), area);
}

INLINE void load_sources(shape s, const strip *k, uintptr_t row, vec *loaded)
{
    const int sources = source_count(s), stride = source_stride(s);
    if (!EDGES_ARE_FREE && k->inside)
        UNROLLED_FOR (int i = 0; i < sources; i++)
            loaded[i] = vec_load((const float *)row + i * stride);
    else
        UNROLLED_FOR (int i = 0; i < sources; i++)
            loaded[i] = load_source(row + i * stride * sizeof(float), k->sources + i,
                                    vec_identity(s.reducer));
}

/* Turns the loaded sources into one vector for each tap. */
INLINE void deinterleave_taps(shape s, vec *taps)
{
    if (s.stride == 1)
        return;
    const vec even = vec_evens(taps[0], taps[1]), odd = vec_odds(taps[0], taps[1]);
    const vec next = taps[source_count(s) - 1];
    taps[0] = even;
    taps[1] = odd;
    taps[2] = vec_between(even, next, 1);
    taps[3] = vec_between(odd, vec_odds(next, next), 1);
    taps[4] = vec_between(even, vec_evens(next, next), 2);
}

/*
 * Accumulates an input row, which is kernel row `tap` of the next output. state[i] is the partial
 * sum of the window that has seen i rows so far.
 */
INLINE void filter_row(shape s, vec *row, int tap, const vec *weights, vec *state)
{
    UNROLLED_FOR (int y = tap; y >= 0; y -= s.stride)
        state[y + 1] = state[y];
    deinterleave_taps(s, row);
    UNROLLED_FOR (int x = 0; x < s.taps; x++)
        UNROLLED_FOR (int y = tap; y >= 0; y -= s.stride)
            state[y + 1] = vec_fma(row[x], weights[y * s.taps + x], state[y + 1]);
}

/* For windows that overlap vertically. The state is the last rows, each pooled horizontally. */
INLINE void pool_overlapping_row(shape s, vec *row, vec *state)
{
    UNROLLED_FOR (int i = 1; i < s.taps; i++)
        state[i - 1] = state[i];
    deinterleave_taps(s, row);
    state[s.taps - 1] = reduce_taps(s.reducer, s.taps, row);
}

/* Windows that share no row are pooled vertically first, so they are deinterleaved only once. */
INLINE void pool_disjoint_row(shape s, const vec *row, int tap, vec *state)
{
    UNROLLED_FOR (int i = 0; i < s.taps; i++)
        state[i] = tap == 0 ? row[i] : reduce2(s.reducer, state[i], row[i]);
    if (tap == s.taps - 1)
        deinterleave_taps(s, state);
}

INLINE void consume_row(shape s, const strip *k, uintptr_t in, bool exists, int tap,
                        const vec *weights, vec *state)
{
    vec row[MAX_TAPS];
    UNROLLED_FOR (int i = 0; i < MAX_TAPS; i++)
        row[i] = vec_identity(s.reducer);
    if (__builtin_expect(exists, 1))
        load_sources(s, k, in, row);
    UNROLLED_FOR (int i = 0; i < source_count(s) * s.scales; i++)
        row[i] = vec_mul(row[i], vec_set(k->scale));
    if (s.kind == CONVI_CONVOLUTION)
        filter_row(s, row, tap, weights, state);
    else if (s.taps > s.stride)
        pool_overlapping_row(s, row, state);
    else
        pool_disjoint_row(s, row, tap, state);
}

/* Returns the outputs of the windows whose first input row is `top`. */
INLINE vec result_of(shape s, const convi_plane_pass *p, const strip *k, ptrdiff_t top,
                     const vec *state, vec bias)
{
    if (s.kind == CONVI_CONVOLUTION) {
        const vec sum = vec_add(state[s.taps], bias);
        return p->has_activation ? vec_activate(p->activation, sum) : sum;
    }
    const vec pooled = reduce_taps(s.reducer, s.taps, state);
    if (convi_is_selection(s.reducer))
        return pooled;
    if (__builtin_expect(top >= p->y.counted_begin && top + s.taps <= p->y.counted_end, 1))
        return vec_fma(pooled, k->high, vec_mul(pooled, k->low));
    const ptrdiff_t rows =
        convi_min(top + s.taps, p->y.counted_end) - convi_max(top, p->y.counted_begin);
    return vec_div(pooled, vec_mul(k->columns, vec_set((float)rows)));
}

/* Starts some windows early, without storing them, to fill the state. */
INLINE void walk_down(shape s, const convi_plane_pass *p, const strip *k, uintptr_t in, float *out,
                      const float *filter)
{
    const int shared = s.taps - s.stride;
    const vec bias = vec_set(s.kind == CONVI_CONVOLUTION ? *filter : 0);
    vec weights[MAX_TAPS * MAX_TAPS], state[MAX_TAPS + 1];
    UNROLLED_FOR (int i = 0; i <= s.taps; i++)
        state[i] = vec_identity(s.reducer);
    if (s.kind == CONVI_CONVOLUTION)
        UNROLLED_FOR (int i = 0; i < s.taps * s.taps; i++)
            weights[i] = vec_set(filter[1 + i]);

    ptrdiff_t top = k->first_top - convi_round_up(shared, s.stride), at = 0;
    in += (uintptr_t)(top + shared) * p->in_stride * sizeof(float);
    do {
        UNROLLED_FOR (int y = shared; y < s.taps; y++, in += p->in_stride * sizeof(float)) {
            UNROLLED_FOR (int i = 0; i < s.stride * LANES; i += CONVI_LINE_FLOATS)
                prefetch_near(in + (p->in_ahead + i) * sizeof(float));
            consume_row(s, k, in, (size_t)(top + y) < (size_t)p->y.size, y, weights, state);
        }
        if (shared == 0 || __builtin_expect(top >= k->first_top, 1)) {
            prefetch_near((uintptr_t)(out + at) + p->out_ahead * sizeof(float));
            const vec result = result_of(s, p, k, top, state, bias);
            if (k->part)
                vec_store_part(out + at, result, k->part);
            else
                vec_store(out + at, result);
            at = opaque_index(at + p->out_stride);
        }
    } while ((top += s.stride) < k->end_top);
}

INLINE void walk_planes(shape s, const convi_plane_pass *given, const strip *given_strip)
{
    /* Copies that no store can alias. */
    const convi_plane_pass p = *given;
    const strip copy = *given_strip, *k = &copy;
    ptrdiff_t plane = 0;
    do
        walk_down(s, &p, k, k->in + plane * p.in_plane_stride * sizeof(float),
                  k->out + plane * p.out_plane_stride,
                  s.kind == CONVI_CONVOLUTION ? p.weights + plane * (1 + s.taps * s.taps) : NULL);
    while (++plane < p.planes);
}

/* The last strip overlaps the one before it. */
static __attribute__((noinline)) void walk_strips(shape s, const convi_plane_pass *p,
                                                  void (*walk)(const convi_plane_pass *,
                                                               const strip *))
{
    strip k;
    k.first_top = p->first_row * s.stride - p->y.axis.pad;
    k.end_top = p->end_row * s.stride - p->y.axis.pad;
    k.part = p->width < LANES ? (int)p->width : 0;
    k.scale = p->scale;
    k.inside = false;
    for (ptrdiff_t next = 0; next < p->width; next += LANES) {
        const ptrdiff_t x = convi_max(convi_min(next, p->width - LANES), 0);
        const ptrdiff_t left = x * s.stride - p->x.axis.pad;
        const bool inside =
            left >= 0 && left + (source_count(s) - 1) * source_stride(s) + LANES <= p->x.size;
        if (!(inside && k.inside))
            fit_to_edges(s, &p->x, left, &k);
        k.inside = inside;
        k.in = (uintptr_t)p->in + left * sizeof(float);
        k.out = p->out + p->first_row * p->out_stride + x;
        walk(p, &k);
    }
}

/* clang-format off */
#define SIZES(X, ...) \
    X(__VA_ARGS__, 2, 1) X(__VA_ARGS__, 2, 2) X(__VA_ARGS__, 3, 1) X(__VA_ARGS__, 3, 2) \
    X(__VA_ARGS__, 5, 1) X(__VA_ARGS__, 5, 2)
#define SHAPES(X) \
    SIZES(X, POOLING, MEAN) SIZES(X, POOLING, MAX) \
    X(CONVOLUTION, MEAN, 3, 1) X(CONVOLUTION, MEAN, 3, 2)
/* clang-format on */

#else

#define SHAPES(X)

#endif

#define FIELDS(kind, r, taps, stride) CONVI_##kind, CONVI_REDUCE_##r, taps, stride
#define NAME(prefix, kind, r, taps, stride) prefix##_##kind##_##r##_##taps##_##stride

#define DEFINE(...)                                                                                \
    static void NAME(walk, __VA_ARGS__)(const convi_plane_pass *pass, const strip *k)              \
    {                                                                                              \
        if (averages((shape){FIELDS(__VA_ARGS__)}) && k->scale != 1)                               \
            walk_planes((shape){FIELDS(__VA_ARGS__), true}, pass, k);                              \
        else                                                                                       \
            walk_planes((shape){FIELDS(__VA_ARGS__)}, pass, k);                                    \
    }                                                                                              \
    static void NAME(run, __VA_ARGS__)(const convi_plane_pass *pass)                               \
    {                                                                                              \
        walk_strips((shape){FIELDS(__VA_ARGS__)}, pass, NAME(walk, __VA_ARGS__));                  \
    }
SHAPES(DEFINE)

#define LIST(...) {NAME(run, __VA_ARGS__), FIELDS(__VA_ARGS__), MIN_WIDTH},
const convi_plane_kernel ISA_NAME(planes)[] = {SHAPES(LIST){NULL}};
