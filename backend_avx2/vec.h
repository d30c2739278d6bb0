/* The vector operations for AVX2 with FMA. backend_scalar/vec.h has their contracts. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include <immintrin.h>

#define LANES 8
#define DOUBLE_LANES 4
#define VEC_NEEDS (CONVI_CPU_AVX2 | CONVI_CPU_FMA)
#define MM(intrinsic) _mm256_##intrinsic

typedef __m256 vec;
typedef __m256d dvec;
typedef __m256i ivec;

#include "x86.h"

INLINE vec vec_load_u8(const uint8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)from)));
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from)));
}

INLINE vec vec_load_i16(const int16_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i_u *)from)));
}

/* These move pieces, since a masked move takes dozens of micro-operations on AMD's cores. */
INLINE vec vec_load_part(const float *from, int count)
{
    __m128 rest = count & 1 ? _mm_load_ss(from + count - 1) : _mm_setzero_ps();
    if (count & 2)
        rest = _mm_loadl_pi(_mm_movelh_ps(rest, rest), (const __m64 *)(from + (count & 4)));
    return _mm256_set_m128(rest, count & 4 ? _mm_loadu_ps(from) : rest);
}

INLINE void vec_store_part(float *to, vec a, int count)
{
    __m128 rest = _mm256_castps256_ps128(a);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(a, 1);
    }
    if (count & 2) {
        _mm_storel_pi((__m64 *)(to + (count & 4)), rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(to + count - 1, rest);
}

/* Stores the first `quarters` quarters of a vector. */
INLINE void store_quarters(void *to, __m256i bytes, int quarters)
{
    if (quarters == 4)
        _mm256_storeu_si256(to, bytes);
    else if (quarters == 1)
        _mm_storel_epi64(to, _mm256_castsi256_si128(bytes));
    else
        _mm_storeu_si128(to, _mm256_castsi256_si128(bytes));
    if (quarters == 3)
        _mm_storel_epi64((__m128i_u *)to + 1, _mm256_extracti128_si256(bytes, 1));
}

/* NaN converts to INT32_MIN, and so saturates to 0. Packing works within each 128-bit lane. */
INLINE void vec_store_u8(uint8_t *to, const vec *a, int count)
{
    __m256i whole[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        whole[i] = i < count ? _mm256_cvtps_epi32(a[i]) : whole[i - 1];
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                              _mm256_packs_epi32(whole[2], whole[3]));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    store_quarters(to, _mm256_permutevar8x32_epi32(bytes, order), count);
}

INLINE void vec_store_u16(uint16_t *to, const vec *a, int count)
{
    const __m256i words =
        _mm256_packus_epi32(_mm256_cvtps_epi32(a[0]), _mm256_cvtps_epi32(a[count - 1]));
    store_quarters(to, _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0)), 2 * count);
}

/* NaN would convert to INT32_MIN. */
INLINE __m256i round_nan_to_zero(vec a)
{
    return _mm256_cvtps_epi32(_mm256_and_ps(a, _mm256_cmp_ps(a, a, _CMP_ORD_Q)));
}

INLINE void vec_store_i16(int16_t *to, const vec *a, int count)
{
    const __m256i words =
        _mm256_packs_epi32(round_nan_to_zero(a[0]), round_nan_to_zero(a[count - 1]));
    store_quarters(to, _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0)), 2 * count);
}

INLINE vec vec_between(vec a, vec b, int shift)
{
    const vec half = _mm256_permute2f128_ps(a, b, 0x21);
    const __m256i low = (__m256i)(shift < 4 ? a : half), high = (__m256i)(shift < 4 ? half : b);
    return (vec)(shift % 4 == 0   ? low
                 : shift % 4 == 1 ? _mm256_alignr_epi8(high, low, 4)
                 : shift % 4 == 2 ? _mm256_alignr_epi8(high, low, 8)
                                  : _mm256_alignr_epi8(high, low, 12));
}

INLINE vec vec_permute(vec a, vec_order order)
{
    return _mm256_permutevar8x32_ps(a, order);
}

INLINE vec vec_permute_two(vec a, vec b, vec_order order)
{
    const vec is_second = (vec)_mm256_slli_epi32(order, 28);
    return _mm256_blendv_ps(vec_permute(a, order), vec_permute(b, order), is_second);
}

/* The instruction passes on a NaN in its second operand; a comparison's all ones are NaN too. */
INLINE vec vec_max(vec a, vec b)
{
    return _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q));
}

INLINE vec vec_max3(vec a, vec b, vec c)
{
    return _mm256_or_ps(_mm256_max_ps(_mm256_max_ps(b, c), a), _mm256_cmp_ps(b, c, _CMP_UNORD_Q));
}

INLINE void vec_store_quotients(uint8_t *to, vec a, uint16_t half, uint16_t factor, int shift)
{
    const __m256i raised = _mm256_add_epi16((__m256i)a, _mm256_set1_epi16((short)half));
    const __m256i high = _mm256_mulhi_epu16(raised, _mm256_set1_epi16((short)factor));
    const __m256i words = _mm256_srl_epi16(high, _mm_cvtsi32_si128(shift));
    _mm_storeu_si128((__m128i_u *)to, _mm_packus_epi16(_mm256_castsi256_si128(words),
                                                       _mm256_extracti128_si256(words, 1)));
}

INLINE vec vec_load_u8_as_u16(const uint8_t *from)
{
    return (vec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i_u *)from));
}

INLINE vec vec_evens(vec a, vec b)
{
    const vec pairs = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
    return (vec)_mm256_permute4x64_pd((__m256d)pairs, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vec vec_odds(vec a, vec b)
{
    const vec pairs = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
    return (vec)_mm256_permute4x64_pd((__m256d)pairs, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vec vec_rsqrt(vec a)
{
    const vec guess = _mm256_rsqrt_ps(a);
    return guess * vec_fnma(a * guess, guess * vec_set(0.5f), vec_set(1.5f));
}

INLINE vec load_float4s(const float *from, ptrdiff_t stride)
{
    return _mm256_set_m128(_mm_loadu_ps(from + stride), _mm_loadu_ps(from));
}

INLINE dvec dvec_load_f32(const float *from)
{
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
}

INLINE void dvec_store_f32(float *to, dvec a)
{
    _mm_storeu_ps(to, _mm256_cvtpd_ps(a));
}

INLINE dvec dvec_running_sum(dvec a)
{
    a += _mm256_unpacklo_pd(_mm256_setzero_pd(), a);
    const dvec pairs = _mm256_unpackhi_pd(a, a);
    return a + _mm256_permute2f128_pd(pairs, pairs, 0x08); /* Zero, then the low half. */
}

INLINE dvec dvec_last(dvec a)
{
    return _mm256_permute4x64_pd(a, _MM_SHUFFLE(3, 3, 3, 3));
}

#endif
