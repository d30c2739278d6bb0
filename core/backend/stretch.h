/* The one formula that stretches a map, on the host and on a GPU. */
#ifndef CONVI_BACKEND_STRETCH_H
#define CONVI_BACKEND_STRETCH_H

#include "base/anywhere.h"

/* A constant map becomes 0. Halving keeps the range finite, and dividing gives exactly 1. */
static inline CONVI_ANYWHERE float convi_stretched(float score, float min_score, float max_score)
{
    const float range = max_score / 2 - min_score / 2;
    return range > 0 ? (score / 2 - min_score / 2) / range : score - score;
}

#endif
