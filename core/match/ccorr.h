/* A scorer for every device that computes CCORR with the device's convolutions. */
#ifndef CONVI_CCORR_H
#define CONVI_CCORR_H

#include "backend/scorer.h"

/* It gives no estimate: where it applies, it is preferred to the device's own scorers. */
extern const convi_score_algorithm convi_score_by_convolution;

/* Whether such a scorer has plans for these maps' strides, so that a run would replace none. */
bool convi_ccorr_is_planned_for(const convi_scorer *scorer, const convi_map *maps);

#endif
