/* Layers as implicit matrix products: pixels by terms, times terms by filters. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/layer/split_k.cuh"
#include "backend_cuda/layer/wgmma.cuh"

namespace convi
{
namespace
{

/* A warpgroup, and the pixels that it has. */
constexpr int TEAM = 128, TEAM_PIXELS = 64;
constexpr double MAX_PARTIAL_BYTES = 64 << 20;

/* The weights are the biases, the table of terms, and then each tile of filters, step by step. */
struct gemm_arguments {
    patches input;
    quad_epilogue finish;
    divisor group_tiles, filter_tiles, runs;
    int channels, filters; /* Of a group. */
    int rounds, pixel_tiles;
    int steps, part_steps, images;
    int terms_at, tiles_at;
};

void bind(gemm_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.input, operands);
    bind(arguments.finish, operands);
}

/* A block takes a tile of filters through one part of the sum, for a tile of pixels each round. */
struct assignment {
    int part, tile, group, rounds;
    int pixel, filter; /* The thread's first; the filter counts within the group. */
};

/* Hidden from the optimiser, which would hold the result in registers throughout the sum. */
__device__ __forceinline__ assignment find_assignment(const gemm_arguments &job, int width,
                                                      int round)
{
    unsigned block, thread;
    asm volatile("mov.u32 %0, %%ctaid.x; mov.u32 %1, %%tid.x;" : "=r"(block), "=r"(thread));
    int part = int(block);
    const int tile = split(part, job.filter_tiles);
    const int first = split(part, job.runs) * job.rounds;
    const int pixel = int((first + round) * (blockDim.x / TEAM * TEAM_PIXELS) + thread / 32 * 16 +
                          thread % 32 / 4);
    int group = tile;
    const int filter = split(group, job.group_tiles) * width +
                       int(thread % 4 * (job.finish.spacing == 1 ? QUAD : 1));
    return {part, tile, group, min(job.rounds, job.pixel_tiles - first), pixel, filter};
}

__device__ __forceinline__ patch_reader open_patches(const gemm_arguments &job, const float *packed,
                                                     const assignment &own)
{
    const term *table = reinterpret_cast<const term *>(packed + job.terms_at);
    return {job.input, own.pixel, own.group * job.channels,
            table + own.part * job.part_steps * STEP};
}

template <int WIDTH>
__device__ __forceinline__ void add_biases(const float *packed, int tile, float (&sums)[WIDTH / 2])
{
#pragma unroll
    for (int i = 0; i < WIDTH / 2; i++) {
        float4 bias = __ldg(reinterpret_cast<const float4 *>(packed) + tile * (WIDTH / QUAD) +
                            i / 8 * 4 + threadIdx.x % 4);
        sums[sum_index(i / 8, i / 4 % 2, i % 4)] += lane(bias, i % 4);
    }
}

template <int WIDTH>
__device__ __forceinline__ void store_tile(const gemm_arguments &job, int round,
                                           float (&sums)[WIDTH / 2])
{
    constexpr int QUADS = WIDTH / 16;
    const assignment own = find_assignment(job, WIDTH, round);
#pragma unroll
    for (int row = 0; row < 2; row++) {
        const int pixel = own.pixel + 8 * row;
        if (pixel >= job.input.pixels)
            return;
        float4 quads[QUADS];
#pragma unroll
        for (int i = 0; i < QUADS * QUAD; i++)
            lane(quads[i / QUAD], i % QUAD) = sums[sum_index(i / QUAD, row, i % QUAD)];
        position first = find_pixel(job.input, pixel, own.group * job.filters + own.filter);
        first.n += own.part * job.images;
        const auto lanes = [&](int i) { return job.filters - own.filter - 16 * i; };
        store_quads(job.finish, first, {0, 16, 0, 0}, lanes, quads);
    }
}

