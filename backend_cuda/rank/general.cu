/* The entry point of gpu/rank/rank_general.h. */
#include "backend_cuda/rank/kernels.cuh"

namespace convi::rank
{

template <int BYTES>
static __global__ void general_kernel(const __grid_constant__ convi_rank_args args, operands given)
{
    const typename code_for<BYTES>::tensors t = given;
    await_previous_kernel();
    for (convi_index i = convi_index(blockIdx.x) * GROUP + ITEM; i < args.outputs;
         i += convi_index(gridDim.x) * GROUP)
        code_for<BYTES>::rank_output(&args, t.in, t.out, t.residual,
                                     static_cast<const unsigned char *>(given.constants), i);
}

kernel_pointer general_kernel_for(const convi_rank_launch &launch)
{
    return with_bytes(launch.type, [](auto bytes) { return general_kernel<bytes.value>; });
}

} // namespace convi::rank
