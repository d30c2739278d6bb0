/* Converts between samples and the median's keys, for the KEY_BITS that the including file defines.
 */
#ifndef CONVI_KERNELS_KEYS_H
#define CONVI_KERNELS_KEYS_H

#include "kernels/rank/key_vec.h"
#include "kernels/rank/median_isa.h"

INLINE keyvec keys_if_missing(keyvec keys, keyvec yes, keyvec no)
{
    return keys_if_equal(keys, keys_set(KEY_MAX), yes, no);
}

INLINE bool any_lane(keyvec mask)
{
    return u16vec_bits_at_most((u16vec){0} + 1, (u16vec)mask) != 0;
}

/* A convi_key_coding in registers. */
typedef struct coding {
    keyvec flip, missing, marker;
} coding;

INLINE coding coding_of(const convi_key_coding *c)
{
    return (coding){keys_set(c->flip), keys_set(c->missing), keys_set(c->marker)};
}

#ifdef INFINITY_BITS

/* Converts between sign and magnitude and two's complement, either way. */
INLINE keyvec reorder(coding c, keyvec bits)
{
    (void)c;
    const keyvec sign = bits >> (KEY_BITS - 1);
    return (bits ^ (sign & KEY_MAX)) - sign;
}

INLINE keyvec set_missing_apart(coding c, keyvec keys)
{
    const keyvec is_missing =
        (keys > INFINITY_BITS) | (keys < -INFINITY_BITS) | (keys == c.missing);
    return (is_missing & KEY_MAX) | (~is_missing & keys);
}

INLINE keyvec put_missing_back(coding c, keyvec keys)
{
    (void)c;
    return keys;
}

#else

INLINE keyvec reorder(coding c, keyvec bits)
{
    return KEY_BITS == 8 ? bits : bits ^ c.flip;
}

INLINE keyvec set_missing_apart(coding c, keyvec keys)
{
    return keys_if_equal(keys, c.missing, keys_set(KEY_MAX), keys + (keyvec)(keys > c.missing));
}

INLINE keyvec put_missing_back(coding c, keyvec keys)
{
    return keys - (keyvec)((keys >= c.missing) & (keys != KEY_MAX));
}

#endif

INLINE keyvec samples_of(coding c, keyvec keys, bool has_missing)
{
    return has_missing ? keys_if_missing(keys, c.marker, reorder(c, put_missing_back(c, keys)))
                       : reorder(c, keys);
}

/* Converts `bytes` of samples, and returns the largest magnitude in each lane. */
INLINE keyvec encode_as(coding c, const char *from, ptrdiff_t bytes, char *to, bool has_missing)
{
    const bool is_short = bytes < VEC_BYTES;
    const keyvec last =
        is_short ? (keyvec)bytes_load_part(from, (int)bytes) : keys_load(from + bytes - VEC_BYTES);
    keyvec largest = last & KEY_MAX;
    for (ptrdiff_t i = 0; i < bytes - VEC_BYTES; i += VEC_BYTES) {
        const keyvec samples = keys_load(from + i), keys = reorder(c, samples);
        largest = keys_max(largest, samples & KEY_MAX);
        keys_store(to + i, has_missing ? set_missing_apart(c, keys) : keys);
    }
    const keyvec keys = has_missing ? set_missing_apart(c, reorder(c, last)) : reorder(c, last);
    if (is_short)
        bytes_store_part(to, (u8vec)keys, (int)bytes);
    else
        keys_store(to + bytes - VEC_BYTES, keys);
    return largest;
}

static bool encode(const convi_key_coding *how, const void *samples, ptrdiff_t bytes, void *keys)
{
    const coding c = coding_of(how);
    if (!how->skips_missing) {
        const keyvec largest = encode_as(c, samples, bytes, keys, false);
#ifdef INFINITY_BITS
        if (!any_lane(largest > INFINITY_BITS))
            return false;
#else
        (void)largest;
        return false;
#endif
    }
    encode_as(c, samples, bytes, keys, true);
    return true;
}

static void decode(const convi_median_tile *t)
{
    const coding c = coding_of(t->coding);
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        const char *anchors = t->keys + y * t->depth * t->line_bytes + t->anchor_bytes;
        char *row = t->out + y * t->out_stride_bytes;
        for (ptrdiff_t i = 0; i < t->row_bytes; i += VEC_BYTES) {
            keyvec samples = samples_of(c, keys_load(row + i), t->has_missing);
            if (t->coding->skips_missing)
                samples = keys_if_missing(keys_load(anchors + i), c.marker, samples);
            keys_store(row + i, samples);
        }
    }
}

#endif
