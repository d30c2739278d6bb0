/* Reduces vectors of floats. The reducer `r` is a constant, so its switches compile away. */
#ifndef CONVI_KERNELS_POOL_REDUCE_H
#define CONVI_KERNELS_POOL_REDUCE_H

#include "kernels/isa.h"

INLINE vec reduce2(convi_reducer r, vec a, vec b)
{
    switch (r) {
    case CONVI_REDUCE_MEAN:
        return vec_add(a, b);
    case CONVI_REDUCE_MAX:
        return vec_max(a, b);
    }
    __builtin_unreachable();
}

/* A maximum of three takes fewer instructions than two maxima that each propagate NaN. */
INLINE vec reduce3(convi_reducer r, vec a, vec b, vec c)
{
    return r == CONVI_REDUCE_MAX ? vec_max3(a, b, c) : reduce2(r, a, reduce2(r, b, c));
}

INLINE vec vec_identity(convi_reducer r)
{
    return vec_set(convi_reducer_identity(r));
}

/* `taps` is 2 or odd. */
INLINE vec reduce_taps(convi_reducer r, int taps, const vec *values)
{
    if (taps == 2)
        return reduce2(r, values[0], values[1]);
    vec pooled = values[0];
    UNROLLED_FOR (int i = 1; i < taps; i += 2)
        pooled = reduce3(r, pooled, values[i], values[i + 1]);
    return pooled;
}

#endif
