#include "backend_cuda/runtime/chain.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;

/* Unlike a memset, a kernel lets the next one start early. */
__global__ void clear_kernel(int *words, size_t count)
{
    await_previous_kernel();
    for (size_t i = threadIdx.x; i < count; i += THREADS)
        words[i] = 0;
}

} // namespace

chain::chain(const conv_context *ctx, void *queue)
    : multiprocessors(convi_cuda(ctx)->multiprocessors), stream(cudaStream_t(queue)),
      starts_early(convi_cuda(ctx)->starts_early)
{
    status = convi_cuda_enter(ctx, &scope);
    entered = status == CONV_OK;
}

chain::~chain()
{
    if (entered)
        convi_cuda_leave(&scope);
}

void chain::clear(void *memory, size_t bytes)
{
    launch(clear_kernel, 1, THREADS, 0, static_cast<int *>(memory), bytes / sizeof(int));
}

void chain::download(void *host, const void *memory, size_t bytes)
{
    if (status == CONV_OK)
        status =
            CONVI_CUDA_CALL(cudaMemcpyAsync(host, memory, bytes, cudaMemcpyDeviceToHost, stream));
}

conv_status chain::wait()
{
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaStreamSynchronize(stream));
    return status;
}

} // namespace convi