template <class Engine>
__device__ __forceinline__ void multiply_tiles(const gemm_arguments &job, const float *packed)
{
    constexpr int WIDTH = Engine::WIDTH;
    const assignment own = find_assignment(job, WIDTH, 0);
    const int first_step = own.part * job.part_steps;
    const int steps = min(job.part_steps, job.steps - first_step);
    Engine engine(packed + job.tiles_at +
                      (own.tile * job.steps + first_step) * (Engine::PARTS * WIDTH * STEP),
                  steps, own.rounds);
    patch_reader reader = open_patches(job, packed, own);
    await_previous_kernel<TRIGGER_FIRST>(); /* Up to here only weights were read. */
    samples next;
    reader.read(job.input, next);
    __syncthreads(); /* The engine is set up. */

    for (int round = 0;; round++) {
        float sums[WIDTH / 2] = {};
        for (int step = 0; step < steps; step++) {
            typename Engine::operands given(next);
            if (step + 1 < steps)
                reader.read(job.input, next);
            engine.multiply(step, given, sums);
        }
        const assignment coming = find_assignment(job, WIDTH, round + 1);
        const bool is_last = !Engine::HAS_ROUNDS || round + 1 == coming.rounds;
        if constexpr (Engine::HAS_ROUNDS) {
            engine.end_round();
            if (!is_last) { /* These samples arrive while the sums are stored. */
                reader = open_patches(job, packed, coming);
                reader.read(job.input, next);
            }
        }
        add_biases<WIDTH>(packed, coming.tile, sums);
        store_tile<WIDTH>(job, round, sums);
        if (is_last)
            return;
    }
}

template <class Engine>
__global__ __launch_bounds__(Engine::MAX_THREADS,
                             1) void gemm_kernel(const __grid_constant__ gemm_arguments job,
                                                 const global_weights weights)
{
    if constexpr (Engine::IS_COMPILED)
        multiply_tiles<Engine>(job, weights.floats);
}

enum engine_kind { FMA = 1, MMA, WGMMA };

/* Never runs. Its bound tells the host the best engine in the code that the device has loaded. */
__global__ __launch_bounds__(32 * (HAS_WGMMA                    ? WGMMA
                                   : mma_engine<1>::IS_COMPILED ? MMA
                                                                : FMA)) void marker_kernel()
{
}

bool has_engine(const conv_context *ctx, engine_kind kind)
{
    return launch_sequence(ctx, nullptr).load((const void *)marker_kernel).maxThreadsPerBlock >=
           32 * kind;
}

struct variant {
    engine_kind kind;
    void (*kernel)(gemm_arguments, global_weights);
    int width, parts, shared_floats;
    int max_teams; /* That a multiprocessor's registers hold. */
    bool has_rounds;
    /* Microseconds: what a team's step takes of the multiprocessor, and the step's latency. */
    double busy, latency;
};

template <class Engine>
constexpr variant make_variant(engine_kind kind, double busy, double latency)
{
    return {kind,
            gemm_kernel<Engine>,
            Engine::WIDTH,
            Engine::PARTS,
            Engine::SHARED_FLOATS,
            Engine::MAX_THREADS / TEAM,
            Engine::HAS_ROUNDS,
            busy,
            latency};
}

/* These times, and those of estimate(), fit an H100's on ResNet-50 and MobileNetV2 to about 8%. */
const variant variants[] = {
    make_variant<wgmma_engine<2, 32, 4>>(WGMMA, 0.10, 0.88),
    make_variant<wgmma_engine<2, 64, 4>>(WGMMA, 0.204, 0.89),
    make_variant<wgmma_engine<2, 128, 2>>(WGMMA, 0.403, 0.73),
    make_variant<wgmma_engine<2, 128, 3, 64>>(WGMMA, 0.414, 0.78),
    make_variant<wgmma_engine<1, 64, 4>>(WGMMA, 0.081, 0.63),
    make_variant<wgmma_engine<1, 128, 4>>(WGMMA, 0.113, 0.69),
    make_variant<mma_engine<2>>(MMA, 0.62, 1.0),
    make_variant<mma_engine<1>>(MMA, 0.36, 0.8),
    make_variant<fma_engine>(FMA, 1.3, 1.5),
};

struct gemm_shape {
    ptrdiff_t groups, channels, filters, pixels, steps;

    explicit gemm_shape(const convi_problem &problem)
        : groups(problem.groups), channels(problem.in.c / problem.groups),
          filters(problem.out.c / problem.groups),
          pixels(problem.out.n * problem.out.h * problem.out.w),
          steps(convi_div_up(channels * problem.y.taps * problem.x.taps, STEP))
    {
    }
};

/* How the work is cut into blocks. */
struct schedule {
    const variant *engine;
    ptrdiff_t teams, parts, rounds;
    double seconds;

    ptrdiff_t pixel_tiles(const gemm_shape &shape) const
    {
        return convi_div_up(shape.pixels, teams * TEAM_PIXELS);
    }

    ptrdiff_t filter_tiles(const gemm_shape &shape) const
    {
        return shape.groups * convi_div_up(shape.filters, engine->width);
    }

