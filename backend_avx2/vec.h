/* The vector operations for AVX2 with FMA. core/scalar/vec.h has their contracts. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include "kernels/unroll.h"

#include <immintrin.h>
#include <stdint.h>

#define LANES 8
#define VEC_NEEDS (CONVI_CPU_AVX2 | CONVI_CPU_FMA)

typedef __m256 vec;

#include "kernels/x86.h"

INLINE vec vec_set(float a)
{
    return _mm256_set1_ps(a);
}

INLINE vec vec_load(const float *from)
{
    return _mm256_loadu_ps(from);
}

INLINE vec vec_load_u8(const uint8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)from)));
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from)));
}

INLINE void vec_store(float *to, vec a)
{
    _mm256_storeu_ps(to, a);
}

INLINE void vec_stream(float *to, vec a)
{
    _mm256_stream_ps(to, a);
}

/* The first `quarters` times 8 bytes. */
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

/* NaN converts to the least integer, and so saturates to 0. Packing works within each half. */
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

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* Given a NaN, these instructions return their second operand. */
INLINE vec vec_clamp(vec a, vec low, vec high)
{
    return _mm256_min_ps(high, _mm256_max_ps(low, a));
}

#endif
