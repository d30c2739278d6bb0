/* Elementwise functions, strided copies and linear interpolation, for each instruction set. */
#include "kernels/graph/elementwise.h"

#include "kernels/isa.h"

#include <string.h>

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

/* Adding this rounds a number below 2^22 to an integer, which the low mantissa bits then hold. */
#define ROUNDER 0x1.8p23f

INLINE vec nearest_integer(vec a)
{
    return vec_sub(vec_add(a, vec_set(ROUNDER)), vec_set(ROUNDER));
}

/* Returns 2^n, for an integer n from -126 to 127. */
INLINE vec power_of_two(vec n)
{
    enum { EXPONENT_BIAS = 127, FRACTION_BITS = 23 };
    vec a = vec_add(n, vec_set(ROUNDER + EXPONENT_BIAS));
    vec_bits bits;
    memcpy(&bits, &a, sizeof bits);
    bits <<= FRACTION_BITS;
    memcpy(&a, &bits, sizeof a);
    return a;
}

INLINE vec polynomial(vec x, const float *highest_first, int count)
{
    vec sum = vec_set(highest_first[0]);
    UNROLLED_FOR (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_set(highest_first[i]));
    return sum;
}

/*
 * exp(a) = 2^n * exp(r), with |r| <= ln(2) / 2 by Cody-Waite reduction and exp(r) by its Taylor
 * series. 2^n is applied as two factors, so that neither overflows.
 */
INLINE vec exponential(vec a)
{
    static const float SERIES[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1, 1};
    static const float LOG2_E = 1.44269504f, LN2_HEAD = 0.693359375f, LN2_TAIL = -2.12194440e-4f;
    const vec x = vec_clamp(a, vec_set(-104), vec_set(89));
    const vec n = nearest_integer(vec_mul(x, vec_set(LOG2_E)));
    const vec r = vec_fnma(n, vec_set(LN2_TAIL), vec_fnma(n, vec_set(LN2_HEAD), x));
    const vec half = nearest_integer(vec_mul(n, vec_set(0.5f)));
    return vec_mul(vec_mul(polynomial(r, SERIES, 8), power_of_two(half)),
                   power_of_two(vec_sub(n, half)));
}

/* 1 - 2 / (exp(2a) + 1). That cancels near 0, where the Taylor series is used instead. */
INLINE vec hyperbolic_tangent(vec a)
{
    static const float SERIES[] = {62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3, 1};
    const vec one = vec_set(1);
    const vec far = vec_sub(one, vec_div(vec_set(2), vec_add(exponential(vec_add(a, a)), one)));
    return vec_if_less(vec_abs(a), vec_set(0.25f), vec_mul(a, polynomial(vec_mul(a, a), SERIES, 5)),
                       far);
}

/* The scalar formula, lane by lane. */
INLINE vec evaluate_lanes(convi_function function, vec a, vec b, vec c)
{
    float x[LANES], y[LANES], z[LANES];
    vec_store(x, a);
    vec_store(y, b);
    vec_store(z, c);
    for (int i = 0; i < LANES; i++)
        x[i] = convi_evaluate(function, x[i], y[i], z[i]);
    return vec_load(x);
}

/* Only the functions whose speed matters to networks have a vector form. */
INLINE vec evaluate(convi_function function, vec a, vec b, vec c)
{
    const vec zero = vec_set(0), one = vec_set(1);
    switch (function) {
    case CONVI_COPY:
        return a;
    case CONVI_SIGMOID:
        return vec_div(one, vec_add(one, exponential(vec_sub(zero, a))));
    case CONVI_HARD_SWISH:
        return vec_mul(a, vec_clamp(vec_fma(a, vec_set(1.f / 6), vec_set(0.5f)), zero, one));
    case CONVI_TANH:
        return hyperbolic_tangent(a);
    case CONVI_EXP:
        return exponential(a);
    case CONVI_ADD:
        return vec_add(a, b);
    case CONVI_SUB:
        return vec_sub(a, b);
    case CONVI_MUL:
        return vec_mul(a, b);
    case CONVI_DIV:
        return vec_div(a, b);
    case CONVI_PRELU:
        return vec_if_less(a, zero, vec_mul(a, b), a);
    default:
        return evaluate_lanes(function, a, b, c);
    }
}

/* `columns` is a multiple of LANES, and `function` is a constant. */
INLINE void apply_function(convi_function function, convi_activation activation,
                           const convi_strided_rows *in, convi_strided_rows out, ptrdiff_t columns,
                           ptrdiff_t rows)
{
    const int arity = convi_arity(function);
    const convi_strided_rows a = in[0], b = in[arity > 1 ? 1 : 0], c = in[arity > 2 ? 2 : 0];
    for (ptrdiff_t y = 0; y < rows; y++)
        for (ptrdiff_t x = 0; x < columns; x += LANES) {
            const vec value = evaluate(function, vec_load(a.at + y * a.row_stride + x),
                                       vec_load(b.at + y * b.row_stride + x),
                                       vec_load(c.at + y * c.row_stride + x));
            vec_store(out.at + y * out.row_stride + x, vec_activate(activation, value));
        }
}

