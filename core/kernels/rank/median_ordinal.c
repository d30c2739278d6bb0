/*
 * The median of a tile whose keys have been sorted, after Weiss, "Fast isotropic median filtering"
 * (2025). Each column of outputs keeps a pivot, which is a group of ranks, and the number of keys
 * below it in its window. Vectors update those numbers as the windows slide down. The median is
 * then found by walking from the pivot through the sorted keys, and counting those in the window.
 */
#include "kernels/rank/median_isa.h"

enum { WORDS = VEC_BYTES / 2 };

/* By how much each lane's number of keys below its pivot grows, as the windows move to `groups`. */
INLINE i16vec count_change(const convi_ordinal_tile *o, const uint16_t *groups, u16vec pivots)
{
    u16vec gained = {0}, lost = {0};
    ROLLED_FOR (ptrdiff_t i = 0; i < o->edge_count; i++) {
        gained -= (u16vec)((u16vec)bytes_load(groups + o->gained[i]) < pivots);
        lost -= (u16vec)((u16vec)bytes_load(groups + o->lost[i]) < pivots);
    }
    return (i16vec)(gained - lost);
}

typedef struct window {
    uint16_t left, top;
    ptrdiff_t columns;
    u16vec last_column, last_line, middle_column, middle_line, inner, outer;
} window;

/* One bit for each rank of a group, which is set if that key lies in the window. */
INLINE uint64_t members_of(const convi_ordinal_tile *o, const window *w, ptrdiff_t group)
{
    const uint16_t *columns = o->column_of + group * CONVI_RANK_GROUP;
    const uint16_t *lines = o->line_of + group * CONVI_RANK_GROUP;
    uint64_t members = 0, unsure = 0;
    UNROLLED_FOR (int i = 0; i < CONVI_RANK_GROUP; i += WORDS) {
        const u16vec x = (u16vec)bytes_load(columns + i) - w->left;
        const u16vec y = (u16vec)bytes_load(lines + i) - w->top;
        u16vec excess = (x - u16vec_min(x, w->last_column)) | (y - u16vec_min(y, w->last_line));
        if (o->footprint) {
            const u16vec dx = x - w->middle_column, dy = y - w->middle_line;
            const u16vec radius = dx * dx + dy * dy;
            excess |= radius - u16vec_min(radius, w->outer);
            if (o->inner <= o->outer)
                unsure |= (uint64_t)u16vec_bits_at_most(w->inner, radius) << i;
        }
        members |= (uint64_t)u16vec_bits_at_most(excess, (u16vec){0}) << i;
    }
    for (unsure &= members; unsure; unsure &= unsure - 1) {
        const int i = __builtin_ctzll(unsure);
        const ptrdiff_t at = (lines[i] - w->top) * w->columns + columns[i] - w->left;
        members ^= (uint64_t)(o->footprint[at] ^ 1) << i;
    }
    return members;
}

/* The index of the set bit that has `rank` others below it, by Vigna's broadword selection. */
INLINE int select_bit(uint64_t bits, uint64_t rank)
{
    const uint64_t ones = UINT64_MAX / 255, tops = ones << 7;
    uint64_t counts = bits - (bits >> 1 & 0x55 * ones);
    counts = (counts & 0x33 * ones) + (counts >> 2 & 0x33 * ones);
    counts = ((counts + (counts >> 4)) & 0x0f * ones) * ones;
    const int shift = 8 * __builtin_popcountll(((rank * ones | tops) - counts) & tops);
    rank -= counts << 8 >> shift & 0xff;
    const uint64_t spread = (bits >> shift & 0xff) * ones & 0x8040201008040201;
    counts = ((spread + 0x7f * ones) >> 7 & ones) * ones;
    return shift + __builtin_popcountll(((rank * ones | tops) - counts) & tops);
}

