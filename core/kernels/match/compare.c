/* Moments, squared distance and dot product, in f64 and in the same order on every back end. */
#include "kernels/isa.h"

enum { WIDTH = 8 }; /* Independent accumulators, for the compiler to keep in vectors. */

INLINE double total(const double *lanes)
{
    double sum = 0;
    UNROLLED_FOR (int i = 0; i < WIDTH; i++)
        sum += lanes[i];
    return sum;
}

/* The moments of a - b if `subtracts`. Each caller's compiled copy keeps only the sums it uses. */
INLINE convi_moments accumulate(bool subtracts, const float *a, double a_origin, const float *b,
                                double b_origin, ptrdiff_t count)
{
    double sum[WIDTH] = {0}, squares[WIDTH] = {0}, products[WIDTH] = {0};
    convi_moments rest = {0, 0, 0};
    ptrdiff_t at = 0;
    for (; at + WIDTH <= count; at += WIDTH) {
        ROLLED_FOR (int i = 0; i < WIDTH; i++) {
            const double value = a[at + i] - (subtracts ? b[at + i] : a_origin);
            sum[i] += value;
            squares[i] += value * value;
            products[i] += value * (b[at + i] - b_origin);
        }
    }
    for (; at < count; at++) {
        const double value = a[at] - (subtracts ? b[at] : a_origin);
        rest.sum += value;
        rest.squares += value * value;
        rest.products += value * (b[at] - b_origin);
    }
    return (convi_moments){total(sum) + rest.sum, total(squares) + rest.squares,
                           total(products) + rest.products};
}

static convi_moments moments(const float *a, double a_origin, const float *b, double b_origin,
                             ptrdiff_t count)
{
    return accumulate(false, a, a_origin, b, b_origin, count);
}

static double distance(const float *a, const float *b, ptrdiff_t count)
{
    return accumulate(true, a, 0, b, 0, count).squares;
}

static double dot(const float *a, const float *b, ptrdiff_t count)
{
    return accumulate(false, a, 0, b, 0, count).products;
}

const convi_compare_kernels ISA_NAME(compare) = {moments, distance, dot};
