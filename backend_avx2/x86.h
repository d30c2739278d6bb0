/*
 * The part of vec.h that AVX2 and AVX-512 share. The including file defines the types `vec`, `dvec`
 * and `ivec`, the function load_float4s(), and MM(), which gives an intrinsic the prefix of its
 * width.
 */
#ifndef CONVI_X86_H
#define CONVI_X86_H

#include "kernels/unroll.h"

#include <stdint.h>

typedef ivec vec_order;

INLINE vec vec_set(float a)
{
    return MM(set1_ps)(a);
}

INLINE vec vec_load(const float *from)
{
    return MM(loadu_ps)(from);
}

INLINE void vec_store(float *to, vec a)
{
    MM(storeu_ps)(to, a);
}

INLINE void vec_stream(float *to, vec a)
{
    MM(stream_ps)(to, a);
}

INLINE vec vec_fma(vec a, vec b, vec c)
{
    return MM(fmadd_ps)(a, b, c);
}

/* Given a NaN, these instructions return their second operand. */
INLINE vec vec_clamp(vec a, vec low, vec high)
{
    return MM(min_ps)(high, MM(max_ps)(low, a));
}

INLINE vec vec_add(vec a, vec b)
{
    return MM(add_ps)(a, b);
}

INLINE vec vec_sub(vec a, vec b)
{
    return MM(sub_ps)(a, b);
}

INLINE vec vec_mul(vec a, vec b)
{
    return MM(mul_ps)(a, b);
}

INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return MM(fnmadd_ps)(a, b, c);
}

INLINE vec vec_max_u8(vec a, vec b)
{
    return (vec)MM(max_epu8)((ivec)a, (ivec)b);
}

INLINE vec vec_max_u16(vec a, vec b)
{
    return (vec)MM(max_epu16)((ivec)a, (ivec)b);
}

INLINE vec vec_abs(vec a)
{
    return MM(andnot_ps)(vec_set(-0.0f), a);
}

INLINE vec vec_larger(vec a, vec b)
{
    return MM(max_ps)(a, b);
}

INLINE dvec dvec_set(double a)
{
    return MM(set1_pd)(a);
}

INLINE dvec dvec_load(const double *from)
{
    return MM(loadu_pd)(from);
}

INLINE void dvec_store(double *to, dvec a)
{
    MM(storeu_pd)(to, a);
}

INLINE dvec dvec_fma(dvec a, dvec b, dvec c)
{
    return MM(fmadd_pd)(a, b, c);
}

/* Loads a float4 into each 128-bit lane, from addresses that are `stride` apart. */
INLINE vec load_float4s(const float *from, ptrdiff_t stride);

INLINE void vec_transpose(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t from_stride)
{
    UNROLLED_FOR (int i = 0; i < LANES; i += 4) {
        vec q[4];
        UNROLLED_FOR (int r = 0; r < 4; r++)
            q[r] = load_float4s(from + r * from_stride + i, 4 * from_stride);
        const vec a = MM(unpacklo_ps)(q[0], q[2]), b = MM(unpacklo_ps)(q[1], q[3]);
        const vec c = MM(unpackhi_ps)(q[0], q[2]), d = MM(unpackhi_ps)(q[1], q[3]);
        vec_store(to + i * to_stride, MM(unpacklo_ps)(a, b));
        vec_store(to + (i + 1) * to_stride, MM(unpackhi_ps)(a, b));
        vec_store(to + (i + 2) * to_stride, MM(unpacklo_ps)(c, d));
        vec_store(to + (i + 3) * to_stride, MM(unpackhi_ps)(c, d));
    }
}

INLINE void dvec_transpose(double *to, ptrdiff_t to_stride, const double *from,
                           ptrdiff_t from_stride)
{
    const float *even_rows = (const float *)from, *odd_rows = (const float *)(from + from_stride);
    UNROLLED_FOR (int i = 0; i < DOUBLE_LANES; i += 2) {
        const dvec even = MM(castps_pd)(load_float4s(even_rows + 2 * i, 4 * from_stride));
        const dvec odd = MM(castps_pd)(load_float4s(odd_rows + 2 * i, 4 * from_stride));
        dvec_store(to + i * to_stride, MM(unpacklo_pd)(even, odd));
        dvec_store(to + (i + 1) * to_stride, MM(unpackhi_pd)(even, odd));
    }
}

INLINE vec_order vec_load_order(const int32_t *lanes)
{
    vec_order order;
    __builtin_memcpy(&order, lanes, sizeof order);
    return order;
}

/* Pins a value in a register here, or gcc may repeat its load, or reorder FMAs and spill. */
INLINE vec vec_keep(vec a)
{
    __asm__ volatile("" : "+v"(a));
    return a;
}

/* Given an intrinsic, gcc picks FMA forms that move the accumulators and spill them. */
INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE dvec dvec_add_product(dvec sum, dvec a, dvec b)
{
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

typedef vec vec_factor;

INLINE vec_factor vec_load_factor(const float *from)
{
    return vec_set(*from);
}

INLINE vec vec_add_scaled(vec sum, vec a, vec_factor b)
{
    return vec_add_product(sum, a, b);
}

/* clang 14 cannot print an address operand. */
#ifdef __clang__
#define PREFETCH(level, address) __builtin_prefetch((const void *)(address), 0, 3 - (level))
#else
#define PREFETCH(level, address) __asm__ volatile("prefetcht" #level " %a0" : : "p"(address))
#endif

/* These prefetch into L2 and into L1. The address need not be valid. */
INLINE void prefetch_far(uintptr_t address)
{
    PREFETCH(1, address);
}

INLINE void prefetch_near(uintptr_t address)
{
    PREFETCH(0, address);
}

INLINE void stream_fence(void)
{
    __asm__ volatile("sfence" : : : "memory");
}

#endif
