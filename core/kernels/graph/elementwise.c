#include "kernels/graph/elementwise.h"

#include "kernels/isa.h"

#include <string.h>

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

/* Adding this rounds a small number to an integer, which then lies in the lowest bits. */
#define ROUNDER 0x1.8p23f

INLINE vec nearest_integer(vec a)
{
    return vec_sub(vec_add(a, vec_set(ROUNDER)), vec_set(ROUNDER));
}

/* For an integer from -126 to 127. */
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

/* 2^n * e^r with |r| <= ln(2) / 2, by Taylor's series. In two factors, 2^n cannot overflow. */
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

/* Near 0 the formula cancels, and a series takes over. */
INLINE vec hyperbolic_tangent(vec a)
{
    static const float SERIES[] = {62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3, 1};
    const vec one = vec_set(1);
    const vec far = vec_sub(one, vec_div(vec_set(2), vec_add(exponential(vec_add(a, a)), one)));
    return vec_if_less(vec_abs(a), vec_set(0.25f), vec_mul(a, polynomial(vec_mul(a, a), SERIES, 5)),
                       far);
}

/* Networks use these two on shapes and weights, so speed does not matter. */
INLINE vec by_lanes(float (*function)(float), vec a)
{
    float lanes[LANES];
    vec_store(lanes, a);
    for (int i = 0; i < LANES; i++)
        lanes[i] = function(lanes[i]);
    return vec_load(lanes);
}

INLINE vec evaluate(convi_function function, vec a, vec b)
{
    const vec zero = vec_set(0), one = vec_set(1);
    switch (function) {
    case CONVI_SIGMOID:
        return vec_div(one, vec_add(one, exponential(vec_sub(zero, a))));
    case CONVI_HARD_SWISH:
        return vec_mul(a, vec_clamp(vec_fma(a, vec_set(1.f / 6), vec_set(0.5f)), zero, one));
    case CONVI_TANH:
        return hyperbolic_tangent(a);
    case CONVI_EXP:
        return exponential(a);
    case CONVI_SQRT:
        return by_lanes(sqrtf, a);
    case CONVI_FLOOR:
        return by_lanes(floorf, a);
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
        return a;
    }
}

INLINE void apply_as(convi_function function, const convi_elementwise *e, const float *a,
                     const float *b, ptrdiff_t count, float *out)
{
    const vec low = vec_set(e->low), high = vec_set(e->high);
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec x = vec_load(a + i), y = function >= CONVI_ADD ? vec_load(b + i) : x;
        vec_store(out + i, vec_clamp(evaluate(function, x, y), low, high));
    }
}

#define CASE(function)                                                                             \
    case function:                                                                                 \
        apply_as(function, e, a, b, count, out);                                                   \
        break;
/* clang-format off */
#define FUNCTIONS(X) \
    X(CONVI_COPY) X(CONVI_SIGMOID) X(CONVI_HARD_SWISH) X(CONVI_TANH) X(CONVI_EXP) X(CONVI_SQRT) \
    X(CONVI_FLOOR) X(CONVI_ADD) X(CONVI_SUB) X(CONVI_MUL) X(CONVI_DIV) X(CONVI_PRELU)
/* clang-format on */

__attribute__((noinline)) static void apply_to_vectors(const convi_elementwise *e, const float *a,
                                                       const float *b, ptrdiff_t count, float *out)
{
    switch (e->function) {
        FUNCTIONS(CASE)
    default:
        for (ptrdiff_t i = 0; i < count; i++)
            out[i] = convi_exact_function(e->function, a[i], b[i]);
        apply_as(CONVI_COPY, e, out, b, count, out);
    }
}

