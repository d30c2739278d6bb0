/*
 * Medians of large windows. A work-group sorts a tile once, for all its windows. A set of samples
 * is then a mask with a bit for each rank, and each coordinate has the mask of the samples before
 * it. A box is the intersection of three differences of those, a window is a union of boxes, and
 * its median is its middle bit.
 *
 * The entries and the outputs' states make up a slot, which lies in local memory or, for a SIZE of
 * CONVI_RANK_SPILLED, in the workspace. The includer defines SLOT as its address space,
 * OUT_OF_LINE and popcount().
 */
#ifndef CONVI_GPU_RANK_SORTED_H
#define CONVI_GPU_RANK_SORTED_H

enum {
    SORT_BITS = CONVI_RANK_SORT_BITS,
    HELD = 1 << SORT_BITS,
    MASK_WORDS = CONVI_RANK_MASK_WORDS,
    MASK_STRIDE = CONVI_RANK_MASK_STRIDE,
    IS_WIDE = IS_FLOAT | (SIZE == CONVI_RANK_SPILLED), /* An entry has two words. */
    /* The position of an entry that only pads the tile to a power of two. */
    NOWHERE = IS_WIDE ? INT_MAX : 0xffff,
    FOUND = 1 << 30 /* Marks an output's state as its rank, not as the bits still to skip. */
};

/* A key and its position in the tile. Unless it is wide, the key is the upper half of one word. */
typedef struct __attribute__((aligned(IS_WIDE ? 2 * sizeof(word) : 4))) entry {
    word part[1 + IS_WIDE];
} entry;

typedef struct __attribute__((aligned(16))) mask {
    unsigned at[MASK_WORDS];
} mask;

INLINE void order_entries(entry *low, entry *high)
{
    const entry a = *low, b = *high;
    low->part[0] = min(a.part[0], b.part[0]);
    high->part[0] = max(a.part[0], b.part[0]);
    if (IS_WIDE) {
        low->part[IS_WIDE] = a.part[0] > b.part[0] ? b.part[IS_WIDE] : a.part[IS_WIDE];
        high->part[IS_WIDE] = a.part[0] > b.part[0] ? a.part[IS_WIDE] : b.part[IS_WIDE];
    }
}

/* Where an entry lies, to avoid bank conflicts. It distributes over exclusive or. */
INLINE int swizzle(int index)
{
    return index ^ (index >> SORT_BITS & 31);
}

/* The stages of a bitonic merge into runs of 2^merge that compare the bits below `top`, up to 4. */
INLINE void sort_stages(SLOT entry *entries, int count, int merge, int top)
{
    const int low = max(top - SORT_BITS, 0);
    ROLLED
    for (int item = ITEM; item < count / HELD; item += GROUP) {
        int first = (item >> low << (low + SORT_BITS)) | (item & ((1 << low) - 1));
        first = swizzle(first >> merge & 1 ? first | (HELD - 1) << low : first);
        int places[HELD];
        entry held[HELD];
        UNROLL
        for (int i = 0; i < HELD; i++) {
            places[i] = i ? places[i & (i - 1)] ^ swizzle((i & -i) << low) : first;
            held[i] = entries[places[i]];
        }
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
            entries[places[i]] = held[i];
    }
    SYNC();
}

/* Each axis has a mask for each coordinate, and one more. Returns the index of its first. */
INLINE int first_mask(const convi_rank_args *a, int axis)
{
    return (axis > 0 ? a->x.tile_inputs.value + 1 : 0) +
           (axis > 1 ? a->y.tile_inputs.value + 1 : 0) +
           (axis > 2 ? a->z.tile_inputs.value + 1 : 0);
}

/* Counts the missing samples, which will have the first ranks. `offsets` is indexed as masks are.
 */
