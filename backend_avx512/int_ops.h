/* Integer operations for AVX-512. backend_scalar/int_ops.h has their contracts. */
#ifndef CONVI_INT_OPS_H
#define CONVI_INT_OPS_H

#include "backend_avx2/int_ops.h"

INLINE __mmask64 first_bytes(int count)
{
    return count < VEC_BYTES ? ((__mmask64)1 << count) - 1 : ~(__mmask64)0;
}

INLINE u8vec bytes_load_part(const void *from, int count)
{
    return (u8vec)_mm512_maskz_loadu_epi8(first_bytes(count), from);
}

INLINE void bytes_store_part(void *to, u8vec bytes, int count)
{
    _mm512_mask_storeu_epi8(to, first_bytes(count), (ivec)bytes);
}

INLINE i64vec i64vec_min(i64vec a, i64vec b)
{
    return (i64vec)_mm512_min_epi64((ivec)a, (ivec)b);
}

INLINE i64vec i64vec_max(i64vec a, i64vec b)
{
    return (i64vec)_mm512_max_epi64((ivec)a, (ivec)b);
}

INLINE uint32_t u16vec_bits_at_most(u16vec a, u16vec b)
{
    return _mm512_cmple_epu16_mask((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_load_u8(const uint8_t *from)
{
    return (u16vec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)from));
}

INLINE i32vec i32vec_load_u8(const uint8_t *from)
{
    return (i32vec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE i32vec i32vec_load_u16(const uint16_t *from)
{
    return (i32vec)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from));
}

INLINE i32vec i32vec_load_i16(const int16_t *from)
{
    return (i32vec)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i_u *)from));
}

INLINE i32vec i32vec_permute(i32vec a, i32vec lanes)
{
    const __mmask16 kept = _mm512_cmpge_epi32_mask((ivec)lanes, _mm512_setzero_si512());
    return (i32vec)_mm512_maskz_permutexvar_epi32(kept, (ivec)lanes, (ivec)a);
}

INLINE u8vec halves_in_order(u8vec first, u8vec second, int index)
{
    const ivec order = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11) + 4LL * index;
    return (u8vec)_mm512_permutex2var_epi64((ivec)first, order, (ivec)second);
}

INLINE u8vec narrowed_in_order(u8vec narrowed)
{
    return (u8vec)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                           (ivec)narrowed);
}

INLINE u8vec u8vec_decrement_if_clear(u8vec a, u8vec bit)
{
    const __mmask64 is_clear = _mm512_testn_epi8_mask((ivec)a, (ivec)bit);
    return (u8vec)_mm512_mask_sub_epi8((ivec)a, is_clear, (ivec)a, _mm512_set1_epi8(1));
}

INLINE u16vec u16vec_decrement_if_clear(u16vec a, u16vec bit)
{
    const __mmask32 is_clear = _mm512_testn_epi16_mask((ivec)a, (ivec)bit);
    return (u16vec)_mm512_mask_sub_epi16((ivec)a, is_clear, (ivec)a, _mm512_set1_epi16(1));
}

INLINE u32vec u32vec_decrement_if_set(u32vec a, u32vec bit)
{
    const __mmask16 is_set = _mm512_test_epi32_mask((ivec)a, (ivec)bit);
    return (u32vec)_mm512_mask_sub_epi32((ivec)a, is_set, (ivec)a, _mm512_set1_epi32(1));
}

INLINE u8vec u8vec_shuffle_blocks(u8vec a, u8block indices)
{
    return (u8vec)_mm512_shuffle_epi8((ivec)a, _mm512_broadcast_i32x4((__m128i)indices));
}

INLINE u8vec bytes_load_blocks(const char *from, const int32_t *offsets)
{
    vec a = _mm512_castps128_ps512((__m128)_mm_loadu_si128((const __m128i_u *)(from + offsets[0])));
    a = _mm512_insertf32x4(a, (__m128)_mm_loadu_si128((const __m128i_u *)(from + offsets[1])), 1);
    a = _mm512_insertf32x4(a, (__m128)_mm_loadu_si128((const __m128i_u *)(from + offsets[2])), 2);
    a = _mm512_insertf32x4(a, (__m128)_mm_loadu_si128((const __m128i_u *)(from + offsets[3])), 3);
    return (u8vec)a;
}

INLINE u8vec bytes_load_twelves(const void *from)
{
    const ivec order = _mm512_setr_epi32(0, 1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11);
    return (u8vec)_mm512_permutexvar_epi32(order, (ivec)bytes_load_part(from, 48));
}

INLINE void bytes_store_twelves(void *to, u8vec bytes)
{
    const ivec order = _mm512_setr_epi32(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    bytes_store_part(to, (u8vec)_mm512_permutexvar_epi32(order, (ivec)bytes), 48);
}

#endif
