/* The CUDA back end's tables of algorithms. */
#include "backend_cuda/algorithms.h"

const convi_algorithm *const convi_cuda_convolutions[] = {
    &convi_cuda_direct, &convi_cuda_separable,  &convi_cuda_bytes,    &convi_cuda_narrow,
    &convi_gpu_fft,     &convi_cuda_gemm_wgmma, &convi_cuda_gemm_mma, &convi_cuda_gemm_fma,
    &convi_cuda_strips, &convi_cuda_cublas,     &convi_cuda_general,  NULL,
};

const convi_algorithm *const convi_cuda_poolings[] = {
    &convi_cuda_pool_direct,
    &convi_cuda_pool_tiles,
    &convi_cuda_pool_blocks,
    &convi_cuda_pool_narrow,
    &convi_cuda_pool_texture,
    &convi_cuda_pool_general,
    NULL,
};

const convi_algorithm *const convi_cuda_rank_filters[] = {
    &convi_cuda_rank_vectors, &convi_gpu_rank_square,    &convi_gpu_rank_network,
    &convi_gpu_rank_dilate,   &convi_gpu_rank_separable, &convi_gpu_rank_sorted,
    &convi_gpu_rank_spilled,  &convi_gpu_rank_general,   NULL,
};

const convi_algorithm *const convi_cuda_resizes[] = {&convi_cuda_resize, &convi_cuda_resize_general,
                                                     NULL};
