/* The operations of kernels/int_vec.h that have no C operator. This file states their contracts. */
#ifndef CONVI_INT_OPS_H
#define CONVI_INT_OPS_H

/* Each lane of `mask` is all ones or all zeros. */
#define BLEND(type, mask, yes, no) (((type)(mask) & (yes)) | (~(type)(mask) & (no)))

INLINE u8vec u8vec_min(u8vec a, u8vec b)
{
    return BLEND(u8vec, a < b, a, b);
}

INLINE u8vec u8vec_max(u8vec a, u8vec b)
{
    return BLEND(u8vec, a > b, a, b);
}

INLINE u16vec u16vec_min(u16vec a, u16vec b)
{
    return BLEND(u16vec, a < b, a, b);
}

INLINE u16vec u16vec_max(u16vec a, u16vec b)
{
    return BLEND(u16vec, a > b, a, b);
}

INLINE i16vec i16vec_min(i16vec a, i16vec b)
{
    return BLEND(i16vec, a < b, a, b);
}

INLINE i16vec i16vec_max(i16vec a, i16vec b)
{
    return BLEND(i16vec, a > b, a, b);
}

INLINE i32vec i32vec_min(i32vec a, i32vec b)
{
    return BLEND(i32vec, a < b, a, b);
}

INLINE i32vec i32vec_max(i32vec a, i32vec b)
{
    return BLEND(i32vec, a > b, a, b);
}

INLINE i64vec i64vec_min(i64vec a, i64vec b)
{
    return BLEND(i64vec, a < b, a, b);
}

INLINE i64vec i64vec_max(i64vec a, i64vec b)
{
    return BLEND(i64vec, a > b, a, b);
}

/* Bit i of the result is whether a[i] <= b[i]. */
INLINE uint32_t u16vec_bits_at_most(u16vec a, u16vec b)
{
    uint32_t bits = 0;
    UNROLLED_FOR (int i = 0; i < VEC_BYTES / 2; i++)
        bits |= (uint32_t)(a[i] <= b[i]) << i;
    return bits;
}

/* Loads one byte into each lane. */
INLINE u16vec u16vec_load_u8(const uint8_t *from)
{
    typedef uint8_t half __attribute__((vector_size(VEC_BYTES / 2)));
    half bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, u16vec);
}

/* These load one sample into each lane. */
INLINE i32vec i32vec_load_u8(const uint8_t *from)
{
    return (i32vec){from[0], from[1], from[2], from[3]};
}

INLINE i32vec i32vec_load_u16(const uint16_t *from)
{
    return (i32vec){from[0], from[1], from[2], from[3]};
}

INLINE i32vec i32vec_load_i16(const int16_t *from)
{
    return (i32vec){from[0], from[1], from[2], from[3]};
}

/* Lane i of the result is a[lanes[i]], or 0 where that index is from -16 to -1. */
INLINE i32vec i32vec_permute(i32vec a, i32vec lanes)
{
    i32vec result = {0};
    UNROLLED_FOR (int i = 0; i < VEC_BYTES / 4; i++)
        result[i] = lanes[i] < 0 ? 0 : a[lanes[i]];
    return result;
}

#endif
