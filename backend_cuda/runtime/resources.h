/* The callbacks for CUDA's memory, streams and events. */
#ifndef CONVI_CUDA_RUNTIME_RESOURCES_H
#define CONVI_CUDA_RUNTIME_RESOURCES_H

#include "backend_cuda/runtime/runtime.h"

conv_status convi_cuda_allocate(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                                void **memory);
void convi_cuda_release(const conv_context *ctx, conv_buffer_kind kind, void *memory);

extern const convi_gpu convi_cuda_gpu;

#endif
