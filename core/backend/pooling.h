/* A pooling's reducers, and the geometry of its windows. Host and CUDA code share this file. */
#ifndef CONVI_BACKEND_POOLING_H
#define CONVI_BACKEND_POOLING_H

#include "backend/problem.h"
#include "base/border.h"

enum { CONVI_REDUCERS = CONVI_REDUCE_MAX + 1 };

/* Whether the result is one of the samples, so that repeats are harmless and nothing is divided. */
static inline bool convi_is_selection(convi_reducer reducer)
{
    switch (reducer) {
    case CONVI_REDUCE_MAX:
        return true;
    case CONVI_REDUCE_MEAN:
        break;
    }
    return false;
}

/* The value that leaves a reduction unchanged, and so stands in for the padding. */
static inline float convi_reducer_identity(convi_reducer reducer)
{
    switch (reducer) {
    case CONVI_REDUCE_MAX:
        return -INFINITY;
    case CONVI_REDUCE_MEAN:
        break;
    }
    return 0;
}

/* Returns a power of two for an average's samples and divisor, so that no sum overflows. */
float convi_pool_scale(const convi_problem *problem);

typedef struct convi_pool_axis {
    convi_axis axis;
    ptrdiff_t size;
    ptrdiff_t counted_begin, counted_end; /* An average's divisor counts taps in this range. */
} convi_pool_axis;

convi_pool_axis convi_pool_z(const convi_problem *problem); /* An image has one slice. */
convi_pool_axis convi_pool_y(const convi_problem *problem);
convi_pool_axis convi_pool_x(const convi_problem *problem);

/* A range of a window's taps: the pixel that the first tap reads, and the number of taps. */
typedef struct convi_taps {
    ptrdiff_t first, count;
} convi_taps;

CONVI_ANYWHERE static inline convi_taps convi_taps_within(const convi_axis *axis, ptrdiff_t output,
                                                          ptrdiff_t begin, ptrdiff_t end)
{
    const ptrdiff_t dilation = axis->dilation;
    convi_taps taps = {output * axis->stride - axis->pad, axis->taps};
    if (taps.first < begin) {
        const ptrdiff_t skipped = (begin - taps.first + dilation - 1) / dilation;
        taps.first += skipped * dilation;
        taps.count -= skipped;
    }
    if (taps.first + (taps.count - 1) * dilation >= end)
        taps.count = (end - taps.first + dilation - 1) / dilation;
    return taps;
}

/* Returns the taps that lie inside the input. There is at least one. */
CONVI_ANYWHERE static inline convi_taps convi_pool_taps(const convi_pool_axis *a, ptrdiff_t output)
{
    return convi_taps_within(&a->axis, output, 0, a->size);
}

/* Returns this axis's factor of an average's divisor. */
CONVI_ANYWHERE static inline ptrdiff_t convi_pool_count(const convi_pool_axis *a, ptrdiff_t output)
{
    return convi_taps_within(&a->axis, output, a->counted_begin, a->counted_end).count;
}

#endif
