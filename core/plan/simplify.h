/* Rewrites a problem into an equal one that any device solves faster. */
#ifndef CONVI_SIMPLIFY_H
#define CONVI_SIMPLIFY_H

#include "backend/problem.h"

/*
 * Folds a kernel that is wider than the image: taps that read the same sample for every output
 * become one tap, with the sum of their weights. Transposes an image that is tall and very narrow,
 * since algorithms vectorize along rows, unless it is staged in strips of rows or an algorithm for
 * narrow images is faster. Neither moves the tensors' first elements.
 *
 * New weights lie in `*storage`, which the caller frees with convi_free().
 */
conv_status convi_problem_simplify(const conv_context *ctx, convi_problem *problem,
                                   float **storage);

#endif
