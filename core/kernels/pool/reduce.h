/* Sums or, for a constant `max`, maxima: what the kernels that pool floats share. */
#ifndef CONVI_KERNELS_POOL_REDUCE_H
#define CONVI_KERNELS_POOL_REDUCE_H

#include "kernels/isa.h"

#include <math.h>

INLINE float neutral(bool max)
{
    return max ? -INFINITY : 0;
}

INLINE vec reduce2(bool max, vec a, vec b)
{
    return max ? vec_max(a, b) : vec_add(a, b);
}

INLINE vec reduce3(bool max, vec a, vec b, vec c)
{
    return max ? vec_max3(a, b, c) : vec_add(a, vec_add(b, c));
}

/* `taps` is 2 or odd. */
INLINE vec reduce_taps(bool max, int taps, const vec *values)
{
    if (taps == 2)
        return reduce2(max, values[0], values[1]);
    vec pooled = values[0];
    UNROLLED_FOR (int i = 1; i < taps; i += 2)
        pooled = reduce3(max, pooled, values[i], values[i + 1]);
    return pooled;
}

#endif
