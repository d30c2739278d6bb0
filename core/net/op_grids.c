/* Operators from which exporters make a detector's grid of cells, while the net is planned. */
#include "net/operators.h"

convi_view convi_op_expand(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    convi_view shape = convi_shape_from(b, convi_ints(b, "shape", 1));
    if (!convi_expect_fit(b, &shape) || !convi_broadcast_both(b, &x, &shape))
        return convi_report(b, CONV_OK);
    return x;
}

static int64_t *integer_at(const convi_view *view, ptrdiff_t index)
{
    return (int64_t *)view->buffer->host + convi_view_at(view, index);
}

convi_view convi_op_range(convi_builder *b)
{
    enum { START, LIMIT, STEP, INPUTS };
    const conv_type type = convi_input(b, START).buffer->type == CONV_I64 ? CONV_I64 : CONV_F32;
    double given[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        convi_view value = convi_input(b, i);
        value = type == CONV_F32 ? convi_as_f32(b, value) : value;
        if (!convi_expect_constant(b, &value, "limits and step"))
            return convi_report(b, CONV_OK);
        if (convi_view_count(&value) != 1 || value.buffer->type != type)
            return convi_reject(b, "it takes three single numbers of one type");
        given[i] = type == CONV_I64 ? (double)*integer_at(&value, 0)
                                    : ((const float *)value.buffer->host)[value.offset];
        if (!(fabs(given[i]) < 0x1p52))
            return convi_reject(b, "its input %d is %g, which is too large", i + 1, given[i]);
    }
    const double steps = given[STEP] != 0 ? (given[LIMIT] - given[START]) / given[STEP] : INFINITY;
    /* As other runtimes do, in f32, where 0 to 0.3 by 0.1 is three steps. */
    const double count = fmax(ceil(type == CONV_F32 ? (float)steps : steps), 0);
    if (count > INT32_MAX / 16)
        return convi_reject(b, "it cannot count from %g to %g by %g", given[START], given[LIMIT],
                            given[STEP]);
    const convi_view shape = {.rank = 1, .size = {(ptrdiff_t)count}};
    const convi_view out = convi_new_value(b, shape, NULL, type, true);
    for (ptrdiff_t i = 0; i < out.size[0]; i++) {
        const double value = given[START] + (double)i * given[STEP];
        if (type == CONV_I64)
            *integer_at(&out, i) = (int64_t)value;
        else
            ((float *)out.buffer->host)[i] = (float)value;
    }
    return out;
}

/* Gives all the inputs one shape, and returns a new value of it. A truth is an integer too. */
static convi_view broadcast_integers(convi_builder *b, convi_view *in, int count)
{
    for (int i = 0; i < count; i++)
        in[i] = convi_input(b, i);
    for (int i = 0; i < count; i++)
        if (in[i].buffer->type != CONV_I64)
            return convi_report(
                b, convi_fail(CONV_ERR_UNSUPPORTED, "conv has it only for sizes and indices"));
    for (int round = 0; round < 2; round++) /* The first gives in[0] the shape of the result. */
        for (int i = 1; i < count; i++)
            if (!convi_broadcast_both(b, &in[0], &in[i]))
                return convi_report(b, CONV_OK);
    return convi_new_value(b, in[0], NULL, CONV_I64, true);
}

convi_view convi_op_equal(convi_builder *b)
{
    convi_view in[2];
    const convi_view out = broadcast_integers(b, in, 2);
    for (ptrdiff_t i = 0; i < convi_view_count(&out); i++)
        *integer_at(&out, i) = *integer_at(&in[0], i) == *integer_at(&in[1], i);
    return out;
}

convi_view convi_op_where(convi_builder *b)
{
    convi_view in[3];
    const convi_view out = broadcast_integers(b, in, 3);
    for (ptrdiff_t i = 0; i < convi_view_count(&out); i++)
        *integer_at(&out, i) = *integer_at(&in[*integer_at(&in[0], i) ? 1 : 2], i);
    return out;
}
