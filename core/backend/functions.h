/*
 * The scalar formulas of a network's elementwise, reducing and resampling operations. Host code and
 * the kernels of every device share this file.
 */
#ifndef CONVI_BACKEND_FUNCTIONS_H
#define CONVI_BACKEND_FUNCTIONS_H

#include "base/anywhere.h"

#ifndef __OPENCL_C_VERSION__
#include <math.h>
#endif

/*
 * The elementwise functions, as X(name, arity, formula). A formula is an expression in the inputs
 * a, b and c, which have the floating-point type `number`, and must be valid C, CUDA and OpenCL C.
 *
 * A new function needs only a row here, and a row in net/ops/operators.c for its ONNX operator. The
 * CPU evaluates the formula lane by lane unless kernels/graph/elementwise.c has a vector form.
 */
/* clang-format off */
#define CONVI_FUNCTIONS(X)                                                                         \
    X(CONVI_COPY,       1, a)                                                                      \
    X(CONVI_SIGMOID,    1, 1 / (1 + exp(-a)))                                                      \
    X(CONVI_HARD_SWISH, 1, a * CONVI_SATURATE(a * ((number)1 / 6) + 0.5f))                           \
    X(CONVI_TANH,       1, tanh(a))                                                                \
    X(CONVI_EXP,        1, exp(a))                                                                 \
    X(CONVI_SQRT,       1, sqrt(a))                                                                \
    X(CONVI_FLOOR,      1, floor(a))                                                               \
    X(CONVI_ADD,        2, a + b)                                                                  \
    X(CONVI_SUB,        2, a - b)                                                                  \
    X(CONVI_MUL,        2, a * b)                                                                  \
    X(CONVI_DIV,        2, a / b)                                                                  \
    X(CONVI_PRELU,      2, a < 0 ? a * b : a)                                                      \
    X(CONVI_EQUAL,      2, a == b)                                                                 \
    X(CONVI_WHERE,      3, c != 0 ? a : b)                                                         \
    /* For integers of up to 16 bits, which are held as f32. */                                    \
    X(CONVI_INTEGER_MUL,   2, convi_integer_mul((float)a, (float)b))                               \
    X(CONVI_INTEGER_DIV,   2, convi_integer_div((float)a, (float)b))                               \
    X(CONVI_WRAP_UNSIGNED, 2, convi_wrap((float)a, (int)b, 0))                                     \
    X(CONVI_WRAP_SIGNED,   2, convi_wrap((float)a, (int)b, (int)b / 2))
/* clang-format on */

/* Clamps to [0, 1]. NaN passes through. */
#define CONVI_SATURATE(x) ((x) < 0 ? 0 : (x) > 1 ? 1 : (x))

/* Rounds towards zero. Returns 0 for NaN, and for a value that an int cannot hold. */
CONVI_ANYWHERE static inline int convi_truncate(float a)
{
    return a > -0x1p31f && a < 0x1p31f ? (int)a : 0;
}

/* Returns the low 16 bits of the product, which rounding it to f32 would lose. */
CONVI_ANYWHERE static inline int convi_integer_mul(float a, float b)
{
    return (int)((unsigned)convi_truncate(a) * (unsigned)convi_truncate(b) & 0xffff);
}

/* Rounds towards zero. A division by 0 gives 0. */
CONVI_ANYWHERE static inline int convi_integer_div(float a, float b)
{
    const int divisor = convi_truncate(b);
    return divisor != 0 ? convi_truncate(a) / divisor : 0;
}

/* Wraps a, truncated, into [-bias, modulus - bias). The modulus is a power of two. */
CONVI_ANYWHERE static inline int convi_wrap(float a, int modulus, int bias)
{
    return (int)(((unsigned)convi_truncate(a) + (unsigned)bias) & (unsigned)(modulus - 1)) - bias;
}

#define CONVI_FUNCTION_NAME(name, arity, formula) name,
typedef enum convi_function { CONVI_FUNCTIONS(CONVI_FUNCTION_NAME) } convi_function;

#define CONVI_FUNCTION_ARITY(name, arity, formula) (arity),
CONVI_ANYWHERE static inline int convi_arity(convi_function function)
{
    const unsigned char arities[] = {CONVI_FUNCTIONS(CONVI_FUNCTION_ARITY)};
    return arities[function];
}

/* A case of a switch over a function, where a, b, c and the type `number` are in scope. */
#define CONVI_FUNCTION_CASE(name, arity, formula)                                                  \
    case name:                                                                                     \
        return (number)(formula);

/* Inputs beyond the function's arity are ignored. */
CONVI_ANYWHERE static inline float convi_evaluate(convi_function function, float a, float b,
                                                  float c)
{
    typedef float number;
    switch (function) {
        /* NOLINTNEXTLINE(performance-type-promotion-in-math-fn): only C lacks the overloads. */
        CONVI_FUNCTIONS(CONVI_FUNCTION_CASE)
    }
    return a;
}

typedef enum convi_reduction {
    CONVI_REDUCTION_SUM,
    CONVI_REDUCTION_MEAN,
    CONVI_REDUCTION_MAX, /* NaN if any term is NaN. */
    CONVI_REDUCTION_DOT  /* The sum of a * b, over two inputs. */
} convi_reduction;

#ifndef __OPENCL_C_VERSION__ /* OpenCL may lack f64, and uses a compensated sum instead. */
CONVI_ANYWHERE static inline double convi_reduction_identity(convi_reduction reduction)
{
    return reduction == CONVI_REDUCTION_MAX ? -INFINITY : 0;
}

CONVI_ANYWHERE static inline double convi_reduction_add(convi_reduction reduction, double total,
                                                        double term)
{
    if (reduction == CONVI_REDUCTION_MAX)
        return term > total || isnan(term) ? term : total;
    return total + term;
}
#endif

#endif
