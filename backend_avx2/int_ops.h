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

/* Negates the lanes of `a` in which `b` is negative, and clears those in which it is 0. */
#define VEC_APPLIES_SIGNS
INLINE i32vec i32vec_apply_sign(i32vec a, i32vec b)
{
    return (i32vec)_mm256_sign_epi32((ivec)a, (ivec)b);
}

INLINE i32vec i32vec_permute(i32vec a, i32vec lanes)
{
    return (i32vec)_mm256_permutevar8x32_epi32((ivec)a, (ivec)lanes) & (lanes >= 0);
}

#endif

INLINE u8vec u8vec_average(u8vec a, u8vec b)
{
    return (u8vec)MM(avg_epu8)((ivec)a, (ivec)b);
}

INLINE u16vec u16vec_average(u16vec a, u16vec b)
{
    return (u16vec)MM(avg_epu16)((ivec)a, (ivec)b);
}

INLINE void u8vec_widen(i16vec halves[2], u8vec a)
{
    halves[0] = (i16vec)MM(unpacklo_epi8)((ivec)a, (ivec){0});
    halves[1] = (i16vec)MM(unpackhi_epi8)((ivec)a, (ivec){0});
}

INLINE i16vec u8vec_add_adjacent(u8vec a)
{
    return (i16vec)MM(maddubs_epi16)((ivec)a, MM(set1_epi8)(1));
}

INLINE i32vec i16vec_add_adjacent(i16vec a)
{
    return (i32vec)MM(madd_epi16)((ivec)a, MM(set1_epi16)(1));
}

INLINE i32vec i16vec_add_adjacent_products(i16vec a, i16vec b)
{
    return (i32vec)MM(madd_epi16)((ivec)a, (ivec)b);
}

INLINE u8vec u8vec_shuffle_each_block(u8vec a, u8vec indices)
{
    return (u8vec)MM(shuffle_epi8)((ivec)a, (ivec)indices);
}

INLINE void u8vec_add_widening(i16vec sums[2], u8vec a, u8vec b)
{
    sums[0] = u8vec_add_adjacent((u8vec)MM(unpacklo_epi8)((ivec)a, (ivec)b));
    sums[1] = u8vec_add_adjacent((u8vec)MM(unpackhi_epi8)((ivec)a, (ivec)b));
}

INLINE void u8vec_add_products(i16vec sums[2], u8vec a, u8vec b, i16vec weights)
{
    const ivec bytes = MM(packs_epi16)((ivec)weights, (ivec)weights);
    const ivec pairs[2] = {MM(unpacklo_epi8)((ivec)a, (ivec)b),
                           MM(unpackhi_epi8)((ivec)a, (ivec)b)};
    UNROLLED_FOR (int h = 0; h < 2; h++)
        sums[h] = (i16vec)MM(add_epi16)((ivec)sums[h], MM(maddubs_epi16)(pairs[h], bytes));
}

INLINE void i16vec_add_products(i32vec sums[2], i16vec a, i16vec b, i16vec weights)
{
    const ivec pairs[2] = {MM(unpacklo_epi16)((ivec)a, (ivec)b),
                           MM(unpackhi_epi16)((ivec)a, (ivec)b)};
    UNROLLED_FOR (int h = 0; h < 2; h++)
        sums[h] = (i32vec)MM(add_epi32)((ivec)sums[h], MM(madd_epi16)(pairs[h], (ivec)weights));
}

INLINE u8vec i16vec_narrow_to_u8(i16vec first, i16vec second)
{
    return (u8vec)MM(packus_epi16)((ivec)first, (ivec)second);
}

INLINE u16vec i32vec_narrow_to_u16(i32vec first, i32vec second)
{
    return (u16vec)MM(packus_epi32)((ivec)first, (ivec)second);
}

INLINE i16vec i32vec_narrow_to_i16(i32vec first, i32vec second)
{
    return (i16vec)MM(packs_epi32)((ivec)first, (ivec)second);
}

INLINE i16vec i16vec_multiply_high(i16vec a, i16vec b)
{
    return (i16vec)MM(mulhi_epi16)((ivec)a, (ivec)b);
}

INLINE i16vec i16vec_multiply_q15(i16vec a, i16vec b)
{
    return (i16vec)MM(mulhrs_epi16)((ivec)a, (ivec)b);
}

INLINE u8block u8block_shuffle(u8block block, u8block indices)
{
    return (u8block)_mm_shuffle_epi8((__m128i)block, (__m128i)indices);
}

#if VEC_BYTES == 32

INLINE u8vec halves_in_order(u8vec first, u8vec second, int index)
{
    return (u8vec)(index == 0 ? _mm256_permute2x128_si256((ivec)first, (ivec)second, 0x20)
                              : _mm256_permute2x128_si256((ivec)first, (ivec)second, 0x31));
}

INLINE u8vec narrowed_in_order(u8vec narrowed)
{
    return (u8vec)_mm256_permute4x64_epi64((ivec)narrowed, _MM_SHUFFLE(3, 1, 2, 0));
}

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
    return a - (u32vec)_mm256_min_epu32((ivec)(a & bit), _mm256_set1_epi32(1));
}

INLINE u8vec u8vec_shuffle_blocks(u8vec a, u8block indices)
{
    return (u8vec)_mm256_shuffle_epi8((ivec)a, _mm256_broadcastsi128_si256((__m128i)indices));
}

INLINE u8vec bytes_load_blocks(const char *from, const int32_t *offsets)
{
    return (u8vec)_mm256_set_m128i(_mm_loadu_si128((const __m128i_u *)(from + offsets[1])),
                                   _mm_loadu_si128((const __m128i_u *)(from + offsets[0])));
}

INLINE u8vec bytes_load_twelves(const void *from)
{
    const __m128i first = _mm_loadu_si128(from),
                  last = _mm_loadu_si128((const void *)((const char *)from + 8));
    return (u8vec)_mm256_permutevar8x32_epi32(_mm256_set_m128i(last, first),
                                              _mm256_setr_epi32(0, 1, 2, 2, 5, 6, 7, 7));
}

INLINE void bytes_store_twelves(void *to, u8vec bytes)
{
    const ivec packed =
        _mm256_permutevar8x32_epi32((ivec)bytes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 6, 6));
    _mm_storeu_si128(to, _mm256_castsi256_si128(packed));
    _mm_storel_epi64((void *)((char *)to + 16), _mm256_extracti128_si256(packed, 1));
}

#endif

#endif
