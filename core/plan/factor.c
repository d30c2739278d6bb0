/* Finds that a kernel is separable: a matrix of rank 1, but for the rounding of its weights. */
#include "plan/rewrite.h"

#include "backend/accuracy.h"
#include "backend/context.h"

#include <float.h>

/* A matrix of a problem's reals. */
typedef struct matrix {
    const convi_problem *problem;
    const void *reals;
    ptrdiff_t columns;
} matrix;

static double element(const matrix *m, ptrdiff_t y, ptrdiff_t x)
{
    return convi_real(m->problem, m->reals, y * m->columns + x);
}

/*
 * The divisor that makes a row of small whole numbers, by Euclid's algorithm, which is exact. The
 * factors of a kernel of whole numbers are then exact too. If there is none, it is the pivot.
 */
static double row_divisor(const matrix *m, ptrdiff_t y, double pivot)
{
    enum { MAX_WHOLE = 4096 };
    double divisor = pivot;
    for (ptrdiff_t x = 0; x < m->columns; x++)
        for (double rest = fmod(fabs(element(m, y, x)), divisor); rest > 0;) {
            if (rest * MAX_WHOLE < pivot)
                return pivot;
            const double next = fmod(divisor, rest);
            divisor = rest;
            rest = next;
        }
    return divisor;
}

/* Each product must be within a few roundings of its weight, so that small weights stay accurate.
 */
static bool factors_fit(const matrix *m, ptrdiff_t rows, const void *column, const void *row,
                        double pivot)
{
    const convi_problem *p = m->problem;
    const double relative = 4 * (convi_is_f64(p) ? DBL_EPSILON : FLT_EPSILON);
    const double negligible = 1e-13 * pivot / ((double)rows * (double)m->columns);
    for (ptrdiff_t y = 0; y < rows; y++)
        for (ptrdiff_t x = 0; x < m->columns; x++) {
            const double product = convi_real(p, column, y) * convi_real(p, row, x);
            const double weight = element(m, y, x);
            if (!(fabs(product - weight) <= relative * fabs(weight) + negligible) ||
                product * weight < 0)
                return false;
        }
    return true;
}

bool convi_factor_matrix(const convi_problem *p, const void *reals, ptrdiff_t rows,
                         ptrdiff_t columns, void *column, void *row)
{
    const matrix m = {p, reals, columns};
    ptrdiff_t largest = 0;
    double pivot = 0;
    for (ptrdiff_t i = 0; i < rows * columns; i++)
        if (fabs(convi_real(p, reals, i)) > pivot) {
            pivot = fabs(convi_real(p, reals, i));
            largest = i;
        }
    if (pivot == 0)
        return false;

    const ptrdiff_t pivot_y = largest / columns, pivot_x = largest % columns;
    const double divisor = copysign(row_divisor(&m, pivot_y, pivot), element(&m, pivot_y, pivot_x));
    for (ptrdiff_t x = 0; x < columns; x++)
        convi_set_real(p, row, x, element(&m, pivot_y, x) / divisor);
    for (ptrdiff_t y = 0; y < rows; y++)
        convi_set_real(p, column, y, element(&m, y, pivot_x) / convi_real(p, row, pivot_x));
    return factors_fit(&m, rows, column, row, pivot);
}

static double estimate(const conv_context *ctx, convi_problem problem)
{
    convi_measure_sums(&problem);
    return convi_min_cost(ctx, &problem);
}

conv_status convi_problem_factor(const conv_context *ctx, convi_problem *p, void **storage)
{
    *storage = NULL;
    if (p->kind != CONVI_CONVOLUTION || !p->weights || p->filter_stride != 0 ||
        p->groups != p->in.c || p->groups != p->out.c || p->y.taps * p->x.taps == 1)
        return CONV_OK;
    char *column = *storage = convi_allocate(ctx, p->y.taps + p->x.taps, convi_real_bytes(p));
    if (!column)
        return CONV_ERR_MEMORY;
    char *row = column + p->y.taps * convi_real_bytes(p);
    if (!convi_factor_matrix(p, p->any_weights, p->y.taps, p->x.taps, column, row))
        return CONV_OK;

    convi_problem factored = *p;
    factored.any_weights = NULL;
    factored.any_column = column;
    factored.any_row = row;
    if (estimate(ctx, factored) < estimate(ctx, *p))
        *p = factored;
    return CONV_OK;
}
