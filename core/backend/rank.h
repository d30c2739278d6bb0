/* What every device's rank filters share. */
#ifndef CONVI_BACKEND_RANK_H
#define CONVI_BACKEND_RANK_H

#include "backend/problem.h"

/* Marks a function that runs only while planning, and so is better small than fast. */
#define CONVI_PLANNING __attribute__((cold))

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

static inline bool convi_rank_is_missing(const convi_rank *rank, double sample)
{
    return rank->skips_missing && (isnan(sample) || sample == rank->missing_value);
}

/* Converts a value as an output of this type would be, with 0 for -0. */
double convi_rank_convert(conv_type type, double value);

/* An opening, a closing or a top-hat is a compound of a minimum and a maximum. */
static inline bool convi_rank_is_compound(const convi_problem *p)
{
    return p->kind == CONVI_RANK && p->rank.operation > CONV_RANK_MAX;
}

enum { CONVI_RANK_PASSES = 2 };

/*
 * One pass of a compound. The caller sets the layout of the image between the passes. For the
 * maximum it also rotates the footprint by 180 degrees, as the axes already are.
 */
convi_problem convi_rank_pass(const convi_problem *compound, int index);

#endif
