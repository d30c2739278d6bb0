/* Kernels that check an FFT's error, and split a tile by magnitude. See cpu/fft/bands.c. */
#ifndef CONVI_KERNELS_FFT_BANDS_H
#define CONVI_KERNELS_FFT_BANDS_H

#include "backend/fft_error.h"
#include "kernels/match/score.h"

#include <stdint.h>

enum { CONVI_CODE_SLACK = 32 }; /* The codes past a row's end that a kernel may touch. */

/* A summary of magnitude codes. */
typedef struct convi_code_range {
    uint16_t min, max;
    uint16_t min_nonzero, max_finite; /* 0 if there is none. */
    uint16_t has_infinity;
} convi_code_range;

/* Bits for the signs of infinity. */
enum { CONVI_PLUS_INFINITY = 1, CONVI_MINUS_INFINITY = 2 };

/* Except for the first three, these work on one row of `count` elements. */
typedef struct convi_band_kernels {
    /* The largest magnitude, or NaN, in whole vectors of a multiple of 8 rows. */
    real (*peak)(convi_area area, const real *plane);
    /* The same, while it copies rows that lie `stride` apart, of at least a vector each. */
    real (*copy_with_peak)(convi_area area, const real *from, ptrdiff_t stride, real *plane);
    /* The smallest element of any area. */
    real (*minimum)(convi_area area, const real *plane);

    /* Whether abs(outputs[i]) < min for any i where mask[i] is not 0. */
    bool (*any_below)(const real *outputs, const real *mask, ptrdiff_t count, real min);
    /* codes[i] = max(codes[i], code(samples[i])). Returns the signs of any infinities. */
    int (*encode)(const real *samples, ptrdiff_t count, uint16_t *codes);
    /* Sets a code to 1 where its sample is negative, and leaves the others. */
    void (*mark_negative)(const real *samples, ptrdiff_t count, uint16_t *codes);
    /* codes[i] = max(codes[i], codes[i + shift]), for a positive shift. */
    void (*max_shifted)(uint16_t *codes, ptrdiff_t count, ptrdiff_t shift);
    convi_code_range (*summarize)(const uint16_t *codes, ptrdiff_t count);

    /* Zeroes the samples whose code is above `top`. */
    void (*select)(real *samples, ptrdiff_t count, unsigned top);
    /* Sets the samples that equal `value` to 1, and the others to 0. */
    void (*indicate)(real *samples, ptrdiff_t count, real value);
    /* These two multiply by `scale`. */
    void (*widen)(const real *from, double scale, ptrdiff_t count, double *to);
    void (*narrow)(const double *from, double scale, ptrdiff_t count, real *to);

    /* In the last three, `codes` has the largest code in each output's window. */

    /* Sets the outputs to NaN where their windows hold one, and to 0 elsewhere. */
    void (*clear)(const uint16_t *codes, ptrdiff_t count, real *outputs);
    /*
     * Copies the results whose codes are from 1 to `top`. Returns the highest code of those that
     * are not accurate, or 0.
     */
    unsigned (*merge)(const uint16_t *codes, const real *results, ptrdiff_t count, unsigned top,
                      convi_error_limits limits, real *outputs);
    /* Adds the products with `infinity` that convi_counted_signs() finds in each count. */
    void (*add_infinities)(const uint16_t *codes, const double *counts, ptrdiff_t count,
                           double base, real infinity, real *outputs);
} convi_band_kernels;

#endif
