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

struct narrow_plan {
    narrow::narrow_shape shape;
    narrow_job unbound;
    void (*kernel)(narrow_job);

    narrow_plan(const conv_context *, const convi_problem &p)
        : shape(p), unbound{narrow::make_strips(p), convi_pool_y(&p), convi_pool_x(&p),
                            convi_pool_scale(&p)},
          kernel(convi_is_max_pooling(&p) ? narrow_kernel<maximum> : narrow_kernel<average>)
    {
        unbound.strips.border = CONV_BORDER_CONSTANT;
        unbound.strips.border_value =
            convi_is_max_pooling(&p) ? maximum::NEUTRAL : average::NEUTRAL;
    }

    void run(launch_sequence &work, const convi_operands &operands) const
    {
        narrow_job job = unbound;
        narrow::bind(job.strips, operands);
        work.launch(kernel, unsigned(shape.blocks()), narrow::THREADS,
                    shape.shared_floats() * int(sizeof(float)), job);
    }
};

bool applies(const conv_context *, const convi_problem *p, const char **why)
{
    *why = "it needs pixels that lie at most 4 samples apart";
    if (convi_abs(p->in.w_stride) > 4)
        return false;
    *why = "its sums would be too long for f32";
    return convi_separable_sums_suffice(p) && narrow::fits_strips(*p, why);
}

double cost(const conv_context *ctx, const convi_problem *p)
{
    const double rows = double(narrow::HEIGHT + p->y.taps - 1);
    return narrow::strip_seconds(ctx, *p, 100 + rows * (30 + 4 * double(p->x.taps)));
}

} // namespace
} // namespace convi::pool

CONVI_ADAPT(convi_cuda_pool_narrow, "pool-narrow", convi::pool::applies, convi::pool::cost,
            convi::pool::prepare_plan<convi::pool::narrow_plan>, false);
