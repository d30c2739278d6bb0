/* Separable filters that are too long, or too widely spaced, for one kernel's tile. */
#include "backend_cuda/algorithms.h"

#include "backend/accuracy.h"
#include "backend/context.h"

typedef struct two_pass {
    convi_op op;
    const conv_context *ctx;
    convi_op *columns, *rows;
} two_pass;

static const convi_axis one_tap = {.taps = 1, .stride = 1, .dilation = 1};
static const float one = 1;

size_t convi_cuda_two_pass_workspace(const convi_problem *problem)
{
    const ptrdiff_t rows = problem->out.n * problem->out.c * problem->out.h;
    if (problem->in.w > CONVI_MAX_EXTENT / rows)
        return SIZE_MAX;
    return (size_t)(rows * problem->in.w) * sizeof(float) + CONVI_ALIGNMENT;
}

/* As tall as the output, as wide as the input, and with the input's order of axes. */
static convi_layout middle_layout(const convi_problem *problem)
{
    const bool interleaved = convi_is_interleaved(&problem->in);
    convi_layout middle = problem->out;
    middle.type = CONV_F32;
    middle.w = problem->in.w;
    const ptrdiff_t pixel = interleaved ? middle.c : 1;
    middle.n_stride = middle.n > 1 ? middle.c * middle.h * middle.w : 0;
    middle.c_stride = middle.c == 1 ? 0 : interleaved ? 1 : middle.h * middle.w;
    middle.h_stride = middle.h > 1 ? middle.w * pixel : 0;
    middle.w_stride = middle.w > 1 ? pixel : 0;
    return middle;
}

static conv_status prepare_columns(const conv_context *ctx, convi_problem pass, convi_op **op)
{
    float *zeros = convi_allocate_zeroed(ctx, (size_t)pass.out.c, sizeof *zeros);
    if (!zeros)
        return CONV_ERR_MEMORY;
    pass.out = middle_layout(&pass);
    pass.x = one_tap;
    pass.row = &one;
    pass.epilogue = (convi_epilogue){.bias = zeros, .activation = convi_no_activation()};
    pass.workspace_limit = 0;
    const conv_status status = convi_op_create(ctx, &pass, NULL, op);
    convi_free(ctx, zeros);
    return status;
}

static conv_status prepare_rows(const conv_context *ctx, convi_problem pass, convi_op **op)
{
    double filtered_border = 0;
    for (ptrdiff_t tap = 0; tap < pass.y.taps; tap++)
        filtered_border += (double)pass.column[tap] * pass.border_value;
    pass.border_value = (float)filtered_border;
    pass.in = middle_layout(&pass);
    pass.y = one_tap;
    pass.column = &one;
    pass.workspace_limit = 0;
    return convi_op_create(ctx, &pass, NULL, op);
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const two_pass *self = (const two_pass *)op;
    convi_address middle = operands->workspace;
    middle.offset += (ptrdiff_t)(-(uintptr_t)convi_pointer(middle) % CONVI_ALIGNMENT);

    convi_operands first = *operands;
    convi_operands second = *operands;
    first.out = second.in = middle;
    const conv_status status = self->columns->run(self->columns, &first);
    return status == CONV_OK ? self->rows->run(self->rows, &second) : status;
}

static void destroy(convi_op *op)
{
    two_pass *self = (two_pass *)op;
    convi_op_destroy(self->columns);
    convi_op_destroy(self->rows);
    convi_free(self->ctx, self);
}

conv_status convi_cuda_two_pass_prepare(const conv_context *ctx, const convi_problem *problem,
                                        convi_op **op)
{
    two_pass *self = convi_allocate_zeroed(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    self->op.run = run;
    self->op.destroy = destroy;
    self->op.workspace_bytes = convi_cuda_two_pass_workspace(problem);
    self->ctx = ctx;

    convi_problem whole = *problem;
    whole.needs_compensation = !convi_separable_sums_suffice(problem);
    conv_status status = prepare_columns(ctx, whole, &self->columns);
    if (status == CONV_OK)
        status = prepare_rows(ctx, whole, &self->rows);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
