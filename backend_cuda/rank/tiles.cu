/* The entry point of gpu/rank/rank_tiles.h. */
#include "backend_cuda/rank/kernels.cuh"

namespace convi::rank
{

/* A SIZE of 1 stands for a minimum or a maximum. */
template <int BYTES, int SIZE>
static __global__ __launch_bounds__(MAX_GROUP, BYTES < 8 && SIZE < 16 ? 2 : 1) void tiles_kernel(
    const __grid_constant__ convi_rank_args args, operands given)
{
    using code = code_for<BYTES, SIZE>;
    const typename code::tensors t = given;
    code::filter_tile(&args, t.in, t.out, t.residual, t.constants, blockIdx.x,
                      shared_memory<typename code::word>(), SIZE == 1);
}

kernel_pointer tiles_kernel_for(const convi_rank_launch &launch)
{
    return with_bytes(launch.type, [&](auto bytes) -> kernel_pointer {
#define RETURN_IF_SIZE(SIZE)                                                                       \
    if (launch.size == SIZE)                                                                       \
        return tiles_kernel<bytes.value, SIZE>;
        CONVI_RANK_NETWORK_SIZES(RETURN_IF_SIZE)
        return tiles_kernel<bytes.value, 1>;
    });
}

} // namespace convi::rank
