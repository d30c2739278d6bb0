/* What the layer microkernels share: their exported names, and the parts of an epilogue. */
#ifndef CONVI_KERNELS_LAYER_EPILOGUE_H
#define CONVI_KERNELS_LAYER_EPILOGUE_H

#include "kernels/isa.h"
#include "kernels/layer/layer.h"

extern const convi_layer_kernels ISA_NAME(layer);
extern const convi_gemm_kernel ISA_NAME(gemm)[];
extern const convi_winograd_kernels ISA_NAME(winograd)[];
extern const convi_depthwise_kernel ISA_NAME(depthwise)[];
void ISA_NAME(sliding)(const convi_sliding_pass *pass);

/* These two move the first `part` lanes, or the whole vector if `part` is 0. */
INLINE vec load_lanes(const float *from, int part)
{
    return LANES > 1 && part ? vec_load_part(from, part) : vec_load(from);
}

INLINE void store_lanes(float *to, vec a, int part)
{
    if (LANES > 1 && part)
        vec_store_part(to, a, part);
    else
        vec_store(to, a);
}

INLINE void activate(const convi_kernel_epilogue *epilogue, vec *acc, int count)
{
    if (!epilogue->activates)
        return;
    const convi_activation activation = epilogue->activation;
    UNROLLED_FOR (int i = 0; i < count; i++)
        acc[i] = vec_activate(activation, acc[i]);
}

#endif
