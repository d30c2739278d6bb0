/* The kernels that check and repair an FFT. Their work is in core/gpu. */
#include "backend_cuda/fft/repair_types.cuh"

#include "gpu/fft/repair_check.h"
#include "gpu/fft/repair_stages.h"

namespace convi::fft
{
namespace
{

constexpr int BLOCKS_PER_MULTIPROCESSOR = 4, SHARED_BYTES = EXCHANGE * sizeof(double2);
constexpr size_t SLOT_BUDGET = 64 << 20; /* On an H200, half or twice that is up to 15% slower. */
constexpr size_t MAX_SPECTRA_BYTES = 4000000000;

struct arguments {
    convi_repair_args repair;
    fft_args images;
    unsigned char *constants, *spectra, *workspace;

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
    for (unsigned stages = 1;; stages++) {
        advance_cursor(&run, &cluster, &cursor);
        if (cursor.stage == CONVI_REPAIR_DONE)
            return;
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

} // namespace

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

    const convi_repair_device device = {GROUP, self->blocks, HAS_F64,
                                        1,     SLOT_BUDGET,  MAX_SPECTRA_BYTES};
    if (owner->status == CONV_OK)
        owner->status = convi_repair_choose_tiles(problem, &device, tiling, &plan);
    convi_repair_upload(owner, problem, &plan);
    if (owner->status != CONV_OK || plan.needs_no_check)
        return &plan;

    self->prepared = {plan.args, make_args(*problem, *tiling),
                      static_cast<unsigned char *>(plan.constants),
                      static_cast<unsigned char *>(plan.spectra), nullptr};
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

} // namespace convi::fft
