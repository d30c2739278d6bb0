/*
 * Filters for images whose rows are too short for the tiles of `direct`: batches of small images,
 * and tall ones. A strip is a few whole rows of one plane. A block loads several strips with their
 * borders, and each thread slides the kernel down one column of one strip.
 */
#include "algorithms.h"
#include "base/border.h"
#include "launch.cuh"
#include "load.cuh"
#include "slide.cuh"
#include "tiling.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 128;
constexpr int HEIGHT = 8; /* Of a strip of outputs. */
constexpr int MAX_WIDTH = 32;
constexpr int LOADS_IN_FLIGHT = 5;
constexpr int BANKS = 32;

struct narrow_arguments {
    view in;
    epilogue finish;
    conv_border border;
    float border_value, bias;
    int pad_top, pad_left, stride_x, dilation_x, row_taps, column_taps;
    int strips, block_strips;
    int tile_rows, tile_floats; /* Of a strip's inputs. */
    divisor tile_columns, width, channels, down;
    unscaling unscale;
};

void bind(narrow_arguments &arguments, const convi_operands &operands)
{
    arguments.in.data = convi_pointer(operands.in);
    bind(arguments.finish, operands);
}

/* The first output of a strip. */
__device__ __forceinline__ position find_strip(const narrow_arguments &job, int strip)
{
    const int c = split(strip, job.channels), y = split(strip, job.down) * HEIGHT;
    return {strip, c, y, 0};
}

/* Copies a column of a tile, from the input at `top` down, which may lie in the border. */
template <class Sample>
__device__ __forceinline__ void load_column(const narrow_arguments &job, const Sample *samples,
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
                loaded[i] = load_coherent(samples + ptrdiff_t(y) * job.in.h_step);
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++, to += job.tile_columns.value)
            if (first + i < job.tile_rows)
                *to = inside[i] ? float(loaded[i]) : job.border_value;
    }
}

__global__
__launch_bounds__(THREADS) void narrow_kernel(const __grid_constant__ narrow_arguments job,
                                              const __grid_constant__ near_weights weights)
{
    extern __shared__ float4 shared[];
    float *tiles = reinterpret_cast<float *>(shared);
    const int first = blockIdx.x * job.block_strips;
    const int strips = min(job.block_strips, job.strips - first);
    await_earlier_kernels();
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
    if (strip >= strips)
        return;
    float sums[1][HEIGHT] = {};
    no_totals totals;
    slide(sums, totals,
          {tiles + strip * job.tile_floats + x * job.stride_x, job.tile_columns.value,
           job.dilation_x, job.column_taps, job.row_taps, 0},
          weights);
    job.unscale.finish(sums[0], job.bias);
    position top = find_strip(job, first + strip);
    top.x = x;
    store_column(job.finish, top, job.finish.out.h - top.y, sums[0]);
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

    ptrdiff_t blocks() const
    {
        return convi_div_up(strips, block_strips);
    }
};

ptrdiff_t column_floats(const convi_problem &p)
{
    return convi_round_up(p.y.taps, VECTOR);
}

bool applies(const conv_context *, const convi_problem *p, const char **why)
{
    *why = "it needs one kernel for all channels, and no vertical stride or dilation";
    if (!convi_channels_alike(p) || p->y.stride != 1 || convi_window_span(&p->y) != p->y.taps)
        return false;
    *why = "it takes outputs up to 32 pixels wide, and kernels of up to about 800 taps";
    if (p->out.w > MAX_WIDTH || p->x.taps > near_weights::CAPACITY / column_floats(*p) ||
        !convi_plain_sum_suffices(p))
        return false;
    *why = "its coordinates do not fit in 32 bits";
    if (!fits_tiles({*p, 1}))
        return false;
    const narrow_shape shape(*p);
    *why = "it has too many strips, or too wide a window";
    return shape.strips <= INT32_MAX && shape.block_strips > 0;
}

double cost(const conv_context *ctx, const convi_problem *p)
{
    constexpr double LOAD_INSTRUCTIONS = 25;
    const narrow_shape shape(*p);
    /* Threads run along a row, so many interleaved channels give each its own sector of memory. */
    const double scatter = double(convi_clamp(convi_abs(p->in.w_step) / 2, 1, 4));
    const double loads =
        double(shape.block_strips * shape.tile_columns * shape.tile_rows) / THREADS;
    return estimate_seconds(ctx, *p, double(shape.blocks()) * THREADS,
                            scatter * (LOAD_INSTRUCTIONS * loads + store_cost(HEIGHT)) +
                                double(p->x.taps) * slide_cost(double(p->y.taps), 1, HEIGHT));
}

conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **op)
{
    const narrow_shape shape(*p);
    const float scale = convi_filter_scale(p);
    const launch<narrow_arguments> plan = {narrow_kernel,
                                           nullptr,
                                           {make_view(p->in, 1),
                                            make_epilogue(*p, 1),
                                            p->border,
                                            p->border_value,
                                            p->bias[0],
                                            int(p->y.pad),
                                            int(p->x.pad),
                                            int(p->x.stride),
                                            int(p->x.dilation),
                                            int(p->x.taps),
                                            int(p->y.taps),
                                            int(shape.strips),
                                            int(shape.block_strips),
                                            int(shape.tile_rows),
                                            int(shape.tile_floats),
                                            make_divisor(shape.tile_columns),
                                            make_divisor(p->out.w),
                                            make_divisor(p->out.c),
                                            make_divisor(shape.down),
                                            {1 / scale, convi_never_overflows(p)}},
                                           shape.blocks(),
                                           THREADS,
                                           int(shape.block_strips * shape.tile_floats)};
    const auto pack = [&](float *packed) {
        for (ptrdiff_t x = 0; x < p->x.taps; x++)
            for (ptrdiff_t y = 0; y < p->y.taps; y++)
                packed[x * column_floats(*p) + y] = scale * convi_weight(p, 0, 0, y, x);
    };
    return prepare_launch(ctx, plan, p->x.taps * column_floats(*p), pack, op);
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_narrow = {"narrow", convi::applies, convi::cost, convi::prepare};
