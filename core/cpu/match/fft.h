/* Scores a tile by FFT, within the error bounds. */
#ifndef CONVI_CPU_MATCH_FFT_H
#define CONVI_CPU_MATCH_FFT_H

#include "cpu/match/tile.h"

/* estimate.c: estimates scores in f32, and gives NaN where the error bound may not hold. */

/*
 * A tile less a pivot value, with outliers clipped to 0, and its spectra. The FFT's rounding error
 * grows with the largest sample, so centring and clipping lower it.
 */
typedef struct convi_centred_tile {
    float pivot[CONVI_MAX_TEMPLATE_CHANNELS];
    double max_abs, mean_square; /* Of the samples. */
    double scale; /* A power of two, by which the samples and the pivots have been multiplied. */
    double error; /* Of a correlation with a template of unit length, over sqrt(its pixels). */
    bool has_clipped;
    float *samples, *spectra;                   /* [channels] */
    float *clipped;                             /* 1 where a sample was clipped. */
    float *squares_spectrum, *clipped_spectrum; /* Only for masked templates. */

    /* From convi_measure_windows(). Templates with the same size and mask share these. */
    double max_rms;        /* Bounds a window's RMS, which a correlation's error scales with. */
    double variance_error; /* A bound on the error of a variance. */
    bool has_unresolved;   /* Whether some weight is NaN. */
    float *weights;        /* 1 / each window's RMS; for SSD, its variance. */
    float *means;          /* [channels] */
    float *clipped_share;  /* The share of each window that was clipped. */
} convi_centred_tile;

/* Centres the tile on its approximate mean, and clips only the samples that are not finite. */
void convi_centre_on_mean(const convi_tile *t, bool for_masks, convi_centred_tile *centred);

/* Centres it on `centred->pivot`, and clips the samples that are not within `radius` of that. */
void convi_centre_on_pivot(const convi_tile *t, bool for_masks, float radius,
                           convi_centred_tile *centred);

void convi_measure_windows(const convi_tile *t, const convi_tile_windows *w,
                           convi_centred_tile *centred);

/* Returns whether some score is NaN. That of a window with clipped samples means nothing. */
bool convi_estimate_scores(const convi_tile *t, const convi_tile_windows *w,
                           const convi_centred_tile *centred, convi_score_rows to);

/* fft.c */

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
