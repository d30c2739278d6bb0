/* Layers as implicit GEMM: M is the output pixels, N the filters, and K the channels times taps. */
#include "backend_cuda/layer/split_k.cuh"
#include "backend_cuda/layer/wgmma.cuh"

namespace convi
{
namespace
{

/* The threads of a warpgroup, and its rows of the GEMM. */
constexpr int WARPGROUP = 128, WARPGROUP_M = 64;
constexpr double MAX_SPLIT_K_BYTES = 64 << 20;

/* The packed weights are the biases, the im2col table, and then the B tiles as [N tile][K tile]. */
struct gemm_arguments {
    im2col_matrix input;
    float4_epilogue output;
    convi_divisor group_tiles, filter_tiles, m_blocks;
    int channels, filters; /* In each group. */
    int m_tiles, pixel_tiles;
    int k_tiles, slice_k_tiles, images;
    int terms_at, tiles_at;
};

void bind(gemm_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.input, operands);
    bind(arguments.output, operands);
}

/* A block computes one N tile and one split-K slice, for `m_tiles` M tiles in turn. */
struct work_tile {
    int k_slice, tile, group, m_tiles;
    int pixel, filter; /* The thread's first; the filter counts within the group. */
};

/* Hidden from the optimiser, which would hold the result in registers throughout the sum. */
__device__ __forceinline__ work_tile find_work_tile(const gemm_arguments &args, int tile_n,
                                                    int m_tile)
{
    unsigned block, thread;
    asm volatile("mov.u32 %0, %%ctaid.x; mov.u32 %1, %%tid.x;" : "=r"(block), "=r"(thread));
    int k_slice = int(block);
    const int tile = fast_divmod(k_slice, args.filter_tiles);
    const int first = fast_divmod(k_slice, args.m_blocks) * args.m_tiles;
    const int pixel = int((first + m_tile) * (blockDim.x / WARPGROUP * WARPGROUP_M) +
                          thread / 32 * 16 + thread % 32 / 4);
    int group = tile;
    const int filter = fast_divmod(group, args.group_tiles) * tile_n +
                       int(thread % 4 * (args.output.spacing == 1 ? VECTOR : 1));
    return {k_slice, tile, group, min(args.m_tiles, args.pixel_tiles - first), pixel, filter};
}

__device__ __forceinline__ im2col_iterator open_iterator(const gemm_arguments &args,
                                                         const float *packed, const work_tile &work)
{
    const term *table = reinterpret_cast<const term *>(packed + args.terms_at);
    return {args.input, work.pixel, work.group * args.channels,
            table + work.k_slice * args.slice_k_tiles * TILE_K};
}

template <int TILE_N>
__device__ __forceinline__ void add_biases(const float *packed, int tile, float (&acc)[TILE_N / 2])
{
#pragma unroll
    for (int i = 0; i < TILE_N / 2; i++) {
        float4 bias = __ldg(reinterpret_cast<const float4 *>(packed) + tile * (TILE_N / VECTOR) +
                            i / 8 * 4 + threadIdx.x % 4);
        acc[acc_index(i / 8, i / 4 % 2, i % 4)] += lane(bias, i % 4);
    }
}

template <int TILE_N>
__device__ __forceinline__ void store_tile(const gemm_arguments &args, int m_tile,
                                           float (&acc)[TILE_N / 2])
{
    constexpr int VECTORS = TILE_N / 16;
    const work_tile work = find_work_tile(args, TILE_N, m_tile);
#pragma unroll
    for (int row = 0; row < 2; row++) {
        const int pixel = work.pixel + 8 * row;
        if (pixel >= args.input.pixels)
            return;
        float4 vectors[VECTORS];
#pragma unroll
        for (int i = 0; i < VECTORS * VECTOR; i++)
            lane(vectors[i / VECTOR], i % VECTOR) = acc[acc_index(i / VECTOR, row, i % VECTOR)];
        position first = find_pixel(args.input, pixel, work.group * args.filters + work.filter);
        first.n += work.k_slice * args.images;
        const auto lanes = [&](int i) { return args.filters - work.filter - 16 * i; };
        store_vectors(args.output, first, {0, 16, 0, 0}, lanes, vectors);
    }
}

template <class Mainloop>
__device__ __forceinline__ void multiply_tiles(const gemm_arguments &args, const float *packed)
{
    constexpr int TILE_N = Mainloop::TILE_N;
    const work_tile work = find_work_tile(args, TILE_N, 0);
    const int first_k_tile = work.k_slice * args.slice_k_tiles;
    const int k_tiles = min(args.slice_k_tiles, args.k_tiles - first_k_tile);
    Mainloop mainloop(packed + args.tiles_at +
                          (work.tile * args.k_tiles + first_k_tile) *
                              (Mainloop::PARTS * TILE_N * TILE_K),
                      k_tiles, work.m_tiles);
    im2col_iterator iterator = open_iterator(args, packed, work);
    await_previous_kernel<TRIGGER_FIRST>(); /* Only weights were read before this. */
    a_fragment next;
    iterator.read(args.input, next);
    __syncthreads(); /* The main loop's barriers are initialised. */

    for (int m_tile = 0;; m_tile++) {
        float acc[TILE_N / 2] = {};
        for (int k_tile = 0; k_tile < k_tiles; k_tile++) {
            typename Mainloop::operands a(next);
            if (k_tile + 1 < k_tiles)
                iterator.read(args.input, next);
            mainloop.multiply(k_tile, a, acc);
        }
        const work_tile next_work = find_work_tile(args, TILE_N, m_tile + 1);
        const bool is_last = !Mainloop::IS_PERSISTENT || m_tile + 1 == next_work.m_tiles;
        if constexpr (Mainloop::IS_PERSISTENT) {
            mainloop.end_tile();
            if (!is_last) { /* These loads overlap the epilogue. */
                iterator = open_iterator(args, packed, next_work);
                iterator.read(args.input, next);
            }
        }
        add_biases<TILE_N>(packed, next_work.tile, acc);
        store_tile<TILE_N>(args, m_tile, acc);
        if (is_last)
            return;
    }
}

template <class Mainloop>
__global__ __launch_bounds__(Mainloop::MAX_THREADS,
                             1) void gemm_kernel(const __grid_constant__ gemm_arguments args,
                                                 const global_weights weights)
{
    if constexpr (Mainloop::IS_COMPILED)
        multiply_tiles<Mainloop>(args, weights.floats);
}

enum mainloop_kind { FMA = 1, MMA, WGMMA };

/* Never runs. Its launch bound tells the host the best main loop in the code that was loaded. */
__global__ __launch_bounds__(32 * (HAS_WGMMA                      ? WGMMA
                                   : mma_mainloop<1>::IS_COMPILED ? MMA
                                                                  : FMA)) void marker_kernel()
{
}

bool has_mainloop(const conv_context *ctx, mainloop_kind kind)
{
    return launch_sequence(ctx, nullptr).load((const void *)marker_kernel).maxThreadsPerBlock >=
           32 * kind;
}

struct variant {
    mainloop_kind kind;
    void (*kernel)(gemm_arguments, global_weights);
    int tile_n, tf32_parts, shared_floats;
    int max_warpgroups; /* As many as a multiprocessor's registers hold. */
    bool is_persistent;
    /* In microseconds: a multiprocessor's time for one warpgroup's K tile, and its latency. */
    double busy, latency;
};

template <class Mainloop>
constexpr variant make_variant(mainloop_kind kind, double busy, double latency)
{
    return {kind,
            gemm_kernel<Mainloop>,
            Mainloop::TILE_N,
            Mainloop::PARTS,
            Mainloop::SHARED_FLOATS,
            Mainloop::MAX_THREADS / WARPGROUP,
            Mainloop::IS_PERSISTENT,
            busy,
            latency};
}

/* These times, and those of estimate(), fit an H100's on ResNet-50 and MobileNetV2 to about 8%. */
const variant variants[] = {
    make_variant<wgmma_mainloop<2, 32, 4>>(WGMMA, 0.10, 0.88),
    make_variant<wgmma_mainloop<2, 64, 4>>(WGMMA, 0.204, 0.89),
    make_variant<wgmma_mainloop<2, 128, 2>>(WGMMA, 0.403, 0.73),
    make_variant<wgmma_mainloop<2, 128, 3, 64>>(WGMMA, 0.414, 0.78),
    make_variant<wgmma_mainloop<1, 64, 4>>(WGMMA, 0.081, 0.63),
    make_variant<wgmma_mainloop<1, 128, 4>>(WGMMA, 0.113, 0.69),
    make_variant<mma_mainloop<2>>(MMA, 0.62, 1.0),
    make_variant<mma_mainloop<1>>(MMA, 0.36, 0.8),
    make_variant<fma_mainloop>(FMA, 1.3, 1.5),
};

struct gemm_shape {
    ptrdiff_t groups, channels, filters, pixels, k_tiles;

