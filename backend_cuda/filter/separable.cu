/*
 * Separable filters with both passes in one kernel. Each thread filters a column of a tile. The
 * block transposes the tile in shared memory, each thread filters a run along a row, and the block
 * transposes it back to store it. Filters that no tile can hold use two_pass.cuh.
 */
#include "backend_cuda/filter/slide.cuh"
#include "backend_cuda/filter/tiling.cuh"
#include "backend_cuda/filter/two_pass.cuh"

namespace convi
{
namespace
{

constexpr int SIDE = WARP; /* A tile's rows, and the outputs in a run. */
/* Padded so that neither float4 stores of columns nor loads of rows have bank conflicts. */
constexpr int TRANSPOSED_STRIDE = SIDE + VECTOR;
constexpr int MAX_THREADS = MAX_SHARED_REALS / TRANSPOSED_STRIDE / WARP * WARP;

/* The weights are the row's, then the column's by tap groups, then the biases. */
struct separable_arguments {
    tiling tiles;
    convi_divisor lanes, spacing;
    int stride, rows_per_pass;
    int row_taps, row_pad;
    int biases, bias_stride; /* In reals. */
    unscaling unscale;
};

void bind(separable_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.tiles, operands);
}

template <bool COMPENSATES, class Weights>
__device__ __forceinline__ void filter_column(real (&acc)[1][SIDE], real *shared,
                                              const separable_arguments &args,
                                              const window &outputs, const Weights &weights)
{
    int row = threadIdx.x;
    const int lane = fast_divmod(row, args.lanes);
    const tile buffer = {shared, args.stride, args.rows_per_pass, lane, row};
    int next_weights = line_vectors(args.row_taps, 1);
    tap_group rows = args.tiles.y.first;
    high_parts_for<COMPENSATES, SIDE> high;
    do {
        const window inputs = {{outputs.corner.n, outputs.corner.c,
                                args.tiles.y.input(outputs.corner.y, rows),
                                outputs.corner.x - args.row_pad},
                               outputs.rows + rows.count - 1,
                               outputs.columns + (args.row_taps - 1) * args.spacing.value};
        const real *samples = load_tile(args.tiles.in, inputs, buffer) + threadIdx.x;
        await_tiles();
        slide(acc, high, {samples, args.stride, 0, rows.count, 1, next_weights}, weights);
        next_weights += line_vectors(rows.count, 1);
        __syncthreads();
    } while (args.tiles.y.next(rows));
    high.add_to(acc[0]);
}

/* Filters the transposed tile in place. Each warp takes a run, and each thread one row of it. */
template <bool COMPENSATES, class Weights>
__device__ __forceinline__ void filter_rows(real *transposed, const separable_arguments &args,
                                            real bias, const Weights &weights)
{
    /* The shuffle shows the compiler that a warp does not diverge below. */
    int run = __shfl_sync(~0u, threadIdx.x / WARP, 0);
    const bool has_run = run * SIDE < args.tiles.width;
    const int phase = fast_divmod(run, args.spacing);
    const int tap_stride = args.spacing.value * TRANSPOSED_STRIDE;
    real *const first =
        transposed + run * SIDE * tap_stride + phase * TRANSPOSED_STRIDE + threadIdx.x % WARP;

    real acc[1][SIDE] = {};
    if (has_run) {
        high_parts_for<COMPENSATES, SIDE> high;
        slide(acc, high, {first, tap_stride, 0, args.row_taps, 1, 0}, weights);
        high.add_to(acc[0]);
        args.unscale.apply(acc[0], bias);
    }
    __syncthreads();
    if (has_run) {
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            first[i * tap_stride] = acc[0][i];
    }
}

template <bool COMPENSATES, class Weights>
__global__ __launch_bounds__(MAX_THREADS, COMPENSATES ? 1 : 3) void separable_kernel(
    const __grid_constant__ separable_arguments args, const __grid_constant__ Weights weights)
{
    real4 *const shared = shared_memory<real4>();
    real *const samples = reinterpret_cast<real *>(shared);
    real4 *const column = shared + threadIdx.x * (TRANSPOSED_STRIDE / VECTOR);
    await_previous_kernel<TRIGGER_FIRST>();
    const window outputs = block_outputs(args.tiles);
    if (outputs.rows == 0)
        return;

    real acc[1][SIDE] = {};
    real(&sum)[SIDE] = acc[0];
    filter_column<COMPENSATES>(acc, samples, args, outputs, weights);
#pragma unroll
    for (int i = 0; i < SIDE; i += VECTOR)
        column[i / VECTOR] = {sum[i], sum[i + 1], sum[i + 2], sum[i + 3]};
    __syncthreads();
    filter_rows<COMPENSATES>(
        samples, args, weights.scalar(args.biases + outputs.corner.c * args.bias_stride), weights);
    __syncthreads();

    if (threadIdx.x >= outputs.columns)
        return;
#pragma unroll
    for (int i = 0; i < SIDE; i += VECTOR) {
        const real4 rows = column[i / VECTOR];
        sum[i] = rows.x, sum[i + 1] = rows.y, sum[i + 2] = rows.z, sum[i + 3] = rows.w;
    }
    position top = outputs.corner;
    top.x += threadIdx.x;
    store_column(args.tiles.output, top, outputs.rows, sum);
}

struct tile_shape {
    int width; /* In outputs; 0 if no tile holds the filter. */
    int threads, stride;
    axis_partition y;
    ptrdiff_t blocks;
    double instructions; /* For the average thread. */
};

tile_shape shape_tile(const flat_problem &problem, int width)
{
    const int inputs = width + int(convi_window_span(&problem.x)) - 1;
    tile_shape shape = {width, int(convi_round_up(inputs, WARP)), tile_stride(inputs), {}, 0, 0};
    /* Threads past the last input read on into the next row, or a warp past the last row. */
    shape.y = partition_axis(problem.y, (MAX_SHARED_REALS - WARP) / shape.stride - (SIDE - 1));
    shape.blocks = count_tiles(problem, problem.out.c, SIDE, width);
    shape.instructions = (slide_cost(double(problem.x.taps), 1, SIDE) + 2 * store_cost(SIDE)) *
                         width / shape.threads;
    for_tap_groups(shape.y, [&](const tap_group &rows) {
        shape.instructions += load_cost(SIDE + rows.count) + slide_cost(rows.count, 1, SIDE);
    });
    return shape;
}

/* Picks the cheapest tile whose width is a multiple of SIDE * dilation. */
tile_shape choose_tile(const flat_problem &problem)
{
    tile_shape best = {};
    if (!fits_tiles(problem) || problem.x.stride != 1 || problem.y.taps > CONVI_GPU_MAX_TERMS)
        return best;
    const auto work = [](const tile_shape &shape) {
        return shape.instructions * shape.threads * double(shape.blocks);
    };
    const ptrdiff_t step = SIDE * problem.x.dilation;
    const ptrdiff_t widest = MAX_THREADS - (convi_window_span(&problem.x) - 1);
    for (ptrdiff_t width = step; width <= widest; width += step) {
        const tile_shape shape = shape_tile(problem, int(width));
        if (shape.blocks <= INT32_MAX && (!best.width || work(shape) < work(best)))
            best = shape;
    }
    return best;
}

double two_pass_cost(const conv_context *ctx, const convi_problem &problem)
{
    const size_t workspace = two_pass_workspace(problem);
    if (problem.y.taps == 1 || problem.x.taps == 1 || workspace == SIZE_MAX ||
        workspace > problem.workspace_limit)
        return INFINITY;
    const double columns = double(workspace) / (sizeof(real) * SIDE);
    const double outputs = double(convi_element_count(&problem.out)) / SIDE;
    const double ends = 2 * (load_cost(SIDE) + store_cost(SIDE));
    return estimate_seconds(ctx, problem, columns,
                            ends + 2 * slide_cost(double(problem.y.taps), 1, SIDE)) +
           estimate_seconds(ctx, problem, outputs,
                            ends + double(problem.x.taps) * slide_cost(1, 1, SIDE));
}

/* A single row or column of weights is separable as it stands. */
bool is_line(const convi_problem &problem)
{
    return (problem.y.taps == 1 || problem.x.taps == 1) && convi_channels_alike(&problem);
}

/* A width of 0 in the configuration stands for two passes. */
convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (problem->weights && !is_line(*problem))
        return convi_decline("it needs a row and a column in place of weights");
    const tile_shape shape = choose_tile(flatten(*problem));
    const double threads = double(shape.blocks) * shape.threads;
    const double fused =
        shape.width ? estimate_seconds(ctx, *problem, threads, shape.instructions) : INFINITY;
    const double two_pass = two_pass_cost(ctx, *problem);
    if (fmin(fused, two_pass) == INFINITY)
        return convi_decline("the row is strided or too long for a tile, and two passes gain "
                             "nothing or do not fit the workspace");
    set_config(config, fused <= two_pass ? shape : tile_shape{});
    return convi_takes(fmin(fused, two_pass));
}

