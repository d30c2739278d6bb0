/* Launches this folder's kernels for gpu/rank/device.h. */
#include "backend_cuda/rank/kernels.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi::rank
{
namespace
{

constexpr int MIN_GROUP = 64;

struct rank_plan {
    const conv_context *ctx;
    convi_rank_launch launch;
    const void *kernel;
    void *constants;

    ~rank_plan()
    {
        convi_gpu_free(ctx, constants);
    }

    void run(launch_sequence &sequence, const convi_operands &at) const
    {
        convi_rank_args args = launch.args;
        operands given = {convi_pointer(at.in), convi_pointer(at.out),
                          at.residual.base ? convi_pointer(at.residual) : nullptr, constants};
        if (launch.workspace_bytes > 0)
            given.workspace = pointer_to<char>({convi_aligned_workspace(&at), 0});
        void *parameters[] = {&args, &given};
        sequence.launch_untyped(kernel, unsigned(launch.groups), launch.group, launch.local_bytes,
                                parameters);
    }
};

kernel_pointer kernel_for(const convi_rank_launch &launch)
{
    switch (launch.kernel) {
    case CONVI_RANK_GENERAL:
        return general_kernel_for(launch);
    case CONVI_RANK_DILATE:
    case CONVI_RANK_NETWORK:
        return tiles_kernel_for(launch);
    case CONVI_RANK_SQUARE:
        return square_kernel_for(launch);
    case CONVI_RANK_SORTED:
        return sorted_kernel_for(launch);
    }
    __builtin_unreachable();
}

convi_rank_limits limits(const conv_context *ctx)
{
    const convi_cuda_state *state = convi_cuda(ctx);
    return {state->multiprocessors, MIN_GROUP, MAX_GROUP, state->shared_bytes};
}

conv_status prepare(const conv_context *ctx, const convi_rank_launch *launch, void *constants,
                    size_t bytes, convi_op **op)
{
    const void *kernel = (const void *)kernel_for(*launch);
    auto *self = plan_op<rank_plan>::create(ctx, ctx, *launch, kernel, nullptr);
    if (!self) {
        convi_free(ctx, constants);
        return CONV_ERR_MEMORY;
    }
    self->op.workspace_bytes = launch->workspace_bytes;
    launch_sequence setup(ctx, nullptr);
    if (setup.status == CONV_OK && bytes > 0)
        setup.status = convi_gpu_upload(ctx, constants, bytes, &self->plan.constants);
    convi_free(ctx, constants);
    setup.load(kernel);
    /* All plans share the kernel's limit, so none may lower it. */
    if (launch->local_bytes > DEFAULT_SHARED_BYTES)
        setup.allow_shared(kernel, convi_cuda(ctx)->shared_bytes);
    if (setup.status == CONV_OK)
        *op = &self->op;
    else
        convi_op_destroy(&self->op);
    return setup.status;
}

} // namespace
} // namespace convi::rank

const convi_rank_device convi_cuda_rank = {convi::rank::limits, convi::rank::prepare};