    ptrdiff_t blocks(const gemm_shape &shape) const
    {
        return convi_div_up(pixel_tiles(shape), rounds) * filter_tiles(shape) * parts;
    }

    /* The blocks that a multiprocessor holds. */
    ptrdiff_t resident(const conv_context *ctx) const
    {
        const ptrdiff_t bytes = engine->shared_floats * sizeof(float);
        return convi_clamp(convi_cuda(ctx)->shared_bytes / bytes, 1, engine->max_teams / teams);
    }
};

double estimate(const conv_context *ctx, const convi_problem &problem, const schedule &cut)
{
    constexpr double LAUNCH = 1, BLOCK_LATENCY = 0.73, FILTER_STORE = 0.0071, SINGLE_LOADS = 0.04,
                     BYTE_RATE = 3.2e6;
    const gemm_shape shape(problem);
    const variant &engine = *cut.engine;
    const ptrdiff_t each = convi_div_up(cut.blocks(shape), convi_cuda(ctx)->multiprocessors);
    const ptrdiff_t resident = cut.resident(ctx);
    const double loads = convi_is_float4_aligned(&problem.in, shape.channels) ? 0 : SINGLE_LOADS;
    const double steps = double(convi_div_up(shape.steps, cut.parts));
    const auto wave = [&](ptrdiff_t blocks) {
        const double teams = double(blocks * cut.teams);
        const double round = steps * hypot(teams * (engine.busy + loads), engine.latency) +
                             FILTER_STORE * teams * engine.width;
        return blocks == 0 ? 0 : double(cut.rounds) * round + BLOCK_LATENCY;
    };
    const double busy = double(each / resident) * wave(resident) + wave(each % resident);
    const double microseconds = LAUNCH + hypot(busy, convi_problem_bytes(&problem) / BYTE_RATE);
    return 1e-6 * microseconds + (cut.parts > 1 ? split_k_seconds(problem, cut.parts) : 0);
}

/* So many rounds that all the blocks run at once. Long sums gain nothing by it. */
ptrdiff_t max_rounds(const conv_context *ctx, const gemm_shape &shape, const schedule &cut)
{
    const ptrdiff_t runs =
        convi_cuda(ctx)->multiprocessors * cut.resident(ctx) / cut.filter_tiles(shape);
    const bool gains = cut.engine->has_rounds && cut.parts == 1 && shape.steps <= 8 && runs > 0;
    return gains ? convi_div_up(cut.pixel_tiles(shape), runs) : 1;
}

/* Small batches fill the GPU by splitting the sums, as far as the workspace allows. */
schedule best_schedule(const conv_context *ctx, const convi_problem &problem, engine_kind kind)
{
    const gemm_shape shape(problem);
    const int value_parts = kind == FMA || problem.precision == CONV_PRECISION_TF32 ? 1 : 2;
    const double room = fmin(MAX_PARTIAL_BYTES, double(problem.workspace_limit));
    schedule best = {nullptr, 0, 0, 0, INFINITY};
    const auto consider = [&](schedule cut) {
        cut.seconds = estimate(ctx, problem, cut);
        if (cut.seconds < best.seconds)
            best = cut;
    };
    for (const variant &engine : variants) {
        if (engine.kind != kind || engine.parts != value_parts)
            continue;
        for (ptrdiff_t parts = 1; parts <= convi_min(shape.steps, 32); parts++) {
            if (parts > 1 && (split_k_bytes(problem, parts) > room ||
                              (parts - 1) * convi_div_up(shape.steps, parts) >= shape.steps))
                continue;
            for (ptrdiff_t teams = 1; teams <= engine.max_teams; teams++) {
                schedule cut = {&engine, teams, parts, 1, 0};
                consider(cut);
                cut.rounds = max_rounds(ctx, shape, cut);
                consider(cut);
            }
        }
    }
    return best;
}

void pack_filter(const convi_problem &problem, const variant &engine, ptrdiff_t k, int column,
                 float *tile)
{
    const ptrdiff_t part_floats = engine.width * STEP;
    for_terms(problem, [&](ptrdiff_t index, term, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x) {
        const float weight = convi_weight(&problem, k, c, y, x);
        float *step = tile + index / STEP * engine.parts * part_floats;
        if (engine.kind == FMA) {
            step[index % STEP * engine.width + column] = weight;
            return;
        }
        float *place = step + tensor_place(column, int(index % STEP));
        *place = high_part(weight);
        if (engine.parts == 2)
            place[part_floats] = high_part(weight - *place);
    });
}

