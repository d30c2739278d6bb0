#include "backend_cuda/layer/partial.h"

#include "backend_cuda/layer/quads.cuh"
#include "backend_cuda/runtime/op.cuh"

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

struct partial_op {
    convi_op op;
    const conv_context *ctx;
    convi_op *sums, *total;
    ptrdiff_t bytes; /* Of the parts. The workspace of `sums` follows them. */
};

conv_status run(const convi_op *op, const convi_operands *operands)
{
    const auto &self = *reinterpret_cast<const partial_op *>(op);
    convi_address parts = operands->workspace;
    parts.offset += ptrdiff_t(-uintptr_t(convi_pointer(parts)) % CONVI_ALIGNMENT);

    convi_operands first = *operands, second = *operands;
    first.out = second.in = parts;
    first.workspace = {parts.base, parts.offset + self.bytes};
    const conv_status status = self.sums->run(self.sums, &first);
    return status == CONV_OK ? self.total->run(self.total, &second) : status;
}

void destroy(convi_op *op)
{
    auto *self = reinterpret_cast<partial_op *>(op);
    convi_op_destroy(self->sums);
    convi_op_destroy(self->total);
    convi_free(self->ctx, self);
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
} // namespace convi

convi_problem convi_cuda_partial_problem(const convi_problem *problem, ptrdiff_t parts)
{
    convi_problem partial = *problem;
    convi_layout &out = partial.out;
    out.n *= parts;
    out.c_stride = 1;
    out.w_stride = convi_round_up(out.c, convi::QUAD);
    out.h_stride = out.w * out.w_stride;
    out.n_stride = out.h * out.h_stride;
    partial.epilogue.bias = nullptr;
    partial.epilogue.has_residual = false;
    partial.epilogue.activation = convi_no_activation();
    return partial;
}

double convi_cuda_partial_bytes(const convi_problem *problem, ptrdiff_t parts)
{
    const convi_layout &out = problem->out;
    const double pixels = double(out.n * out.h * out.w) * double(parts);
    return pixels * double(convi_round_up(out.c, convi::QUAD)) * sizeof(float) + CONVI_ALIGNMENT;
}

double convi_cuda_partial_seconds(const convi_problem *problem, ptrdiff_t parts)
{
    return 2e-6 + convi_cuda_partial_bytes(problem, parts + 1) / 3e12;
}

conv_status convi_cuda_partial_prepare(const conv_context *ctx, const convi_problem *problem,
                                       ptrdiff_t parts, convi_op *sums, convi_op **op)
{
    auto *self =
        static_cast<convi::partial_op *>(convi_allocate(ctx, 1, sizeof(convi::partial_op)));
    if (!self) {
        convi_op_destroy(sums);
        return CONV_ERR_MEMORY;
    }
    const auto bytes = size_t(convi_cuda_partial_bytes(problem, parts));
    *self = {{convi::run, convi::destroy, bytes + sums->workspace_bytes, nullptr},
             ctx,
             sums,
             nullptr,
             ptrdiff_t(bytes - CONVI_ALIGNMENT)};
    const conv_status status = convi::prepare_total(ctx, *problem, parts, &self->total);
    if (status == CONV_OK)
        *op = &self->op;
    else
        convi::destroy(&self->op);
    return status;
}
