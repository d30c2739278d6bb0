/*
 * Medians by sorting networks, with one output in each lane: compiled for small squares, and
 * interpreted for any window. Both share sorted runs between the rows of outputs, as in Adams,
 * "Fast median filters using separable sorting networks" (2021).
 */
#ifndef CONVI_KERNELS_NETWORKS_H
#define CONVI_KERNELS_NETWORKS_H

#include "kernels/rank/keys.h"
#include "kernels/rank/odd_even_merge.h"

enum { MAX_SIDE = 5 };

INLINE void copy_keys(keyvec *to, const keyvec *from, int count)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        to[i] = from[i];
}

/* The compiler drops the minima and maxima that no output depends on. */
INLINE void merge(keyvec *v, int first, int second)
{
    const int top = convi_merge_top_layer(first, second);
    UNROLLED_FOR (int layer = top; layer >= 0; layer--)
        UNROLLED_FOR (int i = 0; i < first + second; i++)
            if (convi_merge_compares(first, second, top, layer, i)) {
                const keyvec a = v[i], b = v[i + (1 << layer)];
                v[i] = keys_min(a, b);
                v[i + (1 << layer)] = keys_max(a, b);
            }
}

/* This merge sort has the fewest comparators possible for 3 and 5. */
INLINE void sort_line(const char *from, ptrdiff_t pixel_bytes, int side, keyvec *v)
{
    UNROLLED_FOR (int i = 0; i < side; i++)
        v[i] = keys_load(from + i * pixel_bytes);
    UNROLLED_FOR (int i = 0; i + 1 < side; i += 2)
        merge(v + i, 1, 1);
    merge(v + side - 3, 2, 1);
    if (side > 3)
        merge(v, side - 3, 3);
}

/* The median of a window from all its lines but one, which are merged in `shared`, and that one. */
INLINE keyvec finish_clean(const keyvec *shared, const keyvec *line, int side)
{
    keyvec v[2 * MAX_SIDE + 1];
    copy_keys(v, shared + side * side / 2 - side, side + 1);
    copy_keys(v + side + 1, line, side);
    merge(v, side + 1, side);
    return v[side];
}

/* Missing keys sort last, so the median is at least v[i] where v[2 * i - 1] is not missing. */
INLINE keyvec finish_missing(const keyvec *shared, const keyvec *line, int side, const char *anchor)
{
    const int count = side * side;
    keyvec v[MAX_SIDE * MAX_SIDE];
    copy_keys(v, shared, count - side);
    copy_keys(v + count - side, line, side);
    merge(v, count - side, side);
    keyvec median = v[0];
    UNROLLED_FOR (int i = 1; i <= count / 2; i++)
        median = keys_if_missing(v[2 * i - 1], median, v[i]);
    const keyvec guard = anchor ? keys_load(anchor) : v[count - 1];
    return keys_if_missing(guard, guard, median);
}

INLINE void prefetch_next(const convi_median_tile *t, ptrdiff_t y, ptrdiff_t x)
{
    if (!t->next_in)
        return;
    prefetch_far(t->next_in + (uintptr_t)(y * t->in_stride_bytes + x));
    prefetch_far(t->next_out + (uintptr_t)(y * t->out_stride_bytes + x));
}

INLINE void finish_row(const convi_median_tile *t, coding c, const keyvec *shared,
                       const keyvec *line, ptrdiff_t y, ptrdiff_t x, int side, bool has_missing)
{
    const char *anchor = t->keys + y * t->line_bytes + x + t->anchor_bytes;
    const keyvec median =
        has_missing ? finish_missing(shared, line, side, t->coding->skips_missing ? anchor : NULL)
                    : finish_clean(shared, line, side);
    prefetch_next(t, y, x);
    if (y < t->rows)
        keys_store(t->out + y * t->out_stride_bytes + x, samples_of(c, median, has_missing));
}

/*
 * Slides down one column of vectors, two rows at a time. Their windows share side - 1 lines, which
 * are merged in pairs. The first side / 2 turns only fill `pairs` and `tops`.
 */
