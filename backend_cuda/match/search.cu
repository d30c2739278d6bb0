/* The kernels that find candidates in planes of scores. Their work is in core/gpu. */
#include "backend_cuda/match/kernels.cuh"
#include "backend_cuda/portable.cuh"

namespace convi::score
{
namespace
{

constexpr int THREADS = 256;

#include "gpu/match/peak_search.h"

/* One atomic takes the rank and the position together, so there is no second pass. */
INLINE void offer_best(const convi_search_args *, unsigned *, convi_best_peak *best, int position,
                       float value)
{
    auto *old = reinterpret_cast<unsigned long long *>(&best->position);
    const unsigned long long key = uint64_t(rank_of(value)) << 32 | ~unsigned(position);
    if (key > __ldcg(old)) /* It only grows, so most threads can skip the atomic. */
        atomicMax(old, key);
}

/* The grid is (blocks of columns, planes). */
__global__ __launch_bounds__(THREADS) void search_kernel(const convi_search_args args,
                                                         const search_buffers buffers)
{
    await_previous_kernel();
    search_column(&args, buffers, nullptr, blockIdx.y, blockIdx.x * THREADS + threadIdx.x);
}

__global__ __launch_bounds__(THREADS) void best_peaks_kernel(const convi_search_args args,
                                                             const search_buffers buffers)
{
    await_previous_kernel();
    update_best_peak(&args, buffers, blockIdx.x * THREADS + threadIdx.x);
}

__global__ __launch_bounds__(THREADS) void winners_kernel(const convi_search_args args,
                                                          const search_buffers buffers)
{
    await_previous_kernel();
    update_winner(&args, buffers, blockIdx.x * THREADS + threadIdx.x);
}

search_buffers buffers_of(const convi_score_step *step)
{
    return {state_of(step).device, pointer_to<float>(convi_step_plane(step, step->first)),
            static_cast<convi_peak_buffer *>(step->list),
            pointer_to<float>(convi_step_scratch(step, step->bank->scratch.winners))};
}

} // namespace

conv_status search(const convi_score_step *step, const convi_search_args *args)
{
    const ptrdiff_t threads =
        convi_div_up(args->region.rows, CONVI_SEARCH_ROWS) * args->region.stride;
    launch_sequence work(step->scorer->ctx, step->queue);
    work.launch(search_kernel, dim3(blocks_for(threads, THREADS), args->count), THREADS, 0, *args,
                buffers_of(step));
    if (args->best_peaks > 0)
        work.launch(best_peaks_kernel, blocks_for(args->best_peaks, THREADS), THREADS, 0, *args,
                    buffers_of(step));
    return work.status;
}

conv_status update_winners(const convi_score_step *step, const convi_search_args *args)
{
    launch_sequence work(step->scorer->ctx, step->queue);
    work.launch(winners_kernel, blocks_for(args->region.rows * args->region.stride, THREADS),
                THREADS, 0, *args, buffers_of(step));
    return work.status;
}

} // namespace convi::score
