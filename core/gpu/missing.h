/* What a GPU adds in order to handle missing data: one kernel that splits, and one that merges. */
#ifndef CONVI_GPU_MISSING_H
#define CONVI_GPU_MISSING_H

#include "backend/missing.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Without `filters`, makes the operation that splits `in` into `out`. With them, makes the one that
 * merges the filtered `in` into `out`, and reads the anchors from the split tensor in `residual`.
 */
typedef conv_status convi_missing_step(const conv_context *ctx, const convi_missing_job *job,
                                       const convi_missing_filter *filters, convi_op **op);

conv_status convi_gpu_missing(const conv_context *ctx, const convi_problem *problem,
                              const char *algorithm, convi_missing_step *make_step, convi_op **op);

#ifdef __cplusplus
}
#endif

#endif
