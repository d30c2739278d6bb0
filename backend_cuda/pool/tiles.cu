/*
 * Separable pooling with stride 1, in one kernel. A block reduces a tile's columns from global
 * memory, and then its rows in shared memory. A thread computes a run of adjacent windows as suffix
 * + common middle + prefix. Unlike a running sum, this never subtracts.
 */
#include "backend_cuda/pool/pool.cuh"

#include <initializer_list>

namespace convi::pool
{
namespace
{

constexpr int SIDE = 16;                 /* A tile's rows, and a thread's outputs in either pass. */
constexpr int TILE_STRIDE = THREADS + 1; /* Odd, so that a warp's rows lie in different banks. */
constexpr int MAX_TAPS = 128;
static_assert(SIDE * SIDE == THREADS);

struct tiles_arguments : pool_params {
    convi_divisor channels, tiles, bands;
    int width; /* The output columns of a tile: a multiple of SIDE. */
};

/* Window i is load(i) to load(i + taps - 1). A run is no longer than a window. */
template <class Reducer, int RUN = SIDE, class Load>
__device__ __forceinline__ void slide(int taps, real (&result)[SIDE], Load load)
{
    if constexpr (RUN > 1)
        if (taps < RUN)
            return slide<Reducer, RUN / 2>(taps, result, load);
#pragma unroll
    for (int first = 0; first < SIDE; first += RUN) {
        real *windows = result + first, after[RUN];
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            windows[i] = load(first + i);
            after[i] = i > 0 ? load(first + taps - 1 + i) : Reducer::IDENTITY;
        }
        real shared = Reducer::IDENTITY;
        if constexpr (RUN == SIDE) {
#pragma unroll(RUN / 2)
            for (int i = RUN; i < taps; i++)
                shared = Reducer::combine(shared, load(first + i));
        } else { /* Without a loop, the loads of all the runs are in flight together. */
#pragma unroll
            for (int i = RUN; i < 2 * RUN - 1; i++)
                if (i < taps)
                    shared = Reducer::combine(shared, load(first + i));
        }
#pragma unroll
        for (int i = RUN - 2; i >= 0; i--)
            windows[i] = Reducer::combine(windows[i], windows[i + 1]);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            shared = Reducer::combine(shared, after[i]);
            windows[i] = Reducer::combine(windows[i], shared);
        }
    }
}

template <class Reducer>
__device__ __forceinline__ void pool_column(const tiles_arguments &args, position top,
                                            real (&result)[SIDE])
{
    with_samples(args.in.type, args.in.data, [&](const auto *samples) {
        samples += offset(args.in, top);
        slide<Reducer>(int(args.y.axis.taps), result, [&](int i) {
            const bool inside = unsigned(top.y + i) < unsigned(args.in.h);
            return Reducer::scaled(
                inside ? real(load_coherent(samples + ptrdiff_t(i) * args.in.h_stride))
                       : Reducer::IDENTITY,
                args.scale);
        });
    });
}

template <class Reducer>
__global__
__launch_bounds__(THREADS,
                  REAL_CHOICE(4, 2)) void tiles_kernel(const __grid_constant__ tiles_arguments args)
{
    __shared__ real tile[SIDE][TILE_STRIDE];
    await_previous_kernel();
    const int thread = threadIdx.x;
    int index = blockIdx.x;
    position at;
    at.c = fast_divmod(index, args.channels);
    at.x = fast_divmod(index, args.tiles) * args.width + thread;
    at.y = fast_divmod(index, args.bands) * SIDE;
    at.n = index;
    const int top = at.y - int(args.y.axis.pad), left = at.x - int(args.x.axis.pad);

    real values[SIDE];
    for (real &value : values)
        value = Reducer::IDENTITY;
    if (unsigned(left) < unsigned(args.in.w) && thread < args.width + int(args.x.axis.taps) - 1)
        pool_column<Reducer>(args, {at.n, at.c, top, left}, values);
    for (int row = 0; row < SIDE; row++)
        tile[row][thread] = values[row];
    __syncthreads();

    const int run_start = thread / SIDE * SIDE;
    real *run = &tile[thread % SIDE][run_start];
    if (run_start < args.width)
        slide<Reducer>(int(args.x.axis.taps), values, [&](int i) { return run[i]; });
    __syncthreads();
    for (int i = 0; i < SIDE; i++)
        run[i] = values[i];
    __syncthreads();

    if (thread >= args.width || at.x >= args.out.w)
        return;
    const real columns = counted_from(args.x, left) * args.scale;
    if (count_all_taps(args.y, top, SIDE)) {
        const auto finalize = Reducer::finalizer(columns * real(args.y.axis.taps));
        for_rows<SIDE>(args.out, at, args.out.h - at.y,
                       [&](int row, auto *to) { store_sample(to, finalize(tile[row][thread])); });
        return;
    }
    for_rows<SIDE>(args.out, at, args.out.h - at.y, [&](int row, auto *to) {
        store_sample(
            to, Reducer::finalize(tile[row][thread], columns * counted_from(args.y, top + row)));
    });
}

double loads_per_window(const convi_axis &axis)
{
    const double run = exp2(floor(log2(fmin(double(axis.taps), SIDE))));
    return (double(axis.taps) + run) / run;
}

convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    for (const convi_axis *axis : {&p->y, &p->x})
        if (axis->taps > MAX_TAPS || axis->stride > 1 || axis->dilation > 1)
            return convi_decline(
                "it needs a window of up to 128 pixels a side, with a stride and a dilation of 1");
    const ptrdiff_t width = (THREADS + 1 - p->x.taps) / SIDE * SIDE;
    const ptrdiff_t across = convi_div_up(p->out.w, width), down = convi_div_up(p->out.h, SIDE);
    const ptrdiff_t blocks = p->out.n * p->out.c * down * across;
    if (const char *why_not = check_pooling(*p, blocks))
        return convi_decline(why_not);
    const auto kernel =
        with_reducer(*p, [](auto reducer) { return tiles_kernel<decltype(reducer)>; });
    const tiles_arguments args = {make_pool_params(*p), convi_make_divisor(p->out.c),
                                  convi_make_divisor(across), convi_make_divisor(down), int(width)};
    set_config(config, launch_plan<tiles_arguments>{kernel, args, blocks, THREADS, 0});

    const double scatter = fmin(double(convi_abs(p->in.w_stride)), 32);
    const double loads = loads_per_window(p->y) * (6 + 4 * scatter) + loads_per_window(p->x) * 4;
    return convi_takes(estimate_seconds(ctx, *p, double(blocks) * THREADS,
                                        100 + SIDE * (20 + 4 * scatter + loads)));
}

constexpr auto prepare = prepare_plan<launch_plan<tiles_arguments>>;

} // namespace
} // namespace convi::pool

const convi_algorithm REAL_NAME(convi_cuda_pool_tiles) = {
    "pool-tiles", CONVI_REAL_TYPES,          convi::pool::configure, convi::pool::prepare,
    false,        &convi_cuda_pool_tiles_f64};
