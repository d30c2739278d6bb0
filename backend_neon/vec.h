/* The vector operations for NEON on AArch64 and ARMv7. backend_scalar/vec.h has their contracts. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include "kernels/unroll.h"

#include <arm_neon.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES 4
#define VEC_NEEDS CONVI_CPU_NEON

/* Reordering these before register allocation causes spills. See CMakeLists.txt. */
#if defined(__aarch64__) && !defined(__clang__)
#define INSTRUCTION __asm__
#else
#define INSTRUCTION __asm__ volatile
#endif

typedef float32x4_t vec;

INLINE vec vec_set(float a)
{
    return vdupq_n_f32(a);
}

INLINE vec vec_load(const float *from)
{
    return vld1q_f32(from);
}

INLINE vec vec_load_u8(const uint8_t *from)
{
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    const uint16x8_t words = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)));
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return vcvtq_f32_u32(vmovl_u16(vld1_u16(from)));
}

INLINE vec vec_load_i16(const int16_t *from)
{
    return vcvtq_f32_s32(vmovl_s16(vld1_s16(from)));
}

INLINE void vec_store(float *to, vec a)
{
    vst1q_f32(to, a);
}

INLINE vec vec_load_part(const float *from, int count)
{
    const float32x2_t last = vld1_dup_f32(from + count - 1);
    return vcombine_f32(count & 2 ? vld1_f32(from) : last, last);
}

INLINE void vec_store_part(float *to, vec a, int count)
{
    if (count & 2)
        vst1_f32(to, vget_low_f32(a));
    if (count & 1)
        vst1_lane_f32(to + count - 1, count & 2 ? vget_high_f32(a) : vget_low_f32(a), 0);
}

INLINE void vec_stream(float *to, vec a)
{
    vst1q_f32(to, a);
}

/* The conversions saturate, and give 0 for NaN. */
INLINE uint16x4_t round_to_words(vec a)
{
#ifdef __aarch64__
    return vqmovn_u32(vcvtnq_u32_f32(a));
#else /* ARMv7 only truncates, so add 2^23, which leaves no bits for a fraction. */
    const vec shift = vdupq_n_f32(0x1p23f);
    return vqmovn_u32(vcvtq_u32_f32(vsubq_f32(vaddq_f32(a, shift), shift)));
#endif
}

INLINE void vec_store_u8(uint8_t *to, const vec *a, int count)
{
    UNROLLED_FOR (int i = 0; i < count; i += 2) {
        const bool pair = i + 1 < count;
        const uint8x8_t bytes =
            vqmovn_u16(vcombine_u16(round_to_words(a[i]), round_to_words(a[i + pair])));
        const uint32_t half = vget_lane_u32(vreinterpret_u32_u8(bytes), 0);
        if (pair)
            vst1_u8(to + i * LANES, bytes);
        else
            memcpy(to + i * LANES, &half, sizeof half);
    }
}

INLINE void vec_store_u16(uint16_t *to, const vec *a, int count)
{
    if (count == 2)
        vst1q_u16(to, vcombine_u16(round_to_words(a[0]), round_to_words(a[1])));
    else
        vst1_u16(to, round_to_words(a[0]));
}

INLINE int16x4_t round_to_signed_words(vec a)
{
#ifdef __aarch64__
    return vqmovn_s32(vcvtnq_s32_f32(a));
#else /* Adding 1.5 * 2^23 rounds values of either sign. */
    const vec shift = vdupq_n_f32(0x1.8p23f);
    return vqmovn_s32(vcvtq_s32_f32(vsubq_f32(vaddq_f32(a, shift), shift)));
#endif
}

