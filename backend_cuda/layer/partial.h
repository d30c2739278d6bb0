/* Layers whose sums pass through the workspace, in parts, before they are finished. */
#ifndef CONVI_CUDA_LAYER_PARTIAL_H
#define CONVI_CUDA_LAYER_PARTIAL_H

#include "backend_cuda/runtime/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The problem without bias, residual and clamp. Its output is channels-last, and holds one batch
 * after another for each part. Its `bias` is NULL.
 */
convi_problem convi_cuda_partial_problem(const convi_problem *problem, ptrdiff_t parts);

/* For estimates too, so it cannot overflow. */
double convi_cuda_partial_bytes(const convi_problem *problem, ptrdiff_t parts);
double convi_cuda_partial_seconds(const convi_problem *problem, ptrdiff_t parts);

/*
 * Runs `sums`, which solves the partial problem, then adds up its parts in order and finishes them.
 * Takes `sums` over, also on failure.
 */
conv_status convi_cuda_partial_prepare(const conv_context *ctx, const convi_problem *problem,
                                       ptrdiff_t parts, convi_op *sums, convi_op **op);

#ifdef __cplusplus
}
#endif

#endif
