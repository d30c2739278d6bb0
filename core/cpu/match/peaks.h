/* Finds the local maxima in a tile's signed scores, and lists those that pass the threshold. */
#ifndef CONVI_CPU_MATCH_PEAKS_H
#define CONVI_CPU_MATCH_PEAKS_H

#include "cpu/match/tile.h"

/* One worker's state on one tile. */
typedef struct convi_peak_finder {
    convi_cpu_scorer *scorer;
    const convi_member *end; /* Of the batch's members. */
    int worker;
    /* For CONVI_BEST_CANDIDATES: the running maximum, and its argmax from `first_of_size`. */
    float *best, *owners;
    const convi_member *first_of_size;
} convi_peak_finder;

void convi_peaks_begin(convi_cpu_scorer *s);
void convi_peaks_add(const convi_tile *t, const convi_tile_windows *w, convi_peak_finder *f,
                     const float *scores);
/* Returns the number of peaks, which may exceed the capacity. */
ptrdiff_t convi_peaks_end(convi_cpu_scorer *s);

#endif
