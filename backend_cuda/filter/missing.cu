/* The entry points of gpu/missing_kernels.h, and their launches for gpu/missing.h. */
#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/portable.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi
{
namespace
{

constexpr int GROUP = CONVI_MISSING_GROUP, SHARED_BYTES = 48 << 10; /* Every GPU has this much. */

#define TYPED template <class sample_type>

TYPED INLINE float load_input(const sample_type *in, convi_index i)
{
    return __ldg(in + i);
}

INLINE void store_outputs(void *out, int type, convi_index first, convi_index stride, int count,
                          const float *values)
{
    with_samples(conv_type(type), out, [&](auto *at) {
        at += first;
        UNROLL
        for (int r = 0; r < CONVI_MISSING_BLOCK; r++, at += stride)
            if (r < count)
                store_sample(at, values[r]);
    });
}

INLINE convi_index wide_border_index(int border, convi_index index, convi_index size)
{
    return convi_border_index(conv_border(border), index, size);
}

INLINE convi_index divmod_wide(convi_index *index, convi_index size)
{
    const convi_index coordinate = *index % size;
    *index /= size;
    return coordinate;
}

#include "gpu/missing_kernels.h"

struct missing_arguments {
    convi_missing_args args;
    char *in, *out, *split;
};

void bind(missing_arguments &arguments, const convi_operands &operands)
{
    arguments.in = convi_pointer(operands.in);
    arguments.out = convi_pointer(operands.out);
    arguments.split = operands.residual.base ? convi_pointer(operands.residual) : nullptr;
}

template <convi_missing_kernel KERNEL, class Sample>
__global__ __launch_bounds__(GROUP) void kernel(const __grid_constant__ missing_arguments given,
                                                const global_weights constants)
{
    await_previous_kernel();
    const convi_missing_args *a = &given.args;
    const auto *in = reinterpret_cast<const Sample *>(given.in);
    const auto *filters = reinterpret_cast<const convi_missing_filter *>(constants.floats);
    auto *out = reinterpret_cast<unsigned char *>(given.out);
    if constexpr (KERNEL == CONVI_MISSING_FUSED_FILTER)
        filter_tile(a, in, filters, out, blockIdx.x, shared_memory<convi_weighted>());
    if constexpr (KERNEL == CONVI_MISSING_FUSED_POOL)
        pool_tile(a, in, filters, out, blockIdx.x, shared_memory<convi_weighted>());
    for (convi_index i = convi_index(blockIdx.x) * GROUP + ITEM; i < a->items;
         i += convi_index(gridDim.x) * GROUP) {
        if constexpr (KERNEL == CONVI_MISSING_SPLIT)
            split_item(a, in, reinterpret_cast<float *>(out), i);
        if constexpr (KERNEL == CONVI_MISSING_MERGE)
            merge_item(a, in, reinterpret_cast<const float *>(given.split), filters, out, i);
    }
}

conv_status prepare(const conv_context *ctx, const convi_missing_launch *launch, convi_op **op)
{
    kernel_launch<missing_arguments> plan = {
        nullptr,        nullptr, {launch->args},
        launch->groups, GROUP,   launch->local_bytes / int(sizeof(float))};
    with_samples(conv_type(launch->args.in_type), nullptr, [&](auto *samples) {
        using Sample = std::remove_pointer_t<decltype(samples)>;
        const decltype(plan.global_kernel) kernels[] = {
            kernel<CONVI_MISSING_SPLIT, Sample>, kernel<CONVI_MISSING_MERGE, float>,
            kernel<CONVI_MISSING_FUSED_FILTER, Sample>, kernel<CONVI_MISSING_FUSED_POOL, Sample>};
        plan.global_kernel = kernels[launch->kernel];
    });
    const auto pack = [&](float *to) {
        memcpy(to, launch->constants, launch->constant_count * sizeof *to);
    };
    return prepare_launch(ctx, plan, launch->constant_count, pack, op);
}

} // namespace
} // namespace convi

conv_status convi_cuda_missing(const conv_context *ctx, const convi_problem *problem,
                               const char *algorithm, convi_op **op)
{
    const convi_missing_device device = {convi::GROUP, convi::SHARED_BYTES, convi::prepare};
    return convi_gpu_missing(ctx, problem, algorithm, &device, op);
}
