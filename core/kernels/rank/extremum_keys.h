/* The microkernels of kernels/rank/extremum.h, for the KEY_BITS that the including file defines. */
#include "kernels/rank/extremum_coding.h"

enum { GROUP = LANES > 1 ? 4 : 1, GROUP_BYTES = GROUP * VEC_BYTES }; /* Vectors in flight. */
_Static_assert(CONVI_EXTREMUM_GROUP_BYTES % GROUP_BYTES == 0, "combine() would write too far");

enum { MAX_SHARED_ROWS = 4, MIN_STREAMED_BYTES = 8 * CONVI_CACHE_LINE };
/* On Zen 5, a 4K frame of f32 takes a quarter longer if its rows are not prefetched this far. */
enum { PREFETCH_BYTES = 2048 };

INLINE ptrdiff_t at_most(ptrdiff_t x, ptrdiff_t last)
{
    return x < last ? x : last;
}

/* Loops over a row's vectors, of which the one at `last` may overlap the one before. */
#define FOR_EACH_VECTOR(x, last)                                                                   \
    for (ptrdiff_t next_ = 0, (x) = 0; next_ < (last) + VEC_BYTES;                                 \
         next_ += VEC_BYTES, (x) = at_most(next_, last))

INLINE keyvec load_up_to(const char *from, ptrdiff_t bytes)
{
    return bytes < VEC_BYTES ? (keyvec)bytes_load_part(from, (int)bytes) : keys_load(from);
}

INLINE void store_up_to(char *to, keyvec keys, ptrdiff_t bytes)
{
    if (bytes < VEC_BYTES)
        bytes_store_part(to, (u8vec)keys, (int)bytes);
    else
        keys_store(to, keys);
}

INLINE void store_or_stream(char *to, keyvec samples, bool streams)
{
    if (streams) /* NOLINT(bugprone-branch-clone): the scalar back end has no streaming stores. */
        keys_stream(to, samples);
    else
        keys_store(to, samples);
}

typedef enum row_kind { PLAIN_SAMPLES, SAMPLES_WITH_MISSING, KEYS } row_kind;

/* Raises `largest` to the keys of a row. `bytes` is below a vector's only if `vectors` is 1. */
INLINE void take_row(coding c, row_kind kind, const char *row, int vectors, ptrdiff_t bytes,
                     keyvec *largest)
{
    keyvec keys[GROUP];
    UNROLLED_FOR (int k = 0; k < vectors; k++)
        keys[k] = load_up_to(row + k * VEC_BYTES, bytes);
    if (__builtin_expect(kind == PLAIN_SAMPLES, 1)) {
        UNROLLED_FOR (int k = 0; k < vectors; k++)
            keys[k] = encode(c, keys[k], false);
    } else if (kind == SAMPLES_WITH_MISSING) {
        UNROLLED_FOR (int k = 0; k < vectors; k++)
            keys[k] = encode(c, keys[k], true);
    }
    UNROLLED_FOR (int k = 0; k < vectors; k++)
        largest[k] = keys_max(largest[k], keys[k]);
}

/* The lines of up to `taps` windows, which all hold the last row of the first. */
typedef struct block {
    const char *const *rows;
    char *lines;
    ptrdiff_t taps, count, line_bytes;
    row_kind kind;
    bool prefetches;
} block;

