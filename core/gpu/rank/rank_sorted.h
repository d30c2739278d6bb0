/*
 * Medians of large windows. A work-group sorts a tile once, for all its windows. A set of samples
 * is then a mask with a bit for each rank, and each coordinate has the mask of the samples before
 * it. A box is the intersection of three differences of those, a window is a union of boxes, and
 * its median is its middle bit. The includer also defines popcount().
 */
#ifndef CONVI_GPU_RANK_SORTED_H
#define CONVI_GPU_RANK_SORTED_H

enum {
    SORT_BITS = CONVI_RANK_SORT_BITS,
    HELD = 1 << SORT_BITS,
    MASK_WORDS = CONVI_RANK_MASK_WORDS,
    MASK_STRIDE = CONVI_RANK_MASK_STRIDE,
    NOWHERE = 0xffff, /* The position of an entry that only pads the tile to a power of two. */
    FOUND = 0x8000    /* Marks an output's state as its rank, not as the bits still to skip. */
};

/* A key and its position in the tile. A short key is the upper half of the position's word. */
typedef struct __attribute__((aligned(IS_FLOAT ? 2 * BYTES : 4))) entry {
    word part[1 + IS_FLOAT];
} entry;

typedef struct __attribute__((aligned(16))) mask {
    unsigned at[MASK_WORDS];
} mask;

INLINE void order_entries(entry *low, entry *high)
{
    const entry a = *low, b = *high;
    low->part[0] = min(a.part[0], b.part[0]);
    high->part[0] = max(a.part[0], b.part[0]);
    if (IS_FLOAT) {
        low->part[IS_FLOAT] = a.part[0] > b.part[0] ? b.part[IS_FLOAT] : a.part[IS_FLOAT];
        high->part[IS_FLOAT] = a.part[0] > b.part[0] ? a.part[IS_FLOAT] : b.part[IS_FLOAT];
    }
}

/* Where an entry lies, to avoid bank conflicts. It distributes over exclusive or. */
INLINE int swizzle(int index)
{
    return index ^ (index >> SORT_BITS & 31);
}

/* The stages of a bitonic merge into runs of 2^merge that compare the bits below `top`, up to 4. */
INLINE void sort_stages(LOCAL entry *entries, int count, int merge, int top)
{
    const int low = max(top - SORT_BITS, 0);
    ROLLED
    for (int item = ITEM; item < count / HELD; item += GROUP) {
        int first = (item >> low << (low + SORT_BITS)) | (item & ((1 << low) - 1));
        first = swizzle(first >> merge & 1 ? first | (HELD - 1) << low : first);
        entry held[HELD];
        UNROLL
        for (int i = 0; i < HELD; i++)
            held[i] = entries[first ^ swizzle(i << low)];
        if (merge == SORT_BITS) {
            SORT(held, HELD, order_entries);
        } else {
            UNROLL
            for (int bit = SORT_BITS - 1; bit >= 0; bit--) {
                if (bit >= top)
                    continue;
                UNROLL
                for (int i = 0; i < HELD; i++)
                    if (!(i >> bit & 1))
                        order_entries(held + i, held + i + (1 << bit));
            }
        }
        UNROLL
        for (int i = 0; i < HELD; i++)
            entries[first ^ swizzle(i << low)] = held[i];
    }
    SYNC();
}

/* Counts the missing samples into `missing`. They will have the first ranks. */
INLINE void load_entries(const convi_rank_args *a, GLOBAL const sample *in, convi_rank_point at,
                         LOCAL entry *entries, LOCAL int *missing)
{
    for (int i = ITEM; i < 1 << a->sort_bits; i += GROUP) {
        word key = ~(word)0, position = NOWHERE;
        if (i < tile_words(a)) {
            unsigned z = position = i;
            convi_rank_point from = at;
            from.x = tap_index(a, &a->x, at.x, take_digit(&z, a->x.tile_inputs));
            from.y = tap_index(a, &a->y, at.y, take_digit(&z, a->y.tile_inputs));
            from.z = tap_index(a, &a->z, at.z, z);
            key = load_key(a, in, from);
            if (key == 0 && a->nan_is_missing)
                ATOMIC_ADD(missing, 1);
        }
        entries[swizzle(i)].part[0] = key;
        entries[swizzle(i)].part[IS_FLOAT] = IS_FLOAT ? position : key << 16 | position;
    }
    SYNC();
}

