/* The vector operations for AVX-512. core/scalar/vec.h has their contracts. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include "kernels/unroll.h"

#include <immintrin.h>
#include <stdint.h>

#define LANES 16
#define VEC_NEEDS                                                                                  \
    (CONVI_CPU_AVX2 | CONVI_CPU_FMA | CONVI_CPU_AVX512F | CONVI_CPU_AVX512BW |                     \
     CONVI_CPU_AVX512DQ | CONVI_CPU_AVX512VL)

typedef __m512 vec;

#include "kernels/x86.h"

INLINE vec vec_set(float a)
{
    return _mm512_set1_ps(a);
}

INLINE vec vec_load(const float *from)
{
    return _mm512_loadu_ps(from);
}

INLINE vec vec_load_u8(const uint8_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from)));
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from)));
}

INLINE void vec_store(float *to, vec a)
{
    _mm512_storeu_ps(to, a);
}

INLINE void vec_stream(float *to, vec a)
{
    _mm512_stream_ps(to, a);
}

/* The first `quarters` times 16 bytes. */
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

/* NaN converts to the least integer, and so saturates to 0. Packing works within each quarter. */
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

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

/* Given a NaN, these instructions return their second operand. */
INLINE vec vec_clamp(vec a, vec low, vec high)
{
    return _mm512_min_ps(high, _mm512_max_ps(low, a));
}

#endif
