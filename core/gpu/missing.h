/* Plans missing data on a GPU. A back end only launches the kernels of gpu/missing_kernels.h. */
#ifndef CONVI_GPU_MISSING_H
#define CONVI_GPU_MISSING_H

#include "backend/algorithm.h"
#include "gpu/missing_args.h"

/* The merge reads the filtered tensor from `in`, and the split one from `residual`. */
typedef enum convi_missing_kernel {
    CONVI_MISSING_SPLIT,
    CONVI_MISSING_MERGE,
    CONVI_MISSING_FUSED_FILTER, /* A filter or a pooling with strides of 1. */
    CONVI_MISSING_FUSED_POOL    /* A pooling with other strides. */
} convi_missing_kernel;

typedef struct convi_missing_launch {
    convi_missing_kernel kernel;
    convi_missing_args args;
    ptrdiff_t groups;
    int local_bytes;
    const real *constants;
    ptrdiff_t constant_count;
} convi_missing_launch;

typedef struct convi_missing_device {
    int group, local_bytes; /* GROUP, and the most local memory that a group may have. */
    conv_status (*prepare)(const conv_context *ctx, const convi_missing_launch *launch,
                           convi_op **op);
} convi_missing_device;

#define convi_gpu_missing REAL_NAME(convi_gpu_missing)
conv_status convi_gpu_missing(const conv_context *ctx, const convi_problem *problem,
                              const char *algorithm, const convi_missing_device *device,
                              convi_op **op);

#endif
