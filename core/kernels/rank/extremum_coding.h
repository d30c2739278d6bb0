/* Converts between samples and the keys of kernels/rank/extremum.h, and subtracts for a top-hat. */
#ifndef CONVI_KERNELS_EXTREMUM_CODING_H
#define CONVI_KERNELS_EXTREMUM_CODING_H

#include "kernels/rank/key_vec.h"

#define LOWEST_KEY keys_set(~(int64_t)KEY_MAX)

/* A convi_extremum_coding in registers. `missing` is as order() gives it. */
typedef struct coding {
    keyvec flip, missing;
} coding;

INLINE keyvec keys_if(keyvec mask, keyvec yes, keyvec no)
{
    return (mask & yes) | (~mask & no);
}

INLINE keyvec broadcast_sample(const convi_any_sample *sample)
{
    key bits;
    __builtin_memcpy(&bits, sample->bytes, sizeof bits);
    return keys_set(bits);
}

#ifdef INFINITY_BITS

#if KEY_BITS == 32
typedef float realvec __attribute__((vector_size(VEC_BYTES)));
typedef u32vec wrapping_keyvec;
#else
typedef double realvec __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t wrapping_keyvec __attribute__((vector_size(VEC_BYTES)));
#endif

/* Gives -infinity the lowest key. The NaNs below it wrap around, to join those above infinity. */
#define NAN_ROTATION (KEY_MAX - INFINITY_BITS + 1)

INLINE keyvec wrapping_sub(keyvec a, keyvec b)
{
    return (keyvec)((wrapping_keyvec)a - (wrapping_keyvec)b);
}

INLINE keyvec flip_of(const convi_extremum_coding *c)
{
    return c->is_minimum ? LOWEST_KEY : keys_set(0);
}

/* Negates the lanes of `a` in which `b` is negative. Where `b` is 0, `a` must be. */
INLINE keyvec apply_sign(keyvec a, keyvec b)
{
#if KEY_BITS == 32 && defined VEC_APPLIES_SIGNS
    return i32vec_apply_sign(a, b);
#else
    const keyvec sign = b >> (KEY_BITS - 1);
    return wrapping_sub(a ^ sign, sign);
#endif
}

/* From sign and magnitude to two's complement, in which -0 is 0. A minimum's are negated. */
INLINE keyvec order(coding c, keyvec samples)
{
    return apply_sign(samples & KEY_MAX, samples ^ c.flip);
}

INLINE keyvec encode(coding c, keyvec samples, bool skips_missing)
{
    samples = keys_keep(samples); /* Or gcc loads them twice. */
    const keyvec ordered = order(c, samples);
    const keyvec keys = wrapping_sub(ordered, keys_set(NAN_ROTATION - skips_missing));
    if (!skips_missing)
        return keys;
    return keys_if(((samples & KEY_MAX) > INFINITY_BITS) | (ordered == c.missing), LOWEST_KEY,
                   keys);
}

INLINE keyvec decode(coding c, keyvec keys, bool skips_missing)
{
    const keyvec negated = wrapping_sub(keys, keys_set(skips_missing - NAN_ROTATION));
    const keyvec ordered = apply_sign(negated, c.flip | 1);
    return apply_sign(ordered & KEY_MAX, ordered);
}

INLINE keyvec subtract(keyvec a, keyvec b, bool is_signed)
{
    (void)is_signed;
    return (keyvec)((realvec)a - (realvec)b + 0); /* The sum turns -0 into 0. */
}

INLINE keyvec is_nan(keyvec samples)
{
    return (samples & KEY_MAX) > INFINITY_BITS;
}

#else

/* Keys of 16 bits are signed, and those of 8 are not. */
INLINE keyvec flip_of(const convi_extremum_coding *c)
{
    return keys_set(-(int64_t)c->is_minimum ^ (c->is_signed ? 0 : ~(int64_t)KEY_MAX));
}

INLINE keyvec order(coding c, keyvec samples)
{
    return samples ^ c.flip;
}

/* The keys below the missing one move up by 1, which frees the lowest. */
INLINE keyvec encode(coding c, keyvec samples, bool skips_missing)
{
    const keyvec keys = order(c, samples);
    return skips_missing
               ? keys_if_equal(keys, c.missing, LOWEST_KEY, keys - (keyvec)(keys < c.missing))
               : keys;
}

INLINE keyvec decode(coding c, keyvec keys, bool skips_missing)
{
    return order(c, skips_missing ? keys_if((keyvec)(keys > c.missing), keys,
                                            keys_max(keys, LOWEST_KEY + 1) - 1)
                                  : keys);
}

/* Returns a - b, saturated. */
INLINE keyvec subtract(keyvec a, keyvec b, bool is_signed)
{
#if KEY_BITS == 16
    if (!is_signed)
        return (keyvec)(u16vec_max((u16vec)a, (u16vec)b) - (u16vec)b);
    const keyvec zero = {0};
    return keys_min(keys_max(a, keys_max(b, zero) + LOWEST_KEY), keys_min(b, zero) + KEY_MAX) - b;
#else
    (void)is_signed;
    return keys_max(a, b) - b;
#endif
}

INLINE keyvec is_nan(keyvec samples)
{
    (void)samples;
    return (keyvec){0};
}

#endif

INLINE coding coding_of(const convi_extremum_coding *given)
{
    coding c = {flip_of(given)};
    c.missing = order(c, broadcast_sample(&given->missing));
    return c;
}

#endif
