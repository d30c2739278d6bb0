/* The vector operations for AVX-512. backend_scalar/vec.h has their contracts. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include <immintrin.h>

#define LANES 16
#define DOUBLE_LANES 8
#define VEC_NEEDS                                                                                  \
    (CONVI_CPU_AVX2 | CONVI_CPU_FMA | CONVI_CPU_AVX512F | CONVI_CPU_AVX512BW |                     \
     CONVI_CPU_AVX512DQ | CONVI_CPU_AVX512VL)
#define MM(intrinsic) _mm512_##intrinsic

typedef __m512 vec;
typedef __m512d dvec;
typedef __m512i ivec;

#include "backend_avx2/x86.h"

INLINE vec vec_load_u8(const uint8_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from)));
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from)));
}

INLINE vec vec_load_i16(const int16_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i_u *)from)));
}

INLINE vec vec_load_part(const float *from, int count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

INLINE void vec_store_part(float *to, vec a, int count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}

/* A mask of the lanes [begin, end). A masked load touches no others. */
#define VEC_LOADS_ANY_LANES
typedef __mmask16 vec_mask;

INLINE vec_mask vec_mask_between(int begin, int end)
{
    return (vec_mask)(((1U << end) - 1) >> begin << begin);
}

INLINE vec vec_load_masked(const float *from, vec_mask lanes, vec others)
{
    return _mm512_mask_loadu_ps(others, lanes, from);
}

/* Stores the first `quarters` quarters of a vector. */
INLINE void store_quarters(void *to, __m512i bytes, int quarters)
{
    if (quarters == 4)
        _mm512_storeu_si512(to, bytes);
    else if (quarters == 1)
        _mm_storeu_si128(to, _mm512_castsi512_si128(bytes));
    else
        _mm256_storeu_si256(to, _mm512_castsi512_si256(bytes));
    if (quarters == 3)
        _mm_storeu_si128((__m128i_u *)to + 2, _mm512_extracti32x4_epi32(bytes, 2));
}

/* NaN converts to INT32_MIN, and so saturates to 0. Packing works within each 128-bit lane. */
INLINE void vec_store_u8(uint8_t *to, const vec *a, int count)
{
    __m512i whole[4];
    UNROLLED_FOR (int i = 0; i < 4; i++)
        whole[i] = i < count ? _mm512_cvtps_epi32(a[i]) : whole[i - 1];
    const __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32(whole[0], whole[1]),
                                              _mm512_packs_epi32(whole[2], whole[3]));
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    store_quarters(to, _mm512_permutexvar_epi32(order, bytes), count);
}

INLINE void vec_store_u16(uint16_t *to, const vec *a, int count)
{
    const __m512i words =
        _mm512_packus_epi32(_mm512_cvtps_epi32(a[0]), _mm512_cvtps_epi32(a[count - 1]));
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    store_quarters(to, _mm512_permutexvar_epi64(order, words), 2 * count);
}

INLINE __m512i round_nan_to_zero(vec a)
{
    return _mm512_maskz_mov_epi32(_mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), _mm512_cvtps_epi32(a));
}

INLINE void vec_store_i16(int16_t *to, const vec *a, int count)
{
    const __m512i words =
        _mm512_packs_epi32(round_nan_to_zero(a[0]), round_nan_to_zero(a[count - 1]));
    const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    store_quarters(to, _mm512_permutexvar_epi64(order, words), 2 * count);
}

/* On Zen 4, a factor that is used once is a fifth faster as a broadcast memory operand. */
#define VEC_SCALES_FROM_MEMORY
INLINE vec vec_add_scaled_from(vec sum, vec a, const float *factor)
{
    return _mm512_fmadd_ps(a, vec_set(*factor), sum);
}

/* These two serve the GEMM with KR = 2. This one broadcasts a pair of floats. */
INLINE vec vec_load_pair(const float *from)
{
    double pair;
    __builtin_memcpy(&pair, from, sizeof pair);
    return _mm512_castpd_ps(_mm512_set1_pd(pair));
}

