/* The fallback for every convolution: one thread for each output, 64-bit indices, no workspace. */
#include "backend_cuda/epilogue.cuh"
#include "backend_cuda/runtime/op.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;
/* Terms are added as reals, and runs of this many in f64. */
constexpr int RUN = CONVI_COMPENSATED_RUN;

/* The weights are those of convi_pack_general_weights(). */
struct general_arguments {
    convi_problem problem; /* Its host arrays are not read. */
    bool separable;
    ptrdiff_t outputs;
    void *in, *out, *residual;
};

void bind(general_arguments &arguments, const convi_operands &operands)
{
    arguments.in = convi_pointer(operands.in);
    arguments.out = convi_pointer(operands.out);
    if (arguments.problem.epilogue.has_residual)
        arguments.residual = convi_pointer(operands.residual);
}

template <class Run> struct blocked_sum {
    double total;
    Run run = 0;
    int terms = 0;

    __device__ void add(Run sample, Run weight)
    {
        run = fma(sample, weight, run);
        if (++terms == RUN)
            *this = next_run();
    }

    /* In f64 the total is no wider than a run, so the next run starts with what it has lost. */
    __device__ blocked_sum next_run()
    {
        if (!REAL_IS_F64)
            return {total + run};
        const Run lost = Run(convi_carry(&total, run));
        return {total, lost};
    }
};

template <class Run>
__device__ real sum_window(const general_arguments &args, const global_weights &weights,
                           element out)
{
    const convi_problem &problem = args.problem;
    const convi_axis &y = problem.y, &x = problem.x;
    const ptrdiff_t channels = problem.in.c / problem.groups;
    const ptrdiff_t first_channel = out.c / (problem.out.c / problem.groups) * channels;
    const ptrdiff_t filter = problem.out.c + out.c * problem.filter_stride;

    blocked_sum<Run> sum = {weights.scalar(out.c)};
    for (ptrdiff_t i = 0; i < y.taps; i++) {
        const ptrdiff_t row = convi_border_index(
            problem.border, out.y * y.stride - y.pad + i * y.dilation, problem.in.h);
        const real scale = args.separable ? weights.scalar(filter + i) : 1;
        for (ptrdiff_t j = 0; j < x.taps; j++) {
            const ptrdiff_t column = convi_border_index(
                problem.border, out.x * x.stride - x.pad + j * x.dilation, problem.in.w);
            const bool outside = row < 0 || column < 0;
            ptrdiff_t at = element{out.n, first_channel, row, column}.offset(problem.in);
            ptrdiff_t tap = filter + (args.separable ? y.taps : i * x.taps) + j;
#pragma unroll 1
            for (ptrdiff_t c = 0; c < channels;
                 c++, at += problem.in.c_stride, tap += y.taps * x.taps)
                sum.add(outside ? real(problem.border_value)
                                : load_sample(problem.in.type, args.in, at),
                        scale * weights.scalar(tap));
        }
    }
    return real(sum.total + sum.run);
}

__global__
__launch_bounds__(THREADS) void general_kernel(const __grid_constant__ general_arguments args,
                                               const global_weights weights)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const convi_problem &problem = args.problem;
    for (ptrdiff_t index = ptrdiff_t(blockIdx.x) * THREADS + threadIdx.x; index < args.outputs;
         index += ptrdiff_t(gridDim.x) * THREADS) {
        const element out = find_element(problem.out, index);
        real sum = sum_window<real>(args, weights, out);
        if (!REAL_IS_F64 && !isfinite(sum)) /* A run may have overflowed. */
            sum = sum_window<double>(args, weights, out);
        if (problem.epilogue.has_residual)
            sum += load_sample(problem.epilogue.residual.type, args.residual,
                               out.offset(problem.epilogue.residual));
        store_sample(problem.out.type, args.out, out.offset(problem.out),
                     convi_activate(problem.epilogue.activation, sum));
    }
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *)
{
    const double taps = double(problem->y.taps) * double(problem->x.taps);
    const double channels = double(problem->in.c / problem->groups);
    return convi_takes(estimate_seconds(ctx, *problem, double(convi_element_count(&problem->out)),
                                        400 + taps * (60 + 40 * channels)));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *,
                    convi_op **op)
{
    const ptrdiff_t outputs = convi_element_count(&problem->out);
    const bool separable = !problem->weights;
    kernel_launch<general_arguments> plan = {
        nullptr,
        general_kernel,
        {*problem, separable, outputs, nullptr, nullptr, nullptr},
        convi_min(convi_div_up(outputs, THREADS), INT32_MAX),
        THREADS,
        0};
    if (separable)
        plan.arguments.problem.filter_stride = 0;
    const auto pack = [&](real *packed) { convi_pack_general_weights(problem, packed); };
    return prepare_launch(ctx, plan, convi_general_weight_count(problem), pack, op);
}

} // namespace
} // namespace convi

const convi_algorithm REAL_NAME(convi_cuda_general) = {
    "general", CONVI_REAL_TYPES, convi::configure, convi::prepare, true, &convi_cuda_general_f64};
