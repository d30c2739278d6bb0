/*
 * Rank filters on a tile of keys in local memory. Keys of up to 16 bits are packed in two lanes of
 * a word, from two tiles that lie one above the other, so every tap is an aligned word. The
 * includer also defines AWAIT_INPUT(), lanes_min() and lanes_max().
 */
#ifndef CONVI_GPU_RANK_TILES_H
#define CONVI_GPU_RANK_TILES_H

enum { LANES = IS_FLOAT ? 1 : 2, ROWS = CONVI_RANK_ROWS, QUAD = CONVI_RANK_QUAD, BATCH = 4 };

#define OUTSIDE ((convi_index)1 << 61) /* In place of an offset into a constant border. */

typedef struct __attribute__((aligned(QUAD * BYTES))) sample_quad {
    sample at[QUAD];
} sample_quad;

typedef struct __attribute__((aligned(16))) word_quad {
    word at[QUAD];
} word_quad;

/* Batcher's merge exchange, for up to 32 items. The compiler prunes what is not used. */
#define SORT(items, count, order)                                                                  \
    UNROLL                                                                                         \
    for (int s = 4; s >= 0; s--)                                                                   \
        UNROLL                                                                                     \
    for (int u = 5; u > s; u--)                                                                    \
        UNROLL                                                                                     \
    for (int i = 0, d = u == 5 ? 1 << s : (1 << u) - (1 << s); i < (count); i++)                   \
        if (i + d < (count) && (i >> s & 1) == (u < 5))                                            \
    order((items) + i, (items) + i + d)

INLINE void order_words(word *low, word *high)
{
    const word least = lanes_min(*low, *high);
    *high = lanes_max(*low, *high);
    *low = least;
}

/* A word with one sample's key in each lane. Floats have only the first. */
INLINE word packed_keys(const convi_rank_args *a, word first, word second)
{
    return IS_FLOAT ? plain_key(a, first) : (first | second << 16) ^ (word)a->flip * 0x10001;
}

/* The first output of a work-group. */
INLINE convi_rank_point find_tile(const convi_rank_args *a, unsigned index, int lanes)
{
    convi_rank_point at;
    at.c = take_digit(&index, a->planes);
    at.x = take_digit(&index, a->x.tiles) * a->x.tile_outputs.value;
    at.y = take_digit(&index, a->y.tiles) * a->y.tile_outputs.value * lanes;
    at.z = take_digit(&index, a->z.tiles) * a->z.tile_outputs.value;
    at.n = index;
    return at;
}

INLINE convi_index column_offset(const convi_rank_args *a, int x)
{
    unsigned pixel = x + ((int)a->x.pad + QUAD) * a->pixel.value;
    const int channel = take_digit(&pixel, a->pixel);
    const convi_index from = tap_index(a, &a->x, (int)pixel - QUAD, 0);
    return from < 0 ? OUTSIDE : (from * a->pixel.value + channel) * a->in.x;
}

INLINE sample_quad load_quad(const convi_rank_args *a, GLOBAL const sample *in, convi_index row,
                             const convi_index *columns, bool is_vector)
{
    if (is_vector)
        return *(GLOBAL const sample_quad *)(in + columns[0] + row);
    sample_quad q;
    UNROLL
    for (int i = 0; i < QUAD; i++)
        q.at[i] = row + columns[i] > OUTSIDE / 2 ? (sample)a->border_bits : in[row + columns[i]];
    return q;
}

