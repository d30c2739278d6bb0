/* Runs an operation on a GPU when some of its tensors are in host memory. */
#ifndef CONVI_RUNTIME_STAGED_OP_H
#define CONVI_RUNTIME_STAGED_OP_H

#include "backend/context.h"

static inline bool convi_is_staged(const conv_context *ctx, const convi_problem *problem)
{
    return ctx->device->gpu && convi_problem_uses(problem, CONV_HOST);
}

/*
 * As convi_op_create(), for a problem that is staged. The operation owns its buffers and needs no
 * workspace. A run follows the work on its queue, and returns complete.
 */
conv_status convi_staged_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op);

#endif
