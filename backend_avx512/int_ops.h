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

#endif