INLINE void load_entries(const convi_rank_args *a, GLOBAL const sample *in, convi_rank_point at,
                         SLOT entry *entries, LOCAL convi_index *offsets, LOCAL int *missing)
{
    for (int i = ITEM; i < first_mask(a, 3); i += GROUP) {
        const int y = i - first_mask(a, 1), z = i - first_mask(a, 2);
        const convi_index from = y < 0   ? tap_index(a, &a->x, at.x, i)
                                 : z < 0 ? tap_index(a, &a->y, at.y, y)
                                         : tap_index(a, &a->z, at.z, z);
        offsets[i] = from < 0 ? OUTSIDE : from * (y < 0 ? a->in.x : z < 0 ? a->in.y : a->in.z);
    }
    SYNC();
    in += at.n * a->in.n + at.c * a->in.c;
    AWAIT_INPUT();
    ROLLED
    for (int first = ITEM; first < 1 << a->sort_bits; first += BATCH * GROUP) {
        word bits[BATCH];
        UNROLL
        for (int b = 0; b < BATCH; b++) {
            unsigned z = min(first + b * GROUP, tile_words(a) - 1);
            const int x = take_digit(&z, a->x.tile_inputs), y = take_digit(&z, a->y.tile_inputs);
            const convi_index offset =
                offsets[x] + offsets[first_mask(a, 1) + y] + offsets[first_mask(a, 2) + z];
            bits[b] = offset > OUTSIDE / 2 ? (word)a->border_bits : in[offset];
        }
        UNROLL
        for (int b = 0, i = first; b < BATCH && i < 1 << a->sort_bits; b++, i += GROUP) {
            const bool pads = i >= tile_words(a);
            const word key = pads ? ~(word)0 : key_of(a, bits[b]), position = pads ? NOWHERE : i;
            if (key == 0 && a->nan_is_missing)
                ATOMIC_ADD(missing, 1);
            entry e = {{key}};
            e.part[IS_WIDE] = IS_WIDE ? position : key << 16 | position;
            entries[swizzle(i)] = e;
        }
    }
    SYNC();
}

/*
 * Turns one word of each coordinate's samples into that of the samples before it or, with a `span`,
 * of so many coordinates from it on.
 */
OUT_OF_LINE void accumulate_masks(LOCAL unsigned *words, int count, int span)
{
    unsigned sum = 0;
    for (int i = 0; i < span; i++)
        sum ^= words[i * MASK_STRIDE];
    ROLLED
    for (int first = 0; first + span < count; first += BATCH) {
        unsigned sums[BATCH];
        UNROLL
        for (int b = 0, i = first; b < BATCH; b++, i++)
            if (i + span < count)
                sums[b] = sum ^=
                    words[i * MASK_STRIDE] ^ (span ? words[(i + span) * MASK_STRIDE] : 0);
        UNROLL
        for (int b = 0, i = first; b < BATCH; b++, i++)
            if (i + span < count)
                words[i * MASK_STRIDE] = sums[b];
    }
}

/* Makes the masks of x, y and z in turn, for the ranks from `first` that are below `end`. */
INLINE void make_masks(const convi_rank_args *a, SLOT const entry *entries, LOCAL unsigned *masks,
                       int first, int end)
{
    const int y_masks = first_mask(a, 1), z_masks = first_mask(a, 2);
    for (int i = ITEM; i < first_mask(a, 3) * MASK_WORDS; i += GROUP)
        masks[i + i / MASK_WORDS * (MASK_STRIDE - MASK_WORDS)] = 0;
    SYNC();
    for (int i = ITEM; i < 32 * MASK_WORDS; i += GROUP) {
        const int w = i % MASK_WORDS, bit = i / MASK_WORDS, rank = first + 32 * w + bit;
        unsigned z = rank < end ? entries[swizzle(rank)].part[IS_WIDE] & NOWHERE : NOWHERE;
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
        const int axis = ITEM / MASK_WORDS, begin = first_mask(a, axis);
        const int taps = (int)(axis == 0 ? a->x.taps : axis == 1 ? a->y.taps : a->z.taps);
        accumulate_masks(masks + begin * MASK_STRIDE + ITEM % MASK_WORDS,
                         first_mask(a, axis + 1) - begin, a->boxes ? 0 : taps);
    }
    SYNC();
}

