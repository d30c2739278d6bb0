/*
 * Microkernels for direct convolution, vectorised along the row. Most loads are unaligned, so each
 * is reused for several output rows or filters. Every output adds its taps in the same order,
 * wherever in a row it lies.
 */
#include "backend/accuracy.h"
#include "base/arith.h"
#include "kernels/isa.h"

#include <float.h>

enum {
    MAX_ACCUMULATORS = 32,
    MAX_LOADED = 8,
    MAX_KW = 16,
    STORE_AHEAD = 512,
    VECTOR_BYTES = sizeof(vec)
};

/* The compile-time constants of one specialisation. */
typedef struct shape {
    int rows, filters, vectors, kw;
    bool compensates;
} shape;

/* The high parts of compensated sums, whose low parts are the accumulators. */
typedef struct totals {
    vec each[MAX_ACCUMULATORS];
    int until_carry; /* The taps that are left before the next carry. */
} totals;

INLINE int accumulator_count(shape s)
{
    return s.rows * s.filters * s.vectors;
}

INLINE void count_tap(shape s, vec *acc, totals *high)
{
    if (!s.compensates || __builtin_expect(--high->until_carry > 0, 1))
        return;
    vec *each = high->each + opaque_index(0); /* This keeps the totals out of registers. */
    UNROLLED_FOR (int i = 0; i < accumulator_count(s); i++)
        acc[i] = carry_into(each + i, acc[i]);
    high->until_carry = CONVI_COMPENSATED_RUN;
}

/*
 * Adds one tap of a line to the accumulators of output rows first..last. Row r's weights lie r *
 * `row_stride` before `weights`. Samples or weights, whichever are fewer, are loaded first.
 */
INLINE void add_tap(shape s, int first, int last, vec *acc, const real *samples,
                    const real *weights, ptrdiff_t row_stride)
{
    const int begin = first * s.filters, end = (last + 1) * s.filters;
    if (end - begin < s.vectors) {
        vec_factor loaded[MAX_LOADED];
        UNROLLED_FOR (int i = begin; i < end; i++)
            loaded[i] = vec_load_factor(weights + i % s.filters - i / s.filters * row_stride);
        UNROLLED_FOR (int v = 0; v < s.vectors; v++) {
            const vec x = vec_load(samples + v * LANES);
            UNROLLED_FOR (int i = begin; i < end; i++)
                acc[i * s.vectors + v] = vec_add_scaled(acc[i * s.vectors + v], x, loaded[i]);
        }
    } else {
        vec loaded[MAX_LOADED];
        UNROLLED_FOR (int v = 0; v < s.vectors; v++)
            loaded[v] = vec_load(samples + v * LANES);
        UNROLLED_FOR (int i = begin; i < end; i++) {
            const vec_factor w =
                vec_load_factor(weights + i % s.filters - i / s.filters * row_stride);
            UNROLLED_FOR (int v = 0; v < s.vectors; v++)
                acc[i * s.vectors + v] = vec_add_scaled(acc[i * s.vectors + v], loaded[v], w);
        }
    }
}

INLINE const real *tap_at(const real *line, ptrdiff_t bytes)
{
    return (const real *)((const char *)line + bytes);
}

/*
 * Whether a register tile spreads its prefetches over its lines. Skylake stalls once its fill
 * buffers are full, which costs 5x5 a tenth. Smaller kernels lose more to the bookkeeping.
 */
INLINE bool spreads_prefetches(shape s)
{
    return (int)VECTOR_BYTES >= CONVI_CACHE_LINE && (s.kw == 0 || s.kw > 3);
}

/* What a register tile prefetches: part of each coming input row, then of each output row of reals.
 */
typedef struct prefetch_queue {
    const convi_direct_pass *pass;
    ptrdiff_t issued, total;
    ptrdiff_t in_begin, in_end, out_begin;
} prefetch_queue;

INLINE void start_prefetches(prefetch_queue *r, ptrdiff_t x, ptrdiff_t columns)
{
    const ptrdiff_t end = r->pass->ahead.start + (x + columns) * r->pass->ahead.column_bytes;
    r->issued = 0;
    r->in_begin = r->in_end;
    r->in_end = (end + CONVI_CACHE_LINE - 1) & -CONVI_CACHE_LINE;
    r->out_begin = (x + columns) * (ptrdiff_t)sizeof(real);
}