/* Makes the masks of x, y and z in turn, for the ranks from `first` that are below `end`. */
INLINE void make_masks(const convi_rank_args *a, LOCAL const entry *entries, LOCAL unsigned *masks,
                       int first, int end)
{
    const int y_masks = a->x.tile_inputs.value + 1, z_masks = y_masks + a->y.tile_inputs.value + 1;
    const int all = z_masks + a->z.tile_inputs.value + 1;
    for (int i = ITEM; i < all * MASK_STRIDE; i += GROUP)
        masks[i] = 0;
    SYNC();
    for (int i = ITEM; i < 32 * MASK_WORDS; i += GROUP) {
        const int w = i % MASK_WORDS, bit = i / MASK_WORDS, rank = first + 32 * w + bit;
        unsigned z = rank < end ? entries[swizzle(rank)].part[IS_FLOAT] & NOWHERE : NOWHERE;
        if (z == NOWHERE)
            continue;
        LOCAL unsigned *after = masks + MASK_STRIDE + w;
        ATOMIC_OR(after + take_digit(&z, a->x.tile_inputs) * MASK_STRIDE, 1u << bit);
        ATOMIC_OR(after + (y_masks + take_digit(&z, a->y.tile_inputs)) * MASK_STRIDE, 1u << bit);
        if (a->z.taps > 1)
            ATOMIC_OR(after + (z_masks + z) * MASK_STRIDE, 1u << bit);
    }
    SYNC();
    if (ITEM < 3 * MASK_WORDS) {
        const int axis = ITEM / MASK_WORDS, stop = axis == 0 ? y_masks : axis == 1 ? z_masks : all;
        unsigned before = 0;
        for (int i = axis == 0 ? 0 : axis == 1 ? y_masks : z_masks; i < stop; i++) {
            before |= masks[i * MASK_STRIDE + ITEM % MASK_WORDS];
            masks[i * MASK_STRIDE + ITEM % MASK_WORDS] = before;
        }
    }
    SYNC();
}

/* Keeps the samples between two masks. `range` counts from the masks of coordinate `at`. */
INLINE void intersect(mask *box, LOCAL const unsigned *masks, int at, GLOBAL const int *range)
{
    const mask begin = *(LOCAL const mask *)(masks + (at + range[0]) * MASK_STRIDE);
    const mask end = *(LOCAL const mask *)(masks + (at + range[1]) * MASK_STRIDE);
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        box->at[w] &= begin.at[w] ^ end.at[w];
}

/* Skips `state` bits of an output's mask. Returns those still to skip, or FOUND and the rank. */
INLINE int skip_bits(const convi_rank_args *a, LOCAL const unsigned *masks, GLOBAL const int *boxes,
                     unsigned output, int first, int state)
{
    const int x = take_digit(&output, a->x.tile_outputs);
    const int y = take_digit(&output, a->y.tile_outputs);
    mask window = {{0}};
    ROLLED
    for (int i = 0; i < a->boxes; i++, boxes += 6) {
        mask box;
        UNROLL
        for (int w = 0; w < MASK_WORDS; w++)
            box.at[w] = ~0u;
        intersect(&box, masks, x, boxes);
        intersect(&box, masks, y, boxes + 2);
        if (a->z.taps > 1)
            intersect(&box, masks, output, boxes + 4);
        UNROLL
        for (int w = 0; w < MASK_WORDS; w++)
            window.at[w] |= box.at[w];
    }
    int total = 0;
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        total += popcount(window.at[w]);
    if (total <= state)
        return state - total;
    /* A binary search, over the words and then over the bits of one. */
    UNROLL
    for (int step = MASK_WORDS / 2; step > 0; step /= 2) {
        int below = 0;
        UNROLL
        for (int w = 0; w < step; w++)
            below += popcount(window.at[w]);
        UNROLL
        for (int w = 0; w < step; w++)
            window.at[w] = below <= state ? window.at[w + step] : window.at[w];
        first += below <= state ? 32 * step : 0;
        state -= below <= state ? below : 0;
    }
    int bit = 0;
    UNROLL
    for (int step = 16; step > 0; step /= 2)
        bit += popcount(window.at[0] & ~(~0u << (bit + step))) <= state ? step : 0;
    return FOUND | (first + bit);
}

