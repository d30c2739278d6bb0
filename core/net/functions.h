/* What the small operations of net/seam.h compute. Shared by host and device code. */
#ifndef CONVI_NET_FUNCTIONS_H
#define CONVI_NET_FUNCTIONS_H

/* Of a, the operands' `in`; from CONVI_ADD on, also of b, their `residual`. NaN passes through. */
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
    CONVI_PRELU /* a < 0 ? a * b : a */
} convi_function;

typedef enum convi_reduction {
    CONVI_SUM,
    CONVI_MEAN,
    CONVI_LARGEST,
    CONVI_DOT /* The sum of a * b. */
} convi_reduction;

#endif