/* The van Herk/Gil-Werman method: a window is a suffix of the first, and a prefix of the rest. */
INLINE void vertical_block(coding c, block b, ptrdiff_t x, int vectors, ptrdiff_t bytes)
{
    keyvec suffix[GROUP], prefix[GROUP];
    UNROLLED_FOR (int k = 0; k < vectors; k++)
        suffix[k] = prefix[k] = LOWEST_KEY;
    char *line = b.lines + x + b.count * b.line_bytes;
    ROLLED_FOR (ptrdiff_t i = b.taps - 1; i >= 0; i--) {
        take_row(c, b.kind, b.rows[i] + x, vectors, bytes, suffix);
        if (opaque_index(i) >= b.count)
            continue;
        line -= b.line_bytes;
        UNROLLED_FOR (int k = 0; k < vectors; k++)
            store_up_to(line + k * VEC_BYTES, suffix[k], bytes);
    }
    ROLLED_FOR (ptrdiff_t i = 1; i < b.count; i++) {
        const char *row = b.rows[b.taps - 1 + i] + x;
        take_row(c, b.kind, row, vectors, bytes, prefix);
        line += b.line_bytes;
        UNROLLED_FOR (int k = 0; k < vectors; k++)
            store_up_to(line + k * VEC_BYTES, keys_max(prefix[k], keys_load(line + k * VEC_BYTES)),
                        bytes);
        if (vectors > 1 && b.prefetches)
            UNROLLED_FOR (int k = 0; k < GROUP_BYTES; k += CONVI_CACHE_LINE)
                prefetch_far((uintptr_t)row + PREFETCH_BYTES / 2 + (uintptr_t)k);
    }
}

static void vertical_any(const convi_extremum_vertical *v)
{
    const coding c = coding_of(v->coding);
    const ptrdiff_t bytes = v->bytes, last = bytes > VEC_BYTES ? bytes - VEC_BYTES : 0;
    block b = {v->rows, v->lines, v->taps, 0, v->line_bytes, PLAIN_SAMPLES, bytes > PREFETCH_BYTES};
    b.kind = v->has_keys ? KEYS : v->coding->skips_missing ? SAMPLES_WITH_MISSING : PLAIN_SAMPLES;
    for (ptrdiff_t left = v->count; left > 0; left -= b.count) {
        b.count = at_most(left, b.taps);
        ptrdiff_t x = 0;
        for (; GROUP > 1 && x + GROUP_BYTES <= bytes; x += GROUP_BYTES)
            vertical_block(c, b, x, GROUP, VEC_BYTES);
        for (; x < bytes; x += VEC_BYTES)
            vertical_block(c, b, at_most(x, last), 1, bytes);
        b.rows += b.count;
        b.lines += b.count * b.line_bytes;
    }
}

/* Two short windows, one row apart. They share `taps - 1` rows, which `middle` repeats to fill. */
typedef struct pair {
    const char *top, *middle[MAX_SHARED_ROWS], *bottom;
    char *upper, *lower;
} pair;

INLINE pair pair_at(const convi_extremum_vertical *v, int shared, ptrdiff_t y, ptrdiff_t line)
{
    pair p = {.top = v->rows[y], .bottom = v->rows[y + v->taps]};
    UNROLLED_FOR (int i = 0; i < shared; i++)
        p.middle[i] = v->rows[y + at_most(i + 1, v->taps - 1)];
    p.upper = v->lines + line * v->line_bytes;
    p.lower = p.upper + v->line_bytes;
    return p;
}

INLINE void reduce_pair(coding c, const pair *p, int shared, ptrdiff_t x, bool prefetches)
{
    keyvec upper = encode(c, keys_load(p->top + x), false);
    keyvec lower = encode(c, keys_load(p->bottom + x), false), common = {0};
    UNROLLED_FOR (int i = 0; i < shared; i++) {
        const keyvec keys = encode(c, keys_load(p->middle[i] + x), false);
        common = i == 0 ? keys : keys_max(common, keys);
    }
    keys_store(p->upper + x, shared > 0 ? keys_max(common, upper) : upper);
    keys_store(p->lower + x, shared > 0 ? keys_max(common, lower) : lower);
    if (prefetches) {
        prefetch_far((uintptr_t)(shared > 0 ? p->middle[shared - 1] : p->top) + (uintptr_t)x +
                     PREFETCH_BYTES);
        prefetch_far((uintptr_t)p->bottom + (uintptr_t)x + PREFETCH_BYTES);
    }
}