    explicit gemm_shape(const convi_problem &problem)
        : groups(problem.groups), channels(problem.in.c / problem.groups),
          filters(problem.out.c / problem.groups),
          pixels(problem.out.n * problem.out.h * problem.out.w),
          k_tiles(convi_div_up(channels * problem.y.taps * problem.x.taps, TILE_K))
    {
    }
};

/* The algorithm's configuration: how the GEMM is partitioned among blocks. */
struct schedule {
    const variant *mainloop;
    ptrdiff_t warpgroups, splits, m_tiles;
    double seconds;

    ptrdiff_t pixel_tiles(const gemm_shape &shape) const
    {
        return convi_div_up(shape.pixels, warpgroups * WARPGROUP_M);
    }

    ptrdiff_t filter_tiles(const gemm_shape &shape) const
    {
        return shape.groups * convi_div_up(shape.filters, mainloop->tile_n);
    }

    ptrdiff_t blocks(const gemm_shape &shape) const
    {
        return convi_div_up(pixel_tiles(shape), m_tiles) * filter_tiles(shape) * splits;
    }

    /* The blocks that a multiprocessor holds. */
    ptrdiff_t resident(const conv_context *ctx) const
    {
        const ptrdiff_t bytes = mainloop->shared_floats * sizeof(float);
        return convi_clamp(convi_cuda(ctx)->shared_bytes / bytes, 1,
                           mainloop->max_warpgroups / warpgroups);
    }
};

double estimate(const conv_context *ctx, const convi_problem &problem, const schedule &tiling)
{
    constexpr double LAUNCH = 1, BLOCK_LATENCY = 0.73, FILTER_STORE = 0.0071, SINGLE_LOADS = 0.04,
                     BYTE_RATE = 3.2e6;
    const gemm_shape shape(problem);
    const variant &mainloop = *tiling.mainloop;
    const ptrdiff_t each = convi_div_up(tiling.blocks(shape), convi_cuda(ctx)->multiprocessors);
    const ptrdiff_t resident = tiling.resident(ctx);
    const double loads = convi_is_float4_aligned(&problem.in, shape.channels) ? 0 : SINGLE_LOADS;
    const double k_tiles = double(convi_div_up(shape.k_tiles, tiling.splits));
    const auto wave = [&](ptrdiff_t blocks) {
        const double warpgroups = double(blocks * tiling.warpgroups);
        const double per_tile =
            k_tiles * hypot(warpgroups * (mainloop.busy + loads), mainloop.latency) +
            FILTER_STORE * warpgroups * mainloop.tile_n;
        return blocks == 0 ? 0 : double(tiling.m_tiles) * per_tile + BLOCK_LATENCY;
    };
    const double busy = double(each / resident) * wave(resident) + wave(each % resident);
    const double microseconds = LAUNCH + hypot(busy, convi_problem_bytes(&problem) / BYTE_RATE);
    return 1e-6 * microseconds + (tiling.splits > 1 ? split_k_seconds(problem, tiling.splits) : 0);
}

/* The M tiles per persistent block that make one wave of blocks. A long K gains nothing. */
ptrdiff_t max_m_tiles(const conv_context *ctx, const gemm_shape &shape, const schedule &tiling)
{
    const ptrdiff_t m_blocks =
        convi_cuda(ctx)->multiprocessors * tiling.resident(ctx) / tiling.filter_tiles(shape);
    const bool gains =
        tiling.mainloop->is_persistent && tiling.splits == 1 && shape.k_tiles <= 8 && m_blocks > 0;
    return gains ? convi_div_up(tiling.pixel_tiles(shape), m_blocks) : 1;
}

/* Tries every variant and tiling. Split-K, workspace allowing, fills the GPU at small M. */
schedule best_schedule(const conv_context *ctx, const convi_problem &problem, mainloop_kind kind)
{
    const gemm_shape shape(problem);
    const int tf32_parts = kind == FMA || problem.precision == CONV_PRECISION_TF32 ? 1 : 2;
    const double limit = fmin(MAX_SPLIT_K_BYTES, double(problem.workspace_limit));
    schedule best = {nullptr, 0, 0, 0, INFINITY};
    const auto consider = [&](schedule tiling) {
        tiling.seconds = estimate(ctx, problem, tiling);
        if (tiling.seconds < best.seconds)
            best = tiling;
    };
    for (const variant &mainloop : variants) {
        if (mainloop.kind != kind || mainloop.tf32_parts != tf32_parts)
            continue;
        for (ptrdiff_t splits = 1; splits <= convi_min(shape.k_tiles, 32); splits++) {
            if (splits > 1 && (split_k_bytes(problem, splits) > limit ||
                               (splits - 1) * convi_div_up(shape.k_tiles, splits) >= shape.k_tiles))
                continue;
            for (ptrdiff_t warpgroups = 1; warpgroups <= mainloop.max_warpgroups; warpgroups++) {
                schedule tiling = {&mainloop, warpgroups, splits, 1, 0};
                consider(tiling);
                tiling.m_tiles = max_m_tiles(ctx, shape, tiling);
                consider(tiling);
            }
        }
    }
    return best;
}

void pack_filter(const convi_problem &problem, const variant &mainloop, ptrdiff_t k, int column,
                 float *tile)
{
    const ptrdiff_t part_floats = mainloop.tile_n * TILE_K;
    for_terms(problem, [&](ptrdiff_t index, term, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x) {
        const float weight = convi_weight(&problem, k, c, y, x);
        float *k_tile = tile + index / TILE_K * mainloop.tf32_parts * part_floats;
        if (mainloop.kind == FMA) {
            k_tile[index % TILE_K * mainloop.tile_n + column] = weight;
            return;
        }
        float *place = k_tile + swizzled_index(column, int(index % TILE_K));
        *place = high_part(weight);
        if (mainloop.tf32_parts == 2)
            place[part_floats] = high_part(weight - *place);
    });
}

conv_status prepare_gemm(const conv_context *ctx, const convi_problem &whole,
                         const schedule &tiling, convi_op **op)
{
    const convi_problem problem = tiling.splits > 1 ? split_k_problem(whole, tiling.splits) : whole;
    const gemm_shape shape(whole);
    const variant &mainloop = *tiling.mainloop;
    const ptrdiff_t group_tiles = convi_div_up(shape.filters, mainloop.tile_n);
    const ptrdiff_t tiles = tiling.filter_tiles(shape), pixel_tiles = tiling.pixel_tiles(shape);
    const ptrdiff_t table = (shape.k_tiles + 1) * TILE_K, terms_at = tiles * mainloop.tile_n;
    const ptrdiff_t tiles_at = terms_at + table * TERM_FLOATS;
    const ptrdiff_t tile_floats = shape.k_tiles * mainloop.tf32_parts * mainloop.tile_n * TILE_K;
    /* For scalar stores, four threads take adjacent filters, which touches fewer sectors. */
    float4_epilogue output = make_float4_epilogue(problem, shape.filters);
    output.spacing = output.is_vectorised ? 1 : VECTOR;
    const kernel_launch<gemm_arguments> plan = {
        nullptr,
        mainloop.kernel,
        {make_im2col_matrix(whole), output, convi_make_divisor(group_tiles),
         convi_make_divisor(tiles), convi_make_divisor(convi_div_up(pixel_tiles, tiling.m_tiles)),
         int(shape.channels), int(shape.filters), int(tiling.m_tiles), int(pixel_tiles),
         int(shape.k_tiles), int(convi_div_up(shape.k_tiles, tiling.splits)), int(whole.out.n),
         int(terms_at), int(tiles_at)},
        tiling.blocks(shape),
        int(tiling.warpgroups * WARPGROUP),
        mainloop.shared_floats};
    const auto pack = [&](float *packed) {
        pack_terms(whole, table, packed + terms_at);
        for (ptrdiff_t k = 0; k < problem.out.c; k++) {
            const ptrdiff_t filter = k % shape.filters, place = filter % mainloop.tile_n;
            const ptrdiff_t column =
                output.is_vectorised ? place : place / 16 * 16 + place % 4 * VECTOR + place / 4 % 4;
            const ptrdiff_t tile = k / shape.filters * group_tiles + filter / mainloop.tile_n;
            packed[tile * mainloop.tile_n + column] =
                problem.epilogue.bias ? problem.epilogue.bias[k] : 0;
            pack_filter(whole, mainloop, k, int(column), packed + tiles_at + tile * tile_floats);
        }
    };
    return prepare_launch(ctx, plan, tiles_at + tiles * tile_floats, pack, op);
}

template <mainloop_kind KIND>
convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_gemm(*problem))
        return convi_decline(why_not);
    if (!convi_blocked_sum_suffices(problem, TILE_K))
        return convi_decline(TOO_LONG_FOR_F32);
    const gemm_shape shape(*problem);
    const double filters = double(problem->groups * convi_round_up(shape.filters, 128));
    if (filters * double(shape.k_tiles + 1) * 2 * TILE_K > INT32_MAX / 2 ||
        filters / 32 * double(convi_div_up(shape.pixels, WARPGROUP_M)) > INT32_MAX)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    if (KIND != FMA && !has_mainloop(ctx, KIND))
        return convi_decline(KIND == WGMMA
                                 ? "it needs a GPU of sm_90, and conv built for 90a"
                                 : "it needs a GPU, and a build of conv, for sm_80 or later");
    const schedule &tiling = set_config(config, best_schedule(ctx, *problem, KIND));
    return convi_takes(tiling.seconds + scalar_store_seconds(*problem, shape.filters));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &tiling = *static_cast<const schedule *>(config);
    if (tiling.splits == 1)
        return prepare_gemm(ctx, *problem, tiling, op);
    convi_op *gemm;
    const conv_status status = prepare_gemm(ctx, *problem, tiling, &gemm);
    return status == CONV_OK ? split_k_prepare(ctx, *problem, tiling.splits, gemm, op) : status;
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_gemm_wgmma = {
    "gemm_wgmma", CONVI_TYPES_WITHIN_F32, convi::configure<convi::WGMMA>, convi::prepare, true};
const convi_algorithm convi_cuda_gemm_mma = {"gemm_mma", CONVI_TYPES_WITHIN_F32,
                                             convi::configure<convi::MMA>, convi::prepare, true};
const convi_algorithm convi_cuda_gemm_fma = {"gemm_fma", CONVI_TYPES_WITHIN_F32,
                                             convi::configure<convi::FMA>, convi::prepare, true};
