/* Constant folding: evaluates steps while the net is planned, in i64, f64 or f32. */
#include "cpu/cpu.h"
#include "cpu/graph/graph.h"
#include "net/ops/builder.h"

#include <string.h>

static double load(const convi_buffer *buffer, ptrdiff_t offset)
{
    const char *at = (const char *)buffer->host + offset * (ptrdiff_t)conv_type_size(buffer->type);
    if (buffer->type == CONV_I64)
        return (double)*(const int64_t *)at;
    return buffer->doubles ? buffer->doubles[offset] : convi_sample(buffer->type, at);
}

double convi_number_at(const convi_view *view, ptrdiff_t index)
{
    return load(view->buffer, convi_view_at(view, index));
}

void convi_store_real(const convi_view *view, ptrdiff_t index, double value)
{
    const ptrdiff_t offset = convi_view_at(view, index);
    ((float *)view->buffer->host)[offset] = (float)value;
    if (view->buffer->doubles)
        view->buffer->doubles[offset] = value;
}

/* Returns the offset that output `i` reads in the first input. */
static ptrdiff_t source_offset(const convi_step *s, ptrdiff_t i)
{
    if (s->kind != CONVI_STEP_RESAMPLE)
        return convi_view_at(s->in, i);
    convi_view from = *s->in, position = {.rank = s->out->rank};
    for (int axis = 0; axis < position.rank; axis++)
        from.size[axis] = position.size[axis] = s->out->size[axis];
    from.stride[s->resample.axis] = 0;
    position.stride[s->resample.axis] = 1;
    const int32_t index = s->resample.indices[convi_view_at(&position, i)];
    return convi_view_at(&from, i) + index * s->in->stride[s->resample.axis];
}

/* Wraps in two's complement. A division by -1 is a product, since INT64_MIN / -1 would trap. */
static int64_t integer_arithmetic(convi_function function, int64_t x, int64_t y)
{
    if (function == CONVI_DIV && y != -1)
        return x / y;
    return (int64_t)(function == CONVI_ADD   ? (uint64_t)x + (uint64_t)y
                     : function == CONVI_SUB ? (uint64_t)x - (uint64_t)y
                                             : (uint64_t)x * (uint64_t)y);
}

/* The steps on i64 are copies, gathers, and arithmetic on two inputs. */
static conv_status fold_integers(const convi_step *s)
{
    for (ptrdiff_t i = 0; i < convi_view_count(s->out); i++) {
        int64_t x = ((const int64_t *)s->in->buffer->host)[source_offset(s, i)];
        if (s->input_count == 2) {
            const int64_t y = *convi_integer_at(&s->in[1], i);
            if (s->elementwise.function == CONVI_DIV && y == 0)
                return convi_fail(CONV_ERR_ARGUMENT, "it divides an integer by 0");
            x = convi_wrap_integer(integer_arithmetic(s->elementwise.function, x, y),
                                   s->node->element);
        }
        *convi_integer_at(s->out, i) = x;
    }
    return CONV_OK;
}

static double evaluate_f64(convi_function function, double a, double b, double c)
{
    typedef double number;
    switch (function) {
        CONVI_FUNCTIONS(CONVI_FUNCTION_CASE)
    }
    return a;
}

static double elementwise_f64(const convi_step *s, ptrdiff_t i)
{
    double in[CONVI_MAX_INPUTS] = {0};
    for (int j = 0; j < s->input_count; j++)
        in[j] = convi_number_at(&s->in[j], i);
    const double value = evaluate_f64(s->elementwise.function, in[0], in[1], in[2]);
    const convi_activation clamp = s->elementwise.activation;
    return value < clamp.min ? clamp.min : value > clamp.max ? clamp.max : value;
}

static double reduce_f64(const convi_step *s, ptrdiff_t i)
{
    convi_view terms[CONVI_MAX_INPUTS] = {0};
    for (int j = 0; j < s->input_count; j++) {
        convi_view first_terms = s->in[j];
        memcpy(first_terms.size, s->out->size, sizeof first_terms.size);
        terms[j] = convi_view_reduced_axes(s->in[j], s->out);
        terms[j].offset = convi_view_at(&first_terms, i);
    }
    const ptrdiff_t count = convi_view_count(terms);
    double total = convi_reduction_identity(s->reduction);
    for (ptrdiff_t t = 0; t < count; t++) {
        double term = 1;
        for (int j = 0; j < s->input_count; j++)
            term *= convi_number_at(&terms[j], t);
        total = convi_reduction_add(s->reduction, total, term);
    }
    return s->reduction == CONVI_REDUCTION_MEAN ? total / (double)count : total;
}

static conv_status fold_doubles(const convi_step *s)
{
    for (ptrdiff_t i = 0; i < convi_view_count(s->out); i++)
        convi_store_real(s->out, i,
                         s->kind == CONVI_STEP_REDUCE     ? reduce_f64(s, i)
                         : s->kind == CONVI_STEP_RESAMPLE ? load(s->in->buffer, source_offset(s, i))
                                                          : elementwise_f64(s, i));
    return CONV_OK;
}

/* Runs the CPU's operation, whichever device the net is for. */
static conv_status fold_floats(const conv_context *ctx, const convi_step *s)
{
    const convi_operands operands = convi_step_operands(s, (convi_address){0}, NULL);
    convi_op *op = NULL;
    conv_status status = convi_step_prepare(ctx, &convi_cpu_net, s, &op);
    if (status == CONV_OK)
        status = op->run(op, &operands);
    convi_op_destroy(op);
    return status;
}

/* A constant as an image, in f64 if it has that. */
static convi_layout image_of(const convi_view *view, convi_address *address)
{
    const convi_buffer *buffer = view->buffer;
    const conv_type type = buffer->doubles ? CONV_F64 : buffer->type;
    const conv_tensor tensor = convi_view_tensor(view, type, NULL);
    *address = (convi_address){buffer->doubles ? buffer->doubles : buffer->host,
                               view->offset * (ptrdiff_t)conv_type_size(type)};
    return convi_layout_of(&tensor);
}

/* A resize is the one layer that is folded. This algorithm needs no workspace. */
static conv_status fold_resize(const conv_context *ctx, const convi_step *s)
{
    const convi_algorithm *general = &convi_cpu_resize_general;
    convi_problem problem = s->layer.problem;
    convi_operands operands = {0};
    convi_config config;
    convi_op *op = NULL;
    problem.in = image_of(s->in, &operands.in);
    problem.out = image_of(s->out, &operands.out);
    general->configure(ctx, &problem, &config);
    conv_status status = general->prepare(ctx, &problem, &config, &op);
    if (status == CONV_OK)
        status = op->run(op, &operands);
    convi_op_destroy(op);
    const convi_buffer *out = s->out->buffer;
    for (ptrdiff_t i = 0; out->doubles && i < out->count; i++)
        ((float *)out->host)[i] = (float)out->doubles[i];
    return status;
}

conv_status convi_fold(const conv_context *ctx, const convi_step *step)
{
    if (step->out->buffer->type == CONV_I64)
        return fold_integers(step);
    if (step->kind == CONVI_STEP_LAYER)
        return fold_resize(ctx, step);
    return step->out->buffer->doubles ? fold_doubles(step) : fold_floats(ctx, step);
}