/* Keeps the samples of mask `at` or, with a `range` from there, those between two masks. */
INLINE void intersect(mask *box, LOCAL const unsigned *masks, int at, GLOBAL const int *range,
                      bool has_range)
{
    LOCAL const unsigned *own = masks + at * MASK_STRIDE;
    const mask begin = *(LOCAL const mask *)(own + (has_range ? range[0] : 0) * MASK_STRIDE);
    const mask end = *(LOCAL const mask *)(own + (has_range ? range[1] : 0) * MASK_STRIDE);
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        box->at[w] &= begin.at[w] ^ (has_range ? end.at[w] : 0);
}

INLINE void add_box(const convi_rank_args *a, mask *window, LOCAL const unsigned *masks,
                    unsigned output, GLOBAL const int *ranges, bool has_ranges)
{
    mask box;
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        box.at[w] = ~0u;
    intersect(&box, masks, take_digit(&output, a->x.tile_outputs), ranges, has_ranges);
    intersect(&box, masks, first_mask(a, 1) + take_digit(&output, a->y.tile_outputs), ranges + 2,
              has_ranges);
    if (a->z.taps > 1)
        intersect(&box, masks, first_mask(a, 2) + output, ranges + 4, has_ranges);
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        window->at[w] |= box.at[w];
}

/* Skips `state` bits of an output's mask. Returns those still to skip, or FOUND and the rank. */
INLINE int skip_bits(const convi_rank_args *a, LOCAL const unsigned *masks, GLOBAL const int *boxes,
                     unsigned output, int first, int state)
{
    mask window = {{0}};
    if (a->boxes == 0)
        add_box(a, &window, masks, output, boxes, false);
    ROLLED
    for (int i = 0; i < a->boxes; i++)
        add_box(a, &window, masks, output, boxes + 6 * i, true);
    int total = 0;
    UNROLL
    for (int w = 0; w < MASK_WORDS; w++)
        total += popcount(window.at[w]);
    if (total <= state)
        return state - total;
    /* A binary search, over the words and then over the bits of one. */
    UNROLL
    for (int level = 1; level <= 4; level++) {
        const int step = MASK_WORDS >> level;
        int below = 0;
        UNROLL
        for (int w = 0; w < MASK_WORDS / 2; w++)
            below += w < step ? popcount(window.at[w]) : 0;
        UNROLL
        for (int w = 0; w < MASK_WORDS / 2; w++) {
            const unsigned lower = window.at[w], upper = window.at[w + step];
            window.at[w] = w < step && below <= state ? upper : lower;
        }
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
INLINE void scan_ranks(const convi_rank_args *a, SLOT const entry *entries, LOCAL unsigned *masks,
                       GLOBAL const int *boxes, SLOT int *states, int outputs, int end,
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
                        GLOBAL const int *boxes, unsigned group, SLOT entry *entries,
                        LOCAL unsigned *masks)
{
    const int count = 1 << a->sort_bits, taps = (int)a->count;
    const int outputs = a->x.tile_outputs.value * a->y.tile_outputs.value * a->z.tile_outputs.value;
    LOCAL int *missing = (LOCAL int *)(masks + first_mask(a, 3) * MASK_STRIDE),
              *needed = missing + 1;
    SLOT int *states = (SLOT int *)(entries + count);
    const convi_rank_point corner = find_tile(a, group, 1);
    if (ITEM == 0)
        *missing = *needed = 0;
    load_entries(a, in, corner, entries, (LOCAL convi_index *)masks, missing);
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
        const word key = entries[swizzle(states[i] - FOUND)].part[0] >> (IS_WIDE ? 0 : 16);
        if (at.x < a->x.outputs && at.y < a->y.outputs && at.z < a->z.outputs)
            out[dot_point(at, a->out)] = finish(a, in, in, at, key);
    }
    SYNC(); /* Another tile may follow. */
}

#endif
