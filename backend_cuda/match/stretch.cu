/* Scales a score map to 0..1 on the device, by its smallest and largest finite scores. */
#include "backend_cuda/portable.cuh"
#include "backend_cuda/runtime/launch.cuh"
#include "backend_cuda/view.cuh"

#include <initializer_list>

namespace convi
{
namespace
{

constexpr int THREADS = 256, BLOCK_COLUMNS = 1024, BLOCKS_PER_MULTIPROCESSOR = 8;

struct stretch_args {
    float *map;
    ptrdiff_t stride, h, w;
    unsigned *ranks; /* Of the largest score and the largest negated one. They start as 0. */

    template <class Visit> __device__ void for_each_score(Visit visit) const
    {
        for (ptrdiff_t y = blockIdx.y; y < h; y += gridDim.y)
            for (ptrdiff_t x = blockIdx.x * THREADS + threadIdx.x; x < w; x += gridDim.x * THREADS)
                visit(map[y * stride + x]);
    }
};

__global__ void range_kernel(const stretch_args args)
{
    await_previous_kernel();
    float largest[2] = {-INFINITY, -INFINITY};
    args.for_each_score([&](float score) {
        if (isfinite(score)) {
            largest[0] = fmaxf(largest[0], score);
            largest[1] = fmaxf(largest[1], -score);
        }
    });
    for (int i = 0; i < 2; i++) {
        for (int lanes = WARP / 2; lanes > 0; lanes /= 2)
            largest[i] = fmaxf(largest[i], __shfl_xor_sync(ALL_LANES, largest[i], lanes));
        if (threadIdx.x % WARP == 0)
            atomicMax(&args.ranks[i], rank_of(largest[i]));
    }
}

__global__ void rescale_kernel(const stretch_args args)
{
    await_previous_kernel();
    const float high = value_of(args.ranks[0]), low = -value_of(args.ranks[1]);
    args.for_each_score([=](float &score) { score = convi_stretched(score, low, high); });
}

} // namespace
} // namespace convi

conv_status convi_cuda_stretch(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                               convi_address scratch, void *queue)
{
    using namespace convi;
    launch_sequence work(ctx, queue);
    const ptrdiff_t blocks = work.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const ptrdiff_t across = convi_min(convi_div_up(w, BLOCK_COLUMNS), blocks);
    const stretch_args args = {pointer_to<float>(map.at), map.stride, h, w,
                               pointer_to<unsigned>(scratch)};
    work.clear(args.ranks, CONVI_STRETCH_BYTES);
    for (const auto kernel : {range_kernel, rescale_kernel})
        work.launch(kernel, dim3(unsigned(across), unsigned(convi_min(h, blocks / across))),
                    THREADS, 0, args);
    return work.status;
}
