/* Arithmetic on sizes. */
#ifndef CONVI_ARITH_H
#define CONVI_ARITH_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define CONVI_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline ptrdiff_t convi_min(ptrdiff_t a, ptrdiff_t b)
{
    return a < b ? a : b;
}

static inline ptrdiff_t convi_max(ptrdiff_t a, ptrdiff_t b)
{
    return a > b ? a : b;
}

static inline ptrdiff_t convi_clamp(ptrdiff_t value, ptrdiff_t low, ptrdiff_t high)
{
    return convi_min(convi_max(value, low), high);
}

static inline ptrdiff_t convi_abs(ptrdiff_t a)
{
    return a < 0 ? -a : a;
}

/* The next three take no negative values. */

static inline ptrdiff_t convi_div_up(ptrdiff_t a, ptrdiff_t b)
{
    return (a + b - 1) / b;
}

static inline ptrdiff_t convi_round_up(ptrdiff_t a, ptrdiff_t multiple)
{
    return convi_div_up(a, multiple) * multiple;
}

static inline ptrdiff_t convi_gcd(ptrdiff_t a, ptrdiff_t b)
{
    while (b != 0) {
        const ptrdiff_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Returns *index % size, the fastest coordinate of a flat index, and divides *index by size. */
static inline ptrdiff_t convi_take_index(ptrdiff_t *index, ptrdiff_t size)
{
    const ptrdiff_t coordinate = *index % size;
    *index /= size;
    return coordinate;
}

/* Whether an array repeats with this period. */
static inline bool convi_repeats(const float *values, ptrdiff_t count, ptrdiff_t period)
{
    return memcmp((const char *)values, values + period, (count - period) * sizeof *values) == 0;
}

#endif
