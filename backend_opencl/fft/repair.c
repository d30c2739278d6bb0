/* Plans and launches the kernels that check and repair an FFT. See gpu/fft/repair_args.h. */
#include "backend_opencl/cl/repair.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/runtime.h"
#include "backend_opencl/views.h"

enum { IN, OUT, RESIDUAL, CONSTANTS, SPECTRA, WORKSPACE, BUFFERS };

/* Four groups of 128 fit the registers of an H100's unit. Groups of 256 are slower there. */
enum { GROUP = 128, GROUP_LOCAL_BYTES = 18 << 10, GROUPS_PER_UNIT = 4 };
enum { CODE_STAGES = 2, BAND_STAGES = 3, USUAL_BANDS = 2 };

static const double SLOT_BUDGET = 500e6; /* All the tiles of 5120x5120 under 127x127. */

/*
 * Seconds on an H100: for a launch that finds no work, and for one sample of a band in a single
 * work-group. The stages that find the codes take twice the latter.
 */
static const double IDLE_LAUNCH = 2.5e-6, BAND_SAMPLE = 3.8e-9;

typedef struct repairer {
    convi_repair_plan plan;
    const conv_context *ctx;
    repair_kernel_args arguments;
    int work_groups, cluster_launches;
    const convi_cl_kernel *check, *repair;
} repairer;

static convi_repair_device describe_device(const conv_context *ctx)
{
    const convi_cl_state *state = convi_cl(ctx);
    const bool fits_group = state->group >= GROUP && state->local_bytes >= GROUP_LOCAL_BYTES;
    const int work_groups = state->units * GROUPS_PER_UNIT;
    return (convi_repair_device){
        .group = fits_group ? GROUP : CONVI_CL_MIN_GROUP,
        .work_groups = work_groups,
        .has_f64 = state->has_f64,
        .busy_tiles = work_groups,
        .slot_budget = (size_t)fmin(SLOT_BUDGET, (double)state->memory_bytes / 32),
        .max_spectra_bytes =
            (size_t)fmin((double)state->largest_buffer, (double)state->memory_bytes / 4)};
}

static double count_waves(const convi_repair_args *args)
{
    return ceil((double)args->tiles / args->slots);
}

/*
 * Each stage that a cluster shares costs a launch, on clean data too. So clusters are used only if
 * single work-groups could not repair every tile within a few times the main pass's time.
 */
static conv_status choose_tiles(const convi_problem *problem, const convi_fft_tiling *main_tiling,
                                convi_repair_device device, repairer *self)
{
    const convi_repair_args *args = &self->plan.args;
    conv_status status = convi_repair_choose_tiles(problem, &device, main_tiling, &self->plan);
    if (status != CONV_OK)
        return status;
    const double bands = USUAL_BANDS * args->group_filters;
    const double samples = count_waves(args) * args->y.size * args->x.size * (args->terms + 1) / 2;
    if (samples * (2 + bands) * BAND_SAMPLE <= 5 * main_tiling->seconds)
        return CONV_OK;

    device.busy_tiles = 1;
    status = convi_repair_choose_tiles(problem, &device, main_tiling, &self->plan);
    const double affordable =
        fmax(CODE_STAGES + USUAL_BANDS * BAND_STAGES, 0.025 * main_tiling->seconds / IDLE_LAUNCH);
    self->cluster_launches =
        (int)fmin(count_waves(args) * (CODE_STAGES + bands * BAND_STAGES), affordable);
    return status;
}

static convi_cl_launch launch_on(const repairer *self, const repair_kernel_args *arguments)
{
    return (convi_cl_launch){
        arguments,
        sizeof *arguments,
        0,
        BUFFERS,
        {[CONSTANTS] = {self->plan.constants}, [SPECTRA] = {self->plan.spectra}}};
}

static void make_spectra(convi_resources *owner, const repairer *self, const convi_cl_build *build)
{
    const convi_cl_kernel *kernels[] = {convi_cl_own_kernel(owner, build, "spectra_rows"),
                                        convi_cl_own_kernel(owner, build, "spectra_columns")};
    void *queue = self->ctx->setup_queue;
    convi_cl_launch launch = launch_on(self, &self->arguments);
    launch.groups = self->plan.spectra_groups;
    for (int i = 0; i < CONVI_COUNT(kernels) && owner->status == CONV_OK; i++)
        owner->status = convi_cl_run(self->ctx, kernels[i], &launch, queue);
    if (owner->status == CONV_OK)
        owner->status = CONVI_CL(clFinish, queue);
}

convi_repair_plan *convi_cl_prepare_repair(convi_resources *owner, const convi_problem *problem,
                                           const convi_fft_tiling *tiling)
{
    repairer *self = convi_own_host(owner, 1, sizeof *self);
    if (!self)
        return NULL;
    self->ctx = owner->ctx;
    const convi_repair_device device = describe_device(self->ctx);
    owner->status = choose_tiles(problem, tiling, device, self);
    convi_repair_upload(owner, problem, &self->plan);
    if (self->plan.needs_no_check)
        return &self->plan;

    const convi_cl_build build = {
        convi_cl_source_repair, device.group, {{"HAS_F64", device.has_f64}}};
    self->arguments =
        (repair_kernel_args){convi_cl_traits(problem, 1), convi_cl_views(problem), self->plan.args};
    self->work_groups = device.work_groups;
    self->check = convi_cl_own_kernel(owner, &build, "check");
    self->repair = convi_cl_own_kernel(owner, &build, "repair");
    if (device.has_f64)
        make_spectra(owner, self, &build);
    return &self->plan;
}

conv_status convi_cl_repair(const convi_repair_plan *plan, const convi_repair_args *args,
                            const convi_operands *operands)
{
    const repairer *self = (const repairer *)plan;
    repair_kernel_args arguments = self->arguments;
    arguments.repair = *args;
    convi_cl_launch launch = launch_on(self, &arguments);
    launch.buffer[IN] = operands->in;
    launch.buffer[OUT] = operands->out;
    launch.buffer[RESIDUAL] = operands->residual;
    launch.buffer[WORKSPACE] = operands->workspace;
    launch.groups = convi_div_up((ptrdiff_t)args->tiles * args->check_items, self->check->group);
    conv_status status = convi_cl_run(self->ctx, self->check, &launch, operands->queue);
    for (; arguments.launch <= self->cluster_launches && status == CONV_OK; arguments.launch++) {
        arguments.is_last = arguments.launch == self->cluster_launches;
        launch.groups = arguments.is_last ? args->slots : self->work_groups;
        status = convi_cl_run(self->ctx, self->repair, &launch, operands->queue);
    }
    return status;
}
