/* The rows of the OpenCL back end's tables. */
#ifndef CONVI_CL_ALGORITHMS_H
#define CONVI_CL_ALGORITHMS_H

#include "backend/graph.h"
#include "gpu/match/device.h"

extern const convi_algorithm convi_cl_direct, convi_cl_separable, convi_cl_gemm, convi_cl_strips,
    convi_cl_general;
extern const convi_algorithm convi_cl_pool_tiles, convi_cl_pool_strips, convi_cl_pool_general;

/* Each ends with NULL. */
extern const convi_algorithm *const convi_cl_convolutions[], *const convi_cl_poolings[];

extern const convi_fft_device convi_cl_fft;
extern const convi_match_device convi_cl_match;

convi_op_factory convi_cl_missing;

extern const convi_net_device convi_cl_net;

#endif
