/* The kernels that check and repair an FFT. Their work is in core/gpu. */
#include "backend_cuda/fft/repair.cuh"

#include "backend_cuda/fft/repair_types.cuh"

#include "gpu/fft/repair_check.h"
#include "gpu/fft/repair_steps.h"

namespace convi::fft
{
namespace
{

constexpr int BLOCKS_PER_MULTIPROCESSOR = 4, SHARED_BYTES = EXCHANGE * sizeof(double2);
constexpr size_t SLOT_BUDGET = 64 << 20; /* On an H200, half or twice that is up to 15% slower. */
constexpr size_t MAX_SPECTRA_BYTES = 4000000000;

struct arguments {
    convi_repair_job repair;
    job images;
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
         item < given.repair.tiles * given.repair.check_parts; item += gridDim.x * GROUP)
        check_cells(&run, item);
    await_arrivals(IN_WORKSPACE(unsigned, &run, checked), gridDim.x);
    if (count_listed(&run) == 0)
        return;
    const repair_team team = team_of(&run, blockIdx.x, gridDim.x);
    if (team.part >= team.parts)
        return;
    convi_repair_cursor cursor = {CONVI_REPAIR_START};
    for (unsigned steps = 1;; steps++) {
        advance_cursor(&run, &team, &cursor);
        if (cursor.step == CONVI_REPAIR_DONE)
            return;
        run_step(&run, &team, &cursor, shared_memory<double2>());
        await_arrivals(IN_WORKSPACE(unsigned, &run, arrivals) + team.slot, steps * team.parts);
    }
}

} // namespace

conv_status repairer::prepare(const conv_context *context, const convi_problem &problem,
                              const layout &main_layout)
{
    ctx = context;
    launch_sequence work(ctx, convi_cuda(ctx)->set_up);
    conv_status status = work.status;
    if (status == CONV_OK)
        status = CONVI_CUDA_CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &blocks, repair_kernel, GROUP, SHARED_BYTES));
    blocks = int(convi_min(blocks, BLOCKS_PER_MULTIPROCESSOR)) * work.multiprocessors;

    const convi_repair_device device = {GROUP, blocks, HAS_F64, 1, SLOT_BUDGET, MAX_SPECTRA_BYTES};
    const convi_main_pass main_pass = {main_layout.y.step, main_layout.x.step,
                                       main_layout.workspace() * sizeof(float2)};
    void *host = nullptr, *uploaded = nullptr;
    if (status == CONV_OK)
        status = convi_repair_choose_tiles(&problem, &device, main_pass, &plan);
    if (status == CONV_OK)
        status = convi_repair_make_constants(ctx, &problem, &plan, &host);
    if (status == CONV_OK)
        status = convi_cuda_upload(ctx, host, plan.constant_bytes, &uploaded);
    constants = static_cast<unsigned char *>(uploaded);
    convi_free(ctx, host);
    if (status == CONV_OK)
        status = allocate(ctx, plan.spectra_bytes, &spectra);
    if (status != CONV_OK || plan.needs_no_check)
        return status;

    const arguments given = {plan.job, {}, constants, spectra, nullptr};
    work.launch(spectra_kernel<true>, unsigned(plan.spectra_groups), GROUP, SHARED_BYTES, given);
    work.launch(spectra_kernel<false>, unsigned(plan.spectra_groups), GROUP, SHARED_BYTES, given);
    return work.wait();
}

void repairer::release()
{
    convi_cuda_free(ctx, constants);
    convi_cuda_free(ctx, spectra);
}

void repairer::run(launch_sequence &work, const convi_repair_job &repair, const job &task,
                   unsigned char *workspace) const
{
    const arguments given = {repair, task, constants, spectra, workspace};
    work.launch_cooperative(repair_kernel, blocks, GROUP, SHARED_BYTES, given);
}

} // namespace convi::fft
