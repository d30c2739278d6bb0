/* The OpenCL back end's tables of algorithms. */
#include "backend_opencl/algorithms.h"

const convi_algorithm *const convi_cl_convolutions[] = {
    &convi_cl_direct, &convi_cl_separable, &convi_gpu_fft, &convi_cl_gemm,
    &convi_cl_strips, &convi_cl_general,   NULL,
};

const convi_algorithm *const convi_cl_poolings[] = {
    &convi_cl_pool_tiles,
    &convi_cl_pool_strips,
    &convi_cl_pool_general,
    NULL,
};

const convi_algorithm *const convi_cl_rank_filters[] = {
    &convi_gpu_rank_network,
    &convi_gpu_rank_dilate,
    &convi_gpu_rank_separable,
    &convi_gpu_rank_sorted,
    &convi_gpu_rank_spilled,
    &convi_gpu_rank_general,
    NULL,
};

const convi_algorithm *const convi_cl_resizes[] = {&convi_cl_resize, &convi_cl_resize_general,
                                                   NULL};
