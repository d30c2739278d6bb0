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

/*
 * Widening makes two halves of a vector, and narrowing joins them. Both work within blocks of 16
 * bytes, as x86's unpack and pack do: half 0 has the first lanes of each block.
 */

/* a + b. */
INLINE void u8vec_add_widening(i16vec sums[2], u8vec a, u8vec b)
{
    sums[0] = sums[1] = (i16vec){0};
    for (int i = 0; i < VEC_BYTES; i++)
        sums[i / 8][i % 8] = (int16_t)(a[i] + b[i]);
}

INLINE void u8vec_widen(i16vec halves[2], u8vec a)
{
    u8vec_add_widening(halves, a, (u8vec){0});
}

/*
 * These two add a * weights[0] + b * weights[1] to the sums, which wrap. `weights` repeats that
 * pair. For bytes, each weight must be below 128 in magnitude, and both together at most 128.
 */
INLINE void u8vec_add_products(i16vec sums[2], u8vec a, u8vec b, i16vec weights)
{
    i16vec x[2], y[2];
    u8vec_widen(x, a);
    u8vec_widen(y, b);
    for (int h = 0; h < 2; h++)
        sums[h] = (i16vec)((u16vec)sums[h] + (u16vec)(x[h] * weights[0] + y[h] * weights[1]));
}

INLINE void i16vec_add_products(i32vec sums[2], i16vec a, i16vec b, i16vec weights)
{
    u32vec products[2] = {{0}, {0}};
    for (int i = 0; i < VEC_BYTES / 2; i++)
        products[i / 4][i % 4] = (uint32_t)(a[i] * weights[0]) + (uint32_t)(b[i] * weights[1]);
    for (int h = 0; h < 2; h++)
        sums[h] = (i32vec)((u32vec)sums[h] + products[h]);
}

/* These three saturate. */
INLINE u8vec i16vec_narrow_to_u8(i16vec first, i16vec second)
{
    const i16vec low = {0}, high = low + UINT8_MAX;
    const i16vec halves[2] = {i16vec_min(i16vec_max(first, low), high),
                              i16vec_min(i16vec_max(second, low), high)};
    u8vec narrow;
    for (int i = 0; i < VEC_BYTES; i++)
        narrow[i] = (uint8_t)halves[i / 8][i % 8];
    return narrow;
}

INLINE u16vec narrow_between(i32vec first, i32vec second, int32_t min, int32_t max)
{
    const i32vec low = (i32vec){0} + min, high = (i32vec){0} + max;
    const i32vec halves[2] = {i32vec_min(i32vec_max(first, low), high),
                              i32vec_min(i32vec_max(second, low), high)};
    u16vec narrow;
    for (int i = 0; i < VEC_BYTES / 2; i++)
        narrow[i] = (uint16_t)halves[i / 4][i % 4];
    return narrow;
}

INLINE u16vec i32vec_narrow_to_u16(i32vec first, i32vec second)
{
    return narrow_between(first, second, 0, UINT16_MAX);
}

INLINE i16vec i32vec_narrow_to_i16(i32vec first, i32vec second)
{
    return (i16vec)narrow_between(first, second, INT16_MIN, INT16_MAX);
}

/* Returns vector 0 or 1 of the lanes of two halves, in the order that they had before widening. */
INLINE u8vec halves_in_order(u8vec first, u8vec second, int index)
{
    return index == 0 ? first : second;
}

/* Puts in order a vector that was narrowed from two consecutive vectors, and not from halves. */
INLINE u8vec narrowed_in_order(u8vec narrowed)
{
    return narrowed;
}

/* (a * b) >> 16. `b` must be positive. */
INLINE i16vec i16vec_multiply_high(i16vec a, i16vec b)
{
    for (int i = 0; i < VEC_BYTES / 2; i++)
        a[i] = (int16_t)(a[i] * b[i] >> 16);
    return a;
}

/* a * b / 2^15, with halves rounded up. `b` must be positive. */
INLINE i16vec i16vec_multiply_q15(i16vec a, i16vec b)
{
    for (int i = 0; i < VEC_BYTES / 2; i++)
        a[i] = (int16_t)((a[i] * b[i] + (1 << 14)) >> 15);
    return a;
}

/* These subtract 1 where one bit of `a` is clear, and where it is set. */
INLINE u8vec u8vec_decrement_if_clear(u8vec a, u8vec bit)
{
    return a + (u8vec)((a & bit) == 0);
}

INLINE u16vec u16vec_decrement_if_clear(u16vec a, u16vec bit)
{
    return a + (u16vec)((a & bit) == 0);
}

INLINE u32vec u32vec_decrement_if_set(u32vec a, u32vec bit)
{
    return a + (u32vec)((a & bit) != 0);
}

/* (a + b + 1) / 2. */
INLINE u8vec u8vec_average(u8vec a, u8vec b)
{
    return (a | b) - ((a ^ b) >> 1);
}

INLINE u16vec u16vec_average(u16vec a, u16vec b)
{
    return (a | b) - ((a ^ b) >> 1);
}

/* a[2 * i] + a[2 * i + 1]. */
INLINE i16vec u8vec_add_adjacent(u8vec a)
{
    return (i16vec)(((u16vec)a & UINT8_MAX) + ((u16vec)a >> 8));
}

INLINE i32vec i16vec_add_adjacent(i16vec a)
{
    return ((i32vec)((u32vec)a << 16) >> 16) + ((i32vec)a >> 16);
}

/* The same for the products of a and b, whose sums must fit. */
INLINE i32vec i16vec_add_adjacent_products(i16vec a, i16vec b)
{
    i32vec sums = {0};
    for (int i = 0; i < VEC_BYTES / 2; i++)
        sums[i / 2] += a[i] * b[i];
    return sums;
}

/* block[indices[i]]. Each index must be below 16, or be 128, which gives 0. */
INLINE u8block u8block_shuffle(u8block block, u8block indices)
{
    u8block shuffled;
    for (int i = 0; i < BLOCK_BYTES; i++)
        shuffled[i] = indices[i] < BLOCK_BYTES ? block[indices[i]] : 0;
    return shuffled;
}

/* The same within each block of a vector. */
INLINE u8vec u8vec_shuffle_blocks(u8vec a, u8block indices)
{
    return u8block_shuffle(a, indices);
}

/* The same, where each block has its own indices. */
INLINE u8vec u8vec_shuffle_each_block(u8vec a, u8vec indices)
{
    return u8block_shuffle(a, indices);
}

/* Loads block i from from[offsets[i]] on. */
INLINE u8vec bytes_load_blocks(const char *from, const int32_t *offsets)
{
    return bytes_load(from + offsets[0]);
}

/* These move VEC_BYTES * 3 / 4 contiguous bytes to and from the first 12 bytes of each block. */
INLINE u8vec bytes_load_twelves(const void *from)
{
    u8vec bytes = {0};
    __builtin_memcpy(&bytes, from, 12);
    return bytes;
}

INLINE void bytes_store_twelves(void *to, u8vec bytes)
{
    __builtin_memcpy(to, &bytes, 12);
}

#endif
