/* One tile of the frame, the windows of one template on it, and scratch memory for both. */
#ifndef CONVI_CPU_MATCH_TILE_H
#define CONVI_CPU_MATCH_TILE_H

#include "cpu/match/scorer.h"

/* The errors of a tile's CCORR scores, as in convi_centred_tile. All are zero for exact scores. */
typedef struct convi_score_errors {
    double any;           /* The largest of any centring so far. */
    double resolved;      /* The largest of the current template's later centrings. */
    const float *weights; /* NaN where only `resolved` applies. May be NULL. */
} convi_score_errors;

typedef struct convi_tile_scratch {
    float *samples; /* [channels]: the cache of convi_tile_samples(). */
    bool has_samples;
    float *plane, *line;   /* For transforms. No function keeps anything in these or in `sums`. */
    double *sums;          /* For running sums. */
    convi_fft_ahead ahead; /* The rows that the next transform prefetches. */
    convi_score_errors errors;
} convi_tile_scratch;

typedef struct convi_tile {
    const convi_score_problem *problem;
    const convi_kernels *kernels;
    const convi_fft *fft; /* It also gives the layout of every plane. */
    const char *frame;
    convi_tile_scratch *scratch;
    ptrdiff_t y, x, height, width; /* The tile's samples, in the frame. */
} convi_tile;

typedef struct convi_tile_windows {
    const convi_member *member;
    const convi_packed_template *templ; /* The member's. */
    ptrdiff_t columns;
    convi_area area; /* It may be wider than `columns`, to fill a vector. */
    float sign;      /* -1 to make SSD a signed score, and otherwise 1. */
} convi_tile_windows;

/* Converts the tile to f32 planes, one per channel, with zeros outside the frame. */
void convi_tile_read(const convi_tile *t, float *planes);

/* Such planes, read on first use: most tiles of the FFT never need them. */
float *convi_tile_samples(const convi_tile *t);

/* direct.c: scores windows from the tile's own samples, in f64. */

/* Scores `count` windows of a row, from (y, x). */
void convi_score_directly(const convi_tile *t, const convi_tile_windows *w, ptrdiff_t y,
                          ptrdiff_t x, ptrdiff_t count, float *to);

/* The estimated time of that, for `windows` windows of `pixels` pixels. */
double convi_direct_seconds(const convi_kernels *kernels, ptrdiff_t channels, double pixels,
                            double windows);

/* Zeroes the weights of windows whose whole rectangle is flat. Returns whether a NaN remains. */
bool convi_clear_flat_windows(const convi_tile *t, const convi_tile_windows *w, float *weights);

/* peaks.c: lists the local maxima of signed scores that pass the threshold. */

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
