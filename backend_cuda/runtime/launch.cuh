/*
 * Launches kernels in order on one stream, with programmatic dependent launch where the GPU has it
 * (from sm_90 on). A kernel's blocks may then become resident while the previous kernel drains.
 */
#ifndef CONVI_CUDA_RUNTIME_LAUNCH_CUH
#define CONVI_CUDA_RUNTIME_LAUNCH_CUH

#include "backend_cuda/c_headers.cuh"

namespace convi
{

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

/* The shared memory that a block gets on every GPU without opting in. */
constexpr int DEFAULT_SHARED_BYTES = 48 * 1024;

/* When a kernel triggers the launch of the next one. */
enum launch_order {
    /*
     * The next kernel starts only once the previous one is complete. If the next shares no data
     * with this one, it may therefore put off its own wait until the end of its last block.
     */
    WAIT_FIRST,
    /* Several kernels may be resident and waiting, each with its prologue already done. */
    TRIGGER_FIRST
};

/* Waits until the previous kernel is complete. A kernel calls this before it touches a tensor. */
template <launch_order ORDER = WAIT_FIRST> __device__ __forceinline__ void await_previous_kernel()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (ORDER == TRIGGER_FIRST)
        cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    if constexpr (ORDER == WAIT_FIRST)
        cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/* The block's dynamic shared memory. */
template <class Item> __device__ __forceinline__ Item *shared_memory()
{
    extern __shared__ float4 block_memory[];
    return reinterpret_cast<Item *>(block_memory);
}

/* Keeps the context's device current while it lives. After a failure it queues nothing more. */
class launch_sequence
{
  public:
    launch_sequence(const conv_context *ctx, void *queue);
    launch_sequence(const launch_sequence &) = delete;
    ~launch_sequence();

    /* A kernel that takes more than DEFAULT_SHARED_BYTES must take the same amount every time. */
    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
                const Arguments &...arguments)
    {
        allow_shared((const void *)kernel, shared_bytes);
        [&](Parameters... converted) {
            void *parameters[] = {&converted...};
            launch_untyped((const void *)kernel, grid, threads, shared_bytes, parameters);
        }(arguments...);
    }

    /* All the blocks run at once, so they may wait for each other. They must fit the GPU. */
    template <class Argument>
    void launch_cooperative(void (*kernel)(Argument), int blocks, int threads, int shared_bytes,
                            Argument argument)
    {
        void *parameters[] = {&argument};
        if (status == CONV_OK)
            status = CONVI_CUDA_CALL(cudaLaunchCooperativeKernel(kernel, blocks, threads,
                                                                 parameters, shared_bytes, stream));
    }

    /* The two halves of launch(), for an operation that does the first while it is prepared. */
    void allow_shared(const void *kernel, int shared_bytes);
    void launch_untyped(const void *kernel, dim3 grid, int threads, int shared_bytes,
                        void **parameters);

    /* Loads a kernel, which CUDA would otherwise do at its first launch. Zeros on failure. */
    cudaFuncAttributes load(const void *kernel);

    void clear(void *memory, size_t bytes); /* For a few 32-bit words. */
    conv_status wait();

    conv_status status;
    const int multiprocessors;

  private:
    convi_cuda_scope scope;
    cudaStream_t stream;
    bool entered, has_dependent_launch;
};

inline unsigned blocks_for(ptrdiff_t items, ptrdiff_t per_block)
{
    return unsigned((items + per_block - 1) / per_block);
}

} // namespace convi

#endif
