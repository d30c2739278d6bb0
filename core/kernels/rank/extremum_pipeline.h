/*
 * The microkernel for small footprints, which reads the image in place, in whole rows. It takes a
 * pair of rows in short segments, so that its lines stay in L1, and its reads and writes of main
 * memory overlap. A segment is emitted after the next one's lines are filled, since an unaligned
 * load of recent stores would stall.
 */
#include "kernels/rank/extremum_keys.h"

#if LANES > 1 && KEY_BITS < 64 /* f64 does without it, to keep the library small. */

enum {
    MAX_RADIUS = CONVI_PIPELINED_TAPS / 2,
    LINE_BYTES = CONVI_PIPELINED_LEVEL_BYTES / 4,
    SEGMENT_BYTES = 1024, /* On Zen 5, both 512 and 1536 are slower for a 640x480 disk. */
    MIN_SEGMENT_BYTES = 3 * CONVI_CACHE_LINE /* A shorter rest joins the segment before. */
};
_Static_assert(LINE_BYTES - 3 * CONVI_CACHE_LINE >=
                   SEGMENT_BYTES + MIN_SEGMENT_BYTES + CONVI_PIPELINED_SPAN_BYTES,
               "a line needs room for a skew, and for rounding at both ends");
_Static_assert(MAX_RADIUS == 3, "fill_segment() and emit_segment() need a case for each radius");

enum { STREAMS = 2 << MAX_RADIUS }; /* A flag, after the bits of the levels. */

/* The bytes from `begin` to `end` of output rows y and y + 1. An odd last row stands for both. */
typedef struct segment {
    ptrdiff_t y, begin, end;
    ptrdiff_t origin; /* The offset in the lines that stands for byte 0 of the input rows. */
} segment;

/* A streamed row is taken to begin `skew` bytes early, so that its segments meet at cache lines. */
typedef struct output_row {
    ptrdiff_t y, skew, line_offset, out_offset, residual_offset;
} output_row;

typedef struct pipeline_state {
    convi_extremum_vertical v;
    convi_extremum_levels levels;
    convi_extremum_emit e;
    ptrdiff_t flags;
    const char *terms[CONVI_PIPELINED_TAPS];
    ptrdiff_t lead; /* From a segment to the first byte that its lines hold. It is not positive. */
    /* Two windows, one row apart. Level k of each adds a row to those of level k + 1 of both. */
    const char *top[MAX_RADIUS + 1], *bottom[MAX_RADIUS + 1];
    uintptr_t ahead[2]; /* Filling and emitting a segment each prefetch as much of one row. */
    output_row out[2];
} pipeline_state;

/* Steps towards the vector at `last`, which may overlap the one before. False if x was there. */
INLINE bool next_vector(ptrdiff_t *x, ptrdiff_t last)
{
    *x += VEC_BYTES;
    if (__builtin_expect(*x <= last, 1))
        return true;
    const bool has_more = opaque_index(*x) < last + VEC_BYTES;
    *x = last;
    return has_more;
}

INLINE void store_level(char *lines, int level, keyvec upper, keyvec lower)
{
    keys_store(lines + (ptrdiff_t)level * CONVI_PIPELINED_LEVEL_BYTES, upper);
    keys_store(lines + (ptrdiff_t)level * CONVI_PIPELINED_LEVEL_BYTES + LINE_BYTES, lower);
}

INLINE void fill_margin(const pipeline_state *p, ptrdiff_t begin, ptrdiff_t end)
{
    const keyvec margin = broadcast_sample(&p->levels.margin);
    ROLLED_FOR (ptrdiff_t x = begin; x < end; x += VEC_BYTES)
        ROLLED_FOR (unsigned used = p->levels.used; used != 0; used &= used - 1)
            store_level(p->v.lines + x, __builtin_ctz(used), margin, margin);
}

/* Computes the levels of the input rows' bytes from `begin` to `end`. */
INLINE void reduce_levels(coding c, const pipeline_state *p, int radius, ptrdiff_t origin,
                          ptrdiff_t begin, ptrdiff_t end)
{
    const char *top[MAX_RADIUS + 1], *bottom[MAX_RADIUS + 1];
    UNROLLED_FOR (int k = 0; k <= radius; k++) {
        top[k] = p->top[k];
        bottom[k] = p->bottom[k];
    }
    char *lines = p->v.lines;
    const uintptr_t ahead = p->ahead[1] - (uintptr_t)begin;
    const ptrdiff_t last = at_most((end - 1) & -VEC_BYTES, p->v.bytes - VEC_BYTES);
    ptrdiff_t x = begin, flags = p->flags;
    do {
        flags = opaque_index(flags); /* Or gcc makes a copy of the loop for each value. */
        keyvec upper = {0}, lower = {0};
        UNROLLED_FOR (int k = radius; k >= 0; k--) {
            const keyvec common = keys_max(upper, lower);
            upper = encode(c, keys_load(top[k] + x), false);
            lower = encode(c, keys_load(bottom[k] + x), false);
            if (k < radius) {
                upper = keys_max(upper, common);
                lower = keys_max(lower, common);
            }
            if (k == 0 || __builtin_expect((flags & 1 << k) != 0, radius > 1))
                store_level(lines + (origin + x), k, upper, lower);
        }
        prefetch_far(ahead + (uintptr_t)x);
    } while (next_vector(&x, last));
}

