/*
 * A least-significant-digit radix sort of a tile's keys. An item has a place in its low half, and
 * in its high half the leading bits of the key's distance from the smallest. So a narrow range of
 * keys needs few passes. Where keys have more bits than that, runs of ties are sorted again.
 */
#include "cpu/rank/radix_sort.h"

#include "base/arith.h"
#include "kernels/unroll.h"

enum { PLACE_BITS = 32, MAX_DIGIT_BITS = 11, MAX_PASSES = 3, MAX_INSERTION_SORT = 24 };

INLINE int64_t key_at(const char *at, ptrdiff_t bytes)
{
    return bytes == 1   ? *(const uint8_t *)at
           : bytes == 2 ? *(const int16_t *)at
           : bytes == 4 ? *(const int32_t *)at
                        : *(const int64_t *)at;
}

static int64_t wide_key_of(const convi_median_tile *t, uint64_t item)
{
    const ptrdiff_t line = (uint16_t)(item >> 16), column = (uint16_t)item;
    return key_at(t->keys + line * t->line_bytes + column * sizeof(int64_t), sizeof(int64_t));
}

typedef struct range {
    int64_t min, max;
} range;

INLINE void widen(range *r, int64_t key)
{
    r->min = key < r->min ? key : r->min;
    r->max = key > r->max ? key : r->max;
}

/* Lists the places and keys that are not missing, and returns their number. */
INLINE ptrdiff_t list_keys(const convi_median_tile *t, ptrdiff_t bytes, ptrdiff_t lines,
                           ptrdiff_t width, convi_sort_memory m, range *keys)
{
    const int64_t largest = bytes == 1 ? UINT8_MAX : INT64_MAX >> (64 - 8 * bytes);
    const int64_t missing = t->has_missing ? largest : INT64_MIN;
    range r = {INT64_MAX, INT64_MIN};
    ptrdiff_t count = 0;
    for (ptrdiff_t y = 0; y < lines; y++) {
        const char *line = t->keys + y * t->line_bytes;
        for (ptrdiff_t x = 0; x < width; x++) {
            const int64_t key = key_at(line + x * bytes, bytes);
            m.items[count] = (uint64_t)y << 16 | (uint64_t)x;
            m.spare[count] = (uint64_t)key;
            count += key != missing;
            r.min = key < r.min ? key : r.min;
            r.max = key > r.max && key != missing ? key : r.max;
        }
    }
    *keys = r;
    return count;
}

/* Puts the keys, which are in `spare`, into the items, and counts each digit of each pass. */
INLINE void count_digits(convi_sort_memory m, ptrdiff_t count, int64_t min, int shift, int passes,
                         int digit_bits)
{
    const uint32_t mask = (1u << digit_bits) - 1;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint64_t prefix = (m.spare[i] - (uint64_t)min) >> shift;
        m.items[i] = prefix << PLACE_BITS | (uint32_t)m.items[i];
        UNROLLED_FOR (int pass = 0; pass < passes; pass++)
            m.counters[(pass << digit_bits) + (prefix >> pass * digit_bits & mask)]++;
    }
}

static void distribute(const uint64_t *from, uint64_t *to, ptrdiff_t count, uint32_t *counters,
                       int shift, int digit_bits)
{
    const uint32_t mask = (1u << digit_bits) - 1;
    for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
        const uint32_t size = counters[digit];
        counters[digit] = start;
        start += size;
    }
    for (ptrdiff_t i = 0; i < count; i++)
        to[counters[from[i] >> shift & mask]++] = from[i];
}

static void insertion_sort(convi_sort_memory m, ptrdiff_t count)
{
    for (ptrdiff_t i = 1; i < count; i++) {
        const uint64_t item = m.items[i], key = m.spare[i];
        ptrdiff_t j = i;
        for (; j > 0 && (int64_t)m.spare[j - 1] > (int64_t)key; j--) {
            m.items[j] = m.items[j - 1];
            m.spare[j] = m.spare[j - 1];
        }
        m.items[j] = item;
        m.spare[j] = key;
    }
}

static uint64_t *sort_items(const convi_median_tile *t, convi_sort_memory m, ptrdiff_t count,
                            range keys);

/* Sorts each run of items with equal prefixes by their whole keys. */
static void sort_ties(const convi_median_tile *t, convi_sort_memory m, ptrdiff_t count)
{
    for (ptrdiff_t length; count > 1; count -= length, m.items += length) {
        length = 1;
        while (length < count && (m.items[length] ^ m.items[0]) >> PLACE_BITS == 0)
            length++;
        if (length == 1)
            continue;
        range keys = {INT64_MAX, INT64_MIN};
        for (ptrdiff_t i = 0; i < length; i++) {
            m.spare[i] = (uint64_t)wide_key_of(t, m.items[i]);
            widen(&keys, (int64_t)m.spare[i]);
        }
        if (sort_items(t, m, length, keys) != m.items)
            memcpy(m.items, m.spare, (size_t)length * sizeof *m.items);
    }
}

/* Takes the keys in `spare`, and returns whichever array has the sorted items. */
static uint64_t *sort_items(const convi_median_tile *t, convi_sort_memory m, ptrdiff_t count,
                            range keys)
{
    if (keys.min >= keys.max)
        return m.items;
    if (count <= MAX_INSERTION_SORT) {
        insertion_sort(m, count);
        return m.items;
    }
    const int all_bits = 64 - __builtin_clzll((uint64_t)keys.max - (uint64_t)keys.min);
    const int bits = (int)convi_min(all_bits, PLACE_BITS), shift = all_bits - bits;
    const int passes = (int)convi_div_up(bits, MAX_DIGIT_BITS);
    const int digit_bits = (int)convi_div_up(bits, passes);
    memset(m.counters, 0, (size_t)(passes << digit_bits) * sizeof *m.counters);
    if (passes == 1)
        count_digits(m, count, keys.min, shift, 1, digit_bits);
    else if (passes == 2)
        count_digits(m, count, keys.min, shift, 2, digit_bits);
    else
        count_digits(m, count, keys.min, shift, MAX_PASSES, digit_bits);
    for (int pass = 0; pass < passes; pass++) {
        distribute(m.items, m.spare, count, m.counters + (pass << digit_bits),
                   PLACE_BITS + pass * digit_bits, digit_bits);
        m = (convi_sort_memory){m.spare, m.items, m.counters};
    }
    if (shift > 0)
        sort_ties(t, m, count);
    return m.items;
}

const uint64_t *convi_sort_keys(const convi_median_tile *t, ptrdiff_t lines, ptrdiff_t width,
                                const convi_sort_memory *m, ptrdiff_t *count)
{
    range keys;
    const ptrdiff_t bytes = t->pixel_bytes;
    *count = bytes == 1   ? list_keys(t, 1, lines, width, *m, &keys)
             : bytes == 2 ? list_keys(t, 2, lines, width, *m, &keys)
             : bytes == 4 ? list_keys(t, 4, lines, width, *m, &keys)
                          : list_keys(t, 8, lines, width, *m, &keys);
    return sort_items(t, *m, *count, keys);
}