INLINE void vertical_pairs(const convi_extremum_vertical *given, int shared)
{
    const convi_extremum_vertical v = *given;
    const coding c = coding_of(v.coding);
    for (ptrdiff_t next = 0; next < v.count; next += 2) {
        const ptrdiff_t y = at_most(next, v.count - 2);
        const pair p = pair_at(&v, shared, y, y);
        FOR_EACH_VECTOR (x, v.bytes - VEC_BYTES)
            reduce_pair(c, &p, shared, x, true);
    }
}

static __attribute__((noinline)) void vertical(const convi_extremum_vertical *v)
{
    if (LANES == 1 || v->has_keys || v->coding->skips_missing || v->bytes < VEC_BYTES ||
        v->count < 2 || v->taps > MAX_SHARED_ROWS + 1)
        vertical_any(v);
    else if (v->taps == 1)
        vertical_pairs(v, 0);
    else
        vertical_pairs(v, MAX_SHARED_ROWS);
}

static void combine(char *keys, const ptrdiff_t *terms, ptrdiff_t term_count, ptrdiff_t to,
                    ptrdiff_t bytes)
{
    for (char *at = keys; at < keys + bytes; at += GROUP_BYTES) {
        keyvec largest[GROUP];
        UNROLLED_FOR (int k = 0; k < GROUP; k++)
            largest[k] = keys_load(at + terms[0] + k * VEC_BYTES);
        ROLLED_FOR (ptrdiff_t t = 1; t < term_count; t++)
            UNROLLED_FOR (int k = 0; k < GROUP; k++)
                largest[k] = keys_max(largest[k], keys_load(at + terms[t] + k * VEC_BYTES));
        UNROLLED_FOR (int k = 0; k < GROUP; k++)
            keys_store(at + to + k * VEC_BYTES, largest[k]);
    }
}

INLINE keyvec top_hat(const convi_extremum_coding *given, keyvec extremum, keyvec residual)
{
    return given->is_minimum ? subtract(extremum, residual, given->is_signed)
                             : subtract(residual, extremum, given->is_signed);
}

/* Turns the keys at byte x of row y into outputs, with missing data or a residual or neither. */
INLINE keyvec finish(const convi_extremum_emit *e, coding c, keyvec keys, ptrdiff_t y, ptrdiff_t x)
{
    const convi_extremum_coding *given = e->coding;
    keyvec samples = given->skips_missing ? decode(c, keys, true) : decode(c, keys, false);
    if (e->residual.first)
        samples =
            top_hat(given, samples,
                    load_up_to(e->residual.first + y * e->residual.stride_bytes + x, e->bytes));
    if (!given->skips_missing)
        return samples;
    if (e->anchor.first) {
        const keyvec own = load_up_to(e->anchor.first + y * e->anchor.stride_bytes + x, e->bytes);
        keys = keys_if_equal(encode(c, own, true), LOWEST_KEY, LOWEST_KEY, keys);
    }
    const keyvec marker = broadcast_sample(&given->marker);
    if (e->residual.first)
        samples = keys_if_equal(samples, marker, broadcast_sample(&given->substitute), samples);
    return keys_if((keyvec)(keys == LOWEST_KEY) | is_nan(samples), marker, samples);
}

static __attribute__((noinline)) void emit_any(const convi_extremum_emit *given)
{
    const convi_extremum_coding own_coding = *given->coding;
    convi_extremum_emit e = *given;
    e.coding = &own_coding;
    const coding c = coding_of(e.coding);
    const ptrdiff_t last = e.bytes > VEC_BYTES ? e.bytes - VEC_BYTES : 0;
    for (ptrdiff_t y = 0; y < e.count; y++, e.keys += e.line_bytes, e.out += e.out_stride_bytes)
        FOR_EACH_VECTOR (x, last) {
            keyvec keys = keys_load(e.keys + e.terms[0] + x);
            ROLLED_FOR (ptrdiff_t t = 1; t < e.term_count; t++)
                keys = keys_max(keys, keys_load(e.keys + e.terms[t] + x));
            store_up_to(e.out + x, finish(&e, c, keys, y, x), e.bytes);
        }
}

