/* Min-max normalisation of a score map to [0, 1], shared by the host and the GPUs. */
#ifndef CONVI_BACKEND_STRETCH_H
#define CONVI_BACKEND_STRETCH_H

#include "base/anywhere.h"

/*
 * A constant map becomes 0. Halving keeps the range finite, and dividing makes the maximum exactly
 * 1.
 */
static inline CONVI_ANYWHERE float convi_stretched(float score, float min_score, float max_score)
{
    const float range = max_score / 2 - min_score / 2;
    return range > 0 ? (score / 2 - min_score / 2) / range : score - score;
}

#endif
