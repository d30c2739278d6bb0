/* Estimates the typical magnitude of a frame's samples, in the device's memory. */
#ifndef CONVI_PROBE_H
#define CONVI_PROBE_H

#include "backend/scorer.h"

/* It must stay where it is, since its scorer points into it. */
typedef struct convi_probe {
    convi_packed_template ones;
    convi_score_problem problem;
    convi_scorer *scorer; /* For the owner to destroy. */
} convi_probe;

conv_status convi_probe_prepare(const conv_context *ctx, const convi_score_algorithm *direct,
                                const convi_layout *frame, convi_probe *probe);

/* The median magnitude of the local maxima on a coarse grid, with the channels added; or 0. */
conv_status convi_probe_magnitude(const convi_probe *probe, convi_address frame, void *queue,
                                  double *magnitude);

#endif
