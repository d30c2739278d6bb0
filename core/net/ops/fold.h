/* Constant folding, and access to the elements of constants. */
#ifndef CONVI_NET_OPS_FOLD_H
#define CONVI_NET_OPS_FOLD_H

#include "net/graph/program.h"

/* Evaluates a step whose operands are all constants, in the type of its output. */
conv_status convi_fold(const conv_context *ctx, const convi_step *step);

/*
 * Load and store the element of a constant that has this row-major index, in f64 if its buffer has
 * that too. Only the first takes i64.
 */
double convi_number_at(const convi_view *view, ptrdiff_t index);
void convi_store_real(const convi_view *view, ptrdiff_t index, double value);

static inline int64_t *convi_integer_at(const convi_view *view, ptrdiff_t index)
{
    return (int64_t *)view->buffer->host + convi_view_at(view, index);
}

#endif
