/* Rounds and stores the sums of the integer microkernels. */
#ifndef CONVI_KERNELS_FILTER_INTEGER_EPILOGUE_H
#define CONVI_KERNELS_FILTER_INTEGER_EPILOGUE_H

#include "kernels/int_vec.h"

typedef float floats __attribute__((vector_size(VEC_BYTES)));

/* A convi_integer_epilogue, broadcast to lanes of 16 or 32 bits. */
typedef struct epilogue {
    conv_type type;
    convi_rounding rounding;
    bool clamps, streams;
    u32vec offset, bit, shift, multiplier, min, max;
    floats scale, divisor;
} epilogue;

INLINE u32vec broadcast(bool is_narrow, int32_t value)
{
    return is_narrow ? (u32vec)((u16vec){0} + (uint16_t)value) : (u32vec){0} + (uint32_t)value;
}

/* 16-bit lanes shift by a rounding multiplication. */
INLINE epilogue epilogue_of(bool is_narrow, const convi_integer_epilogue *e, bool streams)
{
    return (epilogue){e->type,
                      e->rounding,
                      e->clamps,
                      streams,
                      broadcast(is_narrow, e->offset),
                      broadcast(is_narrow, 1 << e->shift),
                      broadcast(is_narrow, is_narrow ? (1 << 15) >> e->shift : e->shift),
                      broadcast(is_narrow, e->multiplier),
                      broadcast(is_narrow, e->min),
                      broadcast(is_narrow, e->max),
                      e->scale - (floats){0},
                      e->divisor - (floats){0}};
}

/* Rounds values below 2^22 to even, by adding a number that leaves no bits for a fraction. */
INLINE i32vec round_floats(floats values)
{
    const floats magic = 0x1.8p23f - (floats){0};
    return (i32vec)((u32vec)(values + magic) - (u32vec)magic);
}

INLINE i16vec shift_to_even(i16vec sum, u16vec bit, i16vec inverse)
{
    return i16vec_multiply_q15((i16vec)u16vec_decrement_if_clear((u16vec)sum, bit), inverse);
}

INLINE i32vec shift_wide_to_even(i32vec sum_and_half, u32vec bit, i32vec shift)
{
    return (i32vec)u32vec_decrement_if_set((u32vec)sum_and_half, bit) >> shift;
}

INLINE void store_output(const epilogue *e, char *to, u8vec samples)
{
    if (VEC_BYTES == CONVI_CACHE_LINE && __builtin_expect(e->streams, 0))
        vec_stream((float *)to, (vec)samples);
    else
        bytes_store(to, samples);
}

/* Stores the two halves of a widened vector, in order. */
INLINE void store_halves(const epilogue *e, char *to, u8vec first, u8vec second)
{
    store_output(e, to, halves_in_order(first, second, 0));
    store_output(e, to + VEC_BYTES, halves_in_order(first, second, 1));
}

INLINE void store_floats(const epilogue *e, const i32vec sums[2], char *to)
{
    store_halves(e, to, (u8vec)(__builtin_convertvector(sums[0], floats) * e->scale),
                 (u8vec)(__builtin_convertvector(sums[1], floats) * e->scale));
}