INLINE void point_at_inputs(pipeline_state *p, ptrdiff_t y)
{
    const char *const *rows = p->v.rows + y;
    const ptrdiff_t taps = p->v.taps, last = taps - (y + 1 == p->v.count);
    UNROLLED_FOR (int k = 0; k <= MAX_RADIUS; k++) {
        if (k > 1 && k > p->levels.radius)
            break;
        const ptrdiff_t dropped = at_most(k, taps >> 1);
        p->top[k] = rows[dropped];
        p->bottom[k] = rows[at_most(taps - dropped, last)];
    }
}

/* This and emit_segment() are not inlined, so that their loops have all the registers. */
static __attribute__((noinline)) void fill_segment(keyvec flip, pipeline_state *p, const segment *s)
{
    const coding c = {flip};
    const ptrdiff_t bytes = p->v.bytes, origin = s->origin;
    ptrdiff_t begin = s->begin + p->lead;
    ptrdiff_t end = s->end - p->levels.before_bytes + p->levels.span_bytes;
    if (s->begin == 0)
        point_at_inputs(p, s->y);
    if (s->y < 4 || s->end - s->begin < p->e.bytes) { /* The margins of whole rows stay. */
        fill_margin(p, origin + begin, origin);
        fill_margin(p, origin + bytes, origin + end);
    }
    ptrdiff_t ahead = s->begin + at_most(PREFETCH_BYTES, bytes);
    ahead += ahead < bytes ? 0 : 2 * p->e.ahead_stride_bytes - bytes;
    UNROLLED_FOR (int r = 0; r < 2; r++)
        p->ahead[r] = (uintptr_t)p->bottom[r] + (uintptr_t)ahead;
    begin = begin < 0 ? 0 : begin;
    if (p->levels.radius == 1)
        reduce_levels(c, p, 1, origin, begin, end);
    else if (p->levels.radius == 2)
        reduce_levels(c, p, 2, origin, begin, end);
    else
        reduce_levels(c, p, 3, origin, begin, end);
}

/* Writes `bytes` of samples to each of two rows. */
INLINE void emit_levels(coding c, const pipeline_state *p, int radius, const ptrdiff_t offset[2],
                        char *const out[2], ptrdiff_t bytes, bool streams)
{
    const char *terms[CONVI_PIPELINED_TAPS];
    UNROLLED_FOR (int t = 0; t <= 2 * radius; t++)
        terms[t] = p->terms[t];
    const uintptr_t ahead = p->ahead[0];
    const ptrdiff_t last = bytes - VEC_BYTES;
    ptrdiff_t x = 0, flags = streams;
    do {
        flags = opaque_index(flags);
        keyvec samples[2];
        UNROLLED_FOR (int r = 0; r < 2; r++) {
            const ptrdiff_t at = opaque_index(offset[r] + x);
            keyvec largest = keys_load(terms[0] + at);
            UNROLLED_FOR (int t = 1; t <= 2 * radius; t++)
                largest = keys_max(largest, keys_load(terms[t] + at));
            samples[r] = decode(c, largest, false);
        }
        UNROLLED_FOR (int r = 0; r < 2; r++)
            store_or_stream(out[r] + x, samples[r], __builtin_expect(flags, 0));
        prefetch_far(ahead + (uintptr_t)x);
    } while (next_vector(&x, last));
}

INLINE void point_at_outputs(pipeline_state *p, ptrdiff_t first)
{
    const convi_extremum_emit *e = &p->e;
    const uintptr_t mask = p->flags & STREAMS ? CONVI_CACHE_LINE - 1 : 0;
    UNROLLED_FOR (int r = 0; r < 2; r++) {
        const ptrdiff_t y = at_most(first + r, e->count - 1), offset = y * e->out_stride_bytes;
        const ptrdiff_t skew = (ptrdiff_t)((uintptr_t)(e->out + offset) & mask);
        p->out[r] = (output_row){y, skew, (y - first) * LINE_BYTES - p->levels.before_bytes - skew,
                                 offset - skew, y * e->residual.stride_bytes - skew};
    }
}