INLINE void slide_square(const convi_median_tile *t, ptrdiff_t x, int side, bool has_missing)
{
    const int half = side / 2, pair = 2 * side;
    const coding c = coding_of(t->coding);
    const ptrdiff_t line_bytes = t->line_bytes, pixel_bytes = t->pixel_bytes, rows = t->rows;
    const char *line = t->keys + x;
    keyvec pairs[MAX_SIDE / 2][2 * MAX_SIDE], tops[MAX_SIDE / 2 + 1][MAX_SIDE], bottom[MAX_SIDE];
    UNROLLED_FOR (int i = 0; i < side; i++) {
        bottom[i] = keys_set(0);
        UNROLLED_FOR (int j = 0; j < half; j++)
            pairs[j][i] = pairs[j][side + i] = tops[j + 1][i] = bottom[i];
    }
    ROLLED_FOR (ptrdiff_t y = 1 - side; y < rows; y += 2, line += 2 * line_bytes) {
        UNROLLED_FOR (int j = 0; j < half; j++) {
            copy_keys(tops[j], tops[j + 1], side);
            if (j + 1 < half)
                copy_keys(pairs[j], pairs[j + 1], pair);
        }
        sort_line(line, pixel_bytes, side, tops[half]);
        copy_keys(pairs[half - 1], bottom, side);
        copy_keys(pairs[half - 1] + side, tops[half], side);
        merge(pairs[half - 1], side, side);
        sort_line(line + line_bytes, pixel_bytes, side, bottom);
        if (opaque_index(y) < 0) /* The barrier keeps gcc from copying the loop. */
            continue;
        keyvec shared[(MAX_SIDE - 1) * MAX_SIDE];
        UNROLLED_FOR (int j = 0; j < half; j++) {
            copy_keys(shared + j * pair, pairs[j], pair);
            if (j > 0)
                merge(shared, j * pair, pair);
        }
        if (has_missing && side > 3) /* Its last merge is long, so there is one copy of it. */
            ROLLED_FOR (ptrdiff_t r = opaque_index(0); r < 2; r++)
                finish_row(t, c, shared, r == 0 ? tops[0] : bottom, y + r, x, side, true);
        else
            UNROLLED_FOR (int r = 0; r < 2; r++)
                finish_row(t, c, shared, r == 0 ? tops[0] : bottom, y + r, x, side, has_missing);
    }
}

/* The last vector or block of a row overlaps the one before it. */
INLINE ptrdiff_t within_row(const convi_median_tile *t, ptrdiff_t x, ptrdiff_t bytes)
{
    return x + bytes < t->row_bytes ? x : t->row_bytes - bytes;
}

#define DEFINE_SQUARE(name, side, has_missing)                                                     \
    __attribute__((unused)) static void name(const convi_median_tile *tile)                        \
    {                                                                                              \
        const convi_median_tile t = *tile;                                                         \
        for (ptrdiff_t x = 0; x < t.row_bytes; x += VEC_BYTES)                                     \
            slide_square(&t, within_row(&t, x, VEC_BYTES), side, has_missing);                     \
    }
DEFINE_SQUARE(square3, 3, false)
DEFINE_SQUARE(square3_missing, 3, true)
DEFINE_SQUARE(square5, 5, false)
DEFINE_SQUARE(square5_missing, 5, true)

INLINE const char *operand(const char *scratch, const char *keys, ptrdiff_t offset)
{
    return (offset < 0 ? scratch : keys) + offset;
}

/* The vectors of a step, and the keys of a block. */
#define FOR_EACH_VECTOR(at)                                                                        \
    ROLLED_FOR (ptrdiff_t at = 0; (at) < CONVI_NETWORK_BYTES; (at) += VEC_BYTES)
#define FOR_EACH_KEY(i) UNROLLED_FOR (ptrdiff_t i = 0; (i) < CONVI_BLOCK_KEYS; (i)++)

INLINE void store_block(char *to, const keyvec *v)
{
    FOR_EACH_KEY(i)
    keys_store(to + i * CONVI_NETWORK_BYTES, v[i]);
}

