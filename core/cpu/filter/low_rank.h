/*
 * Filters along one axis by the single-level fast multipole method. Inputs and outputs are cut into
 * blocks, which cuts the filter's Toeplitz matrix into squares. Where a polynomial of a degree
 * below `rank` fits a square's taps, the square has that rank: an input block is reduced to its
 * moments, those are translated to coefficients of the output block, and the outputs are evaluated
 * from these. The other squares, among them those at the kernel's ends, are summed directly. No
 * output is computed from a sample outside its window.
 *
 * Moments and coefficients are in the Bernstein basis, which is positive. So a blur subtracts
 * nothing, and an infinity keeps its sign.
 */
#ifndef CONVI_CPU_FILTER_LOW_RANK_H
#define CONVI_CPU_FILTER_LOW_RANK_H

#include "base/zone.h"
#include "kernels/kernels.h"

/* How closely the polynomials must fit. */
typedef struct convi_fit_bounds {
    double total;        /* On the sum of the taps' errors, relative to that of their magnitudes. */
    bool is_relative;    /* Each tap's error must also be small beside that tap. */
    bool has_infinities; /* Samples may be infinite, so a square's taps must have one sign. */
} convi_fit_bounds;

/* Output block i reads input blocks i + d. Square d is low in rank only from `first` to `end`. */
typedef struct convi_low_rank {
    ptrdiff_t taps, block, rank, squares;
    ptrdiff_t first, end;
    convi_fit_bounds bounds;
    double gain, sum; /* Of the taps' magnitudes, and of the taps. */
    double scale;     /* A power of two that multiplies the taps, so that no sum overflows. */
    /* For one output: the multiply-adds, and the samples that are fetched. */
    double multiply_adds, fetches;

    /* Set by convi_low_rank_prepare(). */
    const float *weights;      /* [taps] */
    const float *moments;      /* [rank][block] */
    const float *translations; /* [rank][end - first][rank] */
    const float *evaluation;   /* [block][rank] */
    const bool *is_low;        /* [squares] */
} convi_low_rank;

/* Chooses the block, which is a multiple of 16, and the rank. */
convi_low_rank convi_low_rank_configure(const float *weights, ptrdiff_t taps,
                                        convi_fit_bounds bounds);

/* On failure the zone's status is set. */
void convi_low_rank_prepare(convi_low_rank *axis, const float *weights, convi_zone *zone);

/* Many signals side by side. A sample of each makes an item of `width` floats, in whole vectors. */
typedef struct convi_low_rank_panel {
    convi_band_kernel *kernel;
    /* Returns `count` items, at most a block. Item 0 is the first of the first output's window. */
    const float *(*fetch)(const void *source, ptrdiff_t first, ptrdiff_t count);
    const void *source;
    ptrdiff_t width, stride; /* All arrays have their items `stride` floats apart. */
    float *moments;          /* [end - first][rank], kept from each output block to the next. */
    float *coefficients;     /* [rank] */
} convi_low_rank_panel;

/* Computes one block of outputs. Unless it `continues` from the one before, it needs no moments. */
void convi_low_rank_run(const convi_low_rank *axis, const convi_low_rank_panel *panel,
                        ptrdiff_t block, bool continues, float *out);

#endif
