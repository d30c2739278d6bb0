/* The reduction kernel of split-K. */
#include "backend_cuda/layer/split_k.cuh"

#include "backend_cuda/layer/float4.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;

struct reduce_arguments {
    const float4 *acc;
    float4_epilogue output;
    convi_divisor pixel_vectors, out_w, out_h;
    int filters, splits;
    unsigned vectors; /* In one slice. */
};

void bind(reduce_arguments &arguments, const convi_operands &operands)
{
    arguments.acc = reinterpret_cast<const float4 *>(convi_pointer(operands.in));
    bind(arguments.output, operands);
}

__global__
__launch_bounds__(THREADS) void reduce_kernel(const __grid_constant__ reduce_arguments args,
                                              const global_weights biases)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= args.vectors)
        return;
    int rest = int(index);
    const int vector = fast_divmod(rest, args.pixel_vectors);
    const int x = fast_divmod(rest, args.out_w);
    const int y = fast_divmod(rest, args.out_h);

    float4 total[1] = {};
#pragma unroll 8
    for (int k_slice = 0; k_slice < args.splits; k_slice++)
        add(total[0], args.acc[size_t(k_slice) * args.vectors + index]);
    add(total[0], biases.vector(vector));
    const auto lanes = [&](int) { return args.filters - vector * VECTOR; };
    store_vectors(args.output, {rest, vector * VECTOR, y, x}, {}, lanes, total);
}

conv_status prepare_reduction(const conv_context *ctx, const convi_problem &problem,
                              ptrdiff_t splits, convi_op **op)
{
    const convi_layout &out = problem.out;
    const ptrdiff_t pixel_vectors = convi_div_up(out.c, VECTOR);
    const ptrdiff_t vectors = out.n * out.h * out.w * pixel_vectors;
    const kernel_launch<reduce_arguments> plan = {
        nullptr,
        reduce_kernel,
        {nullptr, make_float4_epilogue(problem, out.c), convi_make_divisor(pixel_vectors),
         convi_make_divisor(out.w), convi_make_divisor(out.h), int(out.c), int(splits),
         unsigned(vectors)},
        convi_div_up(vectors, THREADS),
        THREADS,
        0};
    const auto pack = [&](float *packed) {
        memcpy(packed, problem.epilogue.bias, out.c * sizeof(float));
    };
    return prepare_launch(ctx, plan, pixel_vectors * VECTOR, pack, op);
}

} // namespace

convi_problem split_k_problem(const convi_problem &problem, ptrdiff_t splits)
{
    convi_problem partial = problem;
    convi_layout &out = partial.out;
    out.n *= splits;
    out.c_stride = 1;
    out.w_stride = convi_round_up(out.c, VECTOR);
    out.h_stride = out.w * out.w_stride;
    out.n_stride = out.h * out.h_stride;
    partial.epilogue = {nullptr, false, {}, convi_no_activation()};
    return partial;
}

double split_k_bytes(const convi_problem &problem, ptrdiff_t splits)
{
    const convi_layout &out = problem.out;
    const double pixels = double(out.n * out.h * out.w) * double(splits);
    return pixels * double(convi_round_up(out.c, VECTOR)) * sizeof(float) + CONVI_ALIGNMENT;
}

double split_k_seconds(const convi_problem &problem, ptrdiff_t splits)
{
    return 2e-6 + split_k_bytes(problem, splits + 1) / 3e12;
}

conv_status split_k_prepare(const conv_context *ctx, const convi_problem &problem, ptrdiff_t splits,
                            convi_op *gemm, convi_op **op)
{
    const auto bytes = ptrdiff_t(split_k_bytes(problem, splits)) - CONVI_ALIGNMENT;
    const auto make_reduction = [&](convi_op **total) {
        return prepare_reduction(ctx, problem, splits, total);
    };
    return prepare_two_stages(ctx, gemm, bytes, make_reduction, op);
}

} // namespace convi