/* Emits the bytes from `begin` to `end`, as skewed, but no more than the rows have. */
static __attribute__((noinline)) void emit_edge(const pipeline_state *p, ptrdiff_t origin,
                                                ptrdiff_t begin, ptrdiff_t end)
{
    ROLLED_FOR (const output_row *row = p->out; row < p->out + 2; row++) {
        const ptrdiff_t first = begin < row->skew ? row->skew : begin;
        emit_part(&p->e, p->v.lines + (origin + row->line_offset + first), row->y,
                  first - row->skew, at_most(end - row->skew, p->e.bytes));
    }
}

/* Turns the extrema of the bytes from `begin` to `end` into a top-hat. */
static __attribute__((noinline)) void emit_top_hat(const pipeline_state *p, const char *extrema,
                                                   ptrdiff_t begin, ptrdiff_t end)
{
    const convi_extremum_coding given = *p->e.coding;
    ptrdiff_t flags = p->flags;
    ROLLED_FOR (int r = 0; r < 2; r++, extrema += LINE_BYTES) {
        const char *residual = p->e.residual.first + (p->out[r].residual_offset + begin);
        char *out = p->e.out + (p->out[r].out_offset + begin);
        ptrdiff_t x = 0;
        do {
            flags = opaque_index(flags);
            store_or_stream(out + x,
                            top_hat(&given, keys_load(extrema + x), keys_load(residual + x)),
                            flags & STREAMS);
        } while (next_vector(&x, end - begin - VEC_BYTES));
    }
}

static __attribute__((noinline)) void emit_segment(keyvec flip, pipeline_state *p, const segment *s)
{
    const coding c = {flip};
    ptrdiff_t begin = s->begin, end = s->end;
    if (begin == 0)
        point_at_outputs(p, s->y);
    if (p->flags & STREAMS &&
        begin == 0) { /* Streaming stores leave a vector or more at each end. */
        begin = 2 * CONVI_CACHE_LINE;
        emit_edge(p, s->origin, 0, begin);
    }
    if (p->flags & STREAMS && end == p->e.bytes) {
        end = (end & -CONVI_CACHE_LINE) - CONVI_CACHE_LINE;
        emit_edge(p, s->origin, end, p->e.bytes + CONVI_CACHE_LINE);
    }
    char *extrema = p->v.lines + (ptrdiff_t)(p->levels.radius + 1) * CONVI_PIPELINED_LEVEL_BYTES;
    const bool subtracts = p->e.residual.first, streams = p->flags & STREAMS && !subtracts;
    ptrdiff_t offset[2];
    char *out[2];
    UNROLLED_FOR (ptrdiff_t r = 0; r < 2; r++) {
        offset[r] = opaque_index(s->origin + p->out[r].line_offset + begin);
        out[r] = subtracts ? extrema + r * LINE_BYTES : p->e.out + (p->out[r].out_offset + begin);
    }
    if (p->levels.radius == 1)
        emit_levels(c, p, 1, offset, out, end - begin, streams);
    else if (p->levels.radius == 2)
        emit_levels(c, p, 2, offset, out, end - begin, streams);
    else
        emit_levels(c, p, 3, offset, out, end - begin, streams);
    if (subtracts)
        emit_top_hat(p, extrema, begin, end);
}

static void pipeline(const convi_extremum_vertical *v, const convi_extremum_levels *levels,
                     const convi_extremum_emit *e)
{
    const keyvec flip = flip_of(e->coding);
    const bool streams = e->streams && e->bytes >= MIN_STREAMED_BYTES;
    const ptrdiff_t max_skew = e->out_stride_bytes % CONVI_CACHE_LINE == 0
                                   ? (ptrdiff_t)((uintptr_t)e->out % CONVI_CACHE_LINE)
                                   : CONVI_CACHE_LINE - 1;
    pipeline_state p = {*v, *levels, *e};
    p.flags = levels->used | (streams ? STREAMS : 0);
    p.lead = -(levels->before_bytes + (streams ? max_skew : 0)) & -VEC_BYTES;
    ROLLED_FOR (int t = 0; t < CONVI_PIPELINED_TAPS; t++)
        p.terms[t] = v->lines + e->terms[t < e->term_count ? t : 0];
    segment segments[2]; /* Each has its own pair of lines. */
    ptrdiff_t i = 0;
    for (ptrdiff_t y = 0; y < e->count; y += 2)
        for (ptrdiff_t begin = 0, end = 0; end < e->bytes; begin = end, i++) {
            const bool is_last = e->bytes - begin < SEGMENT_BYTES + MIN_SEGMENT_BYTES;
            end = is_last ? e->bytes : begin + SEGMENT_BYTES;
            segments[i & 1] = (segment){y, begin, end, (i & 1) * 2 * LINE_BYTES - (begin + p.lead)};
            fill_segment(flip, &p, &segments[i & 1]);
            if (i > 0)
                emit_segment(flip, &p, &segments[~i & 1]);
        }
    emit_segment(flip, &p, &segments[~i & 1]);
}

#else
#define pipeline NULL
#endif
