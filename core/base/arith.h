/* Arithmetic on sizes. */
#ifndef CONVI_ARITH_H
#define CONVI_ARITH_H

#include "base/real.h"

#include <math.h>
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

/* The next four take no negative values. */

static inline ptrdiff_t convi_div_up(ptrdiff_t a, ptrdiff_t b)
{
    return (a + b - 1) / b;
}

static inline ptrdiff_t convi_round_up(ptrdiff_t a, ptrdiff_t multiple)
{
    return convi_div_up(a, multiple) * multiple;
}

/* Counts the tiles that cover `count` outputs, if each tile has `size` outputs `spacing` apart. */
static inline ptrdiff_t convi_spaced_tiles(ptrdiff_t size, ptrdiff_t spacing, ptrdiff_t count)
{
    return count / (size * spacing) * spacing + convi_min(count % (size * spacing), spacing);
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

/* Returns ceil(max(distance, 0) / step). It avoids a division, which would show in small layers. */
static inline ptrdiff_t convi_steps_to(ptrdiff_t distance, ptrdiff_t step)
{
    distance = convi_max(distance, 0);
    return step <= 2 ? (distance + step - 1) >> (step - 1) : convi_div_up(distance, step);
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

static inline double convi_l1_norm(const real *values, ptrdiff_t count)
{
    double sum = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        sum += REAL_MATH(fabs)(values[i]);
    return sum;
}

#endif