/* A fixed number of terms, of which the first is repeated to fill. */
typedef struct fixed_terms {
    const char *at[CONVI_MAX_EMITTED_TERMS];
    int count;
} fixed_terms;

INLINE fixed_terms fix_terms(const convi_extremum_emit *e, int count)
{
    fixed_terms terms = {.count = count};
    UNROLLED_FOR (int t = 0; t < count; t++)
        terms.at[t] = e->keys + e->terms[t < e->term_count ? t : 0];
    return terms;
}

INLINE keyvec samples_at(coding c, const fixed_terms *terms, ptrdiff_t offset)
{
    keyvec largest = keys_load(terms->at[0] + offset);
    UNROLLED_FOR (int t = 1; t < terms->count; t++)
        largest = keys_max(largest, keys_load(terms->at[t] + offset));
    return decode(c, largest, false);
}

/* Streaming stores fill whole cache lines. They leave at least a vector at each end of a row. */
typedef struct streamed_part {
    ptrdiff_t begin, end;
} streamed_part;

INLINE streamed_part streamed_part_of(const char *row, ptrdiff_t bytes)
{
    const ptrdiff_t begin =
        (ptrdiff_t)(-((uintptr_t)row + VEC_BYTES) % CONVI_CACHE_LINE) + VEC_BYTES;
    return (streamed_part){begin, begin + ((bytes - begin - VEC_BYTES) & -CONVI_CACHE_LINE)};
}

/* Emits the bytes from `begin` to `end` of row y. The keys of `begin` are `keys`. */
static __attribute__((noinline)) void emit_part(const convi_extremum_emit *e, const char *keys,
                                                ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end)
{
    convi_extremum_emit part = *e;
    part.count = 1;
    part.keys = keys;
    part.out += y * e->out_stride_bytes + begin;
    part.bytes = end - begin;
    if (e->residual.first)
        part.residual.first += y * e->residual.stride_bytes + begin;
    emit_any(&part);
}

INLINE void emit_plain(const convi_extremum_emit *given, int term_count, bool streams)
{
    const convi_extremum_emit e = *given;
    const coding c = coding_of(e.coding);
    const fixed_terms terms = fix_terms(&e, term_count);
    for (ptrdiff_t y = 0; y < e.count; y++) {
        char *out = e.out + y * e.out_stride_bytes;
        const streamed_part part =
            streams ? streamed_part_of(out, e.bytes) : (streamed_part){0, e.bytes};
        const uintptr_t ahead = e.ahead + (uintptr_t)(y * e.ahead_stride_bytes);
        if (streams) {
            emit_part(given, e.keys + y * e.line_bytes, y, 0, part.begin);
            emit_part(given, e.keys + y * e.line_bytes + part.end, y, part.end, e.bytes);
        }
        FOR_EACH_VECTOR (x, part.end - part.begin - VEC_BYTES) {
            prefetch_far(ahead + (uintptr_t)x);
            store_or_stream(out + part.begin + x,
                            samples_at(c, &terms, y * e.line_bytes + part.begin + x), streams);
        }
    }
}

static void emit(const convi_extremum_emit *e)
{
    if (LANES == 1 || e->coding->skips_missing || e->residual.first || e->bytes < VEC_BYTES)
        emit_any(e);
    else if (e->streams && e->bytes >= MIN_STREAMED_BYTES)
        emit_plain(e, CONVI_MAX_EMITTED_TERMS, true);
    else if (e->term_count <= 4)
        emit_plain(e, 4, false);
    else
        emit_plain(e, CONVI_MAX_EMITTED_TERMS, false);
}