/* Fills one column of quads in every row_teams-th row. A batch's loads are in flight together. */
INLINE void load_quads(const convi_rank_args *a, GLOBAL const sample *in, LOCAL word_quad *tile,
                       LOCAL const convi_index *offsets, int row, int x, bool is_vector)
{
    const int rows = a->z.tile_inputs.value * a->y.tile_inputs.value;
    convi_index columns[QUAD];
    UNROLL
    for (int i = 0; i < QUAD; i++)
        columns[i] = is_vector ? x : column_offset(a, x + i);
    ROLLED
    for (; row < rows; row += BATCH * a->row_teams) {
        sample_quad q[BATCH][LANES];
        UNROLL
        for (int i = 0; i < BATCH * LANES; i++) {
            const int r = min(row + i / LANES * a->row_teams, rows - 1);
            q[i / LANES][i % LANES] =
                load_quad(a, in, offsets[r * LANES + i % LANES], columns, is_vector);
        }
        UNROLL
        for (int b = 0; b < BATCH; b++) {
            word_quad keys;
            UNROLL
            for (int i = 0; i < QUAD; i++)
                keys.at[i] = packed_keys(a, q[b][0].at[i], q[b][LANES - 1].at[i]);
            if (row + b * a->row_teams < rows)
                tile[(row + b * a->row_teams) * a->quads.value] = keys;
        }
    }
}

INLINE int tile_words(const convi_rank_args *a)
{
    return a->z.tile_inputs.value * a->y.tile_inputs.value * a->x.tile_inputs.value;
}

/* Loads a tile. Returns the word under the first tap of the work-item's first output, `at`. */
INLINE LOCAL const word *load_tile(const convi_rank_args *a, GLOBAL const sample *in,
                                   LOCAL word *tile, unsigned group, convi_rank_point *at)
{
    *at = find_tile(a, group, LANES);
    LOCAL convi_index *offsets = (LOCAL convi_index *)(tile + tile_words(a));
    const int rows = a->z.tile_inputs.value * a->y.tile_inputs.value * LANES;
    ROLLED
    for (int i = ITEM; i < rows; i += GROUP) {
        unsigned slice = i / LANES;
        const int row = take_digit(&slice, a->y.tile_inputs) + i % LANES * a->y.tile_outputs.value;
        const convi_index z = tap_index(a, &a->z, at->z, slice),
                          y = tap_index(a, &a->y, at->y, row);
        offsets[i] = (z | y) < 0 ? OUTSIDE : z * a->in.z + y * a->in.y;
    }
    SYNC();
    in += at->n * a->in.n + at->c * a->in.c;
    /* Any row in a constant border puts the tile's first or last row there. */
    const bool has_quads = a->has_quads && (size_t)in % sizeof(sample_quad) == 0 &&
                           offsets[0] + offsets[rows - 1] < OUTSIDE / 2;
    const int left = (int)at->x - (int)a->x.pad * a->pixel.value - a->shift;
    AWAIT_INPUT();
    ROLLED
    for (int i = ITEM; i < a->quads.value * a->row_teams; i += GROUP) {
        unsigned row = i;
        const int quad = take_digit(&row, a->quads), x = left + QUAD * quad;
        if (has_quads && x >= 0 && x + QUAD <= (int)a->x.outputs)
            load_quads(a, in, (LOCAL word_quad *)tile + quad, offsets, row, x, true);
        else
            load_quads(a, in, (LOCAL word_quad *)tile + quad, offsets, row, x, false);
    }
    SYNC();
    if (a->skips_missing) {
        ROLLED
        for (int i = ITEM; i < tile_words(a); i += GROUP)
            tile[i] = skipping_key(a, tile[i] & TOP_KEY) |
                      (IS_FLOAT ? 0 : skipping_key(a, tile[i] >> 16) << 16);
        SYNC();
    }
    unsigned z = ITEM;
    const int x = take_digit(&z, a->x.tile_outputs), y = take_digit(&z, a->bands) * ROWS;
    at->x += x;
    at->y += y;
    at->z += z;
    return tile + (z * a->y.tile_inputs.value + y) * a->x.tile_inputs.value + x + a->shift;
}

