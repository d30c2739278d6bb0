/* Microkernels of pool-direct, pool-blocks and pool-general, specialised by a constant reducer. */
#include "backend/accuracy.h"
#include "base/arith.h"
#include "kernels/pool/reduce.h"

#include <float.h>
#include <math.h>

#define UNROLLED_BY_4_FOR _Pragma("GCC unroll 4") for

enum {
    GROUP = 4,          /* Vectors in flight, which hide each other's latency. */
    SLIDING = -3,       /* A value of `side`: 3x3, with adjacent columns. */
    PARTIAL = -2,       /* A value of `side`: as SCALED, and each vector is one short run. */
    SCALED = -1,        /* A value of `side`: any window, with scaled samples. */
    LONG_RUN = 512,     /* Runs of this length prefetch, which saves a quarter on Skylake. */
    STORE_AHEAD = 1024, /* Bytes. */
    LOAD_AHEAD = 2048,
    GROUP_FLOATS = GROUP * LANES,
    /* Partial sums of this length are reals, and their total is f64. */
    PARTIAL_SUM_FLOATS = 32 * GROUP_FLOATS
};

INLINE double reduce_scalars(convi_reducer r, double a, double b)
{
    switch (r) {
    case CONVI_REDUCE_MEAN:
        return a + b;
    case CONVI_REDUCE_MAX:
        return a > b || isnan(a) ? a : b;
    }
    __builtin_unreachable();
}

/* Returns the number of reals from `to` to the next cache line boundary. */
INLINE ptrdiff_t floats_to_line(const real *to)
{
    return (ptrdiff_t)(-(uintptr_t)to % CONVI_CACHE_LINE / sizeof(real));
}

/* vec_max() reads an operand twice. vec_keep() stops the compiler from loading it twice. */
INLINE vec load_sample(convi_reducer r, const real *from)
{
    return convi_is_selection(r) ? vec_keep(vec_load(from)) : vec_load(from);
}

/* Windows of 2x2 or 3x3. */
INLINE void small_windows(convi_reducer r, int side, int vectors, const convi_pool_windows *w,
                          const real *in, vec *result)
{
    const real *tap[3 * 3];
    tap[0] = opaque(in);
    UNROLLED_FOR (int i = 1; i < side * side; i++)
        tap[i] = (i % side ? tap[i - i % side] : opaque(in + i / side * w->row_stride)) +
                 i % side * w->column_stride;
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        result[v] = vec_load(tap[0] + v * LANES);
        UNROLLED_FOR (int i = 1; i < side * side; i += 2) {
            const vec next = load_sample(r, tap[i] + v * LANES);
            result[v] = i + 1 < side * side
                            ? reduce3(r, result[v], next, load_sample(r, tap[i + 1] + v * LANES))
                            : reduce2(r, result[v], next);
        }
    }
}

INLINE vec pool_column(convi_reducer r, const convi_pool_windows *w, const real *in)
{
    return reduce3(r, vec_load(in), load_sample(r, in + w->row_stride),
                   load_sample(r, in + 2 * w->row_stride));
}

/* Windows of 3x3 with adjacent columns. Each column is pooled once, and reused by lane shifts. */
INLINE void sliding_windows(convi_reducer r, int vectors, const convi_pool_windows *w,
                            const real *in, vec *result)
{
    vec left = pool_column(r, w, in);
    UNROLLED_FOR (int v = 0; v < vectors; v++, in += LANES) {
        if (v + 1 == vectors) {
            result[v] = reduce3(r, left, pool_column(r, w, in + 1), pool_column(r, w, in + 2));
        } else {
            const vec next = pool_column(r, w, in + LANES);
            result[v] = reduce3(r, left, vec_between(left, next, 1), vec_between(left, next, 2));
            left = next;
        }
    }
}

/* Loads one tap of vector `v`, for any_windows(). */
INLINE vec load_tap(convi_reducer r, int side, const convi_pool_windows *w, const real *at, int v)
{
    const vec sample = side == PARTIAL ? vec_load_part(at + v * w->in_stride, (int)w->length)
                                       : load_sample(r, at + v * LANES);
    return side != 0 && r == CONVI_REDUCE_MEAN ? vec_mul(sample, vec_set(w->scale)) : sample;
}

