/*
 * The median of bytes in constant time, after Perreault and Hebert (2007). Each column of a tile
 * has a two-level histogram, and a window's is the sum of its columns'. Here the histograms are
 * cumulative, so one vector comparison searches a level.
 */
#include "kernels/rank/median_isa.h"

#if LANES > 1

/* A level has BINS bins, in PARTS vectors. The coarse level uses only the first SEGMENTS. */
enum {
    WORDS = VEC_BYTES / 2,
    BINS = WORDS > 16 ? WORDS : 16,
    PARTS = BINS / WORDS,
    SEGMENTS = 256 / BINS
};

typedef uint8_t column_level __attribute__((vector_size(BINS)));

typedef struct window_level {
    u16vec parts[PARTS];
} window_level;

typedef struct histograms {
    column_level *coarse; /* [width] */
    column_level *fine;   /* [SEGMENTS][width] */
    uint16_t *rest;       /* For each output of a row, the median's rank within its segment. */
    uint8_t *segment;
    ptrdiff_t width;
    /* What one key adds to a level. A missing key adds nothing to the coarse one. */
    column_level ones_from[BINS + 1];
    uint8_t coarse_bin[256];
} histograms;

/* Adds plus + sign * other. */
INLINE void add_columns(window_level *sum, const column_level *plus, const column_level *other,
                        int sign)
{
    UNROLLED_FOR (int i = 0; i < PARTS; i++) {
        const u16vec a = u16vec_load_u8((const uint8_t *)plus + i * WORDS);
        const u16vec b = u16vec_load_u8((const uint8_t *)other + i * WORDS);
        sum->parts[i] += sign > 0 ? a + b : sign < 0 ? a - b : a;
    }
}

INLINE window_level sum_columns(const column_level *columns, ptrdiff_t count)
{
    window_level sum = {0};
    if (count & 1)
        add_columns(&sum, columns, columns, 0);
    ROLLED_FOR (ptrdiff_t i = count & 1; i < count; i += 2)
        add_columns(&sum, columns + i, columns + i + 1, 1);
    return sum;
}

/* The bin that holds the key of this rank. */
INLINE int find_bin(const window_level *level, unsigned rank)
{
    int bin = 0;
    UNROLLED_FOR (int i = 0; i < PARTS; i++)
        bin +=
            __builtin_popcount(u16vec_bits_at_most(level->parts[i], (u16vec){0} + (uint16_t)rank));
    return bin;
}

/* Adds one line to the columns' histograms, and takes out another if it `loses` one. */
INLINE void replace_line(const histograms *h, const uint8_t *gained, const uint8_t *lost,
                         bool loses)
{
    column_level *coarse = h->coarse, *fine = h->fine;
    const ptrdiff_t width = h->width;
    ROLLED_FOR (ptrdiff_t x = 0; x < width; x++) {
        const size_t in = gained[x], out = loses ? lost[x] : 0;
        column_level change = h->ones_from[h->coarse_bin[in]];
        fine[in / BINS * width + x] += h->ones_from[in % BINS];
        if (loses) {
            change -= h->ones_from[h->coarse_bin[out]];
            fine[out / BINS * width + x] -= h->ones_from[out % BINS];
        }
        coarse[x] += change;
    }
}

INLINE void find_segments(const histograms *h, const convi_median_tile *t, bool has_missing)
{
    const ptrdiff_t columns = t->columns, count = t->row_bytes;
    const column_level *coarse = h->coarse;
    uint16_t *rest = h->rest;
    uint8_t *segments = h->segment;
    _Alignas(VEC_BYTES) uint16_t below[2 * BINS]; /* The level, after a 0. */
    below[BINS - 1] = 0;
    unsigned rank = (unsigned)(t->lines * columns / 2);
    window_level level = sum_columns(coarse, columns);
    ROLLED_FOR (ptrdiff_t x = 0; x < count; x++) {
        UNROLLED_FOR (int i = 0; i < PARTS; i++)
            bytes_store(below + BINS + i * WORDS, (u8vec)level.parts[i]);
        if (has_missing)
            rank = below[2 * BINS - 1] / 2;
        int segment = find_bin(&level, rank);
        if (has_missing && segment >= SEGMENTS) /* No key is valid. */
            segment = SEGMENTS - 1, rank = UINT16_MAX;
        segments[x] = (uint8_t)segment;
        rest[x] = (uint16_t)(rank - below[BINS - 1 + segment]);
        add_columns(&level, coarse + x + columns, coarse + x, -1);
    }
}

/* A segment's fine level is brought up to date only where the median lies in it. */
INLINE void find_keys(const histograms *h, const convi_median_tile *t, uint8_t *out)
{
    const ptrdiff_t columns = t->columns, count = t->row_bytes;
    const uint16_t *rest = h->rest;
    const uint8_t *segments = h->segment;
    window_level levels[SEGMENTS];
    ptrdiff_t level_at[SEGMENTS];
    for (int i = 0; i < SEGMENTS; i++)
        level_at[i] = -columns;
    for (ptrdiff_t x = 0; x < count;) {
        const int segment = segments[x];
        const column_level *fine = h->fine + segment * h->width;
        window_level level;
        if (2 * (x - level_at[segment]) > columns) {
            level = sum_columns(fine + x, columns);
        } else {
            level = levels[segment];
            ROLLED_FOR (ptrdiff_t i = level_at[segment]; i < x; i++)
                add_columns(&level, fine + i + columns, fine + i, -1);
        }
        do {
            const int bin = find_bin(&level, rest[x]);
            out[x] = (uint8_t)(segment * BINS + (bin < BINS ? bin : BINS - 1));
            add_columns(&level, fine + x + columns, fine + x, -1);
        } while (segments[++x] == segment);
        levels[segment] = level;
        level_at[segment] = x;
    }
}

void ISA_NAME(median_histogram)(const convi_median_tile *t, void *memory)
{
    histograms h;
    h.width = t->row_bytes + t->columns - 1;
    h.coarse = memory;
    h.fine = h.coarse + h.width;
    /* The last slide of a row reads one column too many, which is here. */
    h.rest = (uint16_t *)(h.fine + SEGMENTS * h.width + 1);
    h.segment = (uint8_t *)(h.rest + t->row_bytes);
    __builtin_memset(memory, 0, (size_t)((char *)h.rest - (char *)memory));
    h.segment[t->row_bytes] = SEGMENTS;
    column_level bins;
    for (int i = 0; i < BINS; i++)
        bins[i] = (uint8_t)i;
    ROLLED_FOR (int i = 0; i <= BINS; i++)
        h.ones_from[i] = -(column_level)(bins >= (uint8_t)i);
    ROLLED_FOR (int i = 0; i < 256; i++)
        h.coarse_bin[i] = (uint8_t)(i / BINS);
    if (t->has_missing)
        h.coarse_bin[UINT8_MAX] = BINS;

    const uint8_t *keys = (const uint8_t *)t->keys;
    ptrdiff_t line = 0;
    for (; line < t->lines; line++)
        replace_line(&h, keys + line * t->line_bytes, NULL, false);
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        for (; line < y * t->depth + t->lines; line++) {
            const uint8_t *gained = keys + line * t->line_bytes;
            replace_line(&h, gained, gained - t->lines * t->line_bytes, true);
        }
        if (t->has_missing)
            find_segments(&h, t, true);
        else
            find_segments(&h, t, false);
        find_keys(&h, t, (uint8_t *)t->out + y * t->out_stride_bytes);
    }
}

#endif
