/* The reduction kernel of split-K. */
#include "backend_cuda/layer/split_k.cuh"

#include "backend_cuda/layer/float4.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;

struct total_arguments {
    const float4 *sums;
    quad_epilogue finish;
    divisor pixel_quads, out_w, out_h;
    int filters, parts;
    unsigned quads; /* Of one part. */
};

void bind(total_arguments &arguments, const convi_operands &operands)
{
    arguments.sums = reinterpret_cast<const float4 *>(convi_pointer(operands.in));
    bind(arguments.finish, operands);
}

__global__ __launch_bounds__(THREADS) void total_kernel(const __grid_constant__ total_arguments job,
                                                        const global_weights biases)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= job.quads)
        return;
    int rest = int(index);
    const int quad = split(rest, job.pixel_quads);
    const int x = split(rest, job.out_w);
    const int y = split(rest, job.out_h);

    float4 total[1] = {};
#pragma unroll 8
    for (int part = 0; part < job.parts; part++)
        add(total[0], job.sums[size_t(part) * job.quads + index]);
    add(total[0], biases.vector(quad));
    const auto lanes = [&](int) { return job.filters - quad * QUAD; };
    store_quads(job.finish, {rest, quad * QUAD, y, x}, {}, lanes, total);
}

conv_status prepare_total(const conv_context *ctx, const convi_problem &problem, ptrdiff_t parts,
                          convi_op **op)
{
    const convi_layout &out = problem.out;
    const ptrdiff_t pixel_quads = convi_div_up(out.c, QUAD);
    const ptrdiff_t quads = out.n * out.h * out.w * pixel_quads;
    const kernel_launch<total_arguments> plan = {
        nullptr,
        total_kernel,
        {nullptr, make_quad_epilogue(problem, out.c), make_divisor(pixel_quads),
         make_divisor(out.w), make_divisor(out.h), int(out.c), int(parts), unsigned(quads)},
        convi_div_up(quads, THREADS),
        THREADS,
        0};
    const auto pack = [&](float *packed) {
        memcpy(packed, problem.epilogue.bias, out.c * sizeof(float));
    };
    return prepare_launch(ctx, plan, pixel_quads * QUAD, pack, op);
}

} // namespace

convi_problem split_k_problem(const convi_problem &problem, ptrdiff_t parts)
{
    convi_problem partial = problem;
    convi_layout &out = partial.out;
    out.n *= parts;
    out.c_stride = 1;
    out.w_stride = convi_round_up(out.c, QUAD);
    out.h_stride = out.w * out.w_stride;
    out.n_stride = out.h * out.h_stride;
    partial.epilogue = {nullptr, false, {}, convi_no_activation()};
    return partial;
}

double split_k_bytes(const convi_problem &problem, ptrdiff_t parts)
{
    const convi_layout &out = problem.out;
    const double pixels = double(out.n * out.h * out.w) * double(parts);
    return pixels * double(convi_round_up(out.c, QUAD)) * sizeof(float) + CONVI_ALIGNMENT;
}

double split_k_seconds(const convi_problem &problem, ptrdiff_t parts)
{
    return 2e-6 + split_k_bytes(problem, parts + 1) / 3e12;
}

conv_status split_k_prepare(const conv_context *ctx, const convi_problem &problem, ptrdiff_t parts,
                            convi_op *gemm, convi_op **op)
{
    const auto bytes = ptrdiff_t(split_k_bytes(problem, parts)) - CONVI_ALIGNMENT;
    const auto make_total = [&](convi_op **total) {
        return prepare_total(ctx, problem, parts, total);
    };
    return prepare_two_stages(ctx, gemm, bytes, make_total, op);
}

} // namespace convi