static void apply(const convi_elementwise *e, const float *a, const float *b, ptrdiff_t count,
                  float *out)
{
    const ptrdiff_t whole = count / LANES * LANES;
    const size_t rest = (count - whole) * sizeof(float);
    apply_to_vectors(e, a, b, whole, out);
    if (rest == 0)
        return;
    float x[LANES] = {0}, y[LANES] = {0};
    memcpy(x, a + whole, rest);
    if (e->function >= CONVI_ADD)
        memcpy(y, b + whole, rest);
    apply_to_vectors(e, x, y, LANES, x);
    memcpy(out + whole, x, rest);
}

/* The last vector of a row overlaps the one before. */
INLINE void copy_rows(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                      ptrdiff_t rows, bool fills)
{
    for (; rows > 0; rows--, from.at += from.row_stride, to.at += to.row_stride) {
        const ptrdiff_t last = columns - LANES;
        for (ptrdiff_t i = 0; i < last; i += LANES)
            vec_store(to.at + i, fills ? vec_set(*from.at) : vec_load(from.at + i));
        vec_store(to.at + last, fills ? vec_set(*from.at) : vec_load(from.at + last));
    }
}

/* Likewise, for rows of `piece` to 2 * `piece` floats. */
INLINE void copy_short_rows(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                            ptrdiff_t rows, int piece)
{
    for (; rows > 0; rows--, from.at += from.row_stride, to.at += to.row_stride) {
        memcpy(to.at, from.at, piece * sizeof(float));
        memcpy(to.at + columns - piece, from.at + columns - piece, piece * sizeof(float));
    }
}

static void copy_singly(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                        ptrdiff_t rows)
{
    for (ptrdiff_t y = 0; y < rows; y++)
        for (ptrdiff_t x = 0; x < columns; x++)
            to.at[y * to.row_stride + x * to.step] = from.at[y * from.row_stride + x * from.step];
}

static convi_strided_rows turned(convi_strided_rows grid)
{
    return (convi_strided_rows){grid.at, grid.row_stride, grid.step};
}

static void transpose(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns,
                      ptrdiff_t rows)
{
    for (ptrdiff_t row = 0; row < rows; row += LANES)
        for (ptrdiff_t column = 0; column < columns; column += LANES) {
            const ptrdiff_t y = row < rows - LANES ? row : rows - LANES;
            const ptrdiff_t x = column < columns - LANES ? column : columns - LANES;
            vec_transpose(to.at + y * to.row_stride + x, to.row_stride, from.at + x * from.step + y,
                          from.step);
        }
}

static void copy(convi_strided_rows from, convi_strided_rows to, ptrdiff_t columns, ptrdiff_t rows)
{
    const bool in_runs = to.step == 1 && from.step == 1, wide = to.step == 1 && columns >= LANES;
    if (wide && from.step == 1)
        copy_rows(from, to, columns, rows, false);
    else if (wide && from.step == 0)
        copy_rows(from, to, columns, rows, true);
    else if (wide && from.row_stride == 1 && rows >= LANES)
        transpose(from, to, columns, rows);
    else if (in_runs && columns >= 8)
        copy_short_rows(from, to, columns, rows, 8);
    else if (in_runs && columns >= 4)
        copy_short_rows(from, to, columns, rows, 4);
    else if (columns >= rows)
        copy_singly(from, to, columns, rows);
    else
        copy_singly(turned(from), turned(to), rows, columns);
}

static void blend(const float *a, const float *b, float weight, ptrdiff_t count, float *out)
{
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const vec x = vec_load(a + i), y = vec_load(b + i), difference = vec_sub(y, x);
        const vec near = vec_add(x, vec_mul(vec_set(weight), difference));
        const vec far = vec_add(vec_mul(vec_set(1 - weight), x), vec_mul(vec_set(weight), y));
        vec_store(out + i, vec_if_less(vec_abs(difference), vec_set(0x1p127f), near, far));
    }
    for (; i < count; i++)
        out[i] = convi_lerp(a[i], b[i], weight);
}

const convi_elementwise_kernels ISA_NAME(elementwise) = {apply, copy, blend};
