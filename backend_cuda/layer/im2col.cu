/* Layers as one product in cuBLAS: of the input itself for 1x1, or else of its unrolled patches. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/layer/cublas.h"
#include "backend_cuda/layer/im2col.cuh"
#include "backend_cuda/layer/split_k.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;
constexpr double MAX_BYTES = 1 << 30;

struct unroll_arguments {
    patches input;
    float4 *matrix;
    divisor row_quads;
};

void bind(unroll_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.input, operands);
    arguments.matrix = reinterpret_cast<float4 *>(convi_pointer(operands.out));
}

__global__
__launch_bounds__(THREADS) void unroll_kernel(const __grid_constant__ unroll_arguments job,
                                              const global_weights table)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const int index = int(blockIdx.x * THREADS + threadIdx.x);
    int pixel = index;
    const term *terms =
        reinterpret_cast<const term *>(table.floats) + split(pixel, job.row_quads) * QUAD;
    if (pixel >= job.input.pixels)
        return;
    const window row(job.input, pixel, 0);
    float4 quad = spread(job.input.border_value);
#pragma unroll
    for (int c = 0; c < QUAD; c++)
        if (const term which = load_term(terms + c); row.holds(which))
            lane(quad, c) = load_sample(job.input.in.type, row.first, which.offset);
    job.matrix[index] = quad;
}

/* The floats from pixel to pixel if a tensor is a matrix with a row for each; otherwise 0. */
ptrdiff_t matrix_stride(const convi_layout &t)
{
    const ptrdiff_t pitch = t.w > 1   ? t.w_stride
                            : t.h > 1 ? t.h_stride
                            : t.n > 1 ? t.n_stride
                                      : t.c;
    const bool regular = t.type == CONV_F32 && t.c_stride == 1 && pitch >= t.c &&
                         pitch <= INT32_MAX && (t.h == 1 || t.h_stride == t.w * pitch) &&
                         (t.n == 1 || t.n_stride == t.h * t.w * pitch);
    return regular ? pitch : 0;
}

struct product_shape {
    ptrdiff_t pixels, terms, padded_terms;
    bool unrolls, finishes;

    explicit product_shape(const convi_problem &problem)
        : pixels(problem.out.n * problem.out.h * problem.out.w),
          terms(ptrdiff_t(convi_filter_taps(&problem))), padded_terms(convi_round_up(terms, QUAD))
    {
        const auto is_identity = [](const convi_axis &axis, ptrdiff_t inputs, ptrdiff_t outputs) {
            return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && inputs == outputs;
        };
        unrolls = !is_identity(problem.y, problem.in.h, problem.out.h) ||
                  !is_identity(problem.x, problem.in.w, problem.out.w) ||
                  !matrix_stride(problem.in);
        finishes = problem.epilogue.has_residual || convi_has_activation(&problem) ||
                   !matrix_stride(problem.out);
        for (ptrdiff_t k = 0; k < problem.out.c; k++)
            finishes |= problem.epilogue.bias[k] != 0;
    }

    double unrolled_bytes() const
    {
        return unrolls ? double(pixels) * double(padded_terms) * sizeof(float) : 0;
    }
};

struct product_plan {
    const conv_context *ctx;
    convi_cublas_product product;
    convi_cublas *cublas;
    convi_op *unroll; /* NULL if the input is the matrix. */
    float *weights;

    ~product_plan()
    {
        convi_cublas_destroy(cublas);
        convi_op_destroy(unroll);
        convi_cuda_free(ctx, weights);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        char *workspace = convi_pointer(operands.workspace);
        workspace += -uintptr_t(workspace) % CONVI_CUBLAS_ALIGNMENT;
        convi_operands unrolling = operands;
        unrolling.out = {workspace, CONVI_CUBLAS_WORKSPACE};
        convi_cublas_product bound = product;
        bound.samples = convi_pointer(unroll ? unrolling.out : operands.in);
        bound.weights = weights;
        bound.sums = convi_pointer(operands.out);
        if (unroll)
            sequence.status = unroll->run(unroll, &unrolling);
        if (sequence.status == CONV_OK)
            sequence.status =
                convi_cublas_multiply(cublas, &bound, workspace, cudaStream_t(operands.queue));
    }
};