/* Finishes a group of 16-bit sums. For u16, the clamp must remove negative results. */
INLINE void finish_narrow(const epilogue *e, i16vec first, i16vec second, char *to)
{
    i16vec sums[2] = {first, second};
    if (e->rounding == CONVI_ROUND_EVEN)
        UNROLLED_FOR (int h = 0; h < 2; h++)
            sums[h] = shift_to_even(sums[h], (u16vec)e->bit, (i16vec)e->shift);
    else if (e->rounding == CONVI_ROUND_ODD)
        UNROLLED_FOR (int h = 0; h < 2; h++)
            sums[h] = i16vec_multiply_q15(i16vec_multiply_high(sums[h], (i16vec)e->multiplier),
                                          (i16vec)e->shift);
    if (__builtin_expect(e->clamps, 0))
        UNROLLED_FOR (int h = 0; h < 2; h++)
            sums[h] = i16vec_min(i16vec_max(sums[h], (i16vec)e->min), (i16vec)e->max);

    if (e->type == CONV_U8) {
        store_output(e, to, i16vec_narrow_to_u8(sums[0], sums[1]));
    } else if (e->type != CONV_F32) {
        store_halves(e, to, (u8vec)sums[0], (u8vec)sums[1]);
    } else {
        UNROLLED_FOR (int h = 0; h < 2; h++) {
            const i16vec ordered = (i16vec)halves_in_order((u8vec)sums[0], (u8vec)sums[1], h);
            i32vec wide[2] = {{0}, {0}};
            i16vec_add_products(wide, ordered, (i16vec){0}, (i16vec){0} + 1);
            store_floats(e, wide, to + 2 * h * VEC_BYTES);
        }
    }
}

/* Rounds and clamps `count` vectors of 32-bit sums. */
INLINE void round_wide(const epilogue *e, i32vec *sums, int count)
{
    if (e->rounding == CONVI_ROUND_DOWN)
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] >>= (i32vec)e->shift;
    else if (e->rounding == CONVI_ROUND_EVEN)
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] = shift_wide_to_even(sums[i], e->bit, (i32vec)e->shift);
    else if (e->rounding == CONVI_ROUND_ODD)
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] = round_floats(__builtin_convertvector(sums[i], floats) * e->scale);
    else if (e->rounding == CONVI_ROUND_DIVIDE)
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] = round_floats(__builtin_convertvector(sums[i], floats) / e->divisor);
    if (__builtin_expect(e->clamps, 0))
        UNROLLED_FOR (int i = 0; i < count; i++)
            sums[i] = i32vec_min(i32vec_max(sums[i], (i32vec)e->min), (i32vec)e->max);
}

INLINE u8vec narrow_to_words(conv_type type, const i32vec sums[2])
{
    return type == CONV_U16 ? (u8vec)i32vec_narrow_to_u16(sums[0], sums[1])
                            : (u8vec)i32vec_narrow_to_i16(sums[0], sums[1]);
}

/* Finishes the 32-bit sums of a group of bytes. */
INLINE void finish_bytes(const epilogue *e, i32vec sums[4], char *to)
{
    round_wide(e, sums, 4);
    if (__builtin_expect(e->type == CONV_U8, 1))
        store_output(e, to,
                     i16vec_narrow_to_u8(i32vec_narrow_to_i16(sums[0], sums[1]),
                                         i32vec_narrow_to_i16(sums[2], sums[3])));
    else
        store_halves(e, to, narrow_to_words(e->type, sums), narrow_to_words(e->type, sums + 2));
}

/* Finishes the 32-bit sums of a group of 16-bit samples. */
INLINE void finish_words(const epilogue *e, i32vec sums[2], char *to)
{
    if (e->type == CONV_F32) {
        store_floats(e, sums, to);
        return;
    }
    round_wide(e, sums, 2);
    store_output(e, to, narrow_to_words(e->type, sums));
}

/* Repeats a pair of weights through a vector. */
INLINE i16vec weight_pair(const int16_t weights[2])
{
    int32_t both;
    __builtin_memcpy(&both, weights, sizeof both);
    return (i16vec)((i32vec){0} + both);
}

/* Prefetches ahead of one vector of input, and of `out_bytes` of output. */
INLINE void prefetch_tile(const convi_integer_tile *tile, const char *in, const char *out,
                          ptrdiff_t out_bytes)
{
    if (tile->in_ahead_bytes != 0)
        prefetch_far((uintptr_t)in + (uintptr_t)tile->in_ahead_bytes);
    if (tile->out_ahead_bytes == 0)
        return;
    const uintptr_t ahead = (uintptr_t)out + (uintptr_t)tile->out_ahead_bytes;
    prefetch_far(ahead);
    if (out_bytes > CONVI_CACHE_LINE)
        prefetch_far(ahead + CONVI_CACHE_LINE);
}

#endif
