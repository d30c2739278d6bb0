/* Plans rank filters on a GPU. A back end only launches the kernels in this folder's rank_*.h. */
#ifndef CONVI_GPU_RANK_DEVICE_H
#define CONVI_GPU_RANK_DEVICE_H

#include "backend/algorithm.h"
#include "gpu/rank/rank_args.h"

typedef struct convi_rank_limits {
    int units;
    int min_group, max_group; /* Powers of two. */
    int local_bytes;
} convi_rank_limits;

typedef struct convi_rank_launch {
    convi_rank_kernel kernel;
    int size; /* SIZE: the inputs of a network, the side of a square, CONVI_RANK_SPILLED or 1. */
    conv_type type;
    convi_rank_args args; /* Its `out_type` is a conv_type. */
    ptrdiff_t groups;
    int group, local_bytes;
    size_t workspace_bytes;
    double seconds;
} convi_rank_launch;

typedef struct convi_rank_device {
    convi_rank_limits (*limits)(const conv_context *ctx);
    /* Takes over `constants`, which is from convi_allocate(), or is NULL if `bytes` is 0. */
    conv_status (*prepare)(const conv_context *ctx, const convi_rank_launch *launch,
                           void *constants, size_t bytes, convi_op **op);
} convi_rank_device;

/* X(size) for each size that CONVI_RANK_NETWORK, or CONVI_RANK_SQUARE, is launched with. */
#define CONVI_RANK_NETWORK_SIZES(X) X(5) X(9) X(15) X(21) X(31)
#define CONVI_RANK_SQUARE_SIDES(X) X(3) X(5) X(7) X(9)

/* For the table of a device that has a convi_rank_device. */
extern const convi_algorithm convi_gpu_rank_square, convi_gpu_rank_network, convi_gpu_rank_dilate,
    convi_gpu_rank_separable, convi_gpu_rank_sorted, convi_gpu_rank_spilled, convi_gpu_rank_general;

#endif
