#include "backend_cuda/match/stretch.h"

#include "backend/stretch.h"
#include "base/arith.h"

#include <initializer_list>

enum { BLOCK_THREADS = 256, WARP = 32, BLOCK_COLUMNS = 1024, BLOCKS_PER_MULTIPROCESSOR = 8 };

/* Keys rise as floats do, so integer atomics can take their maximum. None is 0. */
static __device__ unsigned key_of(float value)
{
    const unsigned bits = __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

static __device__ float value_of(unsigned key)
{
    return __uint_as_float(key >> 31 ? key & 0x7fffffffu : ~key);
}

template <typename Visit>
static __device__ void for_each_score(float *map, ptrdiff_t pitch, ptrdiff_t h, ptrdiff_t w,
                                      Visit visit)
{
    for (ptrdiff_t y = blockIdx.y; y < h; y += gridDim.y)
        for (ptrdiff_t x = blockIdx.x * BLOCK_THREADS + threadIdx.x; x < w;
             x += gridDim.x * BLOCK_THREADS)
            visit(map[y * pitch + x]);
}

/* `keys` start as 0, and receive those of the greatest score and the greatest negated one. */
static __global__ void find_range(float *map, ptrdiff_t pitch, ptrdiff_t h, ptrdiff_t w,
                                  unsigned *keys)
{
    float greatest[2] = {-INFINITY, -INFINITY};
    for_each_score(map, pitch, h, w, [&](float score) {
        if (isfinite(score)) {
            greatest[0] = fmaxf(greatest[0], score);
            greatest[1] = fmaxf(greatest[1], -score);
        }
    });
    for (int i = 0; i < 2; i++) {
        for (int step = WARP / 2; step > 0; step /= 2)
            greatest[i] = fmaxf(greatest[i], __shfl_xor_sync(~0u, greatest[i], step));
        if (threadIdx.x % WARP == 0)
            atomicMax(&keys[i], key_of(greatest[i]));
    }
}

static __global__ void rescale(float *map, ptrdiff_t pitch, ptrdiff_t h, ptrdiff_t w,
                               unsigned *keys)
{
    const float greatest = value_of(keys[0]), least = -value_of(keys[1]);
    for_each_score(map, pitch, h, w,
                   [=](float &score) { score = convi_stretched(score, least, greatest); });
}

conv_status convi_cuda_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                               convi_address scratch, void *queue)
{
    const ptrdiff_t blocks = convi_cuda(ctx)->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const ptrdiff_t across = convi_min(convi_div_up(w, BLOCK_COLUMNS), blocks);
    const dim3 grid(static_cast<unsigned>(across),
                    static_cast<unsigned>(convi_min(h, blocks / across)));
    const cudaStream_t stream = static_cast<cudaStream_t>(queue);
    void *scores = convi_pointer(map.at), *keys = convi_pointer(scratch);
    void *arguments[] = {&scores, &map.stride, &h, &w, &keys};

    convi_cuda_scope scope;
    conv_status status = convi_cuda_enter(ctx, &scope);
    if (status != CONV_OK)
        return status;
    status = CONVI_CUDA_CALL(cudaMemsetAsync(keys, 0, CONVI_STRETCH_BYTES, stream));
    for (const auto kernel : {find_range, rescale})
        if (status == CONV_OK)
            status = CONVI_CUDA_CALL(
                cudaLaunchKernel(kernel, grid, BLOCK_THREADS, arguments, 0, stream));
    convi_cuda_leave(&scope);
    return status;
}
