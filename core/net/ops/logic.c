/* Range, Equal and Where, from which exporters build masks and a detector's anchor grid. */
#include "net/ops/operators.h"

convi_view convi_op_range(convi_builder *b)
{
    enum { START, LIMIT, STEP, INPUTS };
    const conv_type type = convi_input(b, START).buffer->type == CONV_I64 ? CONV_I64 : CONV_F32;
    double given[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        convi_view value = convi_input(b, i);
        value = type == CONV_F32 ? convi_as_f32(b, value) : value;
        if (!convi_expect_constant(b, &value, "limits and step"))
            return convi_no_value();
        if (convi_view_count(&value) != 1 || value.buffer->type != type)
            return convi_reject(b, "it takes three single numbers of one type");
        given[i] = convi_number_at(&value, 0);
        if (!(fabs(given[i]) < 0x1p52))
            return convi_reject(b, "its input %d is %g, which is too large", i + 1, given[i]);
    }
    const double steps = given[STEP] != 0 ? (given[LIMIT] - given[START]) / given[STEP] : INFINITY;
    /* The count is computed in f64, as in ONNX Runtime: 0 to 1 by 0.01f has 101 values. */
    const double count = fmax(ceil(steps), 0);
    if (count > INT32_MAX / 16)
        return convi_reject(b, "it cannot count from %g to %g by %g", given[START], given[LIMIT],
                            given[STEP]);
    const convi_view shape = {.rank = 1, .size = {(ptrdiff_t)count}};
    const convi_view out = convi_new_value(b, shape, NULL, type, true);
    for (ptrdiff_t i = 0; i < out.size[0]; i++) {
        const double value = given[START] + (double)i * given[STEP];
        if (type == CONV_I64)
            *convi_integer_at(&out, i) = (int64_t)value;
        else
            convi_store_real(&out, i, value);
    }
    return out;
}

/* Constants are compared in their own type, since f32 would merge nearby integers and doubles. */
convi_view convi_op_equal(convi_builder *b)
{
    convi_view in[] = {convi_input(b, 0), convi_input(b, 1)};
    if (!convi_broadcast(b, in, 2))
        return convi_no_value();
    if (!convi_is_constant(&in[0]) || !convi_is_constant(&in[1]))
        return convi_binary(b, CONVI_EQUAL, convi_input(b, 0), convi_input(b, 1));
    const bool are_integers = in[0].buffer->type == CONV_I64 && in[1].buffer->type == CONV_I64;
    convi_charge_traversal(b, &in[0]);
    const convi_view out = convi_new_value(b, in[0], NULL, CONV_F32, true);
    for (ptrdiff_t i = 0; i < convi_view_count(&out); i++)
        convi_store_real(&out, i,
                         are_integers ? *convi_integer_at(&in[0], i) == *convi_integer_at(&in[1], i)
                                      : convi_number_at(&in[0], i) == convi_number_at(&in[1], i));
    return out;
}

static convi_view choose_integers(convi_builder *b)
{
    convi_view in[] = {convi_input(b, 0), convi_input(b, 1), convi_input(b, 2)};
    if (!convi_broadcast(b, in, 3) || !convi_expect_constant(b, &in[0], "choice of integers"))
        return convi_no_value();
    const convi_view out = convi_new_value(b, in[0], NULL, CONV_I64, true);
    for (ptrdiff_t i = 0; i < convi_view_count(&out); i++)
        *convi_integer_at(&out, i) =
            *convi_integer_at(&in[convi_number_at(&in[0], i) != 0 ? 1 : 2], i);
    return out;
}

convi_view convi_op_where(convi_builder *b)
{
    const convi_view yes = convi_input(b, 1), no = convi_input(b, 2);
    if (yes.buffer->type == CONV_I64 && no.buffer->type == CONV_I64)
        return choose_integers(b);
    const convi_view condition = convi_as_declared(b, convi_input(b, 0), CONV_ELEMENT_BOOL);
    return convi_apply(b, CONVI_WHERE, (convi_view[]){yes, no, condition});
}
