/* Helpers for all kernels. GROUP is the work-group size, and every NDRange is 1-D. */
#ifndef CONVI_COMMON_CL
#define CONVI_COMMON_CL

#include "common.h"

#define INLINE static inline __attribute__((always_inline))
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

/*
 * A specialised program has its constants compiled in, so that branches on them vanish and loops
 * unroll. The generic program reads them from its arguments, and compiles faster.
 */
#ifdef SPECIALISED
#define IS_SPECIALISED true
#define CONSTANTS(args)                                                                            \
    {                                                                                              \
        SPECIALISED                                                                                \
    }
#define UNROLL_SPECIALISED UNROLL
#define UNROLL_SOME _Pragma("unroll 4")
#else
#define IS_SPECIALISED false
#define CONSTANTS(args) (args).constants
#define UNROLL_SPECIALISED ROLLED
#define UNROLL_SOME ROLLED
#endif

/* Declare a buffer and a byte offset as kernel parameters. */
#define INPUT(name) global const uchar *restrict name##_base, long name##_offset
#define OUTPUT(name) global uchar *name##_base, long name##_offset
#define AT(type, name) ((global type *)(name##_base + name##_offset))

/* The buffers that runtime/op.c passes. */
#define OPERANDS INPUT(in), OUTPUT(out), OUTPUT(residual), INPUT(weights)

#define LOCAL local
#define GLOBAL global
#define ITEM ((int)get_local_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_ADD atomic_add
#define ATOMIC_MAX atomic_max
#define ATOMIC_OR atomic_or

/* A grid-stride loop. */
#define FOR_EACH_INDEX(index, count)                                                               \
    for (wide index = get_global_id(0); index < (count); index += get_global_size(0))

/* Divides `*index` by `size`, and returns the remainder. */
INLINE int divmod(uint *index, uint size)
{
    const uint rest = *index / size, coordinate = *index - rest * size;
    *index = rest;
    return coordinate;
}

INLINE uint divide(uint number, convi_divisor by)
{
    return (mul_hi(number, by.multiplier) + number) >> by.shift;
}

INLINE int fast_divmod(uint *index, convi_divisor size)
{
    const uint rest = divide(*index, size), coordinate = *index - rest * size.value;
    *index = rest;
    return coordinate;
}

/* Division in 64 bits is several times slower. */
INLINE wide divmod_wide(wide *index, wide size)
{
    const wide rest = (*index | size) >> 32 ? *index / size : (uint)*index / (uint)size;
    const wide coordinate = *index - rest * size;
    *index = rest;
    return coordinate;
}

INLINE bool is_within(int index, int size)
{
    return (uint)index < (uint)size;
}

INLINE int type_bytes(int type)
{
    return type == F32 ? 4 : type == U8 ? 1 : REAL_IS_F64 && type == F64 ? 8 : 2;
}

INLINE real load(global const uchar *at, int type, ptrdiff_t i)
{
#ifdef REAL_IS_DOUBLE
    if (type == F64)
        return ((global const double *)at)[i];
#endif
    if (type == F32)
        return ((global const float *)at)[i];
    if (type == I16)
        return ((global const short *)at)[i];
    return type == U8 ? at[i] : ((global const ushort *)at)[i];
}

INLINE void store(global uchar *at, int type, ptrdiff_t i, real value)
{
#ifdef REAL_IS_DOUBLE
    if (type == F64) {
        ((global double *)at)[i] = value;
        return;
    }
    /* NVIDIA's conversions from double do not turn NaN into 0. */
    value = type != F32 && isnan(value) ? 0 : value;
#endif
    if (type == F32)
        ((global float *)at)[i] = value;
    else if (type == U8)
        at[i] = convert_uchar_sat_rte(value);
    else if (type == I16)
        ((global short *)at)[i] = convert_short_sat_rte(value);
    else
        ((global ushort *)at)[i] = convert_ushort_sat_rte(value);
}

/* Unlike fmax(), propagates NaN. */
INLINE real max_or_nan(real a, real b)
{
    return a > b || isnan(a) ? a : b;
}

INLINE real accumulate(int reducer, real total, real sample, real weight)
{
    return reducer == MAXIMUM ? max_or_nan(total, sample) : total + sample * weight;
}

INLINE real identity(int reducer)
{
    return reducer == MAXIMUM ? -INFINITY : 0;
}

/* Division with one Newton step. OpenCL's own may be off by 2.5 ulp, which would misround ties. */
INLINE float precise_divide(float a, float b)
{
    const float inverse = native_recip(b), guess = a * inverse;
    const float better = fma(fma(-guess, b, a), inverse, guess);
    return isfinite(better) ? better : guess;
}

/* The exact reciprocal of a power of two, by negating its exponent. */
INLINE float inverse_of(float scale)
{
    return as_float(2 * as_int(1.0f) - as_int(scale));
}

/* Clamps a finite scaled value, so that rounding errors cannot make it overflow when unscaled. */
INLINE real saturated(real value, real scale)
{
    return isfinite(value) ? clamp(value, -REAL_MAX * scale, REAL_MAX * scale) : value;
}

/* Returns the mean of `count` samples that were multiplied by `scale` before they were summed. */
INLINE real mean_of(real sum, real count, float scale)
{
    return saturated(REAL_CHOICE(precise_divide(sum, count), sum / count), scale) *
           inverse_of(scale);
}

/*
 * A step of a compensated sum (Dekker's Fast2Sum): moves `*rest` into `*total`, and leaves in it
 * what the rounding lost. The next terms are added to that.
 */
INLINE void fast_two_sum(real *total, real *rest)
{
    const real sum = *total + *rest;
    *rest = isfinite(sum) ? *rest - (sum - *total) : 0;
    *total = sum;
}

/* Kahan's sum stands in for a wider type. */
typedef struct long_sum {
    real total, excess;
} long_sum;

INLINE void add_to(long_sum *sum, real value)
{
    const real corrected = value - sum->excess, total = sum->total + corrected;
    const real excess = (total - sum->total) - corrected;
    sum->excess = isfinite(excess) ? excess : 0;
    sum->total = total;
}

/*
 * A tree reduction in local memory, which the whole work-group must call. A team is `members`
 * work-items, a power of two, that lie `gap` apart. Member 0 gets the team's result.
 */
INLINE real team_reduce(local real *partials, int reducer, real value, int member, int members,
                        int gap)
{
    for (int distance = members / 2; distance > 0; distance /= 2) {
        partials[ITEM] = value;
        SYNC();
        if (member < distance)
            value = accumulate(reducer, value, partials[ITEM + distance * gap], 1);
        SYNC();
    }
    return value;
}

/* These keys are ordered as the floats are, so integer atomics can take a maximum. No key is 0. */

INLINE uint rank_of(float value)
{
    const uint bits = as_uint(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

INLINE float value_of(uint rank)
{
    return as_float(rank >> 31 ? rank & 0x7fffffffu : ~rank);
}

/* Counts the taps of the window at `first` that lie in [begin, end). */
INLINE int taps_within(int first, int taps, int dilation, int begin, int end)
{
    const uint below = max(begin - first, 0), room = max(end - first, 0);
    return min((int)((room + dilation - 1) / dilation), taps) -
           (int)((below + dilation - 1) / dilation);
}

#endif
