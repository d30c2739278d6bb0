/* What the CUDA back end gives to core: its algorithms, and its kernels for core's own. */
#ifndef CONVI_CUDA_ALGORITHMS_H
#define CONVI_CUDA_ALGORITHMS_H

#include "backend/graph.h"
#include "gpu/match/device.h"
#include "gpu/rank/device.h"

extern const convi_algorithm convi_cuda_direct, convi_cuda_separable, convi_cuda_bytes,
    convi_cuda_narrow, convi_cuda_general;
extern const convi_algorithm convi_cuda_pool_direct, convi_cuda_pool_tiles, convi_cuda_pool_blocks,
    convi_cuda_pool_narrow, convi_cuda_pool_texture, convi_cuda_pool_general;
extern const convi_algorithm convi_cuda_resize, convi_cuda_resize_general;
extern const convi_algorithm convi_cuda_gemm_wgmma, convi_cuda_gemm_mma, convi_cuda_gemm_fma;
extern const convi_algorithm convi_cuda_strips, convi_cuda_cublas;
extern const convi_algorithm convi_cuda_rank_vectors;

extern const convi_algorithm convi_cuda_direct_f64, convi_cuda_separable_f64,
    convi_cuda_general_f64, convi_cuda_pool_tiles_f64, convi_cuda_pool_blocks_f64,
    convi_cuda_pool_general_f64;

convi_op_factory convi_cuda_missing, convi_cuda_missing_f64;

/* Each table ends with NULL. */
extern const convi_algorithm *const convi_cuda_convolutions[], *const convi_cuda_poolings[],
                                                                   *const convi_cuda_rank_filters[];
extern const convi_algorithm *const convi_cuda_resizes[];

extern const convi_fft_device convi_cuda_fft;
extern const convi_repairer convi_cuda_repairer, convi_cuda_repairer_f64;
extern const convi_match_device convi_cuda_match;
extern const convi_rank_device convi_cuda_rank;

/* The operations of networks, and the four of them that are kernels. */
extern const convi_net_device convi_cuda_net;
conv_status convi_cuda_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                   convi_op **op);
conv_status convi_cuda_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op);
conv_status convi_cuda_resample(const conv_context *ctx, const convi_resample *r, convi_op **op);
conv_status convi_cuda_select(const conv_context *ctx, const convi_select *s, void *queue);

/* The `stretch` of convi_gpu. */
conv_status convi_cuda_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                               convi_address scratch, void *queue);

#endif
