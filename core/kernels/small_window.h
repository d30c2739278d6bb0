/* What the kernels for small square windows share. */
#ifndef CONVI_SMALL_WINDOW_H
#define CONVI_SMALL_WINDOW_H

#include "kernels/isa.h"

#include <math.h>

enum { MAX_TAPS = 5 };

INLINE vec padding_for(bool max)
{
    return vec_set(max ? -INFINITY : 0);
}

INLINE vec pool_two(bool max, vec a, vec b)
{
    return max ? vec_max(a, b) : vec_add(a, b);
}

/* `taps` is 2 or odd. */
INLINE vec pool_taps(bool max, int taps, const vec *values)
{
    if (taps == 2)
        return pool_two(max, values[0], values[1]);
    vec pooled = values[0];
    UNROLLED_FOR (int i = 1; i < taps; i += 2)
        pooled = max ? vec_max3(pooled, values[i], values[i + 1])
                     : vec_add(pooled, vec_add(values[i], values[i + 1]));
    return pooled;
}

#endif
