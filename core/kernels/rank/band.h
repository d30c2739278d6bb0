/*
 * The 3x3 median, read straight from the image's rows, since a copy of them would cost as much as
 * the network does. Each row's triples are sorted. The median is then that of the largest of three
 * rows' minima, the median of their medians, and the smallest of their maxima.
 */
#ifndef CONVI_KERNELS_BAND_H
#define CONVI_KERNELS_BAND_H

#include "base/arith.h"
#include "kernels/rank/keys.h"

enum { PASS_LINES = CONVI_BAND_PASS_ROWS + 2, BAND_LINES = CONVI_MAX_BAND_ROWS + 2 };

/*
 * Unsigned integers are compared as they are, and so are floats that are not negative. Signed
 * floats have an order that is cheaper than that of reorder(), but has -0 at -1. It is its own
 * inverse.
 */
INLINE keyvec band_order(keyvec bits, bool is_signed)
{
    return is_signed ? bits ^ (bits >> (KEY_BITS - 1) & KEY_MAX) : keys_keep(bits);
}

INLINE keyvec band_sample(keyvec keys, bool is_signed)
{
    return is_signed ? keys_if_equal(keys, keys_set(-1), keys_set(0), band_order(keys, true))
                     : keys;
}

INLINE keyvec band_min(keyvec a, keyvec b)
{
    return KEY_BITS == 16 ? (keyvec)u16vec_min((u16vec)a, (u16vec)b) : keys_min(a, b);
}

INLINE keyvec band_max(keyvec a, keyvec b)
{
    return KEY_BITS == 16 ? (keyvec)u16vec_max((u16vec)a, (u16vec)b) : keys_max(a, b);
}

/* Gathers what shows a float that the order does not hold for. */
INLINE keyvec watch(keyvec seen, keyvec bits, bool is_signed)
{
    return is_signed ? keys_max(seen, bits & KEY_MAX)
                     : (keyvec)u16vec_max((u16vec)seen, (u16vec)bits);
}

/* The unsigned order tests only the high halves, so it also leaves infinity to the signed one. */
INLINE bool is_out_of_order(keyvec seen, bool is_signed)
{
#ifdef INFINITY_BITS
    return any_lane(is_signed ? seen > INFINITY_BITS : (seen >= INFINITY_BITS) | (seen < 0));
#else
    (void)seen, (void)is_signed;
    return false;
#endif
}

typedef struct triple {
    keyvec low, middle, high;
} triple;

INLINE triple sort_triple(keyvec a, keyvec b, keyvec c)
{
    const keyvec low = band_min(a, b), high = band_max(a, b);
    return (triple){band_min(low, c), band_max(low, band_min(high, c)), band_max(high, c)};
}

/* Two rows of outputs share the work on the lines `a` and `b` between them. */
INLINE keyvec median_of(triple a, triple b, triple own, bool is_signed)
{
    const keyvec low = band_max(band_max(a.low, b.low), own.low);
    const keyvec high = band_min(band_min(a.high, b.high), own.high);
    const keyvec middle = sort_triple(a.middle, b.middle, own.middle).middle;
    return band_sample(sort_triple(low, high, middle).middle, is_signed);
}

/* Copies of a line's first and last vectors, between the border's pixels. */
typedef struct line_ends {
    _Alignas(CONVI_CACHE_LINE) char before[CONVI_CACHE_LINE];
    char first[VEC_BYTES], last[VEC_BYTES], after[CONVI_CACHE_LINE];
} line_ends;

/* Copies a piece of the line that has the pixel at `offset`, so that the pixel lands at `to`. */
INLINE void place_pixel(const convi_median_band *b, const char *line, ptrdiff_t offset, char *to)
{
    const ptrdiff_t start = convi_min(offset, b->row_bytes - CONVI_MAX_BAND_PIXEL_BYTES);
    __builtin_memcpy(to - (offset - start), (b->constants ? b->constants : line) + start,
                     CONVI_MAX_BAND_PIXEL_BYTES);
}

INLINE void copy_ends(const convi_median_band *b, const char *line, line_ends *ends)
{
    char *first = (char *)ends + offsetof(line_ends, first);
    place_pixel(b, line, b->left_bytes, first - b->pixel_bytes);
    place_pixel(b, line, b->right_bytes, first + 2 * VEC_BYTES);
    keys_store(first, keys_load(line));
    keys_store(first + VEC_BYTES, keys_load(line + b->row_bytes - VEC_BYTES));
}

