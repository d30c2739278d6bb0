/* What the device code in core/gpu needs from CUDA, as cl/common.cl gives it for OpenCL. */
#ifndef CONVI_CUDA_PORTABLE_CUH
#define CONVI_CUDA_PORTABLE_CUH

#include "backend_cuda/c_headers.cuh"

#include <limits.h>

#define INLINE static __device__ __forceinline__
#define LOCAL
#define GLOBAL
#define ITEM int(threadIdx.x)
#define SYNC() __syncthreads()
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MAX atomicMax
#define ATOMIC_OR atomicOr

INLINE int clz(unsigned bits)
{
    return __clz(int(bits));
}

INLINE convi_index wide_border_index(int border, convi_index index, convi_index size)
{
    return convi_border_index(conv_border(border), index, size);
}

INLINE convi_index divmod_wide(convi_index *index, convi_index size)
{
    const convi_index coordinate = *index % size;
    *index /= size;
    return coordinate;
}

/* Ranks are ordered as their floats are, so integer atomics can take the maximum. None is 0. */

INLINE unsigned rank_of(float value)
{
    const unsigned bits = __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

INLINE float value_of(unsigned rank)
{
    return __uint_as_float(rank >> 31 ? rank & 0x7fffffffu : ~rank);
}

#endif
