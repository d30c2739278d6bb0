/* Reads a node's inputs and attributes, whose types conv_net_finish() has checked. */
#include "net/ops/builder.h"

#include <inttypes.h>
#include <string.h>

bool convi_has_input(const convi_builder *b, ptrdiff_t index)
{
    return index < b->node->input_count && b->node->inputs[index];
}

convi_view convi_input(const convi_builder *b, ptrdiff_t index)
{
    return b->values[b->node->inputs[index]->index];
}

int64_t convi_int(const convi_builder *b, const char *name, int64_t otherwise)
{
    const conv_attribute *a = convi_node_attribute(b->node, name);
    return a ? a->ints[0] : otherwise;
}

float convi_float(const convi_builder *b, const char *name, float otherwise)
{
    const conv_attribute *a = convi_node_attribute(b->node, name);
    return a ? a->floats[0] : otherwise;
}

bool convi_attribute_equals(const convi_builder *b, const char *name, const char *text)
{
    const conv_attribute *a = convi_node_attribute(b->node, name);
    return a && strcmp(a->text, text) == 0;
}

bool convi_expect_constant(convi_builder *b, const convi_view *view, const char *what)
{
    if (!convi_is_constant(view))
        convi_unsupported(b, "its %s must be known before the run, not come from a layer", what);
    return !convi_failed(b);
}

convi_view convi_attribute_value(convi_builder *b, const conv_attribute *a, int rank)
{
    if (a->tensor)
        return convi_constant(b, a->tensor);
    const int64_t count = (int64_t)a->count;
    const conv_tensor tensor = a->ints ? conv_tensor_dense(a->ints, CONV_I64, rank, &count)
                                       : conv_tensor_dense(a->floats, CONV_F32, rank, &count);
    return convi_constant(b, &tensor);
}

/* Returns the attribute or the input as a constant; a view with no buffer if there is neither. */
static convi_view find_numbers(convi_builder *b, const char *name, ptrdiff_t input)
{
    const conv_attribute *a = convi_node_attribute(b->node, name);
    if (a)
        return convi_attribute_value(b, a, 1);
    if (input == 0 || !convi_has_input(b, input))
        return (convi_view){0};
    const convi_view view = convi_input(b, input);
    return convi_expect_constant(b, &view, name) ? view : (convi_view){0};
}

static ptrdiff_t saturated(int64_t value)
{
    const int64_t max = CONVI_MAX_EXTENT;
    return (ptrdiff_t)(value < -max ? -max : value > max ? max : value);
}

convi_numbers convi_ints_of(convi_builder *b, convi_view view, const char *name)
{
    if (view.buffer->type != CONV_I64)
        convi_reject(b, "its %s must be integers", name);
    convi_numbers numbers = {true, convi_view_count(&view)};
    convi_charge_traversal(b, &view);
    if (!(numbers.ints = convi_builder_allocate(b, numbers.count, sizeof *numbers.ints)))
        return (convi_numbers){0};
    for (ptrdiff_t i = 0; i < numbers.count; i++)
        numbers.ints[i] = saturated(*convi_integer_at(&view, i));
    return numbers;
}

convi_numbers convi_ints(convi_builder *b, const char *name, ptrdiff_t input)
{
    const convi_view view = find_numbers(b, name, input);
    return view.buffer ? convi_ints_of(b, view, name) : (convi_numbers){0};
}

convi_numbers convi_reals(convi_builder *b, const char *name, ptrdiff_t input)
{
    convi_view view = find_numbers(b, name, input);
    if (!view.buffer)
        return (convi_numbers){0};
    view = convi_as_f32(b, view);
    convi_numbers numbers = {true, convi_view_count(&view)};
    convi_charge_traversal(b, &view);
    if (!(numbers.reals = convi_builder_allocate(b, numbers.count, sizeof *numbers.reals)))
        return (convi_numbers){0};
    for (ptrdiff_t i = 0; i < numbers.count; i++)
        numbers.reals[i] = convi_number_at(&view, i);
    return numbers;
}

double convi_scalar(convi_builder *b, const char *name, ptrdiff_t input, double otherwise)
{
    const convi_numbers numbers = convi_reals(b, name, input);
    if (numbers.count > 1)
        convi_reject(b, "its %s has %td numbers instead of one", name, numbers.count);
    return numbers.count == 1 ? numbers.reals[0] : otherwise;
}

int convi_axis_of(convi_builder *b, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    convi_reject(b, "there is no axis %" PRId64 " among %d", axis, rank);
    return 0;
}

int convi_axes_of(convi_builder *b, convi_numbers numbers, int rank, int otherwise,
                  convi_axes *axes)
{
    const ptrdiff_t count = numbers.is_given ? numbers.count : otherwise;
    unsigned seen = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const int axis = convi_axis_of(b, numbers.is_given ? numbers.ints[i] : i, rank);
        if (seen >> axis & 1)
            convi_reject(b, "it names axis %d twice", axis);
        if (convi_failed(b))
            return 0;
        seen |= 1U << axis;
        axes->at[i] = axis;
    }
    return (int)count;
}

unsigned convi_axis_bits(convi_builder *b, convi_numbers numbers, int rank)
{
    convi_axes axes;
    unsigned bits = 0;
    for (int i = convi_axes_of(b, numbers, rank, 0, &axes); i-- > 0;)
        bits |= 1U << axes.at[i];
    return bits;
}
