/* The entry points of gpu/missing_kernels.h, and their launches for gpu/missing.h. */
#include "backend_cuda/filter/tile.cuh"
#include "backend_cuda/portable.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi
{
namespace
{

constexpr int GROUP = CONVI_MISSING_GROUP;

template <int SAMPLES, class T> INLINE void load_pixel(const T *at, real *to)
{
    const auto pixel = *reinterpret_cast<const pack<T, SAMPLES> *>(at);
    UNROLL
    for (int c = 0; c < SAMPLES; c++)
        to[c * CONVI_MISSING_BLOCK] = pixel.sample[c];
}

INLINE void load_rows(const void *in, int type, convi_index first, convi_index stride, int rows,
                      int samples, real *to)
{
    with_samples(conv_type(type), const_cast<void *>(in), [&](const auto *at) {
        at += first;
        UNROLL
        for (int r = 0; r < rows; r++, at += stride)
            samples == 1 ? load_pixel<1>(at, to + r) : load_pixel<VECTOR>(at, to + r);
    });
}

INLINE void store_pixel(void *out, int type, convi_index first, int samples, const real *from)
{
    with_samples(conv_type(type), out, [&](auto *at) {
        pack<std::remove_pointer_t<decltype(at)>, VECTOR> pixel;
        UNROLL
        for (int c = 0; c < samples; c++)
            store_sample(samples == 1 ? at + first : pixel.sample + c, from[c]);
        if (samples > 1)
            *reinterpret_cast<decltype(pixel) *>(at + first) = pixel;
    });
}

template <int METHOD> struct kernels_for {
#include "gpu/missing_kernels.h"
};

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

template <convi_missing_kernel KERNEL, int METHOD>
__global__ __launch_bounds__(GROUP) void kernel(const __grid_constant__ missing_arguments given,
                                                const global_weights constants)
{
    await_previous_kernel();
    const convi_missing_args *a = &given.args;
    using code = kernels_for<METHOD>;
    const auto *in = reinterpret_cast<const unsigned char *>(given.in);
    const auto *filters = reinterpret_cast<const convi_missing_filter *>(constants.floats);
    auto *out = reinterpret_cast<unsigned char *>(given.out);
    if constexpr (KERNEL == CONVI_MISSING_FUSED_FILTER || KERNEL == CONVI_MISSING_FUSED_POOL)
        code::run_tile(a, in, filters, out, blockIdx.x, KERNEL == CONVI_MISSING_FUSED_POOL,
                       shared_memory<typename code::pixel>());
    for (convi_index i = convi_index(blockIdx.x) * GROUP + ITEM; i < a->items;
         i += convi_index(gridDim.x) * GROUP) {
        if constexpr (KERNEL == CONVI_MISSING_SPLIT)
            code::split_item(a, in, reinterpret_cast<real *>(out), i);
        if constexpr (KERNEL == CONVI_MISSING_MERGE)
            code::merge_item(a, reinterpret_cast<const real *>(in),
                             reinterpret_cast<const real *>(given.split), filters, out, i);
    }
}

template <int METHOD> auto kernel_for(convi_missing_kernel which)
{
    void (*const kernels[])(missing_arguments, global_weights) = {
        kernel<CONVI_MISSING_SPLIT, METHOD>, kernel<CONVI_MISSING_MERGE, METHOD>,
#ifndef REAL_IS_DOUBLE
        kernel<CONVI_MISSING_FUSED_FILTER, METHOD>, kernel<CONVI_MISSING_FUSED_POOL, METHOD>
#endif
    };
    return kernels[which];
}

conv_status prepare(const conv_context *ctx, const convi_missing_launch *launch, convi_op **op)
{
    decltype(&kernel_for<CONVI_MISSING_MEAN>)
        const methods[] = {kernel_for<CONVI_MISSING_MEAN>, kernel_for<CONVI_MISSING_ALPHA>,
                           kernel_for<CONVI_MISSING_PROPAGATE>, kernel_for<CONVI_MISSING_MAXIMUM>};
    const kernel_launch<missing_arguments> plan = {
        nullptr,        methods[launch->args.rule.method - CONVI_MISSING_MEAN](launch->kernel),
        {launch->args}, launch->groups,
        GROUP,          launch->local_bytes / int(sizeof(real))};
    const auto pack = [&](real *to) {
        memcpy(to, launch->constants, launch->constant_count * sizeof *to);
    };
    return prepare_launch(ctx, plan, launch->constant_count, pack, op);
}

} // namespace
} // namespace convi

conv_status REAL_NAME(convi_cuda_missing)(const conv_context *ctx, const convi_problem *problem,
                                          const char *algorithm, convi_op **op)
{
    const convi_missing_device device = {convi::GROUP, convi::DEFAULT_SHARED_BYTES, convi::prepare};
    return convi_gpu_missing(ctx, problem, algorithm, &device, op);
}
