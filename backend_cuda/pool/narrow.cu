/* Pooling on the tiles of filter/narrow.cuh. Each row is reduced once, for all windows over it. */
#include "backend_cuda/filter/narrow.cuh"
#include "backend_cuda/pool/pool.cuh"

namespace convi::pool
{
namespace
{

struct narrow_arguments {
    narrow::tile_set tiles; /* Its border value is the reducer's identity. */
    convi_pool_axis y, x;
    float scale;
};

template <class Reducer>
__global__
__launch_bounds__(narrow::THREADS) void narrow_kernel(const __grid_constant__ narrow_arguments args)
{
    const narrow::tile_set &set = args.tiles;
    await_previous_kernel();
    position top;
    const float *samples;
    if (!narrow::load_tiles(set, top, samples))
        return;
    float results[narrow::HEIGHT];
    for (float &result : results)
        result = Reducer::IDENTITY;
#pragma unroll 1
    for (int y = 0; y < set.tile_rows; y++, samples += set.tile_columns.value) {
        float row = Reducer::IDENTITY;
#pragma unroll 4
        for (int tap = 0; tap < set.row_taps; tap++)
            row = Reducer::combine(row, Reducer::scaled(samples[tap * set.dilation_x], args.scale));
#pragma unroll
        for (int i = 0; i < narrow::HEIGHT; i++)
            if (unsigned(y - i) < unsigned(set.column_taps))
                results[i] = Reducer::combine(results[i], row);
    }
    const float columns = float(int(convi_pool_count(&args.x, top.x))) * args.scale;
#pragma unroll
    for (int i = 0; i < narrow::HEIGHT; i++)
        results[i] =
            Reducer::finalize(results[i], columns * counted_from(args.y, top.y + i - set.pad_top));
    store_column(set.output, top, set.output.out.h - top.y, results);
}

void bind(narrow_arguments &args, const convi_operands &operands)
{
    narrow::bind(args.tiles, operands);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (convi_abs(p->in.w_stride) > 4)
        return convi_decline("it needs pixels that lie at most 4 samples apart");
    if (!convi_separable_sums_suffice(p))
        return convi_decline(TOO_LONG_FOR_F32);
    if (const char *why_not = narrow::check_tiles(*p))
        return convi_decline(why_not);
    const narrow::narrow_shape shape(*p);
    narrow_arguments args = {narrow::make_tiles(*p, shape), convi_pool_y(p), convi_pool_x(p),
                             convi_pool_scale(p)};
    args.tiles.border = CONV_BORDER_CONSTANT;
    args.tiles.border_value = with_reducer(*p, [](auto reducer) { return reducer.IDENTITY; });
    const auto kernel =
        with_reducer(*p, [](auto reducer) { return narrow_kernel<decltype(reducer)>; });
    set_config(config, launch_plan<narrow_arguments>{kernel, args, shape.blocks(), narrow::THREADS,
                                                     shape.shared_floats() * int(sizeof(float))});

    const double instructions = 100 + double(shape.tile_rows) * (30 + 4 * double(p->x.taps));
    return convi_takes(narrow::tile_seconds(ctx, *p, shape, instructions));
}

constexpr auto prepare = prepare_plan<launch_plan<narrow_arguments>>;

} // namespace
} // namespace convi::pool

const convi_algorithm convi_cuda_pool_narrow = {"pool-narrow", CONVI_TYPES_WITHIN_F32,
                                                convi::pool::configure, convi::pool::prepare};
