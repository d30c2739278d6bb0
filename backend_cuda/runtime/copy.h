/* Copies within the device, with any strides. */
#ifndef CONVI_CUDA_RUNTIME_COPY_H
#define CONVI_CUDA_RUNTIME_COPY_H

#include "backend_cuda/runtime/runtime.h"

conv_status convi_cuda_copy_strided(const convi_copy *copy, cudaStream_t stream);

/* Loads the copy's kernel, which shows what code the build holds for the current device. */
cudaError_t convi_cuda_load_copy(struct cudaFuncAttributes *code);

#endif