/* Sums row by row, so that the rounding error grows with the window's sides and not its area. */
INLINE void any_windows(convi_reducer r, int side, int vectors, const convi_pool_windows *w,
                        const real *in, vec *result)
{
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        result[v] = vec_identity(r);
    for (ptrdiff_t y = 0; y < w->rows; y++) {
        const real *at = in + y * w->row_stride;
        vec row[GROUP];
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            row[v] = load_tap(r, side, w, at, v);
        for (ptrdiff_t x = 1; x < w->columns; x++) {
            at += w->column_stride;
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                row[v] = reduce2(r, row[v], load_tap(r, side, w, at, v));
        }
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            result[v] = reduce2(r, result[v], row[v]);
    }
}

/* `side` is 2, 3, SLIDING, SCALED, PARTIAL, or 0 for any window. */
INLINE void pool_vectors(convi_reducer r, int side, int vectors, bool stream,
                         const convi_pool_windows *w, const real *in, real *out)
{
    vec result[GROUP];
    if (side == SLIDING)
        sliding_windows(r, vectors, w, in, result);
    else if (side > 0)
        small_windows(r, side, vectors, w, in, result);
    else
        any_windows(r, side, vectors, w, in, result);
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        if (r == CONVI_REDUCE_MEAN)
            result[v] = divide_by(result[v], w->divisor, w->inverse);
        if (side == PARTIAL)
            vec_store_part(out + v * w->out_stride, result[v], (int)w->length);
        else if (stream)
            vec_stream(out + v * LANES, result[v]);
        else
            vec_store(out + v * LANES, result[v]);
    }
}

/* Pools outputs `x` to `end`, where end >= LANES. The last vector overlaps the one before it. */
INLINE void pool_rest(convi_reducer r, int side, const convi_pool_windows *w, const real *in,
                      real *out, ptrdiff_t x, ptrdiff_t end)
{
    for (; x < end; x += LANES) {
        const ptrdiff_t at = convi_min(x, end - LANES);
        pool_vectors(r, side, 1, false, w, in + at, out + at);
    }
}

INLINE void pool_run(convi_reducer r, int side, const convi_pool_windows *w, const real *in,
                     real *out)
{
    /* A general window is latency-bound, so an overlapping last group beats single vectors. */
    const ptrdiff_t min_length = side == 0 && w->length > GROUP_FLOATS ? LANES + 1 : GROUP_FLOATS;
    ptrdiff_t x = 0;
    for (; x + min_length <= w->length; x += GROUP_FLOATS) {
        x = side == 0 ? convi_min(x, w->length - GROUP_FLOATS) : x;
        if (w->length >= LONG_RUN) {
            UNROLLED_FOR (int i = 0; i < GROUP_FLOATS; i += CONVI_LINE_REALS) {
                prefetch_near((uintptr_t)(out + x + i) + STORE_AHEAD);
                prefetch_far((uintptr_t)(in + (w->rows - 1) * w->row_stride + x + i) + LOAD_AHEAD);
            }
        }
        pool_vectors(r, side, GROUP, false, w, in + x, out + x);
    }
    pool_rest(r, side, w, in, out, x, w->length);
}

/*
 * Pools runs that are rows, with non-temporal stores for whole cache lines. The rows advance side
 * by side, so that all windows but the first find an input in L1.
 */
INLINE void pool_streamed(convi_reducer r, int side, const convi_pool_windows *w)
{
    const ptrdiff_t streamed =
        (w->length - 2 * LANES - CONVI_LINE_REALS) / GROUP_FLOATS * GROUP_FLOATS;
    const ptrdiff_t ahead = (w->rows - 1) * w->row_stride + w->runs * w->in_stride;
    /* Prefetches the rows' ends: a plain store that misses would stall the streaming stores. */
    for (ptrdiff_t run = 0; run < w->runs; run++)
        for (ptrdiff_t x = streamed; x < w->length + 3 * CONVI_LINE_REALS; x += CONVI_LINE_REALS)
            prefetch_near((uintptr_t)(w->out + run * w->out_stride) + x * sizeof(real));
    for (ptrdiff_t x = 0; x < streamed; x += GROUP_FLOATS)
        for (ptrdiff_t run = 0; run < w->runs; run++) {
            real *out = w->out + run * w->out_stride;
            const ptrdiff_t at = floats_to_line(out + LANES) + LANES + x;
            const real *in = w->in + run * w->in_stride + at;
            UNROLLED_FOR (int i = 0; i < GROUP_FLOATS; i += CONVI_LINE_REALS)
                prefetch_far((uintptr_t)in + (ahead + i) * sizeof(real));
            pool_vectors(r, side, GROUP, true, w, in, out + at);
        }
    for (ptrdiff_t run = 0; run < w->runs; run++) {
        real *out = w->out + run * w->out_stride;
        const ptrdiff_t begin = floats_to_line(out + LANES) + LANES;
        pool_rest(r, side, w, w->in + run * w->in_stride, out, 0, begin);
        pool_rest(r, side, w, w->in + run * w->in_stride, out, begin + streamed, w->length);
    }
}

