/*
 * Direct convolution for few channels. A block loads a tile of one channel at a time into shared
 * memory. Each thread accumulates a column of outputs for up to three filters.
 */
#include "backend_cuda/filter/slide.cuh"
#include "backend_cuda/filter/tiling.cuh"

namespace convi
{
namespace
{

constexpr int WIDTH = 128; /* The columns of an output tile, one for each thread. */
constexpr int HALO = 33;   /* The extra columns in a tile of inputs. */
constexpr int TILE_STRIDE = tile_stride(WIDTH + HALO);
constexpr int MAX_ROW_TAPS = REAL_CHOICE(3 * CHUNK, 21); /* A tile fits the shared memory. */
constexpr int MAX_FILTERS = 3;
static_assert(MAX_FILTERS < VECTOR, "a unit's biases are followed by a zero");

/* A thread's rows. Tall tiles spend less on loading, but fewer are resident to hide its latency. */
__host__ __device__ constexpr int tile_height(int filters, bool tall)
{
    return (filters < 3 ? 16 : 8) * (REAL_IS_F64 ? 1 : tall ? 3 : 2);
}

/* The occupancy that the registers allow. Only global weights need some of a thread's own. */
template <class Weights> constexpr int resident_blocks(int filters, bool tall)
{
    if (REAL_IS_F64)
        return 4;
    if (filters == 1)
        return tall ? 6 : 8;
    return tall || sizeof(Weights) == sizeof(global_weights) ? 4 : 3 + filters;
}

/* A unit is the few filters that one block computes. Its packed weights follow its biases. */
struct direct_arguments {
    tiling tiles;
    axis_partition x;
    convi_divisor group_units;
    int group_channels, group_filters;
    int unit_vectors; /* 0 if all units have the same weights. */
    int second_tile;  /* The second buffer's offset in shared memory, or 0 if there is none. */
    int first_wave;   /* The blocks that prefetch while the previous kernel drains. */
    unscaling unscale;
};

void bind(direct_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.tiles, operands);
}

/* One iteration of the main loop: the channel and the taps that one input tile serves. */
struct pass {
    int channel;
    tap_group rows, columns;

    __device__ bool next(const direct_arguments &args)
    {
        if (args.x.next(columns))
            return true;
        columns = args.x.first;
        if (args.tiles.y.next(rows))
            return true;
        rows = args.tiles.y.first;
        return ++channel < args.group_channels;
    }

    __device__ window inputs(const direct_arguments &args, const window &outputs,
                             int first_channel) const
    {
        return {{outputs.corner.n, first_channel + channel,
                 args.tiles.y.input(outputs.corner.y, rows),
                 args.x.input(outputs.corner.x, columns)},
                outputs.rows + rows.count - 1,
                outputs.columns + (columns.count - 1) * args.x.spacing};
    }
};

/*
 * The main loop. With double buffering, each iteration loads one tile and multiplies the other.
 * Otherwise iterations load and multiply by turns.
 */
template <int FILTERS, int HEIGHT, class HighParts, class Weights>
__device__ __forceinline__ void
add_passes(real (&acc)[FILTERS][HEIGHT], HighParts &high, const direct_arguments &args,
           const window &outputs, int first_channel, const Weights &weights, int next_weights)
{
    real *const shared = shared_memory<real>();
    constexpr unsigned LANES = TILE_STRIDE / VECTOR;
    pass next = {0, args.tiles.y.first, args.x.first};
    lines ready = {};
    int free_tile = 0;
#pragma unroll 1
    for (bool more = true;; await_tiles()) {
        lines loading = {};
        if (more && (args.second_tile || !ready.count)) {
            const tap_group rows = next.rows, columns = next.columns;
            const window inputs = next.inputs(args, outputs, first_channel);
            const tile buffer = {shared + free_tile, TILE_STRIDE, WIDTH / LANES,
                                 int(threadIdx.x % LANES), int(threadIdx.x / LANES)};
            loading = {load_tile(args.tiles.in, inputs, buffer),
                       0,
                       0,
                       rows.count,
                       columns.count,
                       next_weights};
            next_weights += columns.count * line_vectors(rows.count, FILTERS);
            free_tile ^= args.second_tile;
            more = next.next(args);
        }
        if (ready.count)
            slide(acc, high,
                  {ready.samples + threadIdx.x, TILE_STRIDE, args.x.spacing, ready.taps,
                   ready.count, ready.weights},
                  weights);
        if (!more && !loading.count)
            return;
        ready = loading;
    }
}

/* Compensated sums take the registers of two filters. */
template <int FILTERS, bool TALL, class Weights, bool COMPENSATES = false>
__global__
__launch_bounds__(WIDTH, resident_blocks<Weights>(FILTERS + COMPENSATES, TALL)) void direct_kernel(
    const __grid_constant__ direct_arguments args, const __grid_constant__ Weights weights)
{
    constexpr int HEIGHT = tile_height(FILTERS, TALL);
    const window outputs = block_outputs(args.tiles);
    int group = outputs.corner.c;
    const int first_filter = fast_divmod(group, args.group_units) * FILTERS;
    const int first_channel = group * args.group_channels;
    if (blockIdx.x < args.first_wave)
        prefetch_window(args.tiles.in, pass{0, args.tiles.y.first, args.x.first}.inputs(
                                           args, outputs, first_channel));
    await_previous_kernel<TRIGGER_FIRST>();
    if (outputs.rows == 0)
        return;
    const int biases = outputs.corner.c * args.unit_vectors;

    /* The lane after the biases holds 0. From a literal 0, nvcc 13 spills ten registers. */
    const real zero = weights.vector(biases).w;
    real acc[FILTERS][HEIGHT];
#pragma unroll
    for (int i = 0; i < FILTERS * HEIGHT; i++)
        acc[i / HEIGHT][i % HEIGHT] = zero;
    high_parts_for<COMPENSATES, HEIGHT> high;
    add_passes(acc, high, args, outputs, first_channel, weights, biases + 1);
    high.add_to(acc[0]);
    const real4 vector = weights.vector(biases);
    const real bias[MAX_FILTERS] = {vector.x, vector.y, vector.z};
#pragma unroll
    for (int filter = 0; filter < FILTERS; filter++)
        args.unscale.apply(acc[filter], bias[filter]);

    if (threadIdx.x >= outputs.columns)
        return;
    position top = outputs.corner;
    top.c = group * args.group_filters + first_filter;
    top.x += threadIdx.x;
#pragma unroll
    for (int filter = 0; filter < FILTERS; filter++, top.c++)
        if (filter == 0 || first_filter + filter < args.group_filters)
            store_column(args.tiles.output, top, outputs.rows, acc[filter]);
}

/* The algorithm's configuration: how the problem is tiled. */
struct direct_shape {
    flat_problem problem;
    bool compensates, tall;
    ptrdiff_t channels, filters; /* In each group. */
    int unit_filters, height;
    ptrdiff_t group_units;
    axis_partition y, x;