INLINE void prefetch_next_row(shape s, prefetch_queue *r)
{
    const ptrdiff_t i = r->issued++, inputs = r->pass->ahead.count;
    if (i < inputs) {
        ROLLED_FOR (ptrdiff_t at = r->in_begin; at < r->in_end; at += CONVI_CACHE_LINE)
            prefetch_far((uintptr_t)r->pass->ahead.rows[i] + at);
    } else if (r->pass->out[i - inputs]) {
        UNROLLED_FOR (int at = 0; at < s.vectors * VECTOR_BYTES; at += CONVI_CACHE_LINE)
            prefetch_near((uintptr_t)r->pass->out[i - inputs] + r->out_begin + at);
    }
}

/* `weights` is the kernel row that output row 0 would use with this line. */
INLINE void add_line(shape s, int first, int last, vec *acc, totals *high, const real *line,
                     const real *weights, const ptrdiff_t *taps, ptrdiff_t kw, prefetch_queue *r)
{
    line = opaque(line);
    weights = opaque(weights);
    if (spreads_prefetches(s)) {
        if (r->issued < r->total)
            prefetch_next_row(s, r);
        UNROLLED_FOR (int v = 1; v <= s.vectors; v++) /* What the next tile reads. */
            prefetch_near((uintptr_t)line + (s.vectors + v) * VECTOR_BYTES);
    }
    if (s.kw) {
        UNROLLED_FOR (int kx = 0; kx < s.kw; kx++)
            add_tap(s, first, last, acc, kx ? tap_at(line, taps[kx]) : line,
                    weights + kx * s.filters, s.kw * s.filters);
    } else {
        ptrdiff_t kx = -kw; /* Counting up to 0 saves a comparison. */
        do {
            add_tap(s, first, last, acc, tap_at(line, taps[kw + kx]),
                    weights + (kw + kx) * s.filters, kw * s.filters);
            count_tap(s, acc, high);
        } while (++kx != 0);
    }
}

/* The first and the last lines of a channel reach only some of the output rows. */
INLINE void accumulate_block(shape s, const convi_direct_pass *pass, const ptrdiff_t *taps,
                             ptrdiff_t x, vec *acc, prefetch_queue *ahead)
{
    const ptrdiff_t kw = s.kw ? s.kw : pass->kw, row_stride = kw * s.filters;
    const real *const *lines = pass->lines;
    const real *w = pass->weights;

    totals high;
    high.until_carry = CONVI_COMPENSATED_RUN;
    UNROLLED_FOR (int i = 0; i < accumulator_count(s); i++)
        acc[i] = high.each[i] = vec_set(0);
    for (ptrdiff_t c = pass->channels; c > 0; c--, w -= (s.rows - 1) * row_stride) {
        UNROLLED_FOR (int r = 0; r < s.rows - 1; r++, w += row_stride)
            add_line(s, 0, r, acc, &high, *lines++ + x, w, taps, kw, ahead);
        for (ptrdiff_t left = pass->kh - (s.rows - 1); left > 0; left--, w += row_stride)
            add_line(s, 0, s.rows - 1, acc, &high, *lines++ + x, w, taps, kw, ahead);
        UNROLLED_FOR (int r = 1; r < s.rows; r++, w += row_stride)
            add_line(s, r, s.rows - 1, acc, &high, *lines++ + x, w, taps, kw, ahead);
    }
    if (s.compensates) {
        UNROLLED_FOR (int i = 0; i < accumulator_count(s); i++)
            acc[i] = vec_add(acc[i], high.each[i]);
    }
    if (pass->bias) {
        UNROLLED_FOR (int i = 0; i < accumulator_count(s); i++)
            acc[i] = vec_add(acc[i], vec_set(pass->bias[i / s.vectors % s.filters]));
    }
}

INLINE void store_block(conv_type type, shape s, bool stream, const convi_direct_pass *pass,
                        ptrdiff_t x, vec *acc)
{
    char *const *out = pass->out;
    const int bytes = s.vectors * LANES * (int)conv_type_size(type);
    UNROLLED_FOR (int i = 0; i < s.rows * s.filters; i++) {
        if (!out[i])
            continue;
        char *to = out[i] + x * conv_type_size(type);
        if (stream) {
            UNROLLED_FOR (int v = 0; v < s.vectors; v++)
                vec_stream((real *)to + v * LANES, acc[i * s.vectors + v]);
        } else {
            store_vectors(type, to, acc + i * s.vectors, s.vectors);
            if (type == REAL_TYPE && spreads_prefetches(s))
                continue;
            UNROLLED_FOR (int at = 0; at < bytes; at += CONVI_CACHE_LINE)
                prefetch_near((uintptr_t)to + STORE_AHEAD + at);
        }
    }
}