conv_status prepare_fused(const conv_context *ctx, const convi_problem &given,
                          const tile_shape &shape, convi_op **op)
{
    const real one = 1;
    const flat_problem problem = flatten(given);
    const bool is_row = problem.y.taps == 1;
    const real *row = !problem.weights ? problem.row : is_row ? problem.weights : &one;
    const real *column = !problem.weights ? problem.column : is_row ? &one : problem.weights;

    const int row_taps = int(problem.x.taps), lanes = shape.stride / VECTOR;
    int biases = line_vectors(row_taps, 1) * VECTOR;
    for_tap_groups(shape.y,
                   [&](const tap_group &rows) { biases += line_vectors(rows.count, 1) * VECTOR; });
    const ptrdiff_t bias_count = convi_channels_alike(&given) ? 1 : problem.out.c;

    const real row_scale = convi_overflow_scale(&given, row, row_taps);
    const real column_scale = convi_overflow_scale(&given, column, problem.y.taps);
    const bool is_plain = convi_separable_sums_suffice(&given);
    const kernel_launch<separable_arguments> plan = {
        is_plain ? separable_kernel<false, param_weights> : separable_kernel<true, param_weights>,
        is_plain ? separable_kernel<false, global_weights> : separable_kernel<true, global_weights>,
        {make_tiling(problem, shape.y, problem.out.c, SIDE, shape.width),
         convi_make_divisor(lanes),
         convi_make_divisor(problem.x.dilation),
         shape.stride,
         shape.threads / lanes,
         row_taps,
         int(problem.x.pad),
         biases,
         bias_count > 1,
         {1 / (row_scale * column_scale), convi_never_overflows(&given)}},
        shape.blocks,
        shape.threads,
        int(convi_max((SIDE + shape.y.group_taps - 1) * shape.stride + WARP,
                      shape.threads * TRANSPOSED_STRIDE))};
    const auto pack = [&](real *packed) {
        memcpy(packed + biases, problem.epilogue.bias, bias_count * sizeof(real));
        for (int tap = 0; tap < row_taps; tap++)
            packed[tap] = row_scale * row[tap];
        packed += line_vectors(row_taps, 1) * VECTOR;
        for_tap_groups(shape.y, [&](const tap_group &rows) {
            for (int tap = 0; tap < rows.count; tap++)
                packed[tap] = column_scale * column[rows.first + tap * shape.y.phases];
            packed += line_vectors(rows.count, 1) * VECTOR;
        });
    };
    return prepare_launch(ctx, plan, biases + bias_count, pack, op);
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const tile_shape *>(config);
    return shape.width ? prepare_fused(ctx, *problem, shape, op)
                       : prepare_two_passes(ctx, *problem, op);
}

} // namespace
} // namespace convi

const convi_algorithm REAL_NAME(convi_cuda_separable) = {
    "separable", CONVI_REAL_TYPES,         convi::configure, convi::prepare,
    false,       &convi_cuda_separable_f64};