INLINE void pool_runs(convi_reducer r, int side, const convi_pool_windows *w)
{
    if (side > 0 && w->length == 2 * LANES) /* Too short to pay for the loops of a run. */
        for (ptrdiff_t run = 0; run < w->runs; run++)
            pool_vectors(r, side, 2, false, w, w->in + run * w->in_stride,
                         w->out + run * w->out_stride);
    else
        for (ptrdiff_t run = 0; run < w->runs; run++)
            pool_run(r, side, w, w->in + run * w->in_stride, w->out + run * w->out_stride);
}

/* It is not inlined, so that it takes no registers from the usual paths. */
static __attribute__((noinline)) void scaled_windows(const convi_pool_windows *given)
{
    convi_pool_windows w = *given;
    w.inverse = convi_inverse_of(w.divisor);
    pool_runs(CONVI_REDUCE_MEAN, SCALED, &w);
}

INLINE void windows(convi_reducer r, const convi_pool_windows *given)
{
    convi_pool_windows w = *given; /* A copy that no store can alias. */
    const bool slides = LANES > 1 && w.rows == 3 && w.columns == 3 && w.column_stride == 1;
    if (r == CONVI_REDUCE_MEAN)
        w.inverse = convi_inverse_of(w.divisor);
    if (LANES > 1 && w.length < LANES) {
        ptrdiff_t run = 0;
        for (; run + GROUP <= w.runs; run += GROUP)
            pool_vectors(r, PARTIAL, GROUP, false, &w, w.in + run * w.in_stride,
                         w.out + run * w.out_stride);
        for (; run < w.runs; run++)
            pool_vectors(r, PARTIAL, 1, false, &w, w.in + run * w.in_stride,
                         w.out + run * w.out_stride);
    } else if (r == CONVI_REDUCE_MEAN && w.scale != 1) {
        scaled_windows(given);
    } else if (LANES > 1 && w.stream && w.length >= 16 * CONVI_LINE_REALS) {
        if (slides)
            pool_streamed(r, SLIDING, &w);
        else
            pool_streamed(r, 0, &w);
    } else if (LANES > 1 && w.rows == 2 && w.columns == 2) {
        pool_runs(r, 2, &w);
    } else if (slides) {
        pool_runs(r, SLIDING, &w);
    } else if (LANES > 1 && w.rows == 3 && w.columns == 3) {
        pool_runs(r, 3, &w);
    } else {
        pool_runs(r, 0, &w);
    }
}

INLINE vec join_vector(convi_reducer r, bool compensates, const convi_pool_join *j, ptrdiff_t x)
{
    const vec prefix = reduce2(r, vec_load(j->prefix + x), vec_load(j->last + x));
    const vec whole = reduce2(r, vec_load(j->suffix + x),
                              compensates ? vec_add(prefix, vec_load(j->carried + x)) : prefix);
    vec_store(j->next_prefix + x, prefix);
    if (convi_is_selection(r))
        return whole;
    const vec mean = vec_div(whole, vec_mul(vec_load(j->counts + x), vec_set(j->rows)));
    if (!compensates)
        return mean;
    /* Rounding may take the mean of finite reals just past FLT_MAX. */
    return vec_if_less(vec_abs(whole), vec_set(INFINITY),
                       vec_clamp(mean, vec_set(-REAL_MAX), vec_set(REAL_MAX)), mean);
}

/* The lines have room for a vector past their ends. */
INLINE void join_part(convi_reducer r, bool compensates, const convi_pool_join *j, ptrdiff_t x,
                      ptrdiff_t end)
{
    for (; x + LANES <= end; x += LANES) {
        vec_store(j->out + x, join_vector(r, compensates, j, x));
        if (LANES > 1)
            prefetch_far((uintptr_t)(j->out + x) + j->prefetch_bytes);
    }
    if (LANES > 1 && x < end)
        vec_store_part(j->out + x, join_vector(r, compensates, j, x), (int)(end - x));
}

