/* Operators that work element by element. */
#include "net/operators.h"

convi_view convi_op_unary(convi_builder *b)
{
    return convi_unary(b, (convi_function)b->node->row->variant, convi_input(b, 0));
}

/* Adds axes at the end, so that the value's first axis meets axis `first` of `rank` axes. */
static convi_view aligned(convi_view view, int first, int rank)
{
    while (view.rank < rank - first)
        view = convi_view_insert(view, view.rank, 1);
    return view;
}

convi_view convi_op_binary(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    for (ptrdiff_t i = 1; i < b->node->input_count; i++) {
        convi_view y = convi_input(b, i);
        if (convi_node_attribute(b->node, "axis"))
            y = aligned(y, convi_axis_of(b, convi_int(b, "axis", 0), x.rank), x.rank);
        x = convi_binary(b, (convi_function)b->node->row->variant, x, y);
    }
    return x;
}

/* By products and a root, so that a device needs no function for it. */
convi_view convi_op_pow(convi_builder *b)
{
    const convi_view given = convi_input(b, 1);
    double exponent = 0;
    if (convi_is_constant(&given) && convi_view_count(&given) == 1)
        exponent = given.buffer->type == CONV_I64
                       ? (double)((const int64_t *)given.buffer->host)[given.offset]
                       : convi_scalar(b, "exponent", 1, 0);
    if (exponent != 0.5 && exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4)
        return convi_report(
            b, convi_fail(CONV_ERR_UNSUPPORTED, "conv takes one exponent of 0.5, 1, 2, 3 or 4"));
    convi_view x = convi_input(b, 0);
    while (x.rank < given.rank)
        x = convi_view_insert(x, 0, 1);
    convi_view power = exponent < 1 ? convi_unary(b, CONVI_SQRT, x) : x;
    for (int factors = 1; factors < exponent; factors++)
        power = convi_binary(b, CONVI_MUL, power, x);
    return power;
}

convi_view convi_op_relu(convi_builder *b)
{
    return convi_clamped(b, convi_input(b, 0), 0, INFINITY);
}

convi_view convi_op_leaky_relu(convi_builder *b)
{
    return convi_binary(b, CONVI_PRELU, convi_input(b, 0),
                        convi_number(b, convi_float(b, "alpha", 0.01f)));
}

convi_view convi_op_prelu(convi_builder *b)
{
    const convi_view x = convi_input(b, 0), slope = convi_input(b, 1);
    return convi_binary(b, CONVI_PRELU, x, b->node->opset < 7 ? aligned(slope, 1, x.rank) : slope);
}

convi_view convi_op_clip(convi_builder *b)
{
    const float low = convi_scalar(b, "min", 1, -INFINITY);
    const float high = convi_scalar(b, "max", 2, INFINITY);
    if (isnan(low) || isnan(high))
        return convi_reject(b, "one of its limits is NaN");
    return convi_clamped(b, convi_input(b, 0), fminf(low, high), high);
}

/* In steps that each fold into a convolution before them, as those of the next operator do. */
convi_view convi_op_hard_sigmoid(convi_builder *b)
{
    const convi_view alpha = convi_number(b, convi_float(b, "alpha", 0.2f));
    const convi_view beta = convi_number(b, convi_float(b, "beta", 0.5f));
    const convi_view scaled = convi_binary(b, CONVI_MUL, convi_input(b, 0), alpha);
    return convi_clamped(b, convi_binary(b, CONVI_ADD, scaled, beta), 0, 1);
}

convi_view convi_op_batch_norm(convi_builder *b)
{
    enum { SCALE = 1, BIAS, MEAN, VARIANCE, INPUTS };
    const convi_view x = convi_input(b, 0);
    convi_view given[INPUTS];
    for (int i = SCALE; i < INPUTS; i++) {
        given[i] = convi_input(b, i);
        if (given[i].rank != 1 || given[i].size[0] != (x.rank > 1 ? x.size[1] : 1))
            return convi_reject(b, "its input %d is %s, which is not one value per channel of %s",
                                i + 1, convi_view_spell(&given[i]).text, convi_view_spell(&x).text);
        given[i] = aligned(given[i], 1, x.rank);
    }
    const convi_view epsilon = convi_number(b, convi_float(b, "epsilon", 1e-5f));
    const convi_view deviation =
        convi_unary(b, CONVI_SQRT, convi_binary(b, CONVI_ADD, given[VARIANCE], epsilon));
    const convi_view factor = convi_binary(b, CONVI_DIV, given[SCALE], deviation);
    const convi_view shift =
        convi_binary(b, CONVI_SUB, given[BIAS], convi_binary(b, CONVI_MUL, given[MEAN], factor));
    return convi_binary(b, CONVI_ADD, convi_binary(b, CONVI_MUL, x, factor), shift);
}

/* Before opset 13, all the axes from the given one on count as one. */
convi_view convi_op_softmax(convi_builder *b)
{
    const convi_view x = convi_as_f32(b, convi_input(b, 0));
    const bool flattens = b->node->opset < 13;
    const int axis = convi_axis_of(b, convi_int(b, "axis", flattens ? 1 : -1), x.rank);
    const unsigned axes = flattens ? ~0U << axis : 1U << axis;
    const convi_view largest = convi_reduced(b, CONVI_LARGEST, x, NULL, axes);
    const convi_view powers = convi_unary(b, CONVI_EXP, convi_binary(b, CONVI_SUB, x, largest));
    return convi_binary(b, CONVI_DIV, powers, convi_reduced(b, CONVI_SUM, powers, NULL, axes));
}

/* Doubles are held as f32, and 32-bit integers as i64. */
convi_view convi_op_cast(convi_builder *b)
{
    enum { ONNX_INT32 = 6, ONNX_INT64 = 7 };
    const convi_view x = convi_input(b, 0), packed = convi_view_packed(x);
    const int64_t to = convi_int(b, "to", 0);
    const bool to_integers = to == ONNX_INT32 || to == ONNX_INT64;
    if (to_integers == (x.buffer->type == CONV_I64))
        return x;
    if (!convi_is_constant(&x))
        return convi_report(b, convi_fail(CONV_ERR_UNSUPPORTED,
                                          "conv casts only shapes and constants to integers"));

    const convi_view out = convi_new_value(b, x, &packed, to_integers ? CONV_I64 : CONV_F32, true);
    for (ptrdiff_t i = 0; i < convi_view_count(&out); i++) {
        const void *from = (const char *)x.buffer->host +
                           convi_view_at(&x, i) * (ptrdiff_t)conv_type_size(x.buffer->type);
        const float value =
            to_integers ? convi_sample(x.buffer->type, from) : (float)*(const int64_t *)from;
        if (!to_integers)
            ((float *)out.buffer->host)[i] = value;
        else if (fabsf(value) < 0x1p63f)
            ((int64_t *)out.buffer->host)[i] = (int64_t)value;
        else
            return convi_reject(b, "no integer can hold %g", value);
    }
    return out;
}
