/* Rewrites of a problem into equal ones, which serve every device. */
#ifndef CONVI_PLAN_REWRITE_H
#define CONVI_PLAN_REWRITE_H

#include "backend/algorithm.h"

/*
 * Folds a kernel that is wider than the image: taps that read the same sample for every output
 * become one tap, with the sum of their weights. Transposes an image that is tall and very narrow,
 * since algorithms vectorize along rows, unless it is staged in strips of rows or an algorithm for
 * narrow images is faster. Neither moves the tensors' first elements.
 *
 * It then has `create` prepare the operation.
 */
conv_status convi_simplified_create(const conv_context *ctx, const convi_problem *problem,
                                    const char *algorithm, convi_op_factory *create, convi_op **op);

/*
 * Writes a column and a row whose product is a matrix of the problem's reals. Returns false if
 * there are none.
 */
bool convi_factor_matrix(const convi_problem *problem, const void *reals, ptrdiff_t rows,
                         ptrdiff_t columns, void *column, void *row);

/*
 * Replaces an image's 2-D kernel by a column and a row in `*storage`, if it is separable and that
 * is faster. The caller frees that with convi_free().
 */
conv_status convi_problem_factor(const conv_context *ctx, convi_problem *problem, void **storage);

/*
 * As convi_op_create(), for a transposed convolution, which it makes of the device's ordinary ones.
 * A named algorithm must apply to each of those.
 */
conv_status convi_transposed_create(const conv_context *ctx, const convi_problem *problem,
                                    const char *algorithm, convi_op **op);

/* Likewise for an opening, a closing or a top-hat, which it makes of a minimum and a maximum. */
convi_op_factory convi_rank_compound_create;

/*
 * Puts a volume's axes in the order of its memory, and maybe finds that its kernel is separable.
 * New weights lie in `*storage`, which the caller frees with convi_free().
 */
conv_status convi_volume_simplify(const conv_context *ctx, convi_problem *problem, bool may_factor,
                                  void **storage);

/* As convi_op_create(), for a convolution or a pooling of volumes. A named algorithm runs along y
 * and x. */
convi_op_factory convi_volume_create;

/* Makes a resize an average pooling, if it is an exact halving and that is faster. */
void convi_resize_to_pooling(const conv_context *ctx, convi_problem *problem);

#endif
