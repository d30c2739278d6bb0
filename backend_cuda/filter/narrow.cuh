/*
 * Tiles for images whose rows are short: batches of small images, and tall ones. A strip is a few
 * whole rows of one plane. A block loads several strips with their borders, and each thread
 * computes one column of one strip.
 */
#ifndef CONVI_CUDA_FILTER_NARROW_CUH
#define CONVI_CUDA_FILTER_NARROW_CUH

#include "backend_cuda/filter/tiling.cuh"
#include "backend_cuda/load.cuh"
#include "base/border.h"

namespace convi::narrow
{

constexpr int THREADS = 128;
constexpr int HEIGHT = 8; /* Of a strip of outputs. */
constexpr int MAX_WIDTH = 32;
constexpr int LOADS_IN_FLIGHT = 5;
constexpr int BANKS = 32;

struct strip_set {
    view in;
    epilogue finish;
    conv_border border;
    float border_value;
    int pad_top, pad_left, stride_x, dilation_x, row_taps, column_taps;
    int strips, block_strips;
    int tile_rows, tile_floats; /* Of a strip's inputs. Rows that no output needs are not loaded. */
    divisor tile_columns, width, channels, down;
};

inline void bind(strip_set &job, const convi_operands &operands)
{
    job.in.data = convi_pointer(operands.in);
    convi::bind(job.finish, operands);
}

/* The first output of a strip. */
__device__ __forceinline__ position find_strip(const strip_set &job, int strip)
{
    const int c = split(strip, job.channels), y = split(strip, job.down) * HEIGHT;
    return {strip, c, y, 0};
}

/* Copies a column of a tile, from the input at `top` down, which may lie in the border. */
template <class Sample>
__device__ __forceinline__ void load_column(const strip_set &job, const Sample *samples,
                                            position top, float *to)
{
    const int x = int(convi_border_index(job.border, top.x, job.in.w));
    samples += offset(job.in, {top.n, top.c, 0, x});
#pragma unroll 1
    for (int first = 0; first < job.tile_rows; first += LOADS_IN_FLIGHT) {
        Sample loaded[LOADS_IN_FLIGHT] = {};
        bool inside[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            int y = top.y + first + i;
            if (unsigned(y) >= unsigned(job.in.h))
                y = int(convi_border_index(job.border, y, job.in.h));
            inside[i] = (x | y) >= 0;
            if (inside[i])
                loaded[i] = load_coherent(samples + ptrdiff_t(y) * job.in.h_stride);
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, to += job.tile_columns.value)
            if (first + i < job.tile_rows)
                *to = inside[i] ? float(loaded[i]) : job.border_value;
    }
}

/* Loads the block's strips. Finds the thread's first output and first sample, if it has any. */
__device__ __forceinline__ bool load_strips(const strip_set &job, position &output,
                                            const float *&column)
{
    extern __shared__ float4 shared[];
    float *tiles = reinterpret_cast<float *>(shared);
    const int first = blockIdx.x * job.block_strips;
    const int strips = min(job.block_strips, job.strips - first);
    with_samples(job.in.type, job.in.data, [&](const auto *samples) {
        for (int index = threadIdx.x; index < strips * job.tile_columns.value; index += THREADS) {
            int strip = index;
            const int x = split(strip, job.tile_columns);
            position top = find_strip(job, first + strip);
            top.y -= job.pad_top;
            top.x = x - job.pad_left;
            load_column(job, samples, top, tiles + strip * job.tile_floats + x);
        }
    });
    __syncthreads();

    int strip = threadIdx.x;
    const int x = split(strip, job.width);
    output = find_strip(job, first + strip);
    output.x = x;
    column = tiles + strip * job.tile_floats + x * job.stride_x;
    return strip < strips;
}

struct narrow_shape {
    ptrdiff_t tile_rows, tile_columns, tile_floats;
    ptrdiff_t down, strips, block_strips;

    explicit narrow_shape(const convi_problem &p)
        : tile_rows(HEIGHT + p.y.taps - 1),
          tile_columns((p.out.w - 1) * p.x.stride + convi_window_span(&p.x)),
          /* A warp's threads then read consecutive banks, across the strips too. */
          tile_floats(convi_round_up(tile_rows * tile_columns - p.out.w, BANKS) + p.out.w),
          down(convi_div_up(p.out.h, HEIGHT)), strips(p.out.n * p.out.c * down),
          block_strips(convi_min(THREADS / p.out.w, MAX_SHARED_FLOATS / tile_floats))
    {
    }

    int shared_floats() const
    {
        return int(block_strips * tile_floats);
    }

    ptrdiff_t blocks() const
    {
        return convi_div_up(strips, block_strips);
    }
};

inline strip_set make_strips(const convi_problem &p, const narrow_shape &shape)
{
    return {make_view(p.in, 1),
            make_epilogue(p, 1),
            p.border,
            p.border_value,
            int(p.y.pad),
            int(p.x.pad),
            int(p.x.stride),
            int(p.x.dilation),
            int(p.x.taps),
            int(p.y.taps),
            int(shape.strips),
            int(shape.block_strips),
            int(convi_min(HEIGHT, p.out.h) + p.y.taps - 1),
            int(shape.tile_floats),
            make_divisor(shape.tile_columns),
            make_divisor(p.out.w),
            make_divisor(p.out.c),
            make_divisor(shape.down)};
}

/* Returns NULL, or the reason why strips cannot hold the problem. */
inline const char *check_strips(const convi_problem &p)
{
    if (p.out.w > MAX_WIDTH || p.y.stride != 1 || convi_window_span(&p.y) != p.y.taps)
        return "it needs outputs up to 32 pixels wide, and no vertical stride or dilation";
    if (!fits_tiles({p, 1}))
        return TOO_LARGE_FOR_INT;
    const narrow_shape shape(p);
    return shape.strips > INT32_MAX || shape.block_strips == 0
               ? "it has too many strips, or too large a window"
               : nullptr;
}

/* For a kernel whose threads take so many instructions between loading and storing. */
inline double strip_seconds(const conv_context *ctx, const convi_problem &p,
                            const narrow_shape &shape, double instructions)
{
    constexpr double LOAD_INSTRUCTIONS = 25;
    /* Threads run along a row, so many interleaved channels give each its own sector of memory. */
    const double scatter = double(convi_clamp(convi_abs(p.in.w_stride) / 2, 1, 4));
    const double loads =
        double(shape.block_strips * shape.tile_columns * shape.tile_rows) / THREADS;
    return estimate_seconds(ctx, p, double(shape.blocks()) * THREADS,
                            scatter * (LOAD_INSTRUCTIONS * loads + store_cost(HEIGHT)) +
                                instructions);
}

} // namespace convi::narrow

#endif
