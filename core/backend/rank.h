/* What every device's rank filters share. */
#ifndef CONVI_BACKEND_RANK_H
#define CONVI_BACKEND_RANK_H

#include "backend/problem.h"

/* The number of elements in the footprint's bounding box. */
static inline ptrdiff_t convi_footprint_box(const convi_problem *p)
{
    return p->z.taps * p->y.taps * p->x.taps;
}

static inline bool convi_footprint_has(const convi_problem *p, ptrdiff_t z, ptrdiff_t y,
                                       ptrdiff_t x)
{
    return !p->rank.footprint || p->rank.footprint[(z * p->y.taps + y) * p->x.taps + x];
}

#endif
