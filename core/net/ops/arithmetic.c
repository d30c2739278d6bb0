/* Elementwise operators, and those that decompose into them: BatchNormalization and Softmax. */
#include "net/ops/operators.h"

/* For an operator that is one row of backend/functions.h, which its variant names. */
convi_view convi_op_function(convi_builder *b)
{
    convi_view in[CONVI_MAX_INPUTS];
    for (int i = 0; i < b->node->input_count; i++)
        in[i] = convi_input(b, i);
    return convi_apply(b, (convi_function)b->node->schema->variant, in);
}

/* Appends axes of size 1, so that the first axis broadcasts against axis `first` of `rank`. */
static convi_view aligned(convi_view view, int first, int rank)
{
    while (view.rank < rank - first)
        view = convi_view_insert(view, view.rank, 1);
    return view;
}

static convi_view arithmetic(convi_builder *b, convi_function function, convi_view x, convi_view y)
{
    if (!convi_is_narrow_integer(b->node->element))
        return convi_binary(b, function, x, y);
    function = function == CONVI_MUL   ? CONVI_INTEGER_MUL
               : function == CONVI_DIV ? CONVI_INTEGER_DIV
                                       : function;
    return convi_wrapped(b, convi_binary(b, function, x, y), b->node->element);
}

convi_view convi_op_arithmetic(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    for (ptrdiff_t i = 1; i < b->node->input_count; i++) {
        convi_view y = convi_input(b, i);
        if (convi_node_attribute(b->node, "axis"))
            y = aligned(y, convi_axis_of(b, convi_int(b, "axis", 0), x.rank), x.rank);
        x = arithmetic(b, (convi_function)b->node->schema->variant, x, y);
    }
    return x;
}

/* Decomposes the few supported exponents into products or a square root. */
convi_view convi_op_pow(convi_builder *b)
{
    const convi_view given = convi_input(b, 1);
    const bool is_known = convi_is_constant(&given) && convi_view_count(&given) == 1;
    const double exponent = is_known ? (float)convi_number_at(&given, 0) : 0;
    if (exponent != 0.5 && exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4)
        return convi_unsupported(b, "conv takes one exponent of 0.5, 1, 2, 3 or 4");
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
    return convi_activated(b, convi_input(b, 0), (convi_activation){0, INFINITY});
}

convi_view convi_op_leaky_relu(convi_builder *b)
{
    return convi_binary(b, CONVI_PRELU, convi_input(b, 0),
                        convi_constant_scalar(b, convi_float(b, "alpha", 0.01f)));
}

convi_view convi_op_prelu(convi_builder *b)
{
    const convi_view x = convi_input(b, 0), slope = convi_input(b, 1);
    return convi_binary(b, CONVI_PRELU, x, b->node->opset < 7 ? aligned(slope, 1, x.rank) : slope);
}

/* An activation's limits are f32, so a constant of doubles is copied and clamped here. */
static convi_view clip_doubles(convi_builder *b, convi_view x, double min, double max)
{
    x = convi_copy_of(b, x, &x);
    for (ptrdiff_t i = 0; i < convi_view_count(&x); i++) {
        const double value = convi_number_at(&x, i);
        convi_store_real(&x, i, isnan(value) ? value : fmin(fmax(value, min), max));
    }
    return x;
}

convi_view convi_op_clip(convi_builder *b)
{
    const double min = convi_scalar(b, "min", 1, -INFINITY);
    const double max = convi_scalar(b, "max", 2, INFINITY);
    if (isnan(min) || isnan(max))
        return convi_reject(b, "one of its limits is NaN");
    const convi_view x = convi_input(b, 0);
    if (b->node->element == CONV_ELEMENT_DOUBLE && convi_is_constant(&x))
        return clip_doubles(b, x, min, max);
    return convi_activated(b, x, (convi_activation){(float)fmin(min, max), (float)max});
}

/* This and the next operator are lowered to steps that each fuse into a preceding convolution. */
convi_view convi_op_hard_sigmoid(convi_builder *b)
{
    const convi_view alpha = convi_constant_scalar(b, convi_float(b, "alpha", 0.2f));
    const convi_view beta = convi_constant_scalar(b, convi_float(b, "beta", 0.5f));
    const convi_view scaled = convi_binary(b, CONVI_MUL, convi_input(b, 0), alpha);
    return convi_activated(b, convi_binary(b, CONVI_ADD, scaled, beta), (convi_activation){0, 1});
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
                                i + 1, convi_view_format(&given[i]).text,
                                convi_view_format(&x).text);
        given[i] = aligned(given[i], 1, x.rank);
    }
    const convi_view epsilon = convi_constant_scalar(b, convi_float(b, "epsilon", 1e-5f));
    const convi_view deviation =
        convi_unary(b, CONVI_SQRT, convi_binary(b, CONVI_ADD, given[VARIANCE], epsilon));
    const convi_view factor = convi_binary(b, CONVI_DIV, given[SCALE], deviation);
    const convi_view shift =
        convi_binary(b, CONVI_SUB, given[BIAS], convi_binary(b, CONVI_MUL, given[MEAN], factor));
    return convi_binary(b, CONVI_ADD, convi_binary(b, CONVI_MUL, x, factor), shift);
}

/* exp(x - max) / sum. Before opset 13, the axes from the given one on are flattened into one. */
convi_view convi_op_softmax(convi_builder *b)
{
    const convi_view x = convi_as_f32(b, convi_input(b, 0));
    const bool flattens = b->node->opset < 13;
    const int axis = convi_axis_of(b, convi_int(b, "axis", flattens ? 1 : -1), x.rank);
    const unsigned axes = flattens ? ~0U << axis : 1U << axis;
    const convi_view max = convi_reduced(b, CONVI_REDUCTION_MAX, &x, axes);
    const convi_view exponentials = convi_unary(b, CONVI_EXP, convi_binary(b, CONVI_SUB, x, max));
    return convi_binary(b, CONVI_DIV, exponentials,
                        convi_reduced(b, CONVI_REDUCTION_SUM, &exponentials, axes));
}
