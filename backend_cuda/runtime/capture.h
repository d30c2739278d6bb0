/* The callbacks of convi_gpu that follow the life of a caller's graph. */
#ifndef CONVI_CUDA_RUNTIME_CAPTURE_H
#define CONVI_CUDA_RUNTIME_CAPTURE_H

#include "backend_cuda/runtime/runtime.h"

conv_status convi_cuda_graph_watch(const conv_context *ctx, void *queue, void **watch);
convi_graph_state convi_cuda_graph_state(const conv_context *ctx, void *watch, void *queue);
void convi_cuda_graph_unwatch(const conv_context *ctx, void *watch);

#endif