/* Only a minimum or a maximum `may_be_special`: have a residual, or missing data. */
INLINE void store_rows(const convi_rank_args *a, GLOBAL const sample *in, GLOBAL sample *out,
                       GLOBAL const sample *residual, convi_rank_point at, const word *keys,
                       bool may_be_special)
{
    if (at.x >= a->x.outputs || at.z >= a->z.outputs)
        return;
    UNROLL
    for (int lane = 0; lane < LANES; lane++, at.y += a->y.tile_outputs.value) {
        const int rows = (int)a->y.outputs - (int)at.y;
        sample bits[ROWS];
        UNROLL
        for (int r = 0; r < ROWS; r++)
            bits[r] = plain_bits(a, keys[r] >> 16 * lane);
        if (may_be_special && (a->sign || a->skips_missing)) {
            convi_rank_point row = at;
            UNROLL
            for (int r = 0; r < ROWS; r++, row.y++)
                if (r < rows)
                    bits[r] = finish(a, in, residual, row, keys[r] >> 16 * lane & TOP_KEY);
        }
        GLOBAL sample *to = out + dot_point(at, a->out);
        UNROLL
        for (int r = 0; r < ROWS; r++, to += a->out.y)
            if (r < rows)
                *to = bits[r];
    }
}

/* Makes each word the maximum of itself and two later ones, in place. */
INLINE void widen_tile(const convi_rank_args *a, LOCAL word *tile, int near, int far)
{
    const int end = tile_words(a) - far;
    for (int first = 0; first < end; first += ROWS * GROUP) {
        word wider[ROWS];
        UNROLL
        for (int r = 0, i = first + ITEM; r < ROWS; r++, i += GROUP)
            wider[r] = i < end ? lanes_max(lanes_max(tile[i], tile[i + near]), tile[i + far]) : 0;
        SYNC();
        UNROLL
        for (int r = 0, i = first + ITEM; r < ROWS; r++, i += GROUP)
            if (i < end)
                tile[i] = wider[r];
    }
    SYNC();
}

/* Runs the stages that gpu/rank/dilate.c has planned. */
INLINE void dilate_rows(const convi_rank_args *a, LOCAL word *tile, LOCAL const word *first,
                        GLOBAL const int *stages, word *keys)
{
    for (;; stages += 2) {
        for (int taps = *stages++; taps > 0; taps--) {
            LOCAL const word *tap = first + *stages++;
            UNROLL
            for (int r = 0; r < ROWS; r++)
                keys[r] = lanes_max(keys[r], tap[r * a->x.tile_inputs.value]);
        }
        if (stages[0] == 0)
            return;
        widen_tile(a, tile, stages[0], stages[1]);
    }
}

/* The medians of the taps at these offsets. The lowest and highest keys fill the network up. */
INLINE void network_rows(const convi_rank_args *a, LOCAL const word *first, GLOBAL const int *taps,
                         word *keys)
{
    const int count = (int)a->count, lows_end = count + SIZE / 2 - count / 2;
    ROLLED
    for (int r = 0; r < ROWS; r++, first += a->x.tile_inputs.value) {
        word window[SIZE], highest = 0;
        UNROLL
        for (int i = 0; i < SIZE; i++) {
            const word key = first[taps[i]];
            highest = max(highest, key);
            window[i] = i < count ? key : i < lows_end ? 0 : ~(word)0;
        }
        SORT(window, SIZE, order_words);
        UNROLL
        for (int i = 1; i < ROWS; i++)
            keys[i - 1] = keys[i];
        keys[ROWS - 1] = IS_FLOAT && highest == TOP_KEY ? TOP_KEY : window[SIZE / 2];
    }
}

INLINE void filter_tile(const convi_rank_args *a, GLOBAL const sample *in, GLOBAL sample *out,
                        GLOBAL const sample *residual, GLOBAL const int *constants, unsigned group,
                        LOCAL word *tile, bool dilates)
{
    convi_rank_point at;
    word keys[ROWS] = {0};
    LOCAL const word *first = load_tile(a, in, tile, group, &at);
    if (dilates)
        dilate_rows(a, tile, first, constants, keys);
    else
        network_rows(a, first, constants, keys);
    store_rows(a, in, out, residual, at, keys, dilates);
}

#endif