/* Undoes the weights' scale, and then runs the epilogue. */
static void unscale(const convi_unscaling *unscaling, int filter, real *acc, int columns)
{
    const vec bias = vec_set(unscaling->bias ? unscaling->bias[filter] : 0);
    ISA_NAME(line).unscale(unscaling->scale, columns, acc);
    for (int x = 0; x < columns; x += LANES)
        vec_store(acc + x, vec_activate(unscaling->activation, vec_add(vec_load(acc + x), bias)));
}

/* The slow epilogue, through memory, for a partial tile at a row's end and for scaled sums. */
static __attribute__((noinline)) void store_spilled(shape s, const convi_direct_pass *pass,
                                                    ptrdiff_t x, real *acc)
{
    const int columns = s.vectors * LANES;
    for (int i = 0; i < s.rows * s.filters; i++, acc += columns) {
        if (pass->unscaling)
            unscale(pass->unscaling, i % s.filters, acc, columns);
        if (pass->out[i])
            ISA_NAME(line).store(acc, convi_min(pass->width - x, columns), pass->type,
                                 pass->out[i] + x * conv_type_size(pass->type), 1);
    }
}

INLINE void run_pass(shape s, const convi_direct_pass *pass)
{
    CLAIM_REGISTERS();
    const int columns = s.vectors * LANES, count = accumulator_count(s);
    ptrdiff_t taps[MAX_KW]; /* A copy that stores cannot alias, so it may stay in registers. */
    UNROLLED_FOR (int kx = 0; kx < s.kw; kx++)
        taps[kx] = pass->taps[kx];

    const int outputs = pass->type == REAL_TYPE && !pass->stream ? s.rows * s.filters : 0;
    prefetch_queue r = {
        .pass = pass, .total = pass->ahead.count + outputs, .in_end = pass->ahead.start};

    for (ptrdiff_t x = 0; x < pass->width; x += columns) {
        vec acc[MAX_ACCUMULATORS];
        if (spreads_prefetches(s))
            start_prefetches(&r, x, columns);
        else
            prefetch_up_to(&pass->ahead, x + columns, &r.in_end);
        accumulate_block(s, pass, s.kw ? taps : pass->taps, x, acc, &r);
        while (spreads_prefetches(s) && r.issued < r.total)
            prefetch_next_row(s, &r);
        if (pass->has_activation) {
            UNROLLED_FOR (int i = 0; i < count; i++)
                acc[i] = vec_activate(pass->activation, acc[i]);
        }
        if (!REAL_IS_F64 &&
            pass->saturates) { /* Into the range that store_vectors() can convert. */
            UNROLLED_FOR (int i = 0; i < count; i++)
                acc[i] = vec_clamp(acc[i], vec_set(-0x1p30f), vec_set(0x1p30f));
        }

        if (x + columns > pass->width || pass->unscaling) {
            real spilled[MAX_ACCUMULATORS * LANES];
            store_vectors(REAL_TYPE, spilled, acc, count);
            store_spilled(s, pass, x, spilled);
        } else if (pass->stream) {
            store_block(REAL_TYPE, s, true, pass, x, acc);
        } else {
            DISPATCH_TYPE(pass->type, store_block, s, false, pass, x, acc);
        }
    }
}

/* Only the tiles for one filter of any width have a compensated form, and in f64 only one of those.
 */
#define EXISTS(rows, filters, kw, compensates)                                                     \
    (!(compensates) || ((filters) == 1 && (kw) == 0 && (!REAL_IS_F64 || (rows) == 1)))
#define BLOCKS REAL_CHOICE(DIRECT_BLOCKS, DIRECT_BLOCKS_F64)

#define DEFINE(rows, filters, vectors, kw, compensates)                                            \
    static void run_##rows##x##filters##x##vectors##_width##kw##_##compensates(                    \
        const convi_direct_pass *pass)                                                             \
    {                                                                                              \
        if (EXISTS(rows, filters, kw, compensates))                                                \
            run_pass((shape){rows, filters, vectors, kw, compensates}, pass);                      \
    }
#define DEFINE_BOTH(...) DEFINE(__VA_ARGS__, 0) DEFINE(__VA_ARGS__, 1)
BLOCKS(DEFINE_BOTH)

#define LIST(rows, filters, vectors, kw)                                                           \
    {run_##rows##x##filters##x##vectors##_width##kw##_0,                                           \
     EXISTS(rows, filters, kw, 1) ? run_##rows##x##filters##x##vectors##_width##kw##_1 : NULL,     \
     rows,                                                                                         \
     filters,                                                                                      \
     (vectors)*LANES,                                                                              \
     kw},
const convi_direct_kernel ISA_NAME(direct)[] = {BLOCKS(LIST){NULL}};
