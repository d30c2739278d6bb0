/* Convolution by tiled FFT, for large windows. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/fft/correlator.h"
#include "backend_opencl/fft/repair.h"
#include "runtime/address.h"

enum { MAX_SMALL_SPECTRA = 256 };

typedef struct fft_op {
    convi_op op;
    const conv_context *ctx;
    convi_cl_correlator filters;
    convi_cl_repair repair;
    ptrdiff_t images;
} fft_op;

static convi_address past(convi_address base, int units)
{
    return (convi_address){base.base, base.offset + (ptrdiff_t)units * CONVI_REPAIR_UNIT};
}

static conv_status run(const convi_op *op, const convi_operands *given)
{
    const fft_op *self = (const fft_op *)op;
    const bool checks = !self->repair.plan.needs_no_check;
    const convi_repair_job job = convi_repair_job_for(&self->repair.plan, given);
    convi_operands operands = *given;
    operands.workspace = convi_address_align(self->ctx, given->workspace, CONVI_ALIGNMENT);
    convi_cl_correlation work = {
        .job = self->filters.whole,
        .images = self->images,
        .operands = operands,
        .filters = past((convi_address){self->repair.constants}, job.output_terms),
        .peaks = past(operands.workspace, job.peaks),
        .near_zero = past(operands.workspace, job.near_zero)};
    work.operands.workspace = past(operands.workspace, job.scratch);

    conv_status status = CONV_OK;
    if (checks)
        status = convi_cl_clear(self->ctx, operands.workspace,
                                (size_t)job.cleared * CONVI_REPAIR_UNIT, operands.queue);
    if (status == CONV_OK && !job.repairs_all)
        status = convi_cl_correlate(&self->filters, work);
    return status == CONV_OK && checks ? convi_cl_repair_run(&self->repair, &job, &operands)
                                       : status;
}

static void destroy(convi_op *op)
{
    fft_op *self = (fft_op *)op;
    convi_cl_correlator_release(&self->filters);
    convi_cl_repair_release(&self->repair);
    convi_free(self->ctx, self);
}

static convi_cl_tiling main_tiling(const conv_context *ctx, const convi_problem *problem,
                                   const char **why)
{
    const convi_problem main_problem = convi_main_problem(problem);
    return convi_cl_choose_tiling(ctx, &main_problem, why);
}

static bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    const ptrdiff_t channels = problem->in.c / problem->groups;
    *why = "a layer with so many small filters would have far larger spectra than images";
    if (problem->y.taps * problem->x.taps <= CONVI_GPU_SMALL_TAPS &&
        channels * convi_distinct_filters(problem) > MAX_SMALL_SPECTRA)
        return false;
    return isfinite(main_tiling(ctx, problem, why).seconds);
}

static double cost(const conv_context *ctx, const convi_problem *problem)
{
    const char *why;
    return main_tiling(ctx, problem, &why).seconds * convi_gpu_fft_penalty(problem);
}

static convi_cl_peaks peaks_for(const convi_repair_plan *plan)
{
    return plan->needs_no_check                              ? CONVI_CL_NO_PEAKS
           : plan->job.strictest.bound == CONVI_BOUND_OUTPUT ? CONVI_CL_PEAKS_AND_NEAR_ZERO
                                                             : CONVI_CL_PEAKS;
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    fft_op *self = convi_allocate_zeroed(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    const char *why;
    const convi_cl_tiling tiling = main_tiling(ctx, problem, &why);
    self->ctx = ctx;
    self->images = problem->out.n;
    conv_status status = convi_cl_repair_prepare(ctx, problem, &tiling, &self->repair);
    const convi_repair_plan *plan = &self->repair.plan;
    self->op = (convi_op){run, destroy, plan->workspace_bytes + CONVI_ALIGNMENT};
    if (status == CONV_OK)
        status =
            convi_cl_correlator_prepare(ctx, problem, &tiling, peaks_for(plan), &self->filters);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}

CONVI_ADAPT(convi_cl_fft, "fft", applies, cost, prepare, false);
