/* The entry point of gpu/rank/rank_sorted.h. */
#include "backend_cuda/rank/kernels.cuh"

namespace convi::rank
{

template <int BYTES>
static __global__ __launch_bounds__(MAX_GROUP, BYTES < 8 ? 2 : 1) void sorted_kernel(
    const __grid_constant__ convi_rank_args args, operands given)
{
    using code = code_for<BYTES>;
    const typename code::tensors t = given;
    code::sorted_tile(&args, t.in, t.out, t.constants, blockIdx.x,
                      shared_memory<typename code::entry>());
}

kernel_pointer sorted_kernel_for(const convi_rank_launch &launch)
{
    return with_bytes(launch.type, [](auto bytes) { return sorted_kernel<bytes.value>; });
}

} // namespace convi::rank
