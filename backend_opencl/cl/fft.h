/* The arguments of the FFT kernels. gpu/fft/device.h explains the tiles, pairs and terms. */
#ifndef CONVI_CL_ARGS_FFT_H
#define CONVI_CL_ARGS_FFT_H

#include "common.h"
#include "gpu/fft/line_points.h"

typedef struct fft_constants {
    traits traits;
    int height, width; /* Of a tile: powers of two, from 64 to GROUP * POINTS. */
    int is_fused;      /* For one term, if specialised: columns_inverse() goes forward too. */
    int has_max_abs;   /* These three follow convi_fft_tracking. */
    int has_near_zero;
    int is_centred;
} fft_constants;

typedef struct fft_axis {
    int first;   /* The input at which the first output's window begins. */
    int outputs; /* Of all tiles together. */
    int step;    /* The outputs of a tile. */
    int tiles;
    int partition_size, partitions; /* Of the window. */
} fft_axis;

/* Pairs are numbered by image, then position, then group. */
typedef struct fft_args {
    fft_constants constants;
    views views;
    fft_axis y, x;
    int groups, plane_pairs, first_pair;
    int channels, terms, group_filters;
    int first_filter, filters; /* Within each group. */
    int filter_stride;         /* Between the filters in the spectra: 1, or 0. */
} fft_args;

#endif
