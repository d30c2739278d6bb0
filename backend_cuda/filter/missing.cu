/* The two kernels of gpu/missing.h: a thread per sample, with 64-bit indices. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/element.cuh"
#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/op.cuh"
#include "base/border.h"
#include "gpu/missing.h"

namespace convi
{
namespace
{

constexpr int THREADS = 256;

/* The merging kernel's weights are a convi_missing_filter for each output channel. */
struct missing_arguments {
    convi_missing_job job;
    ptrdiff_t count;
    void *in, *out;
    const float *split;
};

void bind(missing_arguments &arguments, const convi_operands &operands)
{
    arguments.in = convi_pointer(operands.in);
    arguments.out = convi_pointer(operands.out);
    if (operands.residual.base)
        arguments.split = reinterpret_cast<const float *>(convi_pointer(operands.residual));
}

__device__ convi_weighted split_sample(const convi_missing_job &job, void *in, element at)
{
    const ptrdiff_t y = at.y - job.y.axis.pad, x = at.x - job.x.axis.pad;
    if (y < job.y.counted_begin || y >= job.y.counted_end || x < job.x.counted_begin ||
        x >= job.x.counted_end)
        return {job.rule.fill, 0};
    const ptrdiff_t row = convi_border_index(job.border, y, job.in.h);
    const ptrdiff_t column = convi_border_index(job.border, x, job.in.w);
    const auto sample = [&](ptrdiff_t c) {
        return row < 0 || column < 0
                   ? job.border_value
                   : load_sample(job.in.type, in, element{at.n, c, row, column}.offset(job.in));
    };
    if (job.rule.method == CONVI_MISSING_ALPHA)
        return convi_alpha_split(sample(at.c), sample(job.in.c - 1), at.c == job.in.c - 1);
    return convi_missing_split(&job.rule, sample(at.c));
}

__global__
__launch_bounds__(THREADS) void split_kernel(const __grid_constant__ missing_arguments arguments,
                                             const global_weights)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const convi_missing_job &job = arguments.job;
    for (ptrdiff_t index = ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x; index < arguments.count;
         index += ptrdiff_t(gridDim.x) * THREADS) {
        const element at = find_element(job.split, index);
        const convi_weighted split = split_sample(job, arguments.in, at);
        float *value = static_cast<float *>(arguments.out) + at.offset(job.split);
        *value = split.value;
        if (convi_missing_has_weights(job.rule.method))
            value[convi_missing_weights_at(&job.split)] = split.weight;
    }
}

__device__ float merge_sample(const missing_arguments &arguments, element at,
                              convi_missing_filter filter)
{
    const convi_missing_job &job = arguments.job;
    const bool has_weights = convi_missing_has_weights(job.rule.method);
    const auto filtered = [&](ptrdiff_t c) {
        const float *value = static_cast<const float *>(arguments.in) +
                             element{at.n, c, at.y, at.x}.offset(job.filtered);
        return convi_weighted{*value,
                              has_weights ? value[convi_missing_weights_at(&job.filtered)] : 0};
    };
    if (job.rule.method == CONVI_MISSING_ALPHA)
        return convi_alpha_merge(&job.rule, filtered(at.c), filtered(job.out.c - 1),
                                 at.c == job.out.c - 1, filter);
    const element anchor = {at.n, convi_missing_anchor_channel(&job, at.c),
                            at.y * job.y.axis.stride + job.missing.anchor_y,
                            at.x * job.x.axis.stride + job.missing.anchor_x};
    const float *anchors =
        arguments.split + (has_weights ? convi_missing_weights_at(&job.split) : 0);
    return convi_missing_merge(&job.rule, filtered(at.c),
                               job.missing.has_anchor ? anchors[anchor.offset(job.split)] : 1,
                               filter);
}

__global__
__launch_bounds__(THREADS) void merge_kernel(const __grid_constant__ missing_arguments arguments,
                                             const global_weights filters)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const convi_layout &out = arguments.job.out;
    for (ptrdiff_t index = ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x; index < arguments.count;
         index += ptrdiff_t(gridDim.x) * THREADS) {
        const element at = find_element(out, index);
        const float value =
            merge_sample(arguments, at, {filters.scalar(2 * at.c), filters.scalar(2 * at.c + 1)});
        with_samples(out.type, arguments.out,
                     [&](auto *samples) { store_sample(samples + at.offset(out), value); });
    }
}

conv_status make_step(const conv_context *ctx, const convi_missing_job *job,
                      const convi_missing_filter *filters, convi_op **op)
{
    const ptrdiff_t count = convi_element_count(filters ? &job->out : &job->split);
    const kernel_launch<missing_arguments> plan = {
        nullptr,
        filters ? merge_kernel : split_kernel,
        {*job, count, nullptr, nullptr, nullptr},
        convi_min(convi_div_up(count, THREADS), INT32_MAX),
        THREADS,
        0};
    const auto pack = [&](float *packed) {
        if (filters)
            memcpy(packed, filters, job->out.c * sizeof *filters);
    };
    return prepare_launch(ctx, plan, 2 * job->out.c, pack, op);
}

} // namespace
} // namespace convi

conv_status convi_cuda_missing(const conv_context *ctx, const convi_problem *problem,
                               const char *algorithm, convi_op **op)
{
    return convi_gpu_missing(ctx, problem, algorithm, convi::make_step, op);
}
