/* Scores a tile by FFT, within the error bounds. */
#ifndef CONVI_CPU_MATCH_FFT_H
#define CONVI_CPU_MATCH_FFT_H

#include "cpu/match/estimate.h"

typedef struct convi_fft_scoring {
    convi_centred_tile first, second;
    float *retry; /* The estimates from `second`. */
} convi_fft_scoring;

/*
 * `f->first` comes from convi_centre_on_mean(). Takes the members of a batch in their order, since
 * they may share the windows' statistics.
 */
void convi_score_by_fft(const convi_tile *t, const convi_tile_windows *w, convi_fft_scoring *f,
                        convi_score_rows to);

#endif