    direct_shape(const flat_problem &flat, bool is_tall)
        : problem(flat), compensates(!convi_plain_sum_suffices(&flat)), tall(is_tall),
          channels(flat.in.c / flat.groups), filters(flat.out.c / flat.groups),
          unit_filters(compensates ? 1 : convi_filters_per_block(filters)),
          height(tile_height(unit_filters, tall)), group_units(convi_div_up(filters, unit_filters)),
          y(partition_axis(flat.y, MAX_ROW_TAPS)),
          x(partition_axis(flat.x, 1 + HALO / tap_spacing(flat.x)))
    {
    }

    ptrdiff_t units() const
    {
        return problem.groups * group_units;
    }

    ptrdiff_t blocks() const
    {
        return count_tiles(problem, units(), height, WIDTH);
    }

    ptrdiff_t unit_vectors() const
    {
        ptrdiff_t column = 0;
        for_tap_groups(
            y, [&](const tap_group &rows) { column += line_vectors(rows.count, unit_filters); });
        return 1 + channels * problem.x.taps * column;
    }

    /* The blocks that run at once. */
    int wave(const conv_context *ctx) const
    {
        return convi_cuda(ctx)->multiprocessors *
               resident_blocks<param_weights>(unit_filters, tall);
    }

    ptrdiff_t stored_units() const
    {
        return convi_channels_alike(&problem) ? 1 : units();
    }
};

/*
 * On an H100, tall tiles save up to a tenth. They cost 30% with a stride, 25% if they do not fill
 * the GPU, and 5% with filters in twos.
 */
direct_shape choose_shape(const conv_context *ctx, const flat_problem &problem)
{
    const direct_shape tall(problem, true);
    const bool pays = !REAL_IS_F64 && !tall.compensates && tall.unit_filters != 2 &&
                      problem.y.stride == 1 && problem.x.stride == 1 && problem.y.taps <= CHUNK &&
                      2 * tall.blocks() >= 3 * tall.wave(ctx) &&
                      tall.stored_units() * tall.unit_vectors() * VECTOR <= param_weights::CAPACITY;
    return pays ? tall : direct_shape(problem, false);
}

/* Packs a unit's weights in the kernel's order. Filters past the group's last stay 0. */
void pack_unit(const direct_shape &shape, ptrdiff_t unit, real scale, real *packed)
{
    const ptrdiff_t first = unit % shape.group_units * shape.unit_filters;
    const ptrdiff_t k = unit / shape.group_units * shape.filters + first;
    const ptrdiff_t filters = convi_min(shape.unit_filters, shape.filters - first);
    for (ptrdiff_t filter = 0; filter < filters; filter++)
        packed[filter] = shape.problem.epilogue.bias[k + filter];
    packed += VECTOR;

    const auto pack_column = [&](ptrdiff_t c, const tap_group &rows, ptrdiff_t x) {
        for (ptrdiff_t tap = 0; tap < rows.count; tap++)
            for (ptrdiff_t filter = 0; filter < filters; filter++)
                packed[tap * shape.unit_filters + filter] =
                    scale * convi_weight(&shape.problem, k + filter, c,
                                         rows.first + tap * shape.y.phases, x);
        packed += line_vectors(rows.count, shape.unit_filters) * VECTOR;
    };
    for (ptrdiff_t c = 0; c < shape.channels; c++)
        for_tap_groups(shape.y, [&](const tap_group &rows) {
            for_tap_groups(shape.x, [&](const tap_group &columns) {
                for (ptrdiff_t tap = 0; tap < columns.count; tap++)
                    pack_column(c, rows, columns.first + tap * shape.x.phases);
            });
        });
}

/* The slowdown from uncoalesced access: interleaved channels put each thread in its own sector. */
double scatter(const convi_layout &layout)
{
    return double(convi_clamp(convi_abs(layout.w_stride) / 4, 1, 6));
}

double cost(const conv_context *ctx, const direct_shape &shape)
{
    const int height = shape.height;
    /* With a stride, samples come one by one, and half of each sector is wasted. */
    const int row_loads = shape.x.stride > 1 ? 2 * VECTOR : 1;
    double channel = 0, passes = 0;
    for_tap_groups(shape.y, [&](const tap_group &rows) {
        for_tap_groups(shape.x, [&](const tap_group &columns) {
            channel +=
                scatter(shape.problem.in) * load_cost(row_loads * (height + rows.count)) +
                columns.count * (slide_cost(rows.count, shape.unit_filters, height) +
                                 (shape.compensates ? compensation_cost(rows.count, height) : 0));
            passes += double(shape.channels);
        });
    });
    constexpr double PASS_LATENCY = 3e-6;
    return hypot(
        (passes - 1) * PASS_LATENCY,
        estimate_seconds(ctx, shape.problem, double(shape.blocks()) * WIDTH,
                         double(shape.channels) * channel +
                             scatter(shape.problem.out) * store_cost(shape.unit_filters * height)));
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    const flat_problem flat = flatten(*problem);
    if (!fits_tiles(flat))
        return convi_decline(TOO_LARGE_FOR_INT);
    if (convi_filter_taps(&flat) > CONVI_GPU_MAX_TERMS)
        return convi_decline("it takes sums of up to 131,072 terms");
    const direct_shape &shape = set_config(config, choose_shape(ctx, flat));
    if (shape.blocks() > INT32_MAX || shape.units() * shape.unit_vectors() > INT32_MAX)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    return convi_takes(cost(ctx, shape));
}

template <bool TALL, class Weights> auto pick_kernel(const direct_shape &shape)
{
    const int filters = shape.unit_filters;
    if (shape.compensates)
        return direct_kernel<1, false, Weights, true>;
    return filters == 1   ? direct_kernel<1, TALL, Weights>
           : filters == 2 ? direct_kernel<2, false, Weights>
                          : direct_kernel<3, TALL, Weights>;
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const direct_shape *>(config);
    const int height = shape.height;
    const ptrdiff_t stored_units = shape.stored_units();
    const ptrdiff_t unit_vectors = shape.unit_vectors();
    const int tile_reals = (height + shape.y.group_taps - 1) * TILE_STRIDE;
    const bool one_pass = shape.channels == 1 && shape.y.first.count == problem->y.taps &&
                          shape.x.first.count == problem->x.taps;
    /* Only reals arrive while the threads multiply. */
    const bool overlap =
        !one_pass && problem->in.type == REAL_TYPE && 2 * tile_reals <= MAX_SHARED_REALS;
    const int second_tile = overlap ? tile_reals : 0;
    const real scale = convi_filter_scale(problem);
    const tiling tiles = make_tiling(shape.problem, shape.y, shape.units(), height, WIDTH);
    const kernel_launch<direct_arguments> plan = {
        shape.tall ? pick_kernel<!REAL_IS_F64, param_weights>(shape)
                   : pick_kernel<false, param_weights>(shape),
        pick_kernel<false, global_weights>(shape),
        {tiles,
         shape.x,
         convi_make_divisor(shape.group_units),
         int(shape.channels),
         int(shape.filters),
         stored_units > 1 ? int(unit_vectors) : 0,
         second_tile,
         has_plain_rows(tiles.in) ? shape.wave(ctx) : 0,
         {1 / scale, convi_never_overflows(problem)}},
        shape.blocks(),
        WIDTH,
        second_tile + tile_reals};
    const auto pack = [&](real *packed) {
        for (ptrdiff_t unit = 0; unit < stored_units; unit++)
            pack_unit(shape, unit, scale, packed + unit * unit_vectors * VECTOR);
    };
    return prepare_launch(ctx, plan, stored_units * unit_vectors * VECTOR, pack, op);
}

} // namespace
} // namespace convi

const convi_algorithm REAL_NAME(convi_cuda_direct) = {
    "direct", CONVI_REAL_TYPES, convi::configure, convi::prepare, false, &convi_cuda_direct_f64};
