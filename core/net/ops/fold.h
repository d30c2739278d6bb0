/* Constant folding, and access to the elements of constants. */
#ifndef CONVI_NET_OPS_FOLD_H
#define CONVI_NET_OPS_FOLD_H

#include "net/graph/program.h"

/* Evaluates a step whose operands are all constants, in the type of its output. */
conv_status convi_fold(const conv_context *ctx, const convi_step *step);

/* Load and store an element of a constant that is not i64, in f64 if the buffer has that too. */
double convi_real_at(const convi_buffer *buffer, ptrdiff_t offset);
void convi_store_real(convi_buffer *buffer, ptrdiff_t offset, double value);

static inline int64_t *convi_integer_at(const convi_view *view, ptrdiff_t index)
{
    return (int64_t *)view->buffer->host + convi_view_at(view, index);
}

#endif
