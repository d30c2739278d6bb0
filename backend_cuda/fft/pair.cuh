/*
 * A pair of tiles, from the input to registers and from registers to the output. A thread holds the
 * same POINTS points of both: from (y, x) on, in steps of (DY, DX), one of which is 0.
 */
#ifndef CONVI_CUDA_FFT_PAIR_CUH
#define CONVI_CUDA_FFT_PAIR_CUH

#include "backend_cuda/fft/job.cuh"
#include "base/border.h"

#include <initializer_list>

namespace convi::fft
{

struct pair {
    int number, n, group, index;

    __device__ pair(const job &task, int given) : number(given), n(given)
    {
        group = fast_divmod(n, task.groups);
        index = fast_divmod(n, task.pairs);
    }

    /* A tile's first output. The last pair's second tile may lie below all the outputs. */
    __device__ position corner(const job &task, int half) const
    {
        int row = 2 * index + half;
        const int column = fast_divmod(row, task.x.tiles);
        return {n, group, row * task.y.step, column * task.x.step};
    }
};

/* An input from anywhere, by way of the border. */
__device__ __forceinline__ float fetch(const job &task, position at)
{
    at.y = int(convi_border_index(task.border, at.y, task.in.h));
    at.x = int(convi_border_index(task.border, at.x, task.in.w));
    return at.y < 0 || at.x < 0 ? task.border_value
                                : load_sample(task.in.type, task.in.data, offset(task.in, at));
}

template <int POINTS, int DY, int DX> struct points {
    static constexpr int STEP = DY + DX;

    /* How many of the points from `at` on lie above row `h` and to the left of column `w`. */
    __device__ static int count_before(position at, int h, int w)
    {
        const int along = DY ? h - at.y : w - at.x, across = DY ? w - at.x : h - at.y;
        return along > 0 && across > 0 ? min((along + STEP - 1) / STEP, POINTS) : 0;
    }

    __device__ static unsigned first_bits(int count)
    {
        return count > 0 ? ~0u >> (32 - count) : 0;
    }

    /* A bit for each point that lies within the image. */
    __device__ static unsigned inside(const view &image, position at)
    {
        const int early = DY ? count_before(at, 0, image.w) : count_before(at, image.h, 0);
        return (DY ? at.x : at.y) < 0
                   ? 0
                   : first_bits(count_before(at, image.h, image.w)) & ~first_bits(early);
    }

    __device__ static int step_in(const view &image)
    {
        return DY * image.h_stride + DX * image.w_stride;
    }

    /*
     * The points of `bits` are read, and the others get `fill`. The fused kernel, which reads down
     * columns, streams its samples. That leaves its code in the L2 cache for the next run, and
     * saves 20 us on an H100.
     */
    template <class Sample>
    __device__ __forceinline__ static void read(const Sample *at, int step, unsigned bits,
                                                float fill, float (&v)[POINTS])
    {
#pragma unroll
        for (int j = 0; j < POINTS; j++, at += step)
            v[j] = bits >> j & 1 ? float(DY ? __ldcs(at) : *at) : fill;
    }

    /* Replaces the points of `bits` by way of the border. */
    __device__ __forceinline__ static void patch(const job &task, position at, unsigned bits,
                                                 float (&v)[POINTS])
    {
        float fetched[POINTS];
#pragma unroll 1
        for (int j = 0; j < POINTS; j++)
            if (bits >> j & 1)
                fetched[j] = fetch(task, {at.n, at.c, at.y + j * DY, at.x + j * DX});
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            if (bits >> j & 1)
                v[j] = fetched[j];
    }

    /* The sample that a tile is taken relative to. All the pieces of a window share it. */
    __device__ static ptrdiff_t find_level(const job &task, position corner)
    {
        corner.y = max(0, min(corner.y + task.y.needed() / 2, task.in.h - 1));
        corner.x = max(0, min(corner.x + task.x.needed() / 2, task.in.w - 1));
        return offset(task.in, corner);
    }

    __device__ __forceinline__ static void record_peak(float *peak, const float2 (&v)[POINTS])
    {
        float first = 0, second = 0;
#pragma unroll
        for (const float2 &point : v) {
            first = max_or_nan(first, fabsf(point.x));
            second = max_or_nan(second, fabsf(point.y));
        }
        /* Floats of one sign are ordered as their bits are. */
        unsigned bits = __float_as_uint(fminf(max_or_nan(first, second), INFINITY));
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
        bits = __reduce_max_sync(ALL_LANES, bits);
#else
        for (int lanes = WARP / 2; lanes > 0; lanes /= 2)
            bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, lanes));
#endif
        if (threadIdx.x % WARP == 0)
            atomicMax(reinterpret_cast<unsigned *>(peak), bits);
    }

    /* Whole warps must call this. */
    __device__ __forceinline__ static void load(const job &task, const pair &tiles, int term, int y,
                                                int x, float2 (&v)[POINTS])
    {
        const int piece_x = fast_divmod(term, task.x.pieces),
                  piece_y = fast_divmod(term, task.y.pieces);
        position at[2];
        ptrdiff_t level_at[2];
        unsigned bits[2];
        bool exists[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const position out = tiles.corner(task, half);
            const position in = {out.n, out.c * task.channels + term, task.y.first + out.y,
                                 task.x.first + out.x};
            exists[half] = out.y < task.y.outputs;
            at[half] = {in.n, in.c, in.y + piece_y * task.y.piece + y,
                        in.x + piece_x * task.x.piece + x};
            bits[half] = exists[half] ? inside(task.in, at[half]) : 0;
            level_at[half] = find_level(task, in);
        }
        float levels[2], halves[2][POINTS];
        with_samples(task.in.type, task.in.data, [&](const auto *samples) {
            const auto read_half = [&](int half, unsigned wanted) {
                levels[half] = task.is_relative ? float(samples[level_at[half]]) : 0;
                read(samples + offset(task.in, at[half]), step_in(task.in), wanted,
                     task.any_border || !exists[half] ? levels[half] : task.border_value,
                     halves[half]);
            };
            /* Most warps are spared a test for each point. */
            if (__all_sync(ALL_LANES, (bits[0] & bits[1]) == first_bits(POINTS)))
                read_half(0, ~0u), read_half(1, ~0u);
            else
                read_half(0, bits[0]), read_half(1, bits[1]);
        });
        if (task.border != CONV_BORDER_CONSTANT) {
            const unsigned needed =
                first_bits(count_before({0, 0, y, x}, task.y.needed(), task.x.needed()));
#pragma unroll
            for (int half = 0; half < 2; half++)
                if (needed & ~bits[half])
                    patch(task, at[half], needed & ~bits[half], halves[half]);
        }
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            v[j] = {halves[0][j] - levels[0], halves[1][j] - levels[1]};
        if (task.peaks)
            record_peak(task.peaks + tiles.number, v);
    }

    /* Finds a tile's first point in the output, and returns how many of its points are outputs. */
    __device__ static int find_outputs(const job &task, const pair &tiles, int half, int k, int y,
                                       int x, position &at)
    {
        const position corner = tiles.corner(task, half);
        at = {corner.n, k, corner.y + y, corner.x + x};
        return count_before(at, min(corner.y + task.y.step, task.y.outputs),
                            min(corner.x + task.x.step, task.x.outputs));
    }

    /* Whole warps must call this. `filter` counts from the job's first. */
    template <bool FINDS_NEAR_ZERO>
    __device__ __forceinline__ static void store(const job &task, const pair &tiles, int filter,
                                                 int y, int x, const float2 (&v)[POINTS]);
};

