/* Constant folding: steps that run while the net is planned, in the type of their node. */
#include "net/ops/builder.h"

#include "cpu/graph/graph.h"

double convi_real_at(const convi_buffer *buffer, ptrdiff_t offset)
{
    const char *at = (const char *)buffer->host + offset * (ptrdiff_t)conv_type_size(buffer->type);
    return buffer->doubles ? buffer->doubles[offset] : convi_sample(buffer->type, at);
}

void convi_store_real(convi_buffer *buffer, ptrdiff_t offset, double value)
{
    ((float *)buffer->host)[offset] = (float)value;
    if (buffer->doubles)
        buffer->doubles[offset] = value;
}

/* Where output `i` of an elementwise or resampling step reads, and the next sample's weight. */
static ptrdiff_t source_offset(const convi_step *s, ptrdiff_t i, float *weight)
{
    *weight = 0;
    if (!s->blends)
        return convi_view_at(&s->in, i);
    convi_view from = s->in, position = {.rank = s->out.rank};
    for (int axis = 0; axis < position.rank; axis++)
        from.size[axis] = position.size[axis] = s->out.size[axis];
    from.stride[s->axis] = 0;
    position.stride[s->axis] = 1;
    const convi_blend blend = s->blends[convi_view_at(&position, i)];
    *weight = blend.weight;
    return convi_view_at(&from, i) + blend.index * s->in.stride[s->axis];
}

/* Wraps round, as two's complement does. */
static int64_t combine_integers(convi_builder *b, convi_function function, int64_t x, int64_t y)
{
    if (function == CONVI_DIV && y == 0) {
        convi_reject(b, "it divides an integer by 0");
        return 0;
    }
    if (function == CONVI_DIV && y != -1)
        return x / y;
    return (int64_t)(function == CONVI_ADD   ? (uint64_t)x + (uint64_t)y
                     : function == CONVI_SUB ? (uint64_t)x - (uint64_t)y
                                             : (uint64_t)x * (uint64_t)y);
}

static void fold_integers(convi_builder *b, const convi_step *s)
{
    for (ptrdiff_t i = 0; i < convi_view_count(&s->out); i++) {
        float weight;
        int64_t value = ((const int64_t *)s->in.buffer->host)[source_offset(s, i, &weight)];
        if (s->other.buffer)
            value = convi_wrap_integer(
                combine_integers(b, s->function, value, *convi_integer_at(&s->other, i)),
                b->node->element);
        *convi_integer_at(&s->out, i) = value;
    }
}

static double evaluate(convi_function function, double a, double b)
{
    switch (function) {
    case CONVI_SIGMOID:
        return 1 / (1 + exp(-a));
    case CONVI_HARD_SWISH:
        return a * fmin(fmax(a / 6 + 0.5, 0), 1);
    case CONVI_TANH:
        return tanh(a);
    case CONVI_EXP:
        return exp(a);
    case CONVI_SQRT:
        return sqrt(a);
    case CONVI_FLOOR:
        return floor(a);
    case CONVI_ADD:
        return a + b;
    case CONVI_SUB:
        return a - b;
    case CONVI_MUL:
        return a * b;
    case CONVI_DIV:
        return a / b;
    case CONVI_PRELU:
        return a < 0 ? a * b : a;
    case CONVI_KEEP_IF:
    case CONVI_KEEP_UNLESS:
        return (b != 0) == (function == CONVI_KEEP_IF) ? a : -0.0;
    default: /* A copy. No node of doubles has the functions of integers. */
        return a;
    }
}

static double mapped_double(const convi_step *s, ptrdiff_t i)
{
    float weight;
    const ptrdiff_t at = source_offset(s, i, &weight);
    const double a = convi_real_at(s->in.buffer, at);
    if (s->blends && weight == 0)
        return a;
    if (s->blends)
        return (1.0 - weight) * a +
               weight * convi_real_at(s->in.buffer, at + s->in.stride[s->axis]);
    const double other =
        s->other.buffer ? convi_real_at(s->other.buffer, convi_view_at(&s->other, i)) : 0;
    const double value = evaluate(s->function, a, other);
    return value < s->low ? s->low : value > s->high ? s->high : value;
}

/* The elements of an operand that a reducing step takes for output `i`. */
static convi_view terms_of(convi_view operand, const convi_view *out, ptrdiff_t i)
{
    convi_view kept = operand;
    for (int axis = 0; axis < operand.rank; axis++)
        (out->size[axis] == 1 ? &kept : &operand)->size[axis] = 1;
    operand.offset = convi_view_at(&kept, i);
    return operand;
}

static double reduced_double(const convi_step *s, ptrdiff_t i)
{
    const convi_view x = terms_of(s->in, &s->out, i), y = terms_of(s->other, &s->out, i);
    const ptrdiff_t count = convi_view_count(&x);
    double total = s->reduction == CONVI_REDUCTION_MAX ? -INFINITY : 0;
    for (ptrdiff_t term = 0; term < count; term++) {
        const double value = convi_real_at(x.buffer, convi_view_at(&x, term));
        if (s->reduction == CONVI_REDUCTION_MAX)
            total = value > total || isnan(value) ? value : total;
        else
            total += y.buffer ? value * convi_real_at(y.buffer, convi_view_at(&y, term)) : value;
    }
    return s->reduction == CONVI_REDUCTION_MEAN ? total / (double)count : total;
}

static void fold_doubles(convi_builder *b, const convi_step *s)
{
    const bool reduces = s->kind == CONVI_STEP_REDUCE;
    if (reduces && !convi_charge_traversal(b, &s->in))
        return;
    for (ptrdiff_t i = 0; i < convi_view_count(&s->out); i++)
        convi_store_real(s->out.buffer, convi_view_at(&s->out, i),
                         reduces ? reduced_double(s, i) : mapped_double(s, i));
}

/* By the CPU's own operations. */
static conv_status fold_floats(const conv_context *ctx, const convi_step *s)
{
    const convi_address none = {0};
    const convi_operands operands = {.in = convi_view_address(&s->in, none),
                                     .residual = convi_view_address(&s->other, none),
                                     .out = convi_view_address(&s->out, none)};
    convi_op *op = NULL;
    conv_status status = convi_step_prepare(ctx, &convi_cpu_net, s, &op);
    if (status == CONV_OK)
        status = op->run(op, &operands);
    convi_op_destroy(op);
    return status;
}

void convi_fold(convi_builder *b, const convi_step *step)
{
    if (step->out.buffer->type == CONV_I64)
        fold_integers(b, step);
    else if (step->out.buffer->doubles)
        fold_doubles(b, step);
    else
        convi_set_status(b, fold_floats(b->program->ctx, step));
}
