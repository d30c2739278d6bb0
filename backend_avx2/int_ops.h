/* Integer operations for AVX2, and for AVX-512 too. backend_scalar/int_ops.h has their contracts.
 */
#ifndef CONVI_X86_INT_OPS_H
#define CONVI_X86_INT_OPS_H

INLINE u8vec u8vec_min(u8vec a, u8vec b)
{
    return (u8vec)MM(min_epu8)((ivec)a, (ivec)b);
}

INLINE u8vec u8vec_max(u8vec a, u8vec b)
{
    return (u8vec)MM(max_epu8)((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_min(u16vec a, u16vec b)
{
    return (u16vec)MM(min_epu16)((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_max(u16vec a, u16vec b)
{
    return (u16vec)MM(max_epu16)((ivec)a, (ivec)b);
}

INLINE i16vec i16vec_min(i16vec a, i16vec b)
{
    return (i16vec)MM(min_epi16)((ivec)a, (ivec)b);
}

INLINE i16vec i16vec_max(i16vec a, i16vec b)
{
    return (i16vec)MM(max_epi16)((ivec)a, (ivec)b);
}

INLINE i32vec i32vec_min(i32vec a, i32vec b)
{
    return (i32vec)MM(min_epi32)((ivec)a, (ivec)b);
}

INLINE i32vec i32vec_max(i32vec a, i32vec b)
{
    return (i32vec)MM(max_epi32)((ivec)a, (ivec)b);
}

#if VEC_BYTES == 32

INLINE i64vec i64vec_min(i64vec a, i64vec b)
{
    return (i64vec)_mm256_blendv_pd((__m256d)a, (__m256d)b, (__m256d)(a > b));
}

INLINE i64vec i64vec_max(i64vec a, i64vec b)
{
    return (i64vec)_mm256_blendv_pd((__m256d)b, (__m256d)a, (__m256d)(a > b));
}

INLINE uint32_t u16vec_bits_at_most(u16vec a, u16vec b)
{
    const __m256i mask = (__m256i)(a <= b);
    return (uint32_t)_mm_movemask_epi8(
        _mm_packs_epi16(_mm256_castsi256_si128(mask), _mm256_extracti128_si256(mask, 1)));
}

INLINE u16vec u16vec_load_u8(const uint8_t *from)
{
    return (u16vec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from));
}

INLINE i32vec i32vec_load_u8(const uint8_t *from)
{
    return (i32vec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
}

INLINE i32vec i32vec_load_u16(const uint16_t *from)
{
    return (i32vec)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE i32vec i32vec_load_i16(const int16_t *from)
{
    return (i32vec)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE i32vec i32vec_permute(i32vec a, i32vec lanes)
{
    return (i32vec)_mm256_permutevar8x32_epi32((ivec)a, (ivec)lanes) & (lanes >= 0);
}

#endif

#endif
