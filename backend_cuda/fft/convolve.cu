/* Convolution by tiled FFT, for large windows. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/fft/correlator.cuh"
#include "backend_cuda/fft/repair.cuh"

namespace convi::fft
{
namespace
{

/* The check on an H100: its launch, and its time for as many outputs as a window has taps. */
constexpr double CHECK_LAUNCH = 8e-6, CHECK_WINDOW = 80e-12;

struct fft_op {
    convi_op op;
    const conv_context *ctx;
    correlator filters;
    repairer repair;
    int images;
};

template <class Item> Item *placed(unsigned char *base, int units)
{
    return reinterpret_cast<Item *>(base + size_t(units) * CONVI_REPAIR_UNIT);
}

conv_status run(const convi_op *op, const convi_operands *operands)
{
    const auto &self = *reinterpret_cast<const fft_op *>(op);
    const bool checks = !self.repair.plan.needs_no_check;
    const convi_repair_job repair = convi_repair_job_for(&self.repair.plan, operands);
    auto *workspace = reinterpret_cast<unsigned char *>(
        op->workspace_bytes ? convi_aligned_workspace(operands) : nullptr);
    job task = self.filters.whole;
    task.in.data = convi_pointer(operands->in);
    bind(task.finish, *operands);
    task.output_terms = placed<convi_output_terms>(self.repair.constants, repair.output_terms);

    launch_sequence work(self.ctx, operands->queue);
    if (checks) {
        task.peaks = placed<float>(workspace, repair.peaks);
        if (repair.strictest.bound == CONVI_BOUND_OUTPUT)
            task.near_zero = placed<unsigned>(workspace, repair.near_zero);
        work.clear(workspace, size_t(repair.cleared) * CONVI_REPAIR_UNIT);
    }
    if (!repair.repairs_all)
        self.filters.run(work, task, self.images, placed<float2>(workspace, repair.scratch));
    if (checks)
        self.repair.run(work, repair, task, workspace);
    return work.status;
}

void destroy(convi_op *op)
{
    auto *self = reinterpret_cast<fft_op *>(op);
    self->filters.release();
    self->repair.release();
    convi_free(self->ctx, self);
}

layout main_layout(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    return choose_layout(ctx, convi_main_problem(problem), why);
}

bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    return isfinite(main_layout(ctx, problem, why).seconds);
}

double cost(const conv_context *ctx, const convi_problem *problem)
{
    const char *why;
    const double windows =
        double(convi_element_count(&problem->out)) /
        double(problem->out.c / problem->groups * problem->y.taps * problem->x.taps);
    const double check = CHECK_LAUNCH + windows * CHECK_WINDOW;
    return (main_layout(ctx, problem, &why).seconds + check) * convi_gpu_fft_penalty(problem);
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    auto *self = static_cast<fft_op *>(convi_allocate_zeroed(ctx, 1, sizeof(fft_op)));
    if (!self)
        return CONV_ERR_MEMORY;
    const char *why;
    const layout plan = main_layout(ctx, problem, &why);
    self->op.run = run;
    self->op.destroy = destroy;
    self->ctx = self->filters.ctx = ctx;
    self->images = int(problem->out.n);

    conv_status status = self->repair.prepare(ctx, *problem, plan);
    if (self->repair.plan.workspace_bytes > 0)
        self->op.workspace_bytes = self->repair.plan.workspace_bytes + CONVI_ALIGNMENT;
    if (status == CONV_OK)
        status = self->filters.prepare(ctx, *problem, plan);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}

} // namespace
} // namespace convi::fft

CONVI_ADAPT(convi_cuda_fft, "fft", convi::fft::applies, convi::fft::cost, convi::fft::prepare,
            false);
