/* Sums or, for a constant `max`, maxima: what the kernels that pool floats share. */
#ifndef CONVI_KERNELS_POOL_REDUCE_H
#define CONVI_KERNELS_POOL_REDUCE_H

#include "kernels/isa.h"

#include <math.h>

INLINE float neutral(bool max)
{
    return max ? -INFINITY : 0;
}

INLINE vec both(bool max, vec a, vec b)
{
    return max ? vec_max(a, b) : vec_add(a, b);
}

INLINE vec all_three(bool max, vec a, vec b, vec c)
{
    return max ? vec_max3(a, b, c) : vec_add(a, vec_add(b, c));
}

/* `taps` is 2 or odd. */
INLINE vec pool_taps(bool max, int taps, const vec *values)
{
    if (taps == 2)
        return both(max, values[0], values[1]);
    vec pooled = values[0];
    UNROLLED_FOR (int i = 1; i < taps; i += 2)
        pooled = all_three(max, pooled, values[i], values[i + 1]);
    return pooled;
}

#endif
