/*
 * In a source that is compiled for doubles (base/real.h), this makes `vec`, LANES and the vector
 * operations stand for their forms on doubles. The contracts are those of backend_scalar/vec.h.
 * Operations that only move bits reuse those on floats, with two lanes for each double.
 */
#ifndef CONVI_KERNELS_VEC_F64_H
#define CONVI_KERNELS_VEC_F64_H

#include "vec.h"

#if DOUBLE_LANES > 1

typedef int64_t dvec_bits __attribute__((vector_size(sizeof(dvec))));

INLINE dvec dvec_if_less(dvec a, dvec b, dvec yes, dvec no)
{
    const dvec_bits is_less = (dvec_bits)(a < b);
    return (dvec)((is_less & (dvec_bits)yes) | (~is_less & (dvec_bits)no));
}

INLINE dvec dvec_abs(dvec a)
{
    return (dvec)((dvec_bits)a & INT64_MAX);
}

INLINE dvec dvec_max(dvec a, dvec b)
{
    return (dvec)((dvec_bits)dvec_if_less(b, a, a, b) | (dvec_bits)(a != a));
}

INLINE dvec dvec_keep(dvec a)
{
    return (dvec)vec_keep((vec)a);
}

INLINE dvec dvec_between(dvec a, dvec b, int shift)
{
    return (dvec)vec_between((vec)a, (vec)b, 2 * shift);
}

INLINE dvec dvec_load_part(const double *from, int count)
{
    double lanes[DOUBLE_LANES] = {0};
    __builtin_memcpy(lanes, from, count * sizeof *from);
    return dvec_load(lanes);
}

INLINE void dvec_store_part(double *to, dvec a, int count)
{
    __builtin_memcpy(to, &a, count * sizeof *to);
}

INLINE void dvec_stream(double *to, dvec a)
{
    vec_stream((float *)to, (vec)a);
}

INLINE dvec dvec_max_u16(dvec a, dvec b)
{
    return (dvec)vec_max_u16((vec)a, (vec)b);
}

INLINE dvec dvec_permute(dvec a, vec_order order)
{
    return (dvec)vec_permute((vec)a, order);
}

#else

#define dvec_if_less(a, b, yes, no) ((a) < (b) ? (yes) : (no))
#define dvec_abs __builtin_fabs
#define dvec_keep(a) (a)
#define dvec_between(a, b, shift) ((void)(b), (a))
#define dvec_load_part(from, count) ((void)(count), *(from))
#define dvec_store_part(to, a, count) ((void)(count), dvec_store(to, a))
#define dvec_stream dvec_store
#define dvec_max_u16(a, b) ((void)(b), (a))
#define dvec_permute(a, order) ((void)(order), (a))

INLINE dvec dvec_max(dvec a, dvec b)
{
    return a > b || a != a ? a : b;
}

#endif

INLINE vec_order dvec_load_order(const int32_t *lanes)
{
    int32_t halves[LANES];
    for (int i = 0; i < LANES; i++)
        halves[i] = 2 * lanes[i / 2 % DOUBLE_LANES] + i % 2;
    return vec_load_order(halves);
}

INLINE dvec dvec_larger(dvec a, dvec b)
{
    return dvec_if_less(b, a, a, b);
}

INLINE dvec dvec_clamp(dvec a, dvec low, dvec high)
{
    const dvec raised = dvec_if_less(a, low, low, a);
    return dvec_if_less(high, raised, high, raised);
}

#undef LANES
#undef vec_keep
#undef vec_add_scaled
#define LANES DOUBLE_LANES
#define vec dvec
#define vec_factor dvec
#define vec_set dvec_set
#define vec_load dvec_load
#define vec_store dvec_store
#define vec_load_part dvec_load_part
#define vec_store_part dvec_store_part
#define vec_stream dvec_stream
#define vec_load_factor(from) dvec_set(*(from))
/* Without the casts, gcc 9 takes a result in an initialiser for one lane. */
#define vec_add(a, b) ((dvec)((a) + (b)))
#define vec_sub(a, b) ((dvec)((a) - (b)))
#define vec_mul(a, b) ((dvec)((a) * (b)))
#define vec_fma dvec_fma
#define vec_fnma(a, b, c) dvec_fma(-(a), b, c)
#define vec_add_scaled dvec_add_product
#define vec_abs dvec_abs
#define vec_max dvec_max
#define vec_max3(a, b, c) dvec_max(dvec_max(a, b), c)
#define vec_max_u16 dvec_max_u16
#define vec_larger dvec_larger
#define vec_clamp dvec_clamp
#define vec_if_less dvec_if_less
#define vec_keep dvec_keep
#define vec_between dvec_between
#define vec_load_order dvec_load_order
#define vec_permute dvec_permute
#define vec_transpose dvec_transpose

#endif
