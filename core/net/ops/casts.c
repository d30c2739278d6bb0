/* Casts between element types, which are represented as net/graph/element.h describes. */
#include "net/ops/operators.h"

convi_view convi_wrapped(convi_builder *b, convi_view x, conv_element element)
{
    const bool is_signed = element == CONV_ELEMENT_INT8 || element == CONV_ELEMENT_INT16;
    const bool is_byte = element == CONV_ELEMENT_UINT8 || element == CONV_ELEMENT_INT8;
    return convi_binary(b, is_signed ? CONVI_WRAP_SIGNED : CONVI_WRAP_UNSIGNED, x,
                        convi_constant_scalar(b, is_byte ? 0x1p8f : 0x1p16f));
}

static int64_t integer_of(convi_builder *b, const convi_view *x, ptrdiff_t index)
{
    if (x->buffer->type == CONV_I64)
        return *convi_integer_at(x, index);
    const double value = convi_number_at(x, index);
    if (value >= -0x1p63 && value < 0x1p63)
        return (int64_t)value;
    convi_reject(b, "no integer can hold %g", value);
    return 0;
}

/* Returns an element, cast to any type but int32 and int64. */
static double real_of(convi_builder *b, const convi_view *x, ptrdiff_t index, conv_element to)
{
    if (convi_is_narrow_integer(to))
        return (double)convi_wrap_integer(integer_of(b, x, index), to);
    if (x->buffer->type == CONV_I64 && to == CONV_ELEMENT_FLOAT)
        return (float)*convi_integer_at(x, index); /* Through double, it would round twice. */
    const double value = convi_number_at(x, index);
    return to == CONV_ELEMENT_BOOL ? value != 0 : value;
}

/* Converts each stored element once, and broadcasts the result as the input was. */
static convi_view cast_constant(convi_builder *b, convi_view x, conv_element to)
{
    const bool is_wide = convi_is_wide_integer(to);
    const convi_view from = convi_view_unbroadcast(x), packed = convi_view_packed(from);
    convi_view out = convi_new_value(b, from, &packed, is_wide ? CONV_I64 : CONV_F32, true);
    for (ptrdiff_t i = 0; i < convi_view_count(&out) && !convi_failed(b); i++)
        if (is_wide)
            *convi_integer_at(&out, i) = convi_wrap_integer(integer_of(b, &from, i), to);
        else
            convi_store_real(&out, i, real_of(b, &from, i, to));
    return !convi_failed(b) && convi_view_broadcast(&out, &x) ? out : convi_no_value();
}

static convi_view cast(convi_builder *b, convi_view x, conv_element to)
{
    const bool is_integer = x.buffer->type == CONV_I64;
    const bool is_unchanged =
        is_integer ? to == CONV_ELEMENT_INT64
                   : to == CONV_ELEMENT_DOUBLE || (to == CONV_ELEMENT_FLOAT && !x.buffer->doubles);
    if (is_unchanged)
        return x;
    if (convi_is_constant(&x))
        return cast_constant(b, x, to);
    if (convi_is_wide_integer(to))
        return convi_unsupported(b, "conv casts no layer's result to int32 or int64");
    const convi_view zero = convi_constant_scalar(b, 0);
    if (to == CONV_ELEMENT_BOOL)
        return convi_binary(b, CONVI_EQUAL, convi_binary(b, CONVI_EQUAL, x, zero), zero);
    return convi_wrapped(b, x, to);
}

convi_view convi_op_cast(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    return b->node->inputs[0]->element == b->node->element ? x : cast(b, x, b->node->element);
}

convi_view convi_as_declared(convi_builder *b, convi_view x, conv_element element)
{
    const bool is_represented_so = element == CONVI_ELEMENT_UNDECLARED ||
                                   convi_is_wide_integer(element) == (x.buffer->type == CONV_I64);
    return is_represented_so || convi_failed(b) ? x : cast(b, x, element);
}
