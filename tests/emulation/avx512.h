/* Included ahead of each AVX-512 source, so that SIMDe turns its intrinsics into AVX2. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* The intrinsics that SIMDe 0.7 lacks, each built from two AVX2 halves. */
#define LOW(a) simde_mm512_castsi512_si256((__m512i)(a))
#define HIGH(a) simde_mm512_extracti64x4_epi64((__m512i)(a), 1)
#define JOIN(low, high)                                                                            \
    simde_mm512_inserti64x4(simde_mm512_castsi256_si512((__m256i)(low)), (__m256i)(high), 1)
#define EACH_HALF(f, type, a) JOIN(f((type)LOW(a)), f((type)HIGH(a)))

#define _mm512_cvtepi32_ps(a) ((__m512)EACH_HALF(_mm256_cvtepi32_ps, __m256i, a))
#define _mm512_cvtps_epi32(a) EACH_HALF(_mm256_cvtps_epi32, __m256, a)
#define _mm512_cvtepu8_epi32(a)                                                                    \
    JOIN(_mm256_cvtepu8_epi32(a), _mm256_cvtepu8_epi32(_mm_srli_si128(a, 8)))
#define _mm512_cvtepu16_epi32(a)                                                                   \
    JOIN(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(a)),                                         \
         _mm256_cvtepu16_epi32(_mm256_extracti128_si256(a, 1)))
#define _mm512_cvtepi16_epi32(a)                                                                   \
    JOIN(_mm256_cvtepi16_epi32(_mm256_castsi256_si128(a)),                                         \
         _mm256_cvtepi16_epi32(_mm256_extracti128_si256(a, 1)))
#define _mm512_cvtps_pd(a)                                                                         \
    ((__m512d)JOIN(_mm256_cvtps_pd(_mm256_castps256_ps128(a)),                                     \
                   _mm256_cvtps_pd(_mm256_extractf128_ps(a, 1))))
#define _mm512_cvtpd_ps(a)                                                                         \
    _mm256_set_m128(_mm256_cvtpd_ps((__m256d)HIGH(a)), _mm256_cvtpd_ps((__m256d)LOW(a)))
#define _mm512_mulhi_epu16(a, b)                                                                   \
    JOIN(_mm256_mulhi_epu16(LOW(a), LOW(b)), _mm256_mulhi_epu16(HIGH(a), HIGH(b)))
#define _mm512_rsqrt14_ps(a) _mm512_div_ps(_mm512_set1_ps(1), _mm512_sqrt_ps(a))
/* Only for the selector that takes the larger magnitude. */
#undef _mm512_range_ps
#define _mm512_range_ps(a, b, selector) _mm512_max_ps(_mm512_abs_ps(a), _mm512_abs_ps(b))
#undef _mm512_mask3_fmadd_ps
#define _mm512_mask3_fmadd_ps(a, b, c, mask) _mm512_mask_mov_ps(c, mask, _mm512_fmadd_ps(a, b, c))
#define _mm512_cvtepu8_epi16(a)                                                                    \
    JOIN(_mm256_cvtepu8_epi16(_mm256_castsi256_si128(a)),                                          \
         _mm256_cvtepu8_epi16(_mm256_extracti128_si256(a, 1)))
/* Like the instruction, this faults on an address that is not aligned. */
#define _mm512_stream_ps(to, a) ((uintptr_t)(to) % 64 ? __builtin_trap() : _mm512_storeu_ps(to, a))
/* Only for masks of the lowest lanes. */
#define MASKED_BYTES(mask) (__builtin_popcount(mask) * sizeof(float))
#undef _mm512_maskz_loadu_ps
#define _mm512_maskz_loadu_ps(mask, from)                                                          \
    _mm512_loadu_ps(__builtin_memcpy((float[16]){0}, from, MASKED_BYTES(mask)))
#undef _mm512_mask_storeu_ps
#define _mm512_mask_storeu_ps(to, mask, a) __builtin_memcpy(to, (__m512[]){a}, MASKED_BYTES(mask))
#define _mm512_maskz_loadu_epi8(mask, from)                                                        \
    _mm512_loadu_si512(__builtin_memcpy((char[64]){0}, from, __builtin_popcountll(mask)))
#define _mm512_mask_storeu_epi8(to, mask, a)                                                       \
    __builtin_memcpy(to, (__m512i[]){a}, __builtin_popcountll(mask))
#define _mm512_mask_sub_epi16(c, mask, a, b) _mm512_mask_mov_epi16(c, mask, _mm512_sub_epi16(a, b))
/* SIMDe 0.7 gives this alias the arguments of the masked form. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_testn_epi8_mask(a, b) ((__mmask64)~_mm512_test_epi8_mask(a, b))
#define _mm512_testn_epi16_mask(a, b) ((__mmask32)~_mm512_test_epi16_mask(a, b))

#undef _mm512_mask_loadu_ps
#define _mm512_mask_loadu_ps emulated_mask_loadu_ps
static inline __m512 emulated_mask_loadu_ps(__m512 others, unsigned mask, const float *from)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            others[i] = from[i];
    return others;
}

#include "vec.h"

#undef VEC_NEEDS
#define VEC_NEEDS (CONVI_CPU_AVX2 | CONVI_CPU_FMA)

/* These use inline assembly, but no AVX2 register holds a whole 512-bit vector. */
#define vec_keep(a) (a)
#define vec_add_product(sum, a, b) vec_fma(a, b, sum)
#define dvec_add_product(sum, a, b) dvec_fma(a, b, sum)
#define vec_add_scaled vec_add_product
