/* The parts of launch_sequence that are not templates. */
#include "backend_cuda/runtime/launch.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;

/* Unlike a memset, a kernel can take part in dependent launch. */
__global__ void clear_kernel(int *words, size_t count)
{
    await_previous_kernel();
    for (size_t i = threadIdx.x; i < count; i += THREADS)
        words[i] = 0;
}

} // namespace

launch_sequence::launch_sequence(const conv_context *ctx, void *queue)
    : multiprocessors(convi_cuda(ctx)->multiprocessors), stream(cudaStream_t(queue)),
      has_dependent_launch(convi_cuda(ctx)->has_dependent_launch)
{
    status = convi_cuda_enter(ctx, &scope);
    entered = status == CONV_OK;
}

launch_sequence::~launch_sequence()
{
    if (entered)
        convi_cuda_leave(&scope);
}

void launch_sequence::allow_shared(const void *kernel, int shared_bytes)
{
    if (status == CONV_OK && shared_bytes > DEFAULT_SHARED_BYTES)
        status = CONVI_CUDA_CALL(cudaFuncSetAttribute(
            kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
}

void launch_sequence::launch_untyped(const void *kernel, dim3 grid, int threads, int shared_bytes,
                                     void **parameters)
{
    cudaLaunchAttribute dependent = {};
    dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {grid,   dim3(threads), size_t(shared_bytes),
                                       stream, &dependent,    has_dependent_launch};
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaLaunchKernelExC(&config, kernel, parameters));
}

cudaFuncAttributes launch_sequence::load(const void *kernel)
{
    cudaFuncAttributes attributes = {};
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaFuncGetAttributes(&attributes, kernel));
    return attributes;
}

void launch_sequence::clear(void *memory, size_t bytes)
{
    launch(clear_kernel, 1, THREADS, 0, static_cast<int *>(memory), bytes / sizeof(int));
}

conv_status launch_sequence::wait()
{
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaStreamSynchronize(stream));
    return status;
}

} // namespace convi
