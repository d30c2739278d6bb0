/* Runs a prepared CPU scorer on a frame: the functions of its convi_scorer. */
#ifndef CONVI_CPU_MATCH_RUN_H
#define CONVI_CPU_MATCH_RUN_H

#include "cpu/match/scorer.h"

/* The workspace that one worker needs for a batch. */
ptrdiff_t convi_worker_floats(const convi_score_problem *p, const convi_kernels *kernels,
                              const convi_batch *b, bool uses_fft);

conv_status convi_score_maps(convi_scorer *scorer, convi_address frame, const convi_map *maps,
                             void *queue);
conv_status convi_score_peaks(convi_scorer *scorer, convi_address frame, void *queue,
                              const convi_peak **found, ptrdiff_t *count);

#endif