INLINE void sort_step(const convi_network_step *step, char *scratch, const char *keys)
{
    const char *in[CONVI_BLOCK_KEYS];
    char *low = scratch + step->low;
    FOR_EACH_KEY(i)
    in[i] = operand(scratch, keys, step->in[i]);
    FOR_EACH_VECTOR (at) {
        keyvec v[CONVI_BLOCK_KEYS];
        FOR_EACH_KEY(i)
        v[i] = keys_load(in[i] + at);
        UNROLLED_FOR (int level = 0; level < 3; level++)
            UNROLLED_FOR (int i = 0; i < CONVI_BLOCK_KEYS; i += 2 << level)
                merge(v + i, 1 << level, 1 << level);
        store_block(low + at, v);
    }
}

INLINE void merge_step(const convi_network_step *step, char *scratch)
{
    const char *a = scratch + step->in[0], *b = scratch + step->in[1];
    const ptrdiff_t low = step->low, high = step->high;
    FOR_EACH_VECTOR (at) {
        keyvec v[2 * CONVI_BLOCK_KEYS];
        FOR_EACH_KEY(i)
        {
            v[i] = keys_load(a + i * CONVI_NETWORK_BYTES + at);
            v[CONVI_BLOCK_KEYS + i] = keys_load(b + i * CONVI_NETWORK_BYTES + at);
        }
        merge(v, CONVI_BLOCK_KEYS, CONVI_BLOCK_KEYS);
        if (low)
            store_block(scratch + low + at, v);
        if (high)
            store_block(scratch + high + at, v + CONVI_BLOCK_KEYS);
    }
}

INLINE void select_step(const convi_network_step *step, char *scratch)
{
    FOR_EACH_VECTOR (at) {
        const char *values = scratch + step->in[1] + at, *tested = scratch + step->in[2] + at;
        keyvec median = keys_load(scratch + step->in[0] + at);
        UNROLLED_FOR (int i = CONVI_BLOCK_KEYS / 2 - 1; i >= 0; i--)
            median = keys_if_missing(keys_load(tested + (2 * i + 1) * CONVI_NETWORK_BYTES),
                                     keys_load(values + i * CONVI_NETWORK_BYTES), median);
        keys_store(scratch + step->low + at, median);
    }
}

INLINE void output_step(const convi_median_tile *t, bool marks, const char *from, char *to)
{
    const coding c = coding_of(t->coding);
    FOR_EACH_VECTOR (at) {
        const keyvec keys = keys_load(from + at);
        keys_store(to + at, marks ? keys_if_missing(keys, c.marker, keys_load(to + at))
                                  : samples_of(c, keys, t->has_missing));
    }
}

INLINE void run_steps(const convi_network *network, const convi_median_tile *t, char *scratch,
                      ptrdiff_t y, ptrdiff_t x)
{
    const char *keys = t->keys + y * t->depth * t->line_bytes + x;
    const convi_network_step *step = network->steps;
    const convi_network_step *end = step + (t->has_missing ? network->count : network->clean_count);
    for (; step < end; step++) {
        if (step->opcode == CONVI_NETWORK_MERGE) {
            merge_step(step, scratch);
        } else if (step->opcode == CONVI_NETWORK_SORT) {
            sort_step(step, scratch, keys);
        } else if (step->opcode == CONVI_NETWORK_SELECT) {
            select_step(step, scratch);
        } else if (y + step->low < t->rows) {
            ROLLED_FOR (int line = 0; line < CONVI_NETWORK_BYTES; line += CONVI_CACHE_LINE)
                prefetch_next(t, y + step->low, x + line);
            output_step(t, step->opcode == CONVI_NETWORK_MARK, operand(scratch, keys, step->in[0]),
                        t->out + (y + step->low) * t->out_stride_bytes + x);
        }
    }
}

__attribute__((unused)) static void interpret(const convi_network *network,
                                              const convi_median_tile *t)
{
    char *scratch = t->keys - (uintptr_t)t->keys % CONVI_CACHE_LINE;
    FOR_EACH_VECTOR (at)
        keys_store(scratch - CONVI_NETWORK_BYTES + at, keys_set(KEY_MAX));
    for (ptrdiff_t x = 0; x < t->row_bytes; x += CONVI_NETWORK_BYTES)
        for (ptrdiff_t y = 0; y < t->rows; y += network->rows)
            run_steps(network, t, scratch, y, within_row(t, x, CONVI_NETWORK_BYTES));
}

#endif