/* The lines and outputs of CONVI_BAND_PASS_ROWS rows. */
typedef struct pass {
    const char *lines[PASS_LINES];
    const line_ends *ends;
    char *out;
    keyvec seen;
} pass;

/* Filters one vector of each row. At an end of the rows, neighbours may come from the copies. */
INLINE void filter_vectors(const convi_median_band *b, pass *p, ptrdiff_t x, bool is_end,
                           bool is_signed)
{
    const ptrdiff_t left = opaque_index(x - b->pixel_bytes),
                    right = opaque_index(x + b->pixel_bytes);
    const ptrdiff_t beyond = right - (b->row_bytes - VEC_BYTES);
    triple t[PASS_LINES];
    UNROLLED_FOR (int i = 0; i < PASS_LINES; i++) {
        const char *line = p->lines[i],
                   *first = (const char *)(p->ends + i) + offsetof(line_ends, first);
        const keyvec centre = keys_keep(keys_load(line + x));
        p->seen = watch(p->seen, centre, is_signed);
        t[i] = sort_triple(
            band_order(keys_load((is_end && left < 0 ? first : line) + left), is_signed),
            band_order(keys_load(is_end && beyond > 0 ? first + VEC_BYTES + beyond : line + right),
                       is_signed),
            is_signed ? band_order(centre, true) : centre);
        if (!is_end && i >= 2)
            prefetch_far((uintptr_t)line + (uintptr_t)opaque_index(x + b->ahead_bytes));
    }
    keyvec medians[CONVI_BAND_PASS_ROWS];
    UNROLLED_FOR (int i = 0; i < CONVI_BAND_PASS_ROWS; i++)
        medians[i] = median_of(t[i | 1], t[(i | 1) + 1], t[i & 1 ? i + 2 : i], is_signed);
    char *out = p->out + opaque_index(x);
    if (b->streams && (uintptr_t)out % VEC_BYTES == 0)
        UNROLLED_FOR (int i = 0; i < CONVI_BAND_PASS_ROWS; i++)
            keys_stream(out + i * b->out_stride_bytes, medians[i]);
    else
        UNROLLED_FOR (int i = 0; i < CONVI_BAND_PASS_ROWS; i++)
            keys_store(out + i * b->out_stride_bytes, medians[i]);
}

INLINE void filter_pass(const convi_median_band *b, pass *p, bool is_signed)
{
    const ptrdiff_t last = b->row_bytes - VEC_BYTES;
    /* After the first vector, stores are aligned if the rows are long enough to gain by that. */
    const ptrdiff_t skew = last > 4 * VEC_BYTES ? (ptrdiff_t)((uintptr_t)p->out % VEC_BYTES) : 0;
    ROLLED_FOR (ptrdiff_t x = -skew; x < b->row_bytes; x += VEC_BYTES) {
        const ptrdiff_t end = x < b->pixel_bytes ? x : last - b->pixel_bytes + 1;
        ROLLED_FOR (; x < end; x += VEC_BYTES)
            filter_vectors(b, p, x, false, is_signed);
        filter_vectors(b, p, opaque_index(convi_clamp(x, 0, last)), true, is_signed);
    }
}

INLINE bool filter_band(const convi_median_band *band, bool is_signed)
{
    const convi_median_band b = *band;
    line_ends ends[BAND_LINES];
    pass p;
    p.seen = watch(keys_set(0), b.constants ? keys_load(b.constants) : keys_set(0), is_signed);
    for (ptrdiff_t row = 0, copied = 0; row < b.rows; row += CONVI_BAND_PASS_ROWS) {
        /* The last pass overlaps the one before. Ends are copied a pass before they are read. */
        const ptrdiff_t y = convi_min(row, b.rows - CONVI_BAND_PASS_ROWS);
        const ptrdiff_t needed = convi_min(y + CONVI_BAND_PASS_ROWS + PASS_LINES, b.rows + 2);
        ROLLED_FOR (; copied < needed; copied++)
            copy_ends(&b, b.lines[copied], ends + copied);
        UNROLLED_FOR (int i = 0; i < PASS_LINES; i++)
            p.lines[i] = b.lines[y + i];
        p.ends = ends + y;
        p.out = b.out + y * b.out_stride_bytes;
        filter_pass(&b, &p, is_signed);
        if (is_out_of_order(p.seen, is_signed))
            return false;
    }
    return true;
}

__attribute__((unused)) static bool band_unsigned(const convi_median_band *band)
{
    return filter_band(band, false);
}

__attribute__((unused)) static bool band_signed(const convi_median_band *band)
{
    return filter_band(band, true);
}

#endif