/* Adds only to the even lanes, or for a `half` of 1 to the odd ones. */
INLINE vec vec_add_half_product(vec sum, vec a, vec b, int half)
{
    return _mm512_mask3_fmadd_ps(a, b, sum, half ? 0xaaaa : 0x5555);
}

INLINE vec vec_between(vec a, vec b, int shift)
{
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_permutex2var_ps(a, _mm512_add_epi32(lanes, _mm512_set1_epi32(shift)), b);
}

INLINE vec vec_permute(vec a, vec_order order)
{
    return _mm512_permutexvar_ps(order, a);
}

/* sum + a * weight, or `sum` where the weight is 0, even if `a` is NaN. */
#define VEC_HAS_MASKS
INLINE vec vec_add_weighted(vec sum, vec a, vec weight)
{
    return _mm512_mask3_fmadd_ps(a, weight, sum,
                                 _mm512_cmp_ps_mask(weight, vec_set(0), _CMP_NEQ_UQ));
}

INLINE vec vec_permute_two(vec a, vec b, vec_order order)
{
    return _mm512_permutex2var_ps(a, order, b);
}

/* The instruction passes on a NaN in its second operand. */
INLINE vec vec_max(vec a, vec b)
{
    return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
}

INLINE vec vec_max3(vec a, vec b, vec c)
{
    return _mm512_mask_max_ps(vec_set(__builtin_nanf("")), _mm512_cmp_ps_mask(b, c, _CMP_ORD_Q),
                              _mm512_max_ps(b, c), a);
}

INLINE void vec_store_quotients(uint8_t *to, vec a, uint16_t half, uint16_t factor, int shift)
{
    const __m512i raised = _mm512_add_epi16((__m512i)a, _mm512_set1_epi16((short)half));
    const __m512i high = _mm512_mulhi_epu16(raised, _mm512_set1_epi16((short)factor));
    const __m512i words = _mm512_srl_epi16(high, _mm_cvtsi32_si128(shift));
    _mm256_storeu_si256((__m256i_u *)to, _mm512_cvtepi16_epi8(words));
}

INLINE vec vec_load_u8_as_u16(const uint8_t *from)
{
    return (vec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i_u *)from));
}

INLINE vec vec_evens(vec a, vec b)
{
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b);
}

INLINE vec vec_odds(vec a, vec b)
{
    return _mm512_permutex2var_ps(
        a, _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31), b);
}

/* vec_larger(vec_abs(a), vec_abs(b)) in one instruction. */
#define VEC_HAS_LARGER_ABS
INLINE vec vec_larger_abs(vec a, vec b)
{
    return _mm512_range_ps(a, b, 0xb);
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

INLINE vec vec_rsqrt(vec a)
{
    const vec guess = _mm512_rsqrt14_ps(a);
    return guess * vec_fnma(a * guess, guess * vec_set(0.5f), vec_set(1.5f));
}

INLINE vec load_float4s(const float *from, ptrdiff_t stride)
{
    vec a = _mm512_castps128_ps512(_mm_loadu_ps(from));
    a = _mm512_insertf32x4(a, _mm_loadu_ps(from + stride), 1);
    a = _mm512_insertf32x4(a, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(a, _mm_loadu_ps(from + 3 * stride), 3);
}

INLINE dvec dvec_load_f32(const float *from)
{
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}

INLINE void dvec_store_f32(float *to, dvec a)
{
    _mm256_storeu_ps(to, _mm512_cvtpd_ps(a));
}

INLINE dvec dvec_running_sum(dvec a)
{
    a += _mm512_maskz_unpacklo_pd(0xaa, a, a);
    a += _mm512_maskz_permutexvar_pd(0xcc, _mm512_setr_epi64(0, 0, 1, 1, 0, 0, 5, 5), a);
    return a + _mm512_maskz_permutexvar_pd(0xf0, _mm512_set1_epi64(3), a);
}

INLINE dvec dvec_last(dvec a)
{
    return _mm512_permutexvar_pd(_mm512_set1_epi64(7), a);
}

#endif
