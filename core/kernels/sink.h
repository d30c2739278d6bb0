/* What the layer kernels share: their names, and the way from sums to the output. */
#ifndef CONVI_SINK_H
#define CONVI_SINK_H

#include "kernels/isa.h"
#include "kernels/layer.h"

extern const convi_layer_kernels ISA_NAME(layer);
extern const convi_winograd_kernels ISA_NAME(winograd)[];
extern const convi_depthwise_kernel ISA_NAME(depthwise)[], ISA_NAME(sliding)[];
void ISA_NAME(gemm)(const convi_gemm_pass *pass);

/* Finishes a pixel whose filters need not fill their vectors. Spoils the sums. */
void ISA_NAME(drain)(const convi_sink *sink, ptrdiff_t out_at, ptrdiff_t residual_at, float *sums,
                     ptrdiff_t filters);

INLINE void clamp_sums(const convi_sink *sink, vec *sums, int count)
{
    if (!sink->clamp)
        return;
    const vec low = vec_set(sink->low), high = vec_set(sink->high);
    UNROLLED_FOR (int i = 0; i < count; i++)
        sums[i] = vec_clamp(sums[i], low, high);
}

#endif
