/* A scorer for every device that computes CCORR with the device's convolutions. */
#ifndef CONVI_CCORR_H
#define CONVI_CCORR_H

#include "backend/scorer.h"

/* It has no cost: where it applies, it is preferred to the device's own rows. */
extern const convi_score_algorithm convi_score_by_convolution;

/* Whether such a scorer has planned for these maps' pitches, and so would replace no plan. */
bool convi_ccorr_is_planned_for(const convi_scorer *scorer, const convi_map *maps);

#endif
