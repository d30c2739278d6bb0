/* Vectors of the integer keys that rank filters compare, for the KEY_BITS of the including file. */
#ifndef CONVI_KERNELS_KEY_VEC_H
#define CONVI_KERNELS_KEY_VEC_H

#include "kernels/int_vec.h"

#if KEY_BITS == 8
typedef uint8_t key;
#define KEY_MAX UINT8_MAX
#define KEY_OP(name) u8vec_##name
#elif KEY_BITS == 16
typedef int16_t key;
#define KEY_MAX INT16_MAX
#define KEY_OP(name) i16vec_##name
#elif KEY_BITS == 32
typedef int32_t key;
#define KEY_MAX INT32_MAX
#define KEY_OP(name) i32vec_##name
#define INFINITY_BITS 0x7f800000
#else
typedef int64_t key;
#define KEY_MAX INT64_MAX
#define KEY_OP(name) i64vec_##name
#define INFINITY_BITS 0x7ff0000000000000
#endif

typedef key keyvec __attribute__((vector_size(VEC_BYTES)));
#define keys_min KEY_OP(min)
#define keys_max KEY_OP(max)

INLINE keyvec keys_load(const char *from)
{
    return (keyvec)bytes_load(from);
}

INLINE void keys_store(char *to, keyvec keys)
{
    bytes_store(to, (u8vec)keys);
}

/* The scalar back end's `vec` is no vector of bytes. */
#if LANES > 1
#define keys_stream(to, keys) vec_stream((float *)(to), (vec)(keys))
#define keys_keep(keys) ((keyvec)vec_keep((vec)(keys)))
#else
#define keys_stream keys_store
#define keys_keep(keys) (keys)
#endif

INLINE keyvec keys_set(int64_t value)
{
    return (keyvec){0} + (key)value;
}

/* Returns a == b ? yes : no, in each lane. */
INLINE keyvec keys_if_equal(keyvec a, keyvec b, keyvec yes, keyvec no)
{
    const keyvec is_equal = (keyvec)(a == b);
    return (is_equal & yes) | (~is_equal & no);
}

#endif
