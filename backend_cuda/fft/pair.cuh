/*
 * Loads a pair of tiles into registers, and stores it from there. A thread holds the same POINTS
 * points of both tiles: from (y, x) on, in strides of (DY, DX), one of which is 0.
 */
#ifndef CONVI_CUDA_FFT_PAIR_CUH
#define CONVI_CUDA_FFT_PAIR_CUH

#include "backend_cuda/fft/args.cuh"

#include <initializer_list>

namespace convi::fft
{

struct pair {
    int number, n, group, index;

    __device__ pair(const fft_args &args, int given) : number(given), n(given)
    {
        group = fast_divmod(n, args.groups);
        index = fast_divmod(n, args.pairs);
    }

    /* A tile's first output. The last pair's second tile may lie below all the outputs. */
    __device__ position corner(const fft_args &args, int half) const
    {
        int row = 2 * index + half;
        const int column = fast_divmod(row, args.x.tiles);
        return {n, group, row * args.y.step, column * args.x.step};
    }
};

/* Loads a sample at any coordinates, applying the border. */
__device__ __forceinline__ float fetch(const fft_args &args, position at)
{
    at.y = int(convi_border_index(args.border, at.y, args.in.h));
    at.x = int(convi_border_index(args.border, at.x, args.in.w));
    return at.y < 0 || at.x < 0 ? args.border_value
                                : load_sample(args.in.type, args.in.data, offset(args.in, at));
}

template <int POINTS, int DY, int DX> struct points {
    static constexpr int STRIDE = DY + DX;

    /* How many of the points from `at` on lie above row `h` and to the left of column `w`. */
    __device__ static int count_before(position at, int h, int w)
    {
        const int along = DY ? h - at.y : w - at.x, across = DY ? w - at.x : h - at.y;
        return along > 0 && across > 0 ? min((along + STRIDE - 1) / STRIDE, POINTS) : 0;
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

    __device__ static int stride_in(const view &image)
    {
        return DY * image.h_stride + DX * image.w_stride;
    }

    /*
     * The points of `bits` are read, and the others get `fill`. The fused kernel, which reads down
     * columns, streams its samples. That leaves its code in the L2 cache for the next run, and
     * saves 20 us on an H100.
     */
    template <class Sample>
    __device__ __forceinline__ static void read(const Sample *at, int stride, unsigned bits,
                                                float fill, float (&v)[POINTS])
    {
#pragma unroll
        for (int j = 0; j < POINTS; j++, at += stride)
            v[j] = bits >> j & 1 ? float(DY ? __ldcs(at) : *at) : fill;
    }

    /* Reloads the points of `bits`, applying the border. */
    __device__ __forceinline__ static void patch(const fft_args &args, position at, unsigned bits,
                                                 float (&v)[POINTS])
    {
        float fetched[POINTS];
#pragma unroll 1
        for (int j = 0; j < POINTS; j++)
            if (bits >> j & 1)
                fetched[j] = fetch(args, {at.n, at.c, at.y + j * DY, at.x + j * DX});
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            if (bits >> j & 1)
                v[j] = fetched[j];
    }

    /* The offset of a tile's pivot. All the partitions of a window share it. */
    __device__ static ptrdiff_t find_pivot(const fft_args &args, position corner)
    {
        corner.y = max(0, min(corner.y + args.y.needed() / 2, args.in.h - 1));
        corner.x = max(0, min(corner.x + args.x.needed() / 2, args.in.w - 1));
        return offset(args.in, corner);
    }

    __device__ __forceinline__ static void record_max_abs(float *max_abs, const float2 (&v)[POINTS])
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
            atomicMax(reinterpret_cast<unsigned *>(max_abs), bits);
    }

    /* Whole warps must call this. */
    __device__ __forceinline__ static void load(const fft_args &args, const pair &tiles, int term,
                                                int y, int x, float2 (&v)[POINTS])
    {
        const int partition_x = fast_divmod(term, args.x.partitions),
                  partition_y = fast_divmod(term, args.y.partitions);
        position at[2];
        ptrdiff_t pivot_at[2];
        unsigned bits[2];
        bool exists[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const position out = tiles.corner(args, half);
            const position in = {out.n, out.c * args.channels + term, args.y.first + out.y,
                                 args.x.first + out.x};
            exists[half] = out.y < args.y.outputs;
            at[half] = {in.n, in.c, in.y + partition_y * args.y.partition_size + y,
                        in.x + partition_x * args.x.partition_size + x};
            bits[half] = exists[half] ? inside(args.in, at[half]) : 0;
            pivot_at[half] = find_pivot(args, in);
        }
        float pivots[2], halves[2][POINTS];
        with_samples(args.in.type, args.in.data, [&](const auto *samples) {
            const auto read_half = [&](int half, unsigned wanted) {
                pivots[half] = args.is_centred ? float(samples[pivot_at[half]]) : 0;
                read(samples + offset(args.in, at[half]), stride_in(args.in), wanted,
                     args.ignores_border || !exists[half] ? pivots[half] : args.border_value,
                     halves[half]);
            };
            /* The fast path, without a test for each point. */
            if (__all_sync(ALL_LANES, (bits[0] & bits[1]) == first_bits(POINTS)))
                read_half(0, ~0u), read_half(1, ~0u);
            else
                read_half(0, bits[0]), read_half(1, bits[1]);
        });
        if (args.border != CONV_BORDER_CONSTANT) {
            const unsigned needed =
                first_bits(count_before({0, 0, y, x}, args.y.needed(), args.x.needed()));
#pragma unroll
            for (int half = 0; half < 2; half++)
                if (needed & ~bits[half])
                    patch(args, at[half], needed & ~bits[half], halves[half]);
        }
#pragma unroll
        for (int j = 0; j < POINTS; j++)
            v[j] = {halves[0][j] - pivots[0], halves[1][j] - pivots[1]};
        if (args.max_abs)
            record_max_abs(args.max_abs + tiles.number, v);
    }

    /* Finds a tile's first point in the output, and returns how many of its points are outputs. */
    __device__ static int find_outputs(const fft_args &args, const pair &tiles, int half, int k,
                                       int y, int x, position &at)
    {
        const position corner = tiles.corner(args, half);
        at = {corner.n, k, corner.y + y, corner.x + x};
        return count_before(at, min(corner.y + args.y.step, args.y.outputs),
                            min(corner.x + args.x.step, args.x.outputs));
    }

    /* Whole warps must call this. `filter` counts from args.first_filter. */
    template <bool FINDS_NEAR_ZERO>
    __device__ __forceinline__ static void store(const fft_args &args, const pair &tiles,
                                                 int filter, int y, int x,
                                                 const float2 (&v)[POINTS]);
};

template <int POINTS, int DY, int DX>
template <bool FINDS_NEAR_ZERO>
__device__ __forceinline__ void points<POINTS, DY, DX>::store(const fft_args &args,
                                                              const pair &tiles, int filter, int y,
                                                              int x, const float2 (&v)[POINTS])
{
    const int k = tiles.group * args.group_filters + args.first_filter + filter;
    const convi_output_terms terms =
        args.output_terms ? args.output_terms[k] : convi_output_terms{0, 0};
    /* The pair's maximum is complete by now. It is used last, so the stores hide its latency. */
    const bool has_min_output = FINDS_NEAR_ZERO && terms.min_output > 0;
    const float max_abs = has_min_output ? __ldcg(args.max_abs + tiles.number) : 0;
    const epilogue &finish = args.finish;
    float lowest = INFINITY;
    position at;
    if (finish.out.type == CONV_F32 && !finish.has_residual && !finish.has_activation) {
        /* Streamed, to leave the L2 cache to the tiles and spectra. */
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int count = find_outputs(args, tiles, half, k, y, x, at);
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
            const int count = find_outputs(args, tiles, half, k, y, x, at);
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
    if (has_min_output && __any_sync(ALL_LANES, lowest < terms.min_output * max_abs) &&
        threadIdx.x % WARP == 0)
        args.near_zero[tiles.number] = 1;
}

/* Sets the epilogue's strides to the distance between a thread's points. */
inline fft_args with_point_stride(fft_args args, int dy, int dx)
{
    for (view *image : {&args.finish.out, &args.finish.residual})
        image->tile_row_stride = dy * image->h_stride + dx * image->w_stride;
    return args;
}

/* The index of a filter's first spectrum. */
__device__ __forceinline__ ptrdiff_t spectrum_index(const fft_args &args, const pair &tiles,
                                                    int filter)
{
    return ptrdiff_t(tiles.group * args.group_filters + args.first_filter + filter) *
           args.filter_stride * args.terms;
}

} // namespace convi::fft

#endif
