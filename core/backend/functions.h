/* What the small operations of backend/graph.h compute. Shared by host and device code. */
#ifndef CONVI_BACKEND_FUNCTIONS_H
#define CONVI_BACKEND_FUNCTIONS_H

/* Of a, the operands' `in`; from CONVI_ADD on, also of b, their `residual`. Up to CONVI_PRELU, NaN
 * passes through. */
typedef enum convi_function {
    CONVI_COPY,
    CONVI_SIGMOID,
    CONVI_HARD_SWISH, /* a * clamp(a / 6 + 1 / 2, 0, 1) */
    CONVI_TANH,
    CONVI_EXP,
    CONVI_SQRT,
    CONVI_FLOOR,
    CONVI_ADD,
    CONVI_SUB,
    CONVI_MUL,
    CONVI_DIV,
    CONVI_PRELU, /* a < 0 ? a * b : a */

    /* convi_exact_function() has the rest, which serve booleans and integers of up to 16 bits. */
    CONVI_EQUAL,         /* 1 or 0 */
    CONVI_KEEP_IF,       /* b != 0 ? a : -0, which leaves any number that it is added to as it is */
    CONVI_KEEP_UNLESS,   /* b == 0 ? a : -0 */
    CONVI_LOW_PRODUCT,   /* The low 16 bits of a * b, as f32 would round the whole product */
    CONVI_QUOTIENT,      /* a / b, truncated; 0 where b is 0 */
    CONVI_WRAP_UNSIGNED, /* a, truncated, modulo the power of two b: from 0 to b - 1 */
    CONVI_WRAP_SIGNED    /* Likewise, from -b / 2 to b / 2 - 1 */
} convi_function;

typedef enum convi_reduction {
    CONVI_REDUCTION_SUM,
    CONVI_REDUCTION_MEAN,
    CONVI_REDUCTION_MAX,
    CONVI_REDUCTION_DOT /* The sum of a * b. */
} convi_reduction;

#ifdef __CUDACC__
#define CONVI_NET_INLINE static inline __host__ __device__
#else
#define CONVI_NET_INLINE static inline
#endif

/* 0 for NaN, and for what an int cannot hold. */
CONVI_NET_INLINE int convi_truncated(float a)
{
    return a > -0x1p31f && a < 0x1p31f ? (int)a : 0;
}

CONVI_NET_INLINE float convi_exact_function(convi_function function, float a, float b)
{
    const int x = convi_truncated(a), y = convi_truncated(b);
    const int bias = function == CONVI_WRAP_SIGNED ? y / 2 : 0;
    switch (function) {
    case CONVI_EQUAL:
        return (float)(a == b);
    case CONVI_KEEP_IF:
        return b != 0 ? a : -0.0f;
    case CONVI_KEEP_UNLESS:
        return b == 0 ? a : -0.0f;
    case CONVI_LOW_PRODUCT:
        return (float)(((unsigned)x * (unsigned)y) & 0xffff);
    case CONVI_QUOTIENT:
        return (float)(y != 0 ? x / y : 0);
    default:
        return (float)((int)(((unsigned)x + (unsigned)bias) & (unsigned)(y - 1)) - bias);
    }
}

/*
 * Linear interpolation, for a weight between 0 and 1. The first form keeps equal samples exact.
 * The second is for an infinite sample, or a difference that overflows.
 */
CONVI_NET_INLINE float convi_lerp(float a, float b, float weight)
{
    const float difference = b - a;
    return difference > -0x1p127f && difference < 0x1p127f ? a + weight * difference
                                                           : (1 - weight) * a + weight * b;
}

#endif