conv_status prepare_product(const conv_context *ctx, const convi_problem &whole,
                            const schedule &cut, convi_op **op)
{
    const convi_problem problem = cut.parts > 1 ? split_k_problem(whole, cut.parts) : whole;
    const gemm_shape shape(whole);
    const variant &engine = *cut.engine;
    const ptrdiff_t group_tiles = convi_div_up(shape.filters, engine.width);
    const ptrdiff_t tiles = cut.filter_tiles(shape), pixel_tiles = cut.pixel_tiles(shape);
    const ptrdiff_t table = (shape.steps + 1) * STEP, terms_at = tiles * engine.width;
    const ptrdiff_t tiles_at = terms_at + table * TERM_FLOATS;
    const ptrdiff_t tile_floats = shape.steps * engine.parts * engine.width * STEP;
    /* Where quads go float by float, four threads take the filters in turn: fewer sectors. */
    quad_epilogue finish = make_quad_epilogue(problem, shape.filters);
    finish.spacing = finish.whole_quads ? 1 : QUAD;
    const kernel_launch<gemm_arguments> plan = {
        nullptr,
        engine.kernel,
        {make_patches(whole), finish, make_divisor(group_tiles), make_divisor(tiles),
         make_divisor(convi_div_up(pixel_tiles, cut.rounds)), int(shape.channels),
         int(shape.filters), int(cut.rounds), int(pixel_tiles), int(shape.steps),
         int(convi_div_up(shape.steps, cut.parts)), int(whole.out.n), int(terms_at), int(tiles_at)},
        cut.blocks(shape),
        int(cut.teams * TEAM),
        engine.shared_floats};
    const auto pack = [&](float *packed) {
        pack_terms(whole, table, packed + terms_at);
        for (ptrdiff_t k = 0; k < problem.out.c; k++) {
            const ptrdiff_t filter = k % shape.filters, place = filter % engine.width;
            const ptrdiff_t column =
                finish.whole_quads ? place : place / 16 * 16 + place % 4 * QUAD + place / 4 % 4;
            const ptrdiff_t tile = k / shape.filters * group_tiles + filter / engine.width;
            packed[tile * engine.width + column] =
                problem.epilogue.bias ? problem.epilogue.bias[k] : 0;
            pack_filter(whole, engine, k, int(column), packed + tiles_at + tile * tile_floats);
        }
    };
    return prepare_launch(ctx, plan, tiles_at + tiles * tile_floats, pack, op);
}

template <engine_kind KIND>
convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_gemm(*problem))
        return convi_decline(why_not);
    if (!convi_blocked_sum_suffices(problem, STEP))
        return convi_decline(TOO_LONG_FOR_F32);
    const gemm_shape shape(*problem);
    const double filters = double(problem->groups * convi_round_up(shape.filters, 128));
    if (filters * double(shape.steps + 1) * 2 * STEP > INT32_MAX / 2 ||
        filters / 32 * double(convi_div_up(shape.pixels, TEAM_PIXELS)) > INT32_MAX)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    if (KIND != FMA && !has_engine(ctx, KIND))
        return convi_decline(KIND == WGMMA
                                 ? "it needs a GPU of sm_90, and conv built for 90a"
                                 : "it needs a GPU, and a build of conv, for sm_80 or later");
    const schedule &cut = set_config(config, best_schedule(ctx, *problem, KIND));
    return convi_takes(cut.seconds + ragged_seconds(*problem, shape.filters));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &cut = *static_cast<const schedule *>(config);
    if (cut.parts == 1)
        return prepare_product(ctx, *problem, cut, op);
    convi_op *gemm;
    const conv_status status = prepare_product(ctx, *problem, cut, &gemm);
    return status == CONV_OK ? split_k_prepare(ctx, *problem, cut.parts, gemm, op) : status;
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_gemm_wgmma = {
    "gemm_wgmma", CONVI_TYPES_F32_U8_U16, convi::configure<convi::WGMMA>, convi::prepare, true};
const convi_algorithm convi_cuda_gemm_mma = {"gemm_mma", CONVI_TYPES_F32_U8_U16,
                                             convi::configure<convi::MMA>, convi::prepare, true};
const convi_algorithm convi_cuda_gemm_fma = {"gemm_fma", CONVI_TYPES_F32_U8_U16,
                                             convi::configure<convi::FMA>, convi::prepare, true};