/* Takes every output through the ranks below `end`, or until all have found theirs. */
INLINE void scan_ranks(const convi_rank_args *a, LOCAL const entry *entries, LOCAL unsigned *masks,
                       GLOBAL const int *boxes, LOCAL unsigned short *states, int outputs, int end,
                       LOCAL int *needed)
{
    for (int first = 0; first < end && first <= *needed; first += 32 * MASK_WORDS) {
        make_masks(a, entries, masks, first, end);
        bool needs_more = false;
        for (int i = ITEM; i < outputs; i += GROUP) {
            if (states[i] < FOUND)
                states[i] = skip_bits(a, masks, boxes, i, first, states[i]);
            needs_more |= states[i] < FOUND;
        }
        if (needs_more)
            ATOMIC_MAX(needed, first + 32 * MASK_WORDS);
        SYNC();
    }
}

INLINE void sorted_tile(const convi_rank_args *a, GLOBAL const sample *in, GLOBAL sample *out,
                        GLOBAL const int *boxes, unsigned group, LOCAL entry *entries)
{
    const int count = 1 << a->sort_bits, taps = (int)a->count;
    const int outputs = a->x.tile_outputs.value * a->y.tile_outputs.value * a->z.tile_outputs.value;
    const int lines = a->x.tile_inputs.value + a->y.tile_inputs.value + a->z.tile_inputs.value + 3;
    LOCAL unsigned *masks = (LOCAL unsigned *)(entries + count);
    LOCAL int *missing = (LOCAL int *)(masks + lines * MASK_STRIDE), *needed = missing + 1;
    LOCAL unsigned short *states = (LOCAL unsigned short *)(needed + 1);
    const convi_rank_point corner = find_tile(a, group, 1);
    if (ITEM == 0)
        *missing = *needed = 0;
    SYNC();
    AWAIT_INPUT();
    load_entries(a, in, corner, entries, missing);
    for (int merge = SORT_BITS; merge <= a->sort_bits; merge++)
        for (int top = merge; top > 0; top -= SORT_BITS)
            sort_stages(entries, count, merge, top);

    /* The first scan counts the valid samples. Rank 0 is missing wherever any sample is. */
    for (int i = ITEM; i < outputs; i += GROUP)
        states[i] = taps;
    ROLLED
    for (int scan = 0; scan < 2; scan++) {
        for (int i = ITEM; i < outputs && scan; i += GROUP) {
            const int valid = states[i];
            states[i] = valid < (a->skips_missing ? 1 : taps) ? FOUND : taps - (valid + 1) / 2;
        }
        scan_ranks(a, entries, masks, boxes, states, outputs, scan ? count : *missing, needed);
    }
    for (int i = ITEM; i < outputs; i += GROUP) {
        unsigned z = i;
        convi_rank_point at = corner;
        at.x += take_digit(&z, a->x.tile_outputs);
        at.y += take_digit(&z, a->y.tile_outputs);
        at.z += z;
        const word key = entries[swizzle(states[i] - FOUND)].part[0] >> (IS_FLOAT ? 0 : 16);
        if (at.x < a->x.outputs && at.y < a->y.outputs && at.z < a->z.outputs)
            out[dot_point(at, a->out)] = finish(a, in, in, at, key);
    }
}

#endif
