/* The kernels that check and repair an FFT. Their work is in core/gpu. */
#include "backend_cuda/fft/direct_sums.cuh"
#include "backend_cuda/runtime/launch.cuh"
#include "gpu/fft/repair_check.h"

namespace convi::fft
{
namespace
{

constexpr int BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr int SHARED_BYTES = REAL_IS_F64 ? sizeof(chunk_storage) : EXCHANGE * sizeof(double2);
static_assert(SHARED_BYTES >= EXCHANGE * sizeof(double2));
constexpr size_t SLOT_BUDGET = 64 << 20; /* On an H200, half or twice that is up to 15% slower. */
constexpr size_t MAX_SPECTRA_BYTES = 4000000000;

struct arguments {
    convi_repair_args repair;
    repair_images images;
    unsigned char *constants, *spectra, *workspace;
    int max_bands; /* In f64, for each tile and filter. See direct_sums.cuh. */

    __device__ repair_run run() const
    {
        return {&repair, &images, constants, spectra, workspace};
    }
};

template <bool ROWS>
__global__ __launch_bounds__(GROUP) void spectra_kernel(const __grid_constant__ arguments given)
{
    await_previous_kernel();
    const repair_run run = given.run();
    if constexpr (ROWS)
        spectrum_rows(&run, blockIdx.x, shared_memory<double2>());
    else
        spectrum_columns(&run, blockIdx.x, shared_memory<double2>());
}

/* A barrier across blocks, which a cooperative launch keeps all resident. */
__device__ void await_arrivals(unsigned *arrivals, unsigned expected)
{
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrivals, 1);
        while (int(read_word(arrivals) - expected) < 0)
            __nanosleep(40);
        __threadfence();
    }
    __syncthreads();
}

/* Out of line, so that it takes no registers from the transforms. */
__device__ __noinline__ void run_direct_stage(const arguments &given, repair_cluster cluster,
                                              convi_repair_cursor cursor)
{
    const repair_run run = given.run();
    sum_directly(&run, &cluster, &cursor, *shared_memory<chunk_storage>());
}

/* With the check in a kernel of its own, clean data takes up to 17 us longer on an H100. */
__global__ __launch_bounds__(GROUP, BLOCKS_PER_MULTIPROCESSOR) void repair_kernel(
    const __grid_constant__ arguments given)
{
    await_previous_kernel();
    const repair_run run = given.run();
    for (int item = blockIdx.x * GROUP + threadIdx.x;
         item < given.repair.tiles * given.repair.check_items; item += gridDim.x * GROUP)
        check_cells(&run, item);
    await_arrivals(IN_WORKSPACE(unsigned, &run, checked), gridDim.x);
    if (count_listed(&run) == 0)
        return;
    const repair_cluster cluster = cluster_of(&run, blockIdx.x, gridDim.x);
    if (cluster.rank >= cluster.size)
        return;
    convi_repair_cursor cursor = {CONVI_REPAIR_START};
    int bands = 0; /* Before the current one. */
    for (unsigned stages = 1;; stages++) {
        advance_cursor(&run, &cluster, &cursor);
        if (cursor.stage == CONVI_REPAIR_DONE)
            return;
        if (cursor.stage == CONVI_REPAIR_FORWARD)
            bands = cursor.is_first_band ? 0 : bands + 1;
        if (REAL_IS_F64 && bands >= given.max_bands && can_sum_directly(&run, &cursor))
            run_direct_stage(given, cluster, cursor);
        else
            run_stage(&run, &cluster, &cursor, shared_memory<double2>());
        await_arrivals(IN_WORKSPACE(unsigned, &run, arrivals) + cluster.slot,
                       stages * cluster.size);
    }
}

struct repairer {
    convi_repair_plan plan;
    const conv_context *ctx;
    arguments prepared;
    int blocks; /* That the GPU runs at once. */
};

conv_status choose_tiles(const convi_problem *problem, const convi_fft_tiling *tiling, int blocks,
                         convi_repair_plan *plan)
{
    const convi_repair_device device = {GROUP, blocks, HAS_F64, 1, SLOT_BUDGET, MAX_SPECTRA_BYTES};
    return REAL_NAME(convi_repair_choose_tiles)(problem, &device, tiling, plan);
}

/* Times in f64 on an H100: a block's transform of a strip, a barrier, and a block's product. */
constexpr double STRIP_SECONDS = 4e-6, BARRIER_SECONDS = 2e-6, PRODUCT_SECONDS = 45e-12;

