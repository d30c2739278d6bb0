/* The kernel for strided copies within the device. */
#include "backend_cuda/c_headers.cuh"

#include <stdint.h>

enum { BLOCK_THREADS = 256, MAX_BLOCKS = 1 << 16 };

/* Each thread copies one Unit. Threads follow the destination's order, so that stores coalesce. */
template <typename Unit, typename Index>
static __global__ void copy_units(const convi_copy copy, Index run_units, Index units)
{
    for (Index unit = blockIdx.x * BLOCK_THREADS + threadIdx.x; unit < units;
         unit += gridDim.x * BLOCK_THREADS) {
        const char *from = static_cast<const char *>(copy.from.base) + copy.from.offset;
        char *to = static_cast<char *>(copy.to.base) + copy.to.offset;
        Index rest = unit / run_units;
#pragma unroll
        for (int i = 0; i < CONV_MAX_RANK; i++) {
            if (i == copy.rank)
                break;
            const Index count = static_cast<Index>(copy.axis[i].count);
            const ptrdiff_t index = rest % count;
            from += index * copy.axis[i].from_stride;
            to += index * copy.axis[i].to_stride;
            rest /= count;
        }
        reinterpret_cast<Unit *>(to)[unit % run_units] =
            reinterpret_cast<const Unit *>(from)[unit % run_units];
    }
}

template <typename Unit, typename Index>
static conv_status launch_indexed(convi_copy copy, Index run_units, Index units,
                                  cudaStream_t stream)
{
    const ptrdiff_t blocks = convi_min(convi_div_up(units, BLOCK_THREADS), MAX_BLOCKS);
    void *arguments[] = {&copy, &run_units, &units};
    return CONVI_CUDA_CALL(cudaLaunchKernel(copy_units<Unit, Index>, static_cast<unsigned>(blocks),
                                            BLOCK_THREADS, arguments, 0, stream));
}

template <typename Unit> static conv_status launch(const convi_copy *copy, cudaStream_t stream)
{
    const ptrdiff_t run_units = copy->run_bytes / sizeof(Unit);
    ptrdiff_t units = run_units;
    for (int i = 0; i < copy->rank; i++)
        units *= copy->axis[i].count;
    if (units > INT32_MAX) /* Division in 64 bits is several times slower. */
        return launch_indexed<Unit, uint64_t>(*copy, run_units, units, stream);
    return launch_indexed<Unit>(*copy, static_cast<uint32_t>(run_units),
                                static_cast<uint32_t>(units), stream);
}

conv_status convi_cuda_copy_strided(const convi_copy *copy, cudaStream_t stream)
{
    uintptr_t bits = reinterpret_cast<uintptr_t>(convi_pointer(copy->from)) |
                     reinterpret_cast<uintptr_t>(convi_pointer(copy->to)) | copy->run_bytes;
    for (int i = 0; i < copy->rank; i++)
        bits |= copy->axis[i].from_stride | copy->axis[i].to_stride;

    if (bits % sizeof(uint4) == 0)
        return launch<uint4>(copy, stream);
    if (bits % sizeof(uint32_t) == 0)
        return launch<uint32_t>(copy, stream);
    if (bits % sizeof(uint16_t) == 0)
        return launch<uint16_t>(copy, stream);
    return launch<uint8_t>(copy, stream);
}

cudaError_t convi_cuda_load_copy(cudaFuncAttributes *code)
{
    return cudaFuncGetAttributes(code, copy_units<uint4, uint32_t>);
}
