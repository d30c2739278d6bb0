/* Layers as one product in cuBLAS: of the input itself for 1x1, or else of its unrolled patches. */
#include "backend_cuda/algorithms.h"
#include "backend_cuda/layer/blas.h"
#include "backend_cuda/layer/partial.h"
#include "backend_cuda/layer/patches.cuh"
#include "backend_cuda/runtime/op.cuh"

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

struct product_op {
    convi_op op;
    const conv_context *ctx;
    convi_cublas *cublas;
    convi_op *unroll; /* NULL if the input is the matrix. */
    void *weights;
    convi_cublas_product product;
};

conv_status run(const convi_op *op, const convi_operands *operands)
{
    const auto &self = *reinterpret_cast<const product_op *>(op);
    char *workspace = convi_pointer(operands->workspace);
    workspace += -uintptr_t(workspace) % CONVI_CUBLAS_ALIGNMENT;
    convi_cublas_product product = self.product;
    product.samples = convi_pointer(operands->in);
    product.sums = convi_pointer(operands->out);
    if (self.unroll) {
        convi_operands unrolling = *operands;
        unrolling.out = {workspace, CONVI_CUBLAS_WORKSPACE};
        product.samples = convi_pointer(unrolling.out);
        if (const conv_status status = self.unroll->run(self.unroll, &unrolling); status != CONV_OK)
            return status;
    }
    return convi_cublas_multiply(self.cublas, &product, workspace, cudaStream_t(operands->queue));
}

void destroy(convi_op *op)
{
    auto *self = reinterpret_cast<product_op *>(op);
    convi_cublas_destroy(self->cublas);
    convi_op_destroy(self->unroll);
    convi_cuda_free(self->ctx, self->weights);
    convi_free(self->ctx, self);
}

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
                           void **uploaded)
{
    const size_t floats = problem.out.c * pitch;
    auto *packed = static_cast<float *>(convi_allocate_zeroed(ctx, floats, sizeof(float)));
    if (!packed)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t k = 0; k < problem.out.c; k++)
        for_terms(problem, [&](ptrdiff_t index, term, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x) {
            packed[k * pitch + index] = convi_weight(&problem, k, c, y, x);
        });
    const conv_status status = convi_cuda_upload(ctx, packed, floats * sizeof(float), uploaded);
    convi_free(ctx, packed);
    return status;
}

bool applies(const conv_context *, const convi_problem *problem, const char **why)
{
    if (!is_layer(*problem, why) || !fits_patches(*problem, why))
        return false;
    *why = "it needs one group of 5 filters or more, and sums of 16 to 65,536 terms";
    if (problem->groups != 1 || !is_product(*problem))
        return false;
    *why = "its sums would be too long for f32";
    if (!convi_plain_sum_suffices(problem))
        return false;
    *why = "its patches or its sums would take more than 1 GB";
    return product_shape(*problem).unrolled_bytes() <= MAX_BYTES &&
           convi_cuda_partial_bytes(problem, 1) <= MAX_BYTES;
}

double cost(const conv_context *ctx, const convi_problem *problem)
{
    /* An H100's, on the 1x1 layers of ResNet-50; the rates are multiply-adds per multiprocessor. */
    constexpr double LAUNCH = 7e-6, F32_RATE = 1.6e11, TF32_RATE = 1.3e12, BYTE_RATE = 2.7e12;
    constexpr double TERM_LATENCY = 16e-9, SLOW_BYTE_RATE = 1.6e12;
    const product_shape shape(*problem);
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
           (shape.finishes ? convi_cuda_partial_seconds(problem, 1) : 0);
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    const product_shape shape(*problem);
    auto *self = static_cast<product_op *>(convi_allocate_zeroed(ctx, 1, sizeof(product_op)));
    if (!self)
        return CONV_ERR_MEMORY;
    self->op = {run, destroy,
                size_t(shape.unrolled_bytes()) + CONVI_CUBLAS_WORKSPACE + CONVI_CUBLAS_ALIGNMENT,
                nullptr};
    self->ctx = ctx;
    conv_status status = convi_cublas_create(ctx, problem->precision, &self->cublas);
    if (status == CONV_OK)
        status = upload_filters(ctx, *problem, shape.padded_terms, &self->weights);
    if (status == CONV_OK && shape.unrolls)
        status = prepare_unroll(ctx, *problem, shape, &self->unroll);
    if (status != CONV_OK) {
        destroy(&self->op);
        return status;
    }

    convi_cublas_product &product = self->product;
    product.pixels = int(shape.pixels);
    product.filters = int(problem->out.c);
    product.terms = int(shape.terms);
    product.weights = self->weights;
    product.weights_stride = int(shape.padded_terms);
    product.samples_stride = int(shape.unrolls ? shape.padded_terms : matrix_stride(problem->in));
    product.sums_stride = int(shape.finishes ? convi_cuda_partial_problem(problem, 1).out.w_stride
                                             : matrix_stride(problem->out));
    if (shape.finishes)
        return convi_cuda_partial_prepare(ctx, problem, 1, &self->op, op);
    *op = &self->op;
    return CONV_OK;
}

} // namespace
} // namespace convi

CONVI_ADAPT(convi_cuda_cublas, "cublas", convi::applies, convi::cost, convi::prepare, true);