/* The time of one band of a tile, when all slots are in use. */
double band_seconds(const convi_repair_args &args, int blocks)
{
    const double strips = args.y.size / 2 * args.x.size / (GROUP * POINTS);
    const double cluster = blocks / args.slots;
    const double transforms =
        ceil(args.terms * strips / cluster) + (args.terms + 2) * ceil(strips / cluster);
    return transforms * STRIP_SECONDS + 3 * BARRIER_SECONDS;
}

/* Bands may take half as long as the direct sums of a whole tile would. */
int count_affordable_bands(const convi_problem *p, const convi_repair_args &args, int blocks)
{
    if (!convi_blocked_sum_suffices(p, POINTS * chunk_width(args.x)))
        return INT_MAX;
    const double products = double(args.y.step) * args.x.step * convi_filter_taps(p);
    const double direct = products * PRODUCT_SECONDS / (blocks / args.slots);
    return int(fmin(fmax(direct / 2 / band_seconds(args, blocks), 2), INT_MAX));
}

/* The estimates that this competes with take f64 for f32, and so are too low by a factor. */
double estimate(const conv_context *ctx, const convi_problem *p, const convi_fft_tiling *tiling)
{
    constexpr double F64_FACTOR = 1.8;
    const int blocks = BLOCKS_PER_MULTIPROCESSOR * convi_cuda(ctx)->multiprocessors;
    convi_repair_plan plan;
    if (choose_tiles(p, tiling, blocks, &plan) != CONV_OK)
        return INFINITY;
    const convi_repair_args &args = plan.args;
    const double codes = 1.2 + args.y.taps / 300.0; /* The time to find them, counted in bands. */
    const double waves = double(convi_div_up(args.tiles, args.slots));
    return waves * (codes + args.group_filters) * band_seconds(args, blocks) / F64_FACTOR;
}

convi_repair_plan *prepare_repair(convi_resources *owner, const convi_problem *problem,
                                  const convi_fft_tiling *tiling)
{
    auto *self = static_cast<repairer *>(convi_own_host(owner, 1, sizeof(repairer)));
    if (!self)
        return nullptr;
    convi_repair_plan &plan = self->plan;
    self->ctx = owner->ctx;
    launch_sequence work(self->ctx, self->ctx->setup_queue);
    if ((owner->status = work.status) == CONV_OK)
        owner->status = CONVI_CUDA_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &self->blocks, repair_kernel, GROUP, SHARED_BYTES));
    self->blocks = int(convi_min(self->blocks, BLOCKS_PER_MULTIPROCESSOR)) * work.multiprocessors;

    if (owner->status == CONV_OK)
        owner->status = choose_tiles(problem, tiling, self->blocks, &plan);
    REAL_NAME(convi_repair_upload)(owner, problem, &plan);
    if (owner->status != CONV_OK || plan.needs_no_check)
        return &plan;

    self->prepared = {plan.args,
                      {make_view(problem->in, 1), make_epilogue(*problem, 1), problem->border,
                       real(problem->border_value)},
                      static_cast<unsigned char *>(plan.constants),
                      static_cast<unsigned char *>(plan.spectra),
                      nullptr,
                      REAL_IS_F64 ? count_affordable_bands(problem, plan.args, self->blocks) : 0};
    for (const auto kernel : {spectra_kernel<true>, spectra_kernel<false>})
        work.launch(kernel, unsigned(plan.spectra_groups), GROUP, SHARED_BYTES, self->prepared);
    owner->status = work.wait();
    return &plan;
}

conv_status run_repair(const convi_repair_plan *plan, const convi_repair_args *args,
                       const convi_operands *operands)
{
    const auto &self = *reinterpret_cast<const repairer *>(plan);
    arguments given = self.prepared;
    given.repair = *args;
    given.images.in.data = convi_pointer(operands->in);
    bind(given.images.finish, *operands);
    given.workspace = pointer_to<unsigned char>(operands->workspace);
    launch_sequence work(self.ctx, operands->queue);
    work.launch_cooperative(repair_kernel, self.blocks, GROUP, SHARED_BYTES, given);
    return work.status;
}

} // namespace
} // namespace convi::fft

const convi_repairer REAL_NAME(convi_cuda_repairer) = {
    convi::fft::prepare_repair, convi::fft::run_repair,
    REAL_IS_F64 ? convi::fft::estimate : nullptr};
