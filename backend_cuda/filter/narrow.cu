/* Filters on the tiles of narrow.cuh. Each thread slides the kernel down its column. */
#include "backend_cuda/filter/narrow.cuh"
#include "backend_cuda/filter/slide.cuh"

namespace convi::narrow
{
namespace
{

struct filter_arguments {
    tile_set tiles;
    float bias;
    unscaling unscale;
};

void bind(filter_arguments &arguments, const convi_operands &operands)
{
    narrow::bind(arguments.tiles, operands);
}

__global__
__launch_bounds__(THREADS) void filter_kernel(const __grid_constant__ filter_arguments args,
                                              const __grid_constant__ param_weights weights)
{
    const tile_set &set = args.tiles;
    await_previous_kernel<TRIGGER_FIRST>();
    position top;
    const float *samples;
    if (!load_tiles(set, top, samples))
        return;
    float acc[1][HEIGHT] = {};
    uncompensated high;
    slide(acc, high,
          {samples, set.tile_columns.value, set.dilation_x, set.column_taps, set.row_taps, 0},
          weights);
    args.unscale.apply(acc[0], args.bias);
    store_column(set.output, top, set.output.out.h - top.y, acc[0]);
}

ptrdiff_t column_floats(const convi_problem &p)
{
    return convi_round_up(p.y.taps, VECTOR);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (!convi_channels_alike(p) || p->x.taps > param_weights::CAPACITY / column_floats(*p) ||
        !convi_plain_sum_suffices(p))
        return convi_decline("it needs one kernel for all channels, of up to about 800 taps");
    if (const char *why_not = check_tiles(*p))
        return convi_decline(why_not);
    const double instructions = double(p->x.taps) * slide_cost(double(p->y.taps), 1, HEIGHT);
    return convi_takes(tile_seconds(ctx, *p, set_config(config, narrow_shape(*p)), instructions));
}

conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const narrow_shape *>(config);
    const float scale = convi_filter_scale(p);
    const kernel_launch<filter_arguments> plan = {
        filter_kernel,
        nullptr,
        {make_tiles(*p, shape), p->epilogue.bias[0], {1 / scale, convi_never_overflows(p)}},
        shape.blocks(),
        THREADS,
        shape.shared_floats()};
    const auto pack = [&](float *packed) {
        for (ptrdiff_t x = 0; x < p->x.taps; x++)
            for (ptrdiff_t y = 0; y < p->y.taps; y++)
                packed[x * column_floats(*p) + y] = scale * convi_weight(p, 0, 0, y, x);
    };
    return prepare_launch(ctx, plan, p->x.taps * column_floats(*p), pack, op);
}

} // namespace
} // namespace convi::narrow

const convi_algorithm convi_cuda_narrow = {"narrow", CONVI_TYPES_WITHIN_F32,
                                           convi::narrow::configure, convi::narrow::prepare};