template <int POINTS, int DY, int DX>
template <bool FINDS_NEAR_ZERO>
__device__ __forceinline__ void points<POINTS, DY, DX>::store(const job &task, const pair &tiles,
                                                              int filter, int y, int x,
                                                              const float2 (&v)[POINTS])
{
    const int k = tiles.group * task.group_filters + task.first_filter + filter;
    const convi_output_terms terms =
        task.output_terms ? task.output_terms[k] : convi_output_terms{0, 0};
    /* The pair's peak is complete by now. It is used last, so that the stores hide its latency. */
    const bool has_least = FINDS_NEAR_ZERO && terms.min_output > 0;
    const float peak = has_least ? __ldcg(task.peaks + tiles.number) : 0;
    const epilogue &finish = task.finish;
    float lowest = INFINITY;
    position at;
    if (finish.out.type == CONV_F32 && !finish.has_residual && !finish.has_activation) {
        /* Streamed, to leave the L2 cache to the tiles and spectra. */
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int count = find_outputs(task, tiles, half, k, y, x, at);
            float *to = static_cast<float *>(finish.out.data) + offset(finish.out, at);
#pragma unroll
            for (int j = 0; j < POINTS; j++, to += finish.out.tile_row_stride)
                if (j < count) {
                    __stcs(to, (half ? v[j].y : v[j].x) + terms.bias);
                    lowest = fminf(lowest, half ? v[j].y : v[j].x);
                }
        }
    } else {
        float sums[POINTS];
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            sums[j] = v[j].x;
#pragma unroll 1
        for (int half = 0; half < 2; half++) {
            const int count = find_outputs(task, tiles, half, k, y, x, at);
#pragma unroll
            for (int j = 0; j < POINTS; j++) {
                lowest = j < count ? fminf(lowest, sums[j]) : lowest;
                sums[j] += terms.bias;
            }
            store_column(finish, at, count, sums);
#pragma unroll
            for (int j = 0; j < POINTS; j++)
                sums[j] = v[j].y;
        }
    }
    if (has_least && __any_sync(ALL_LANES, lowest < terms.min_output * peak) &&
        threadIdx.x % WARP == 0)
        task.near_zero[tiles.number] = 1;
}

/* Makes the job's epilogue step from one of a thread's points to the next. */
inline job with_point_step(job task, int dy, int dx)
{
    for (view *image : {&task.finish.out, &task.finish.residual})
        image->tile_row_stride = dy * image->h_stride + dx * image->w_stride;
    return task;
}

/* The place of a filter's spectra among the job's. */
__device__ __forceinline__ ptrdiff_t spectrum_index(const job &task, const pair &tiles, int filter)
{
    return ptrdiff_t(tiles.group * task.group_filters + task.first_filter + filter) *
           task.filter_stride * task.terms;
}

} // namespace convi::fft

#endif
