/* Pooling on the strips of narrow.cuh. Each row is pooled once, and joins the windows over it. */
#include "backend_cuda/filter/narrow.cuh"
#include "backend_cuda/pool/pool.cuh"

namespace convi::pool
{
namespace
{

struct narrow_job {
    narrow::strip_set strips; /* Its border is the reduction's neutral value. */
    convi_pool_axis y, x;
    float scale;
};

template <class Kind>
__global__
__launch_bounds__(narrow::THREADS) void narrow_kernel(const __grid_constant__ narrow_job job)
{
    const narrow::strip_set &set = job.strips;
    await_previous_kernel();
    position top;
    const float *samples;
    if (!narrow::load_strips(set, top, samples))
        return;
    float results[narrow::HEIGHT];
    for (float &result : results)
        result = Kind::NEUTRAL;
#pragma unroll 1
    for (int y = 0; y < set.tile_rows; y++, samples += set.tile_columns.value) {
        float row = Kind::NEUTRAL;
#pragma unroll 4
        for (int tap = 0; tap < set.row_taps; tap++)
            row = Kind::both(row, Kind::scaled(samples[tap * set.dilation_x], job.scale));
#pragma unroll
        for (int i = 0; i < narrow::HEIGHT; i++)
            if (unsigned(y - i) < unsigned(set.column_taps))
                results[i] = Kind::both(results[i], row);
    }
    const float columns = float(int(convi_pool_count(&job.x, top.x))) * job.scale;
#pragma unroll
    for (int i = 0; i < narrow::HEIGHT; i++)
        results[i] =
            Kind::finish(results[i], columns * counted_from(job.y, top.y + i - set.pad_top));
    store_column(set.finish, top, set.finish.out.h - top.y, results);
}

void bind(narrow_job &job, const convi_operands &operands)
{
    narrow::bind(job.strips, operands);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (convi_abs(p->in.w_stride) > 4)
        return convi_decline("it needs pixels that lie at most 4 samples apart");
    if (!convi_separable_sums_suffice(p))
        return convi_decline(TOO_LONG_FOR_F32);
    if (const char *why_not = narrow::check_strips(*p))
        return convi_decline(why_not);
    const narrow::narrow_shape shape(*p);
    narrow_job job = {narrow::make_strips(*p, shape), convi_pool_y(p), convi_pool_x(p),
                      convi_pool_scale(p)};
    job.strips.border = CONV_BORDER_CONSTANT;
    job.strips.border_value = with_reducer(*p, [](auto kind) { return kind.NEUTRAL; });
    const auto kernel = with_reducer(*p, [](auto kind) { return narrow_kernel<decltype(kind)>; });
    set_config(config, launch_plan<narrow_job>{kernel, job, shape.blocks(), narrow::THREADS,
                                               shape.shared_floats() * int(sizeof(float))});

    const double instructions = 100 + double(shape.tile_rows) * (30 + 4 * double(p->x.taps));
    return convi_takes(narrow::strip_seconds(ctx, *p, shape, instructions));
}

constexpr auto prepare = prepare_plan<launch_plan<narrow_job>>;

} // namespace
} // namespace convi::pool

const convi_algorithm convi_cuda_pool_narrow = {
    "pool-narrow", CONVI_TYPES_F32_U8_U16, convi::pool::configure, convi::pool::prepare, false};