INLINE void join(convi_reducer r, bool compensates, const convi_pool_join *given)
{
    const convi_pool_join j = *given;
    ptrdiff_t x = 0;
    if (LANES > 1 && j.stream) {
        x = convi_min(floats_to_line(j.out), j.count);
        join_part(r, compensates, &j, 0, x);
        for (; x + CONVI_LINE_REALS <= j.count; x += CONVI_LINE_REALS)
            UNROLLED_FOR (int i = 0; i < CONVI_LINE_REALS; i += LANES)
                vec_stream(j.out + x + i, join_vector(r, compensates, &j, x + i));
    }
    join_part(r, compensates, &j, x, j.count);
}

/* The state of a reduction. A compensated sum is `total` + `rest`; the others use only `rest`. */
typedef struct accumulator {
    vec total, rest;
} accumulator;

/* Accumulates term number `index`, and returns the result so far. */
INLINE vec accumulate(convi_reducer r, bool compensates, accumulator *acc, ptrdiff_t index,
                      vec term)
{
    acc->rest = reduce2(r, acc->rest, term);
    if (compensates && index % CONVI_COMPENSATED_RUN == 0)
        acc->rest = carry_into(&acc->total, acc->rest);
    return compensates ? vec_add(acc->total, acc->rest) : acc->rest;
}

INLINE void scan(convi_reducer r, bool compensates, const real *first, real *lines, ptrdiff_t count,
                 ptrdiff_t rows, ptrdiff_t line_stride)
{
    for (ptrdiff_t x = 0; x < count; x += GROUP_FLOATS) {
        accumulator part[GROUP];
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            part[v] = (accumulator){vec_set(0), vec_load(first + x + v * LANES)};
        for (ptrdiff_t y = 0; y < rows; y++)
            UNROLLED_FOR (int v = 0; v < GROUP; v++) {
                real *at = lines + y * line_stride + x + v * LANES;
                vec_store(at, accumulate(r, compensates, part + v, y, vec_load(at)));
            }
    }
}

/* Scans the block backwards for its suffixes, and joins each with a prefix of the next block. */
INLINE void van_herk_block(convi_reducer r, bool compensates, real *item, ptrdiff_t size,
                           ptrdiff_t taps)
{
    real *last = item + (taps - 1) * size, *at = last;
    accumulator part = {vec_set(0), vec_load(last)};
    UNROLLED_BY_4_FOR(ptrdiff_t i = 1; i < taps; i++)
    {
        at -= size;
        vec_store(at, accumulate(r, compensates, &part, i, vec_load(at)));
    }
    part = (accumulator){vec_set(0), vec_identity(r)};
    UNROLLED_BY_4_FOR(ptrdiff_t i = 1; i < taps; i++)
    {
        at += size;
        last += size;
        vec_store(at,
                  reduce2(r, accumulate(r, compensates, &part, i, vec_load(last)), vec_load(at)));
    }
}

INLINE void van_herk(convi_reducer r, bool compensates, real *items, ptrdiff_t size, ptrdiff_t taps,
                     ptrdiff_t blocks, const convi_prefetch *ahead)
{
    ptrdiff_t done_bytes = ahead->start;
    for (ptrdiff_t block = 0; block < blocks; block++) {
        prefetch_up_to(ahead, block + 1, &done_bytes);
        if (size == LANES)
            van_herk_block(r, compensates, items + block * taps * LANES, LANES, taps);
        else
            for (ptrdiff_t x = 0; x < size; x += LANES)
                van_herk_block(r, compensates, items + block * taps * size + x, size, taps);
    }
}

/* Sums whole vectors in f64, where their sum in f32 may have overflowed. */
static double wide_sum(const real *line, ptrdiff_t count)
{
    dvec sums = dvec_set(0);
    for (ptrdiff_t x = 0; x < count; x += DOUBLE_LANES)
        sums += REAL_CHOICE(dvec_load_f32, dvec_load)(line + x);
    double lanes[DOUBLE_LANES];
    dvec_store(lanes, dvec_running_sum(sums));
    return lanes[DOUBLE_LANES - 1];
}

