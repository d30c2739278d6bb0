/*
 * Sums the pending windows of a tile directly, in place of its remaining bands. A band of a problem
 * in f64 spans only two decimal orders, so data of a very wide range could take hundreds.
 *
 * A block takes GROUP columns of POINTS outputs that lie a dilation apart. It goes through the
 * window in chunks of POINTS rows of taps, whose samples and weights are in shared memory.
 */
#ifndef CONVI_CUDA_FFT_DIRECT_SUMS_CUH
#define CONVI_CUDA_FFT_DIRECT_SUMS_CUH

#include "backend_cuda/fft/repair_types.cuh"

#include "gpu/fft/repair_stages.h"

namespace convi::fft
{

struct chunk_storage {
    static constexpr int HALO = 64, HEIGHT = 2 * POINTS - 1, WIDTH = GROUP + HALO;
    alignas(16) real weights[HALO + 1][POINTS]; /* [x][y], with zeros below the window. */
    real samples[HEIGHT][WIDTH];
};

/* The columns of taps in a whole chunk. */
__host__ __device__ inline int chunk_width(const convi_repair_axis &x)
{
    return min(x.taps, chunk_storage::HALO / x.dilation + 1);
}

/* Whether the cursor is in a band of finite samples, whose sums cannot overflow. */
INLINE bool can_sum_directly(const repair_run *run, const convi_repair_cursor *band)
{
    return band->stage >= CONVI_REPAIR_FORWARD && band->top > 0 &&
           convi_code_ceiling(band->top) * run->args->strictest.gain < REAL_MAX / 2;
}

/* `tap` is the chunk's first, and (top, left) the block's first output in the tile. */
INLINE void load_chunk(const repair_run *run, const repair_tile *tile,
                       const convi_repair_cursor *band, int top, int left, position tap, int width,
                       chunk_storage &shared)
{
    constexpr int LANES = chunk_storage::WIDTH / POINTS;
    const convi_repair_args *args = run->args;
    const int x = args->x.first + tile->left + left + tap.x * args->x.dilation;
    const int last = x + input_extent(&args->x, min(GROUP, tile->columns - left), width) - 1;
    const int last_row = args->y.taps + count_dilated(&args->y, tile->rows - top) - 2;
#pragma unroll 1
    for (int item = ITEM; item < chunk_storage::HEIGHT * LANES; item += GROUP) {
        const int row = item / LANES, lane = item % LANES;
        const int y = top + min(tap.y + row, last_row) * args->y.dilation;
        real samples[POINTS];
        read_samples(run->images, tile->n, tile->group * args->channels + tap.c,
                     args->y.first + tile->top + y, x + lane, LANES, last, samples);
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            shared.samples[row][lane + i * LANES] = in_band(band, samples[i]);
    }
    const real *weights = weights_of(run, distinct_filter(args, tile, band->filter)) +
                          (size_t(tap.c) * args->y.taps + tap.y) * args->x.taps + tap.x;
    for (int item = ITEM; item < width * POINTS; item += GROUP) {
        const int row = item % POINTS, column = item / POINTS;
        shared.weights[column][row] =
            tap.y + row < args->y.taps ? weights[size_t(row) * args->x.taps + column] : 0;
    }
}

/* Each chunk is summed apart, which keeps the rounding error of a long sum low. */
INLINE void add_chunk(const chunk_storage &shared, int width, int dilation, real *sums)
{
    real partial[POINTS] = {};
#pragma unroll 1
    for (int x = 0; x < width; x++) {
        const int column = ITEM + x * dilation;
#pragma unroll
        for (int y = 0; y < POINTS; y++)
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                partial[i] += shared.weights[x][y] * shared.samples[y + i][column];
    }
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        sums[i] += partial[i];
}

/* Returns a bit for each of a thread's windows that is pending and finite, and clears its code. */
INLINE unsigned take_pending(const repair_run *run, const repair_cluster *cluster,
                             const repair_tile *tile, int y, int x)
{
    const convi_repair_args *args = run->args;
    unsigned short *pending = IN_SLOT(unsigned short, run, cluster, args->pending);
    unsigned taken = 0;
    for (int i = 0; i < POINTS && y < tile->rows && x < tile->columns; i++, y += args->y.dilation) {
        unsigned short &code = pending[y * args->x.step + x];
        if (code != 0 && code < CONVI_CODE_INFINITY) {
            taken |= 1 << i;
            code = 0;
        }
    }
    return taken;
}

/* Takes the place of run_stage() in a band that is not the first. It needs only one stage. */
INLINE void sum_directly(const repair_run *run, const repair_cluster *cluster,
                         const convi_repair_cursor *band, chunk_storage &shared)
{
    if (band->stage != CONVI_REPAIR_MULTIPLY)
        return;
    const convi_repair_args *args = run->args;
    const repair_tile tile = listed_tile(run, band->entry);
    const int down = count_blocks(&args->y, tile.rows, POINTS), chunk = chunk_width(args->x);
    for (int item = cluster->rank; item / down * GROUP < tile.columns; item += cluster->size) {
        const int top = block_start(&args->y, tile.rows, POINTS, item % down);
        const int left = item / down * GROUP;
        const unsigned taken = take_pending(run, cluster, &tile, top, left + ITEM);
        if (!__syncthreads_or(taken))
            continue;
        real sums[POINTS] = {};
        for (position tap = {}; tap.c < args->channels; tap.c++)
            for (tap.y = 0; tap.y < args->y.taps; tap.y += POINTS)
                for (tap.x = 0; tap.x < args->x.taps; tap.x += chunk) {
                    const int width = min(chunk, args->x.taps - tap.x);
                    load_chunk(run, &tile, band, top, left, tap, width, shared);
                    __syncthreads();
                    if (taken)
                        add_chunk(shared, width, args->x.dilation, sums);
                    __syncthreads();
                }
        write_sums(run, &tile, band->filter, {top, left + ITEM, args->y.dilation, 0, taken}, sums);
    }
    clear_next_top(run, cluster, band);
}

} // namespace convi::fft

#endif
