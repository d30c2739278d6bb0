/* The entry point of gpu/rank/rank_sorted.h. */
#include "backend_cuda/rank/kernels.cuh"

namespace convi::rank
{

template <int BYTES, int SIZE>
static __global__ __launch_bounds__(MAX_GROUP, BYTES < 8 ? 2 : 1) void sorted_kernel(
    const __grid_constant__ convi_rank_args args, operands given)
{
    using code = code_for<BYTES, SIZE>;
    const typename code::tensors t = given;
    using entry = typename code::entry;
    if constexpr (SIZE == CONVI_RANK_SPILLED) {
        auto *slot =
            reinterpret_cast<entry *>(given.workspace + size_t(blockIdx.x) * args.slot_bytes);
        for (int tile = blockIdx.x; tile < args.tiles; tile += gridDim.x)
            code::sorted_tile(&args, t.in, t.out, t.constants, tile, slot,
                              shared_memory<unsigned>());
    } else {
        code::sorted_tile(&args, t.in, t.out, t.constants, blockIdx.x, shared_memory<entry>(),
                          shared_memory<unsigned>() + args.slot_bytes / sizeof(unsigned));
    }
}

kernel_pointer sorted_kernel_for(const convi_rank_launch &launch)
{
    return with_bytes(launch.type, [&](auto bytes) {
        return launch.size == CONVI_RANK_SPILLED ? sorted_kernel<bytes.value, CONVI_RANK_SPILLED>
                                                 : sorted_kernel<bytes.value, 1>;
    });
}

} // namespace convi::rank
