/* The CUDA back end's implementation of backend/graph.h. */
#ifndef CONVI_CUDA_GRAPH_GRAPH_H
#define CONVI_CUDA_GRAPH_GRAPH_H

#include "backend/graph.h"
#include "backend_cuda/runtime/runtime.h"

extern const convi_net_device convi_cuda_net;

conv_status convi_cuda_elementwise(const conv_context *ctx, const convi_elementwise *e,
                                   convi_op **op);
conv_status convi_cuda_reduce(const conv_context *ctx, const convi_reduce *r, convi_op **op);
conv_status convi_cuda_resample(const conv_context *ctx, const convi_resample *r, convi_op **op);
conv_status convi_cuda_select(const conv_context *ctx, const convi_select *s, void *queue);

#endif
