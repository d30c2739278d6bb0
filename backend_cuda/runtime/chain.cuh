/* A run of short kernels on one stream, each of which reads what the one before it wrote. */
#ifndef CONVI_CUDA_RUNTIME_CHAIN_CUH
#define CONVI_CUDA_RUNTIME_CHAIN_CUH

#include "backend_cuda/runtime/runtime.h"

namespace convi
{

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

/*
 * A kernel in a chain calls this before it touches memory. From sm_90 on, a kernel's blocks take
 * their places while the one before it drains, and wait here until it is complete. A kernel that
 * shares nothing with the one before may instead call this last, in its last block.
 */
__device__ __forceinline__ void await_previous_kernel()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class Item> __device__ __forceinline__ Item *shared_memory()
{
    extern __shared__ float4 block_memory[];
    return reinterpret_cast<Item *>(block_memory);
}

/* Keeps the device entered while it lives. After a failure it queues nothing more. */
class chain
{
  public:
    chain(const conv_context *ctx, void *queue);
    chain(const chain &) = delete;
    ~chain();

    /* A kernel that takes over 48 KB of shared memory must take the same amount every time. */
    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
                const Arguments &...arguments)
    {
        cudaLaunchAttribute early = {};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {grid,   dim3(threads), size_t(shared_bytes),
                                           stream, &early,        starts_early};
        if (status == CONV_OK && shared_bytes > 48 * 1024)
            status = CONVI_CUDA_CALL(cudaFuncSetAttribute(
                kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
        if (status == CONV_OK)
            status = CONVI_CUDA_CALL(cudaLaunchKernelEx(&config, kernel, arguments...));
    }

    /* All the blocks run at once, so they may wait for each other. They must fit the GPU. */
    template <class Argument>
    void launch_cooperative(void (*kernel)(Argument), int blocks, int threads, int shared_bytes,
                            Argument argument)
    {
        void *arguments[] = {&argument};
        if (status == CONV_OK)
            status = CONVI_CUDA_CALL(cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments,
                                                                 shared_bytes, stream));
    }

    void clear(void *memory, size_t bytes); /* A few whole words. */
    void download(void *host, const void *memory, size_t bytes);
    conv_status wait();

    conv_status status;
    const int multiprocessors;

  private:
    convi_cuda_scope scope;
    cudaStream_t stream;
    bool entered, starts_early;
};

template <class Item> conv_status allocate(const conv_context *ctx, size_t count, Item **memory)
{
    void *made = nullptr;
    const conv_status status =
        count ? ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, count * sizeof(Item), &made)
              : CONV_OK;
    *memory = static_cast<Item *>(made);
    return status;
}

/* New device memory that holds what `fill` writes over `count` zeroed items on the host. */
template <class Item, class Fill>
conv_status upload(const conv_context *ctx, size_t count, Item **memory, Fill fill)
{
    auto *host = static_cast<Item *>(convi_allocate_zeroed(ctx, count, sizeof(Item)));
    if (!host)
        return CONV_ERR_MEMORY;
    fill(host);
    void *made;
    const conv_status status = convi_cuda_upload(ctx, host, count * sizeof(Item), &made);
    *memory = static_cast<Item *>(made);
    convi_free(ctx, host);
    return status;
}

inline unsigned blocks_for(ptrdiff_t items, ptrdiff_t per_block)
{
    return unsigned((items + per_block - 1) / per_block);
}

} // namespace convi

#endif
