/* An operation that is one launch of one kernel, and an estimate of its time. */
#ifndef CONVI_CUDA_RUNTIME_LAUNCH_CUH
#define CONVI_CUDA_RUNTIME_LAUNCH_CUH

#include "backend_cuda/runtime/runtime.h"

namespace convi
{

/*
 * Kernels take `Arguments`, which bind() completes for each run, and then their weights in one of
 * these two forms. Nothing is kept in __constant__ symbols, which all plans would share.
 */

/* Weights that travel with the launch, and so lie in its constant bank. */
struct near_weights {
    static constexpr int CAPACITY = 896; /* What 4 KB of parameters leave. */
    float4 vectors[CAPACITY / 4];

    __device__ float4 vector(int index) const
    {
        return vectors[index];
    }
    __device__ float scalar(int index) const
    {
        return reinterpret_cast<const float *>(vectors)[index];
    }
};

/* Any number of weights, in device memory. */
struct far_weights {
    float *floats;

    __device__ float4 vector(int index) const
    {
        return __ldg(reinterpret_cast<const float4 *>(floats) + index);
    }
    __device__ float scalar(ptrdiff_t index) const
    {
        return __ldg(floats + index);
    }
};

/*
 * Every kernel calls this before it touches memory. From sm_90 on, its blocks may then take their
 * places while the stream's previous kernel ends, which closes the gap between the two.
 */
__device__ __forceinline__ void await_earlier_kernels()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;\n\tgriddepcontrol.wait;" ::: "memory");
#endif
}

template <class Arguments> struct launch {
    /* The first is used if it is given and the weights fit. */
    void (*near_kernel)(Arguments, near_weights);
    void (*far_kernel)(Arguments, far_weights);
    Arguments arguments;
    ptrdiff_t blocks;
    int threads, shared_floats;
};

template <class Arguments> struct launch_op {
    convi_op op;
    const conv_context *ctx;
    launch<Arguments> plan;
    near_weights near;
    far_weights far;

    const void *kernel() const
    {
        return far.floats ? (const void *)plan.far_kernel : (const void *)plan.near_kernel;
    }

    /* So that no run has to. */
    conv_status load_kernel() const
    {
        convi_cuda_scope scope;
        conv_status status = convi_cuda_enter(ctx, &scope);
        if (status != CONV_OK)
            return status;
        cudaFuncAttributes attributes = {};
        status = CONVI_CUDA_CALL(cudaFuncGetAttributes(&attributes, kernel()));
        convi_cuda_leave(&scope);
        return status;
    }

    static conv_status run(const convi_op *op, const convi_operands *operands)
    {
        const auto &self = *reinterpret_cast<const launch_op *>(op);
        Arguments arguments = self.plan.arguments;
        bind(arguments, *operands);
        void *parameters[] = {&arguments, self.far.floats ? (void *)&self.far : (void *)&self.near};
        cudaLaunchAttribute early = {};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {unsigned(self.plan.blocks),
                                           unsigned(self.plan.threads),
                                           self.plan.shared_floats * sizeof(float),
                                           cudaStream_t(operands->queue),
                                           &early,
                                           convi_cuda(self.ctx)->starts_early};

        convi_cuda_scope scope;
        conv_status status = convi_cuda_enter(self.ctx, &scope);
        if (status != CONV_OK)
            return status;
        status = CONVI_CUDA_CALL(cudaLaunchKernelExC(&config, self.kernel(), parameters));
        convi_cuda_leave(&scope);
        return status;
    }

    static void destroy(convi_op *op)
    {
        auto *self = reinterpret_cast<launch_op *>(op);
        convi_cuda_free(self->ctx, self->far.floats);
        convi_free(self->ctx, self);
    }
};

/* `pack` writes the weights into `floats` zeros. */
template <class Arguments, class Pack>
conv_status prepare_launch(const conv_context *ctx, const launch<Arguments> &plan, ptrdiff_t floats,
                           Pack pack, convi_op **op)
{
    using op_type = launch_op<Arguments>;
    auto *self = static_cast<op_type *>(convi_allocate_zeroed(ctx, 1, sizeof(op_type)));
    if (!self)
        return CONV_ERR_MEMORY;
    self->op.run = op_type::run;
    self->op.destroy = op_type::destroy;
    self->ctx = ctx;
    self->plan = plan;

    conv_status status = CONV_OK;
    if (plan.near_kernel && floats <= near_weights::CAPACITY) {
        pack(reinterpret_cast<float *>(self->near.vectors));
    } else if (void *packed = convi_allocate_zeroed(ctx, floats, sizeof(float))) {
        pack(static_cast<float *>(packed));
        void *uploaded;
        status = convi_cuda_upload(ctx, packed, floats * sizeof(float), &uploaded);
        self->far.floats = static_cast<float *>(uploaded);
        convi_free(ctx, packed);
    } else {
        status = CONV_ERR_MEMORY;
    }
    if (status == CONV_OK)
        status = self->load_kernel();
    if (status == CONV_OK)
        *op = &self->op;
    else
        op_type::destroy(&self->op);
    return status;
}

/*
 * Seconds for so many threads of so many instructions, with an H100's rates. Only the order of the
 * estimates matters. A multiprocessor with under 256 threads is no faster than one with 256.
 */
inline double estimate_seconds(const conv_context *ctx, const convi_problem &problem,
                               double threads, double instructions)
{
    constexpr double LAUNCH = 3e-6, LANE_RATE = 128 * 1.7e9, BYTE_RATE = 3e12;
    const double bytes =
        double(convi_element_count(&problem.in)) * double(convi_element_bytes(&problem.in)) +
        double(convi_element_count(&problem.out)) * double(convi_element_bytes(&problem.out));
    const double resident = fmax(threads / convi_cuda(ctx)->multiprocessors, 256);
    return LAUNCH + hypot(resident * instructions / LANE_RATE, bytes / BYTE_RATE);
}

} // namespace convi

#endif
