/*
 * Tiles for images with short rows: batches of small images, and tall ones. A tile is a few whole
 * rows of one plane. A block loads several tiles with their borders into shared memory, and each
 * thread computes one column of one tile.
 */
#ifndef CONVI_CUDA_FILTER_NARROW_CUH
#define CONVI_CUDA_FILTER_NARROW_CUH

#include "backend_cuda/filter/tiling.cuh"
#include "backend_cuda/load.cuh"

namespace convi::narrow
{

constexpr int THREADS = 128;
constexpr int HEIGHT = 8; /* The rows of an output tile. */
constexpr int MAX_WIDTH = 32;
constexpr int LOADS_IN_FLIGHT = 5;
constexpr int BANKS = 32;

struct tile_set {
    view in;
    epilogue output;
    conv_border border;
    float border_value;
    int pad_top, pad_left, stride_x, dilation_x, row_taps, column_taps;
    int tiles, block_tiles;
    int tile_rows, tile_floats; /* Of an input tile, without rows that no output needs. */
    convi_divisor tile_columns, width, channels, down;
};

inline void bind(tile_set &args, const convi_operands &operands)
{
    args.in.data = convi_pointer(operands.in);
    convi::bind(args.output, operands);
}

/* Returns the position of a tile's first output. */
__device__ __forceinline__ position find_tile(const tile_set &args, int tile_index)
{
    const int c = fast_divmod(tile_index, args.channels),
              y = fast_divmod(tile_index, args.down) * HEIGHT;
    return {tile_index, c, y, 0};
}

/* Copies a column of a tile, from the input at `top` down, which may lie in the border. */
template <class Sample>
__device__ __forceinline__ void load_column(const tile_set &args, const Sample *samples,
                                            position top, float *to)
{
    const int x = int(convi_border_index(args.border, top.x, args.in.w));
    samples += offset(args.in, {top.n, top.c, 0, x});
#pragma unroll 1
    for (int first = 0; first < args.tile_rows; first += LOADS_IN_FLIGHT) {
        Sample loaded[LOADS_IN_FLIGHT] = {};
        bool inside[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            int y = top.y + first + i;
            if (unsigned(y) >= unsigned(args.in.h))
                y = int(convi_border_index(args.border, y, args.in.h));
            inside[i] = (x | y) >= 0;
            if (inside[i])
                loaded[i] = load_coherent(samples + ptrdiff_t(y) * args.in.h_stride);
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, to += args.tile_columns.value)
            if (first + i < args.tile_rows)
                *to = inside[i] ? float(loaded[i]) : args.border_value;
    }
}

/* Loads the block's tiles, and finds the thread's first output and input. False if it has none. */
__device__ __forceinline__ bool load_tiles(const tile_set &args, position &output,
                                           const float *&column)
{
    extern __shared__ float4 shared[];
    float *buffer = reinterpret_cast<float *>(shared);
    const int first = blockIdx.x * args.block_tiles;
    const int tiles = min(args.block_tiles, args.tiles - first);
    with_samples(args.in.type, args.in.data, [&](const auto *samples) {
        for (int index = threadIdx.x; index < tiles * args.tile_columns.value; index += THREADS) {
            int tile_index = index;
            const int x = fast_divmod(tile_index, args.tile_columns);
            position top = find_tile(args, first + tile_index);
            top.y -= args.pad_top;
            top.x = x - args.pad_left;
            load_column(args, samples, top, buffer + tile_index * args.tile_floats + x);
        }
    });
    __syncthreads();

    int tile_index = threadIdx.x;
    const int x = fast_divmod(tile_index, args.width);
    output = find_tile(args, first + tile_index);
    output.x = x;
    column = buffer + tile_index * args.tile_floats + x * args.stride_x;
    return tile_index < tiles;
}

struct narrow_shape {
    ptrdiff_t tile_rows, tile_columns, tile_floats;
    ptrdiff_t down, tiles, block_tiles;

    explicit narrow_shape(const convi_problem &p)
        : tile_rows(HEIGHT + p.y.taps - 1),
          tile_columns((p.out.w - 1) * p.x.stride + convi_window_span(&p.x)),
          /* Padded so that a warp reads consecutive banks, even across tiles. */
          tile_floats(convi_round_up(tile_rows * tile_columns - p.out.w, BANKS) + p.out.w),
          down(convi_div_up(p.out.h, HEIGHT)), tiles(p.out.n * p.out.c * down),
          block_tiles(convi_min(THREADS / p.out.w, MAX_SHARED_REALS / tile_floats))
    {
    }

    int shared_floats() const
    {
        return int(block_tiles * tile_floats);
    }

    ptrdiff_t blocks() const
    {
        return convi_div_up(tiles, block_tiles);
    }
};

inline tile_set make_tiles(const convi_problem &p, const narrow_shape &shape)
{
    return {make_view(p.in, 1),
            make_epilogue(p, 1),
            p.border,
            float(p.border_value),
            int(p.y.pad),
            int(p.x.pad),
            int(p.x.stride),
            int(p.x.dilation),
            int(p.x.taps),
            int(p.y.taps),
            int(shape.tiles),
            int(shape.block_tiles),
            int(convi_min(HEIGHT, p.out.h) + p.y.taps - 1),
            int(shape.tile_floats),
            convi_make_divisor(shape.tile_columns),
            convi_make_divisor(p.out.w),
            convi_make_divisor(p.out.c),
            convi_make_divisor(shape.down)};
}

/* Returns NULL, or the reason why these tiles cannot hold the problem. */
inline const char *check_tiles(const convi_problem &p)
{
    if (p.out.w > MAX_WIDTH || p.y.stride != 1 || convi_window_span(&p.y) != p.y.taps)
        return "it needs outputs up to 32 pixels wide, and no vertical stride or dilation";
    if (!fits_tiles({p, 1}))
        return TOO_LARGE_FOR_INT;
    const narrow_shape shape(p);
    return shape.tiles > INT32_MAX || shape.block_tiles == 0
               ? "it has too many tiles, or too large a window"
               : nullptr;
}

/* Estimates the time of a kernel with so many instructions between its loads and its stores. */
inline double tile_seconds(const conv_context *ctx, const convi_problem &p,
                           const narrow_shape &shape, double instructions)
{
    constexpr double LOAD_INSTRUCTIONS = 25;
    /* Interleaved channels put each thread's accesses in a sector of their own. */
    const double scatter = double(convi_clamp(convi_abs(p.in.w_stride) / 2, 1, 4));
    const double loads = double(shape.block_tiles * shape.tile_columns * shape.tile_rows) / THREADS;
    return estimate_seconds(ctx, p, double(shape.blocks()) * THREADS,
                            scatter * (LOAD_INSTRUCTIONS * loads + store_cost(HEIGHT)) +
                                instructions);
}

} // namespace convi::narrow

#endif
