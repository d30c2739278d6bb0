/* The vector operations, on one lane. This file states their contracts for every back end. */
#ifndef CONVI_VEC_H
#define CONVI_VEC_H

#include "kernels/unroll.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define LANES 1
#define VEC_NEEDS 0

typedef float vec;

INLINE vec vec_set(float a)
{
    return a;
}

/* Loads and stores need only the alignment of their elements. */
INLINE vec vec_load(const float *from)
{
    return *from;
}

INLINE vec vec_load_u8(const uint8_t *from)
{
    return *from;
}

INLINE vec vec_load_u16(const uint16_t *from)
{
    return *from;
}

INLINE vec vec_load_i16(const int16_t *from)
{
    return *from;
}

INLINE void vec_store(float *to, vec a)
{
    *to = a;
}

/* These move 1 to LANES - 1 lanes, so scalar code never calls them. Other lanes are undefined. */
INLINE vec vec_load_part(const float *from, int count)
{
    (void)count;
    return *from;
}

INLINE void vec_store_part(float *to, vec a, int count)
{
    (void)count;
    *to = a;
}

/* A non-temporal store, where there is one. The address must be aligned to the vector. */
INLINE void vec_stream(float *to, vec a)
{
    *to = a;
}

/* Adding 2^23 leaves no bits for a fraction. */
INLINE float round_within(float a, float largest)
{
    const float shifted = (a > 0 ? a < largest ? a : largest : 0) + 0x1p23f;
    return shifted - 0x1p23f;
}

/* Stores 1 to 4 vectors of values below 2^31: half to even, saturated, and NaN as 0. */
INLINE void vec_store_u8(uint8_t *to, const vec *a, int count)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        to[i] = (uint8_t)round_within(a[i], UINT8_MAX);
}

/* Likewise, 1 or 2 vectors. */
INLINE void vec_store_u16(uint16_t *to, const vec *a, int count)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        to[i] = (uint16_t)round_within(a[i], UINT16_MAX);
}

INLINE void vec_store_i16(int16_t *to, const vec *a, int count)
{
    UNROLLED_FOR (int i = 0; i < count; i++)
        to[i] = (int16_t)(round_within(a[i], INT16_MAX) - round_within(-a[i], -INT16_MIN));
}

/* a * b + c, fused where the instruction set can. */
INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

/* The lanes of `a` from `shift` on, which is a constant from 1 to LANES - 1, then those of `b`. */
INLINE vec vec_between(vec a, vec b, int shift)
{
    (void)b, (void)shift;
    return a;
}

/* NaN stays NaN. */
INLINE vec vec_clamp(vec a, vec low, vec high)
{
    const vec raised = a < low ? low : a;
    return raised > high ? high : raised;
}

/* Forces the value into a register at this point, where the compiler needs that hint. */
INLINE vec vec_keep(vec a)
{
    return a;
}

/* One float that multiplies whole vectors, in whichever form the instruction set takes it. */
typedef float vec_factor;

INLINE vec_factor vec_load_factor(const float *from)
{
    return *from;
}

/* These two update accumulators: they keep their order, and the register of `sum`. */
INLINE vec vec_add_scaled(vec sum, vec a, vec_factor b)
{
    return a * b + sum;
}

INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    return a * b + sum;
}

/* Prefetches for data that is needed in some microseconds, and for data that is needed next. */
INLINE void prefetch_far(uintptr_t address)
{
    (void)address;
}

INLINE void prefetch_near(uintptr_t address)
{
    (void)address;
}

INLINE void stream_fence(void)
{
}

/* Lane i of the result is lane lanes[i] of the input, or undefined if that is out of range. */
typedef int32_t vec_order;

INLINE vec_order vec_load_order(const int32_t *lanes)
{
    return *lanes;
}

INLINE vec vec_permute(vec a, vec_order order)
{
    (void)order;
    return a;
}

/* Likewise, from the lanes of `a` followed by those of `b`. */
INLINE vec vec_permute_two(vec a, vec b, vec_order order)
{
    return order < LANES ? a : b;
}

INLINE vec vec_add(vec a, vec b)
{
    return a + b;
}

INLINE vec vec_sub(vec a, vec b)
{
    return a - b;
}

INLINE vec vec_mul(vec a, vec b)
{
    return a * b;
}

/* c - a * b, fused where the instruction set can. */
INLINE vec vec_fnma(vec a, vec b, vec c)
{
    return c - a * b;
}

/* These two give NaN if any operand is NaN. */
INLINE vec vec_max(vec a, vec b)
{
    const vec larger = a > b ? a : b; /* One instruction, where a branch would be mispredicted. */
    return isnan(a) ? a : larger;
}

INLINE vec vec_max3(vec a, vec b, vec c)
{
    return vec_max(vec_max(a, b), c);
}

/* These treat a vector's bits as packed integers. Scalar code never calls them. */
INLINE vec vec_max_u8(vec a, vec b)
{
    (void)b;
    return a;
}

INLINE vec vec_max_u16(vec a, vec b)
{
    (void)b;
    return a;
}

/* Stores (a + half) * factor >> (16 + shift) of each 16-bit integer, which must fit a byte. */
INLINE void vec_store_quotients(uint8_t *to, vec a, uint16_t half, uint16_t factor, int shift)
{
    (void)half, (void)factor, (void)shift;
    *to = (uint8_t)a;
}

INLINE vec vec_load_u8_as_u16(const uint8_t *from)
{
    return *from;
}

/* Every second lane of `a` and then of `b`, from the first on, or from the second. */
INLINE vec vec_evens(vec a, vec b)
{
    (void)b;
    return a;
}

INLINE vec vec_odds(vec a, vec b)
{
    (void)a;
    return b;
}

INLINE vec vec_abs(vec a)
{
    return fabsf(a);
}

/* Given a NaN, this returns either operand. */
INLINE vec vec_larger(vec a, vec b)
{
    return a > b ? a : b;
}

/* A comparison with NaN gives `no`. */
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return a < b ? yes : no;
}

/* 1 / sqrt(a) of a positive, normal number, to 20 bits or more. */
INLINE vec vec_rsqrt(vec a)
{
    return 1 / sqrtf(a);
}

/* Transposes LANES rows of LANES floats. */
INLINE void vec_transpose(float *to, ptrdiff_t to_stride, const float *from, ptrdiff_t from_stride)
{
    (void)to_stride, (void)from_stride;
    *to = *from;
}

/* The vectors of doubles, `dvec`, and their contracts. */
#include "dvec.h"

#endif
