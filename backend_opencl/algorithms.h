/* What the OpenCL back end gives to core: its algorithms, and its kernels for core's own. */
#ifndef CONVI_CL_ALGORITHMS_H
#define CONVI_CL_ALGORITHMS_H

#include "backend/graph.h"
#include "gpu/fft/repair.h"
#include "gpu/match/device.h"
#include "gpu/rank/device.h"

extern const convi_algorithm convi_cl_direct, convi_cl_separable, convi_cl_gemm, convi_cl_strips,
    convi_cl_general;
extern const convi_algorithm convi_cl_pool_tiles, convi_cl_pool_strips, convi_cl_pool_general;
extern const convi_algorithm convi_cl_resize, convi_cl_resize_general;

/* Each ends with NULL. */
extern const convi_algorithm *const convi_cl_convolutions[], *const convi_cl_poolings[],
                                                                 *const convi_cl_rank_filters[];
extern const convi_algorithm *const convi_cl_resizes[];

extern const convi_fft_device convi_cl_fft;
extern const convi_match_device convi_cl_match;
extern const convi_rank_device convi_cl_rank;
extern const convi_net_device convi_cl_net;
extern const convi_algorithm convi_cl_general_f64, convi_cl_pool_general_f64;

convi_op_factory convi_cl_missing, convi_cl_missing_f64;

/* The repairer of convi_cl_fft. */
convi_repair_plan *convi_cl_prepare_repair(convi_resources *owner, const convi_problem *problem,
                                           const convi_fft_tiling *tiling);
conv_status convi_cl_repair(const convi_repair_plan *plan, const convi_repair_args *args,
                            const convi_operands *operands);

#endif