#define APPLY_CASE(name, arity, formula)                                                           \
    case name:                                                                                     \
        apply_function(name, e->activation, in, out, columns, rows);                               \
        break;

__attribute__((noinline)) static void apply_to_vectors(const convi_elementwise *e,
                                                       const convi_strided_rows *in,
                                                       convi_strided_rows out, ptrdiff_t columns,
                                                       ptrdiff_t rows)
{
    switch (e->function) {
        CONVI_FUNCTIONS(APPLY_CASE)
    }
}

/* A row's remainder is padded to a vector, so that it gets the same bits as any other element. */
static void apply(const convi_elementwise *e, const convi_strided_rows *in, convi_strided_rows out,
                  ptrdiff_t columns, ptrdiff_t rows)
{
    const ptrdiff_t whole = columns / LANES * LANES;
    const size_t remainder_bytes = (columns - whole) * sizeof(float);
    apply_to_vectors(e, in, out, whole, rows);
    for (ptrdiff_t y = 0; y < rows && remainder_bytes > 0; y++) {
        float lanes[CONVI_MAX_INPUTS][LANES] = {{0}};
        const convi_strided_rows padded[CONVI_MAX_INPUTS] = {{lanes[0]}, {lanes[1]}, {lanes[2]}};
        for (int i = 0; i < convi_arity(e->function); i++)
            memcpy(lanes[i], in[i].at + y * in[i].row_stride + whole, remainder_bytes);
        apply_to_vectors(e, padded, padded[0], LANES, 1);
        memcpy(out.at + y * out.row_stride + whole, lanes[0], remainder_bytes);
    }
}

/* Copies rows of at least one vector. The last vector of a row overlaps the one before. */
INLINE void copy_rows(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                      ptrdiff_t rows, bool broadcasts)
{
    for (; rows > 0; rows--, from.at += from.row_stride, to.at += to.row_stride) {
        const ptrdiff_t last = columns - LANES;
        for (ptrdiff_t i = 0; i < last; i += LANES)
            vec_store(to.at + i, broadcasts ? vec_set(*from.at) : vec_load(from.at + i));
        vec_store(to.at + last, broadcasts ? vec_set(*from.at) : vec_load(from.at + last));
    }
}

/* Copies rows of `piece` to 2 * `piece` floats, as two overlapping pieces. */
INLINE void copy_short_rows(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                            ptrdiff_t rows, int piece)
{
    for (; rows > 0; rows--, from.at += from.row_stride, to.at += to.row_stride) {
        memcpy(to.at, from.at, piece * sizeof(float));
        memcpy(to.at + columns - piece, from.at + columns - piece, piece * sizeof(float));
    }
}

static void copy_scalars(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                         ptrdiff_t rows)
{
    for (ptrdiff_t y = 0; y < rows; y++)
        for (ptrdiff_t x = 0; x < columns; x++)
            to.at[y * to.row_stride + x * to.stride] =
                from.at[y * from.row_stride + x * from.stride];
}

static convi_strided_rows transposed(convi_strided_rows rows)
{
    return (convi_strided_rows){rows.at, rows.row_stride, rows.stride};
}

static void transpose(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                      ptrdiff_t rows)
{
    for (ptrdiff_t row = 0; row < rows; row += LANES)
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            const ptrdiff_t y = row < rows - LANES ? row : rows - LANES;
            const ptrdiff_t x = column < columns - LANES ? column : columns - LANES;
            vec_transpose(to.at + y * to.row_stride + x, to.row_stride,
                          from.at + x * from.stride + y, from.stride);
        }
}

static void copy(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns, ptrdiff_t rows)
{
    const bool is_contiguous = to.stride == 1 && from.stride == 1,
               wide = to.stride == 1 && columns >= LANES;
    if (wide && from.stride == 1)
        copy_rows(from, to, columns, rows, false);
    else if (wide && from.stride == 0)
        copy_rows(from, to, columns, rows, true);
    else if (wide && from.row_stride == 1 && rows >= LANES)
        transpose(from, to, columns, rows);
    else if (is_contiguous && columns >= 8)
        copy_short_rows(from, to, columns, rows, 8);
    else if (is_contiguous && columns >= 4)
        copy_short_rows(from, to, columns, rows, 4);
    else if (columns >= rows)
        copy_scalars(from, to, columns, rows);
    else
        copy_scalars(transposed(from), transposed(to), rows, columns);
}

const convi_elementwise_kernels ISA_NAME(elementwise) = {apply, copy};
