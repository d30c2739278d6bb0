/*
 * Loads of data that the previous kernel may have written. __ldg() and const __restrict__ pointers
 * give ld.global.nc, which promises that the data is constant for the kernel's whole life, and so
 * may move above await_previous_kernel(). With dependent launch, only weights keep that promise.
 *
 * These are ld.global, and volatile like the wait, so they stay behind it. Loads in plain C++ would
 * too, but cost the `bytes` and `pool-tiles` kernels registers, and up to 8% on an H100.
 */
#ifndef CONVI_CUDA_LOAD_CUH
#define CONVI_CUDA_LOAD_CUH

#include "backend_cuda/c_headers.cuh"

#include <stdint.h>

namespace convi
{

__device__ __forceinline__ uint8_t load_coherent(const uint8_t *at)
{
    unsigned value;
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(value) : "l"(at));
    return uint8_t(value);
}

__device__ __forceinline__ uint16_t load_coherent(const uint16_t *at)
{
    uint16_t value;
    asm volatile("ld.global.u16 %0, [%1];" : "=h"(value) : "l"(at));
    return value;
}

__device__ __forceinline__ int16_t load_coherent(const int16_t *at)
{
    return int16_t(load_coherent(reinterpret_cast<const uint16_t *>(at)));
}

__device__ __forceinline__ unsigned load_coherent(const unsigned *at)
{
    unsigned value;
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(at));
    return value;
}

__device__ __forceinline__ uint2 load_coherent(const uint2 *at)
{
    uint2 value;
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(value.x), "=r"(value.y) : "l"(at));
    return value;
}

__device__ __forceinline__ float load_coherent(const float *at)
{
    float value;
    asm volatile("ld.global.f32 %0, [%1];" : "=f"(value) : "l"(at));
    return value;
}

__device__ __forceinline__ double load_coherent(const double *at)
{
    double value;
    asm volatile("ld.global.f64 %0, [%1];" : "=d"(value) : "l"(at));
    return value;
}

__device__ __forceinline__ float4 load_coherent(const float4 *at)
{
    float4 value;
    asm volatile("ld.global.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
                 : "l"(at));
    return value;
}

} // namespace convi

#endif
