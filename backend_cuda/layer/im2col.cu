/* Layers as one cuBLAS GEMM: on the input itself for 1x1, or else on an explicit im2col matrix. */
#include "backend_cuda/layer/im2col.cuh"
#include "backend_cuda/layer/split_k.cuh"

namespace convi
{
namespace
{

constexpr int THREADS = 256;
constexpr double MAX_BYTES = 1 << 30;

struct im2col_arguments {
    im2col_matrix input;
    float4 *matrix;
    convi_divisor row_vectors;
};

void bind(im2col_arguments &arguments, const convi_operands &operands)
{
    bind(arguments.input, operands);
    arguments.matrix = reinterpret_cast<float4 *>(convi_pointer(operands.out));
}

__global__
__launch_bounds__(THREADS) void im2col_kernel(const __grid_constant__ im2col_arguments args,
                                              const global_weights table)
{
    await_previous_kernel<TRIGGER_FIRST>();
    const int index = int(blockIdx.x * THREADS + threadIdx.x);
    int pixel = index;
    const term *terms = reinterpret_cast<const term *>(table.floats) +
                        fast_divmod(pixel, args.row_vectors) * VECTOR;
    if (pixel >= args.input.pixels)
        return;
    const window row(args.input, pixel, 0);
    float4 vector = broadcast(args.input.border_value);
#pragma unroll
    for (int c = 0; c < VECTOR; c++)
        if (const term which = load_term(terms + c); row.holds(which))
            lane(vector, c) = load_sample(args.input.in.type, row.first, which.offset);
    args.matrix[index] = vector;
}

/* The row stride of a tensor as a [pixel][channel] matrix, or 0 if it is not one. */
ptrdiff_t matrix_stride(const convi_layout &t)
{
    const ptrdiff_t stride = t.w > 1   ? t.w_stride
                             : t.h > 1 ? t.h_stride
                             : t.n > 1 ? t.n_stride
                                       : t.c;
    const bool regular = t.type == CONV_F32 && t.c_stride == 1 && stride >= t.c &&
                         stride <= INT32_MAX && (t.h == 1 || t.h_stride == t.w * stride) &&
                         (t.n == 1 || t.n_stride == t.h * t.w * stride);
    return regular ? stride : 0;
}

struct gemm_shape {
    ptrdiff_t pixels, terms, padded_terms;
    bool needs_im2col, needs_epilogue;

    explicit gemm_shape(const convi_problem &problem)
        : pixels(problem.out.n * problem.out.h * problem.out.w),
          terms(ptrdiff_t(convi_filter_taps(&problem))), padded_terms(convi_round_up(terms, VECTOR))
    {
        const auto is_identity = [](const convi_axis &axis, ptrdiff_t inputs, ptrdiff_t outputs) {
            return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && inputs == outputs;
        };
        needs_im2col = !is_identity(problem.y, problem.in.h, problem.out.h) ||
                       !is_identity(problem.x, problem.in.w, problem.out.w) ||
                       !matrix_stride(problem.in);
        needs_epilogue = problem.epilogue.has_residual || convi_has_activation(&problem) ||
                         !matrix_stride(problem.out);
        for (ptrdiff_t k = 0; k < problem.out.c; k++)
            needs_epilogue |= problem.epilogue.bias[k] != 0;
    }

    double im2col_bytes() const
    {
        return needs_im2col ? double(pixels) * double(padded_terms) * sizeof(float) : 0;
    }
};

struct cublas_plan {
    const conv_context *ctx;
    convi_cublas_gemm gemm;
    convi_cublas *cublas;
    convi_op *im2col; /* NULL if the input is the matrix. */
    float *weights;

    ~cublas_plan()
    {
        convi_cublas_destroy(cublas);
        convi_op_destroy(im2col);
        convi_gpu_free(ctx, weights);
    }

