/* Scores windows from the tile's own samples, in f64. */
#ifndef CONVI_CPU_MATCH_DIRECT_H
#define CONVI_CPU_MATCH_DIRECT_H

#include "cpu/match/tile.h"

/* Scores `count` windows of a row, from (y, x). */
void convi_score_directly(const convi_tile *t, const convi_tile_windows *w, ptrdiff_t y,
                          ptrdiff_t x, ptrdiff_t count, float *to);

/* The estimated time of that, for `windows` windows of `pixels` pixels. */
double convi_direct_seconds(const convi_kernels *kernels, ptrdiff_t channels, double pixels,
                            double windows);

/* Zeroes the weights of windows whose whole rectangle is flat. Returns whether a NaN remains. */
bool convi_clear_flat_windows(const convi_tile *t, const convi_tile_windows *w, float *weights);

#endif
