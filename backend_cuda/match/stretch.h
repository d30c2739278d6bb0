/* Scales a score map to 0..1 on the device. */
#ifndef CONVI_CUDA_MATCH_STRETCH_H
#define CONVI_CUDA_MATCH_STRETCH_H

#include "backend_cuda/runtime/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

conv_status convi_cuda_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                               convi_address scratch, void *queue);

#ifdef __cplusplus
}
#endif

#endif