conv_status prepare_unroll(const conv_context *ctx, const convi_problem &problem,
                           const product_shape &shape, convi_op **op)
{
    const ptrdiff_t row_quads = shape.padded_terms / QUAD;
    const kernel_launch<unroll_arguments> plan = {
        nullptr,
        unroll_kernel,
        {make_patches(problem), nullptr, make_divisor(row_quads)},
        convi_div_up(shape.pixels * row_quads, THREADS),
        THREADS,
        0};
    const auto pack = [&](float *packed) { pack_terms(problem, shape.padded_terms, packed); };
    return prepare_launch(ctx, plan, shape.padded_terms * TERM_FLOATS, pack, op);
}

conv_status upload_filters(const conv_context *ctx, const convi_problem &problem, ptrdiff_t pitch,
                           float **uploaded)
{
    return upload(ctx, problem.out.c * pitch, uploaded, [&](float *packed) {
        for (ptrdiff_t k = 0; k < problem.out.c; k++)
            for_terms(problem, [&](ptrdiff_t index, term, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x) {
                packed[k * pitch + index] = convi_weight(&problem, k, c, y, x);
            });
    });
}

double cost(const conv_context *ctx, const convi_problem *problem, const product_shape &shape)
{
    /* An H100's, on the 1x1 layers of ResNet-50; the rates are multiply-adds per multiprocessor. */
    constexpr double LAUNCH = 7e-6, F32_RATE = 1.6e11, TF32_RATE = 1.3e12, BYTE_RATE = 2.7e12;
    constexpr double TERM_LATENCY = 16e-9, SLOW_BYTE_RATE = 1.6e12;
    const bool tf32 =
        problem->precision == CONV_PRECISION_TF32 && convi_cuda(ctx)->capability >= 80;
    const double products =
        double(shape.pixels) * double(shape.terms) * double(convi_round_up(problem->out.c, 64));
    const double rate = (tf32 ? TF32_RATE : F32_RATE) * convi_cuda(ctx)->multiprocessors;
    const double multiplying = fmax(products / rate, tf32 ? 0 : TERM_LATENCY * double(shape.terms));
    const double moving =
        convi_problem_bytes(problem) / (tf32 && problem->out.c >= 64 ? BYTE_RATE : SLOW_BYTE_RATE);
    return LAUNCH + hypot(multiplying, moving) +
           (shape.unrolls ? LAUNCH + 3 * shape.unrolled_bytes() / BYTE_RATE : 0) +
           (shape.finishes ? split_k_seconds(*problem, 1) : 0);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_gemm(*problem))
        return convi_decline(why_not);
    if (problem->groups != 1)
        return convi_decline("it needs one group");
    if (!convi_plain_sum_suffices(problem))
        return convi_decline(TOO_LONG_FOR_F32);
    const product_shape &shape = set_config(config, product_shape(*problem));
    if (shape.unrolled_bytes() > MAX_BYTES || split_k_bytes(*problem, 1) > MAX_BYTES)
        return convi_decline("its im2col matrix or its sums would take more than 1 GB");
    return convi_takes(cost(ctx, problem, shape));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const product_shape *>(config);
    convi_cublas_product product = {int(shape.pixels), int(problem->out.c), int(shape.terms)};
    product.samples_stride = int(shape.unrolls ? shape.padded_terms : matrix_stride(problem->in));
    product.weights_stride = int(shape.padded_terms);
    product.sums_stride = int(shape.finishes ? split_k_problem(*problem, 1).out.w_stride
                                             : matrix_stride(problem->out));
    auto *self = plan_op<product_plan>::create(ctx, ctx, product);
    if (!self)
        return CONV_ERR_MEMORY;
    self->op.workspace_bytes =
        size_t(shape.unrolled_bytes()) + CONVI_CUBLAS_WORKSPACE + CONVI_CUBLAS_ALIGNMENT;
    conv_status status = convi_cublas_create(ctx, problem->precision, &self->plan.cublas);
    if (status == CONV_OK)
        status = upload_filters(ctx, *problem, shape.padded_terms, &self->plan.weights);
    if (status == CONV_OK && shape.unrolls)
        status = prepare_unroll(ctx, *problem, shape, &self->plan.unroll);
    if (status != CONV_OK) {
        convi_op_destroy(&self->op);
        return status;
    }
    if (shape.finishes)
        return split_k_prepare(ctx, *problem, 1, &self->op, op);
    *op = &self->op;
    return CONV_OK;
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_cublas = {"cublas", CONVI_TYPES_F32_U8_U16, convi::configure,
                                           convi::prepare, true};
