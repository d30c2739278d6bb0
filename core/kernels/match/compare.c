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

static convi_moments moments(const float *a, double a_origin, const float *b, double b_origin,
                             ptrdiff_t count)
{
    double sum[WIDTH] = {0}, squares[WIDTH] = {0}, products[WIDTH] = {0};
    convi_moments rest = {0, 0, 0};
    ptrdiff_t at = 0;
    for (; at + WIDTH <= count; at += WIDTH) {
        ROLLED_FOR (int i = 0; i < WIDTH; i++) {
            const double value = a[at + i] - a_origin;
            sum[i] += value;
            squares[i] += value * value;
            products[i] += value * (b[at + i] - b_origin);
        }
    }
    for (; at < count; at++) {
        const double value = a[at] - a_origin;
        rest.sum += value;
        rest.squares += value * value;
        rest.products += value * (b[at] - b_origin);
    }
    return (convi_moments){total(sum) + rest.sum, total(squares) + rest.squares,
                           total(products) + rest.products};
}

static double distance(const float *a, const float *b, ptrdiff_t count)
{
    double squares[WIDTH] = {0}, rest = 0;
    ptrdiff_t at = 0;
    for (; at + WIDTH <= count; at += WIDTH) {
        ROLLED_FOR (int i = 0; i < WIDTH; i++) {
            const double difference = (double)a[at + i] - b[at + i];
            squares[i] += difference * difference;
        }
    }
    for (; at < count; at++)
        rest += ((double)a[at] - b[at]) * ((double)a[at] - b[at]);
    return total(squares) + rest;
}

static double dot(const float *a, const float *b, ptrdiff_t count)
{
    double products[WIDTH] = {0}, rest = 0;
    ptrdiff_t at = 0;
    for (; at + WIDTH <= count; at += WIDTH)
        ROLLED_FOR (int i = 0; i < WIDTH; i++)
            products[i] += (double)a[at + i] * b[at + i];
    for (; at < count; at++)
        rest += (double)a[at] * b[at];
    return total(products) + rest;
}

const convi_compare_kernels ISA_NAME(compare) = {moments, distance, dot};