INLINE double reduce_line(convi_reducer r, double partial, const real *line, ptrdiff_t count)
{
    ptrdiff_t x = 0;
    while (x + LANES <= count) {
        const ptrdiff_t begin = x, end = convi_min(x + PARTIAL_SUM_FLOATS, count);
        const double before = partial;
        vec part[GROUP];
        UNROLLED_FOR (int v = 0; v < GROUP; v++)
            part[v] = vec_identity(r);
        for (; x + GROUP_FLOATS <= end; x += GROUP_FLOATS)
            UNROLLED_FOR (int v = 0; v < GROUP; v++)
                part[v] = reduce2(r, part[v], vec_load(line + x + v * LANES));
        for (; x + LANES <= end; x += LANES)
            part[0] = reduce2(r, part[0], vec_load(line + x));
        real lanes[LANES];
        vec_store(lanes, reduce3(r, reduce2(r, part[0], part[1]), part[2], part[3]));
        for (int i = 0; i < LANES; i++)
            partial = reduce_scalars(r, partial, lanes[i]);
        if (!REAL_IS_F64 && r == CONVI_REDUCE_MEAN && !isfinite(partial) && !isnan(before))
            partial = before + wide_sum(line + begin, x - begin);
    }
    for (; x < count; x++)
        partial = reduce_scalars(r, partial, line[x]);
    return partial;
}

#define SPECIALISE_BLOCKS(name, r, compensates)                                                    \
    static void name##_join(const convi_pool_join *j)                                              \
    {                                                                                              \
        join(r, compensates, j);                                                                   \
    }                                                                                              \
    static void name##_scan(const real *first, real *lines, ptrdiff_t count, ptrdiff_t rows,       \
                            ptrdiff_t line_stride)                                                 \
    {                                                                                              \
        scan(r, compensates, first, lines, count, rows, line_stride);                              \
    }                                                                                              \
    static void name##_van_herk(real *items, ptrdiff_t size, ptrdiff_t taps, ptrdiff_t blocks,     \
                                const convi_prefetch *ahead)                                       \
    {                                                                                              \
        van_herk(r, compensates, items, size, taps, blocks, ahead);                                \
    }

#define SPECIALISE(name, r)                                                                        \
    SPECIALISE_BLOCKS(name, r, false)                                                              \
    static void name##_windows(const convi_pool_windows *w)                                        \
    {                                                                                              \
        windows(r, w);                                                                             \
    }                                                                                              \
    static double name##_reduce_line(double partial, const real *line, ptrdiff_t count)            \
    {                                                                                              \
        return reduce_line(r, partial, line, count);                                               \
    }

SPECIALISE(sum, CONVI_REDUCE_MEAN)
SPECIALISE(max, CONVI_REDUCE_MAX)
SPECIALISE_BLOCKS(compensated, CONVI_REDUCE_MEAN, true)

static void carry(real *totals, real *rests, ptrdiff_t count)
{
    for (ptrdiff_t x = 0; x < count; x += LANES) {
        vec total = vec_load(totals + x);
        vec_store(rests + x, carry_into(&total, vec_load(rests + x)));
        vec_store(totals + x, total);
    }
}

static void transpose_in(const real *lines, ptrdiff_t stride, ptrdiff_t count, real *columns)
{
    for (ptrdiff_t x = 0; x < count; x += LANES)
        vec_transpose(columns + x * LANES, LANES, lines + x, stride);
}

static void transpose_out(const real *columns, ptrdiff_t count, real *lines, ptrdiff_t stride)
{
    for (ptrdiff_t x = 0; x < count; x += LANES)
        vec_transpose(lines + x, stride, columns + x * LANES, LANES);
}

static void gather(real *items, ptrdiff_t size, ptrdiff_t stride, ptrdiff_t count)
{
    for (ptrdiff_t i = 1; i < count; i++)
        for (ptrdiff_t x = 0; x < size; x += LANES)
            vec_store(items + i * size + x, vec_keep(vec_load(items + i * stride + x)));
}

#define F32_ONLY(function) (REAL_IS_F64 ? NULL : (function))

const convi_pool_kernels ISA_NAME(pool) = {
    .reducers[CONVI_REDUCE_MEAN] = {F32_ONLY(sum_windows), sum_join, sum_scan, sum_van_herk,
                                    sum_reduce_line},
    .reducers[CONVI_REDUCE_MAX] = {F32_ONLY(max_windows), max_join, max_scan, max_van_herk,
                                   max_reduce_line},
    .compensated_sum = {.join = compensated_join,
                        .scan = compensated_scan,
                        .van_herk = compensated_van_herk},
    .carry = carry,
    .transpose_in = transpose_in,
    .transpose_out = transpose_out,
    .gather = gather,
};
