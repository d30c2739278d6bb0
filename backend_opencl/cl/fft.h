/*
 * Overlap-save correlation, tile by tile. Two neighbouring tiles of one plane travel as the real
 * and imaginary parts of a complex one, a pair. A filter is a sum of terms, one for each input
 * channel and each piece of a window that is too large for a tile.
 */
#ifndef CONVI_CL_JOB_FFT_H
#define CONVI_CL_JOB_FFT_H

#include "common.h"
#include "gpu/fft/line_points.h"

typedef struct fft_family {
    traits traits;
    int height, width; /* Of a tile: powers of two, from 64 to GROUP * POINTS. */
    int is_fused;  /* For one term, in a specialised program: columns_back() goes forward too. */
    int has_peaks; /* The largest magnitude in each pair is kept; infinity stands for NaN too. */
    int has_near_zero; /* Some filter has a `min_output`. */
    /* For filters whose channels each sum to 0: a tile is taken relative to one of its samples. */
    int is_relative;
} fft_family;

typedef struct fft_axis {
    int first;   /* The input at which the first output's window begins. */
    int outputs; /* Of the whole job. */
    int step;    /* The outputs of a tile. */
    int tiles;
    int piece, pieces; /* The inputs under one piece of the window. */
} fft_axis;

/* Pairs are numbered by image, then place, then group. */
typedef struct fft_job {
    fft_family constants;
    views views;
    fft_axis y, x;
    int groups, places, first_pair;
    int channels, terms, group_filters;
    int first_filter, filters; /* Within each group. With no filters, the job makes spectra. */
    int filter_stride;         /* Between the filters in the spectra and the weights: 1, or 0. */
} fft_job;

#endif
