/* Convolution by tiled FFT, for large windows. */
#include "../algorithms.h"
#include "correlator.cuh"

namespace convi::fft
{
namespace
{

/* Windows up to this size stay with the direct sums, which are exact on integers, if those do. */
constexpr int SMALL_TAPS = 9 * 9;
constexpr double SMALL_HANDICAP = 4;

struct fft_op {
    convi_op op;
    correlator filters;
    int images;
    float *weights; /* The biases, then the filters. */
};

conv_status run(const convi_op *op, const convi_operands *operands)
{
    const auto &self = *reinterpret_cast<const fft_op *>(op);
    job task = self.filters.whole;
    task.in.data = convi_pointer(operands->in);
    bind(task.finish, *operands);
    task.bias = self.weights;
    task.weights = self.weights + task.groups.value * task.group_filters;

    chain work(self.filters.ctx, operands->queue);
    void *workspace = op->workspace_bytes ? convi_aligned_workspace(operands) : nullptr;
    self.filters.run(work, task, self.images, static_cast<float2 *>(workspace));
    return work.status;
}

void destroy(convi_op *op)
{
    auto *self = reinterpret_cast<fft_op *>(op);
    const conv_context *ctx = self->filters.ctx;
    self->filters.release();
    convi_cuda_free(ctx, self->weights);
    convi_free(ctx, self);
}

conv_status upload_weights(const conv_context *ctx, const convi_problem &problem, float **weights)
{
    const ptrdiff_t channels = problem.in.c / problem.groups;
    const ptrdiff_t planes = stored_filters(problem) * channels;
    const size_t count = problem.out.c + planes * problem.y.taps * problem.x.taps;
    return upload(ctx, count, weights, [&](float *host) {
        memcpy(host, problem.bias, problem.out.c * sizeof(float));
        host += problem.out.c;
        for (ptrdiff_t plane = 0; plane < planes; plane++)
            for (ptrdiff_t y = 0; y < problem.y.taps; y++)
                for (ptrdiff_t x = 0; x < problem.x.taps; x++)
                    *host++ = convi_weight(&problem, plane / channels, plane % channels, y, x);
    });
}

bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    return isfinite(choose_layout(ctx, *problem, why).seconds);
}

double cost(const conv_context *ctx, const convi_problem *problem)
{
    const char *why;
    const bool small = problem->y.taps * problem->x.taps <= SMALL_TAPS;
    return choose_layout(ctx, *problem, &why).seconds * (small ? SMALL_HANDICAP : 1);
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    auto *self = static_cast<fft_op *>(convi_allocate_zeroed(ctx, 1, sizeof(fft_op)));
    if (!self)
        return CONV_ERR_MEMORY;
    const char *why;
    const layout plan = choose_layout(ctx, *problem, &why);
    self->op.run = run;
    self->op.destroy = destroy;
    if (plan.workspace() > 0)
        self->op.workspace_bytes = plan.workspace() * sizeof(float2) + CONVI_ALIGNMENT;
    self->images = int(problem->out.n);

    conv_status status = self->filters.prepare(ctx, *problem, plan);
    if (status == CONV_OK)
        status = upload_weights(ctx, *problem, &self->weights);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}

} // namespace
} // namespace convi::fft

const convi_algorithm convi_cuda_fft = {"fft", convi::fft::applies, convi::fft::cost,
                                        convi::fft::prepare, CONVI_CONVOLUTION};