INLINE void vec_store_i16(int16_t *to, const vec *a, int count)
{
    if (count == 2)
        vst1q_s16(to, vcombine_s16(round_to_signed_words(a[0]), round_to_signed_words(a[1])));
    else
        vst1_s16(to, round_to_signed_words(a[0]));
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vec vec_between(vec a, vec b, int shift)
{
    return shift == 1 ? vextq_f32(a, b, 1) : shift == 2 ? vextq_f32(a, b, 2) : vextq_f32(a, b, 3);
}

INLINE vec vec_clamp(vec a, vec low, vec high)
{
    return vminq_f32(vmaxq_f32(a, low), high);
}

INLINE vec vec_keep(vec a)
{
    INSTRUCTION("" : "+w"(a));
    return a;
}

/* Given intrinsics, gcc moves accumulators between registers, and adds a DUP for each factor. */
#ifdef __aarch64__

/* gcc hoists loads into spare registers, but uses callee-saved ones only if they are clobbered. */
#define CLAIM_REGISTERS()                                                                          \
    __asm__ volatile("" ::: "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15")

typedef float vec_factor;

INLINE vec_factor vec_load_factor(const float *from)
{
    return *from;
}

INLINE vec vec_add_scaled(vec sum, vec a, vec_factor b)
{
    INSTRUCTION("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    INSTRUCTION("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

#else

typedef vec vec_factor;

INLINE vec_factor vec_load_factor(const float *from)
{
    return vld1q_dup_f32((const float *)opaque((const real *)from));
}

INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    INSTRUCTION("vfma.f32 %q0, %q1, %q2" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

INLINE vec vec_add_scaled(vec sum, vec a, vec_factor b)
{
    return vec_add_product(sum, a, b);
}

#endif

INLINE void prefetch_far(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2);
}

/* A prefetch would keep the core out of write-streaming mode, which skips reading whole lines. */
INLINE void prefetch_near(uintptr_t address)
{
    (void)address;
}

INLINE void stream_fence(void)
{
}

typedef uint8x16_t vec_order;

INLINE vec_order vec_load_order(const int32_t *lanes)
{
    const int32x4_t bytes = vmlaq_n_s32(vdupq_n_s32(0x03020100), vld1q_s32(lanes), 0x04040404);
    return vreinterpretq_u8_s32(bytes);
}

INLINE vec vec_permute(vec a, vec_order order)
{
    const uint8x16_t bytes = vreinterpretq_u8_f32(a);
#ifdef __aarch64__
    return vreinterpretq_f32_u8(vqtbl1q_u8(bytes, order));
#else
    const uint8x8x2_t table = {{vget_low_u8(bytes), vget_high_u8(bytes)}};
    return vreinterpretq_f32_u8(
        vcombine_u8(vtbl2_u8(table, vget_low_u8(order)), vtbl2_u8(table, vget_high_u8(order))));
#endif
}

/* A table lookup gives 0 for an index outside its vector. */
INLINE vec vec_permute_two(vec a, vec b, vec_order order)
{
    const vec second = vec_permute(b, vsubq_u8(order, vdupq_n_u8(sizeof a)));
    return (vec)vorrq_u8((uint8x16_t)vec_permute(a, order), (uint8x16_t)second);
}

INLINE vec vec_add(vec a, vec b)
{
    return vaddq_f32(a, b);
}

INLINE vec vec_sub(vec a, vec b)
{
    return vsubq_f32(a, b);
}

INLINE vec vec_mul(vec a, vec b)
{
    return vmulq_f32(a, b);
}

INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return vfmsq_f32(c, a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

INLINE vec vec_max3(vec a, vec b, vec c)
{
    return vmaxq_f32(vmaxq_f32(a, b), c);
}

INLINE vec vec_max_u8(vec a, vec b)
{
    return vreinterpretq_f32_u8(vmaxq_u8(vreinterpretq_u8_f32(a), vreinterpretq_u8_f32(b)));
}

INLINE vec vec_max_u16(vec a, vec b)
{
    return vreinterpretq_f32_u16(vmaxq_u16(vreinterpretq_u16_f32(a), vreinterpretq_u16_f32(b)));
}

INLINE void vec_store_quotients(uint8_t *to, vec a, uint16_t half, uint16_t factor, int shift)
{
    const uint16x8_t raised = vaddq_u16(vreinterpretq_u16_f32(a), vdupq_n_u16(half));
    const uint16x8_t high =
        vcombine_u16(vshrn_n_u32(vmull_n_u16(vget_low_u16(raised), factor), 16),
                     vshrn_n_u32(vmull_n_u16(vget_high_u16(raised), factor), 16));
    vst1_u8(to, vmovn_u16(vshlq_u16(high, vdupq_n_s16((int16_t)-shift))));
}

INLINE vec vec_load_u8_as_u16(const uint8_t *from)
{
    return vreinterpretq_f32_u16(vmovl_u8(vld1_u8(from)));
}

INLINE vec vec_evens(vec a, vec b)
{
    return vuzpq_f32(a, b).val[0];
}

INLINE vec vec_odds(vec a, vec b)
{
    return vuzpq_f32(a, b).val[1];
}

INLINE vec vec_abs(vec a)
{
    return vabsq_f32(a);
}

INLINE vec vec_larger(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
#ifdef __aarch64__
    const uint32x4_t less = vcltq_f32(a, b);
#else /* gcc would compare lane by lane, since ARMv7's NEON flushes denormals to 0. */
    uint32x4_t less;
    __asm__("vcgt.f32 %q0, %q1, %q2" : "=w"(less) : "w"(b), "w"(a));
#endif
    return vbslq_f32(less, yes, no);
}

INLINE vec vec_rsqrt(vec a)
{
    vec guess = vrsqrteq_f32(a);
    UNROLLED_FOR (int step = 0; step < 2; step++)
        guess = vmulq_f32(guess, vrsqrtsq_f32(vmulq_f32(a, guess), guess));
    return guess;
}

INLINE void vec_transpose(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t from_stride)
{
    const float32x4x2_t even = vzipq_f32(vec_load(from), vec_load(from + 2 * from_stride));
    const float32x4x2_t odd =
        vzipq_f32(vec_load(from + from_stride), vec_load(from + 3 * from_stride));
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        const float32x4x2_t columns = vzipq_f32(even.val[i], odd.val[i]);
        vec_store(to + 2 * i * to_stride, columns.val[0]);
        vec_store(to + (2 * i + 1) * to_stride, columns.val[1]);
    }
}

#ifdef __aarch64__

#define DOUBLE_LANES 2

typedef float64x2_t dvec;

INLINE dvec dvec_set(double a)
{
    return vdupq_n_f64(a);
}

INLINE dvec dvec_load(const double *from)
{
    return vld1q_f64(from);
}

INLINE void dvec_store(double *to, dvec a)
{
    vst1q_f64(to, a);
}

INLINE dvec dvec_load_f32(const float *from)
{
    return vcvt_f64_f32(vld1_f32(from));
}

INLINE void dvec_store_f32(float *to, dvec a)
{
    vst1_f32(to, vcvt_f32_f64(a));
}

INLINE dvec dvec_fma(dvec a, dvec b, dvec c)
{
    return vfmaq_f64(c, a, b);
}

INLINE dvec dvec_add_product(dvec sum, dvec a, dvec b)
{
    return vfmaq_f64(sum, a, b);
}

INLINE void dvec_transpose(double *to, ptrdiff_t to_stride, const double *from,
                           ptrdiff_t from_stride)
{
    const dvec a = vld1q_f64(from), b = vld1q_f64(from + from_stride);
    vst1q_f64(to, vzip1q_f64(a, b));
    vst1q_f64(to + to_stride, vzip2q_f64(a, b));
}

INLINE dvec dvec_running_sum(dvec a)
{
    return a + vextq_f64(vdupq_n_f64(0), a, 1);
}

INLINE dvec dvec_last(dvec a)
{
    return vdupq_laneq_f64(a, 1);
}

#else
#include "backend_scalar/dvec.h"
#endif

#endif