    void run(launch_sequence &sequence, const convi_operands &operands) const
    {
        char *workspace = convi_pointer(operands.workspace);
        workspace += -uintptr_t(workspace) % CONVI_CUBLAS_ALIGNMENT;
        convi_operands im2col_operands = operands;
        im2col_operands.out = {workspace, CONVI_CUBLAS_WORKSPACE};
        convi_cublas_gemm bound = gemm;
        bound.a = convi_pointer(im2col ? im2col_operands.out : operands.in);
        bound.b = weights;
        bound.c = convi_pointer(operands.out);
        if (im2col)
            sequence.status = im2col->run(im2col, &im2col_operands);
        if (sequence.status == CONV_OK)
            sequence.status =
                convi_cublas_run(cublas, &bound, workspace, cudaStream_t(operands.queue));
    }
};

conv_status prepare_im2col(const conv_context *ctx, const convi_problem &problem,
                           const gemm_shape &shape, convi_op **op)
{
    const ptrdiff_t row_vectors = shape.padded_terms / VECTOR;
    const kernel_launch<im2col_arguments> plan = {
        nullptr,
        im2col_kernel,
        {make_im2col_matrix(problem), nullptr, convi_make_divisor(row_vectors)},
        convi_div_up(shape.pixels * row_vectors, THREADS),
        THREADS,
        0};
    const auto pack = [&](float *packed) { pack_terms(problem, shape.padded_terms, packed); };
    return prepare_launch(ctx, plan, shape.padded_terms * TERM_FLOATS, pack, op);
}

conv_status upload_filters(const conv_context *ctx, const convi_problem &problem, ptrdiff_t stride,
                           float **uploaded)
{
    return upload(ctx, problem.out.c * stride, uploaded, [&](float *packed) {
        for (ptrdiff_t k = 0; k < problem.out.c; k++)
            for_terms(problem, [&](ptrdiff_t index, term, ptrdiff_t c, ptrdiff_t y, ptrdiff_t x) {
                packed[k * stride + index] = convi_weight(&problem, k, c, y, x);
            });
    });
}

double cost(const conv_context *ctx, const convi_problem *problem, const gemm_shape &shape)
{
    /* Measured on an H100, on ResNet-50's 1x1 layers. Multiply-add rates are per multiprocessor. */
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
           (shape.needs_im2col ? LAUNCH + 3 * shape.im2col_bytes() / BYTE_RATE : 0) +
           (shape.needs_epilogue ? split_k_seconds(*problem, 1) : 0);
}

convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (const char *why_not = check_gemm(*problem))
        return convi_decline(why_not);
    if (problem->groups != 1)
        return convi_decline("it needs one group");
    if (!convi_plain_sum_suffices(problem))
        return convi_decline(TOO_LONG_FOR_F32);
    const gemm_shape &shape = set_config(config, gemm_shape(*problem));
    if (shape.im2col_bytes() > MAX_BYTES || split_k_bytes(*problem, 1) > MAX_BYTES)
        return convi_decline("its im2col matrix or its sums would take more than 1 GB");
    return convi_takes(cost(ctx, problem, shape));
}

conv_status prepare(const conv_context *ctx, const convi_problem *problem, const void *config,
                    convi_op **op)
{
    const auto &shape = *static_cast<const gemm_shape *>(config);
    convi_cublas_gemm gemm = {int(shape.pixels), int(problem->out.c), int(shape.terms)};
    gemm.a_stride = int(shape.needs_im2col ? shape.padded_terms : matrix_stride(problem->in));
    gemm.b_stride = int(shape.padded_terms);
    gemm.c_stride = int(shape.needs_epilogue ? split_k_problem(*problem, 1).out.w_stride
                                             : matrix_stride(problem->out));
    auto *self = plan_op<cublas_plan>::create(ctx, ctx, gemm);
    if (!self)
        return CONV_ERR_MEMORY;
    self->op.workspace_bytes =
        size_t(shape.im2col_bytes()) + CONVI_CUBLAS_WORKSPACE + CONVI_CUBLAS_ALIGNMENT;
    conv_status status = convi_cublas_create(ctx, problem->precision, &self->plan.cublas);
    if (status == CONV_OK)
        status = upload_filters(ctx, *problem, shape.padded_terms, &self->plan.weights);
    if (status == CONV_OK && shape.needs_im2col)
        status = prepare_im2col(ctx, *problem, shape, &self->plan.im2col);
    if (status != CONV_OK) {
        convi_op_destroy(&self->op);
        return status;
    }
    if (shape.needs_epilogue)
        return split_k_prepare(ctx, *problem, 1, &self->op, op);
    *op = &self->op;
    return CONV_OK;
}

} // namespace
} // namespace convi

const convi_algorithm convi_cuda_cublas = {"cublas", CONVI_TYPES_WITHIN_F32, convi::configure,
                                           convi::prepare, true};