/* Returns the place in the tile's order of the window's key of this rank, and moves the pivot. */
INLINE ptrdiff_t find_rank(const convi_ordinal_tile *o, const window *w, int32_t rank,
                           uint16_t *pivot, int32_t *below)
{
    ptrdiff_t group = *pivot;
    int32_t count = *below;
    uint64_t members;
    const bool descends = count > rank;
    for (group -= descends;; group += descends ? -1 : 1) {
        members = members_of(o, w, group);
        const int32_t size = __builtin_popcountll(members), start = descends ? count - size : count;
        if ((uint32_t)(rank - start) < (uint32_t)size) {
            /* The nearer end of the group becomes the pivot. */
            const bool is_late = 2 * (rank - start) >= size;
            *pivot = (uint16_t)(group + is_late);
            *below = start + (is_late ? size : 0);
            return group * CONVI_RANK_GROUP + select_bit(members, (uint64_t)(rank - start));
        }
        count += descends ? -size : size;
    }
}

static const convi_sample_bits LARGEST_KEYS[] = {
    {.u8 = UINT8_MAX}, {.i16 = INT16_MAX}, {.i32 = INT32_MAX}, {.i64 = INT64_MAX}};

/* Copies the key at a place in the tile's order, or writes the largest key for a place of -1. */
INLINE void write_key(const convi_median_tile *t, const convi_ordinal_tile *o, ptrdiff_t place,
                      char *to)
{
    const ptrdiff_t bytes = t->pixel_bytes;
    const char *from =
        place < 0 ? (const char *)&LARGEST_KEYS[__builtin_ctz((unsigned)bytes)]
                  : t->keys + o->line_of[place] * t->line_bytes + o->column_of[place] * bytes;
    __builtin_memcpy(to, from, sizeof(int64_t)); /* The next output overwrites the excess. */
}

static void slide_columns(const convi_median_tile *tile, const convi_ordinal_tile *ordinal,
                          ptrdiff_t left, int count, uint16_t *pivots)
{
    const convi_median_tile t = *tile;
    const convi_ordinal_tile o = *ordinal;
    int32_t below[WORDS] = {0}, valid[WORDS] = {0};
    window w = {.columns = t.columns,
                .last_column = (u16vec){0} + (uint16_t)(t.columns - 1),
                .last_line = (u16vec){0} + (uint16_t)(t.lines - 1),
                .middle_column = (u16vec){0} + (uint16_t)(t.columns / 2),
                .middle_line = (u16vec){0} + (uint16_t)(t.lines / 2),
                .inner = (u16vec){0} + o.inner,
                .outer = (u16vec){0} + o.outer};
    /* The windows start above the tile, where they are empty. */
    for (ptrdiff_t y = 1 - t.lines / t.depth; y < t.rows; y++) {
        const uint16_t *groups = o.groups + y * t.depth * o.stride + left;
        const i16vec change = count_change(&o, groups, (u16vec)bytes_load(pivots));
        for (int i = 0; i < WORDS; i++)
            below[i] += change[i];
        if (t.has_missing) {
            const i16vec gain = count_change(&o, groups, (u16vec){0} + CONVI_NO_GROUP);
            for (int i = 0; i < WORDS; i++)
                valid[i] += gain[i];
        }
        if (y < 0)
            continue;
        const int32_t needed = t.coding->skips_missing ? 1 : (int32_t)o.window_count;
        char *out = t.out + y * t.out_stride_bytes + left * t.pixel_bytes;
        w.top = (uint16_t)(y * t.depth);
        ROLLED_FOR (int i = 0; i < count; i++) {
            const int32_t size = t.has_missing ? valid[i] : (int32_t)o.window_count;
            w.left = (uint16_t)(left + i);
            write_key(&t, &o,
                      size >= needed ? find_rank(&o, &w, size / 2, pivots + i, below + i) : -1,
                      out + i * t.pixel_bytes);
        }
    }
}

void ISA_NAME(median_ordinal)(const convi_median_tile *t, const convi_ordinal_tile *o)
{
    const ptrdiff_t width = t->row_bytes / t->pixel_bytes;
    for (ptrdiff_t left = 0; left < width; left += WORDS) {
        uint16_t pivots[WORDS];
        bytes_store(pivots, (u8vec)((u16vec){0} + (uint16_t)(o->count / CONVI_RANK_GROUP / 2)));
        slide_columns(t, o, left, (int)(width - left < WORDS ? width - left : WORDS), pivots);
    }
}
