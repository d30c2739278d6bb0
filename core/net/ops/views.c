/* Operators that produce constants, or that only change a view where strides allow it. */
#include "base/arith.h"
#include "net/ops/operators.h"

#include <inttypes.h>

convi_view convi_op_identity(convi_builder *b)
{
    return convi_input(b, 0);
}

convi_view convi_op_dropout(convi_builder *b)
{
    const convi_view mode = convi_has_input(b, 2)
                                ? convi_as_declared(b, convi_input(b, 2), CONV_ELEMENT_INT64)
                                : (convi_view){0};
    if (mode.buffer && convi_view_count(&mode) > 0 && *convi_integer_at(&mode, 0) != 0)
        return convi_unsupported(b, "conv has no training mode");
    return convi_input(b, 0);
}

convi_view convi_op_constant(convi_builder *b)
{
    if (b->node->attribute_count != 1)
        return convi_reject(b, "it has %td values instead of one", b->node->attribute_count);
    const bool is_list = convi_node_attribute(b->node, "value_ints") ||
                         convi_node_attribute(b->node, "value_floats");
    return convi_attribute_value(b, b->node->attributes, is_list ? 1 : 0);
}

static bool expect_rank(convi_builder *b, ptrdiff_t rank)
{
    if (rank > CONV_MAX_RANK)
        convi_unsupported(b, "its result has rank %td; the limit is %d", rank, CONV_MAX_RANK);
    return !convi_failed(b);
}

static convi_view shape_from(convi_builder *b, convi_numbers sizes)
{
    convi_view shape = {.rank = expect_rank(b, sizes.count) ? (int)sizes.count : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = sizes.ints[axis];
    return shape;
}

convi_view convi_op_constant_of_shape(convi_builder *b)
{
    const conv_attribute *a = convi_node_attribute(b->node, "value");
    const convi_view value = a ? convi_constant(b, a->tensor) : convi_constant_scalar(b, 0);
    if (convi_view_count(&value) != 1)
        return convi_reject(b, "it has %td values instead of one", convi_view_count(&value));
    convi_view out = shape_from(b, convi_ints_of(b, convi_input(b, 0), "sizes"));
    out.buffer = value.buffer;
    return convi_expect_fit(b, &out) ? out : value;
}

/* Counts a negative index from the end and clamps it, as Python does for the ends of a slice. */
static ptrdiff_t clamp_index(int64_t index, ptrdiff_t size, ptrdiff_t low, ptrdiff_t high)
{
    index += index < 0 ? size : 0;
    return index < low ? low : index > high ? high : (ptrdiff_t)index;
}

convi_view convi_op_shape(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const ptrdiff_t start = clamp_index(convi_int(b, "start", 0), x.rank, 0, x.rank);
    const ptrdiff_t end = clamp_index(convi_int(b, "end", x.rank), x.rank, start, x.rank);
    const convi_view out =
        convi_new_value(b, (convi_view){.rank = 1, .size = {end - start}}, NULL, CONV_I64, true);
    for (ptrdiff_t i = 0; i < out.size[0]; i++)
        ((int64_t *)out.buffer->host)[i] = x.size[start + i];
    return out;
}

convi_view convi_op_reshape(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const convi_numbers sizes = convi_ints(b, "shape", 1);
    if (!sizes.is_given)
        return convi_reject(b, "its shape is missing");
    const convi_view asked = shape_from(b, sizes);
    convi_view shape = asked;
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.size[axis] == 0 && axis < x.rank && !convi_int(b, "allowzero", 0))
            shape.size[axis] = x.size[axis];
        else if (shape.size[axis] == -1 && inferred < 0)
            shape.size[inferred = axis] = 1;
    if (convi_view_fits(&shape) && inferred >= 0 && convi_view_count(&shape) > 0)
        shape.size[inferred] = convi_view_count(&x) / convi_view_count(&shape);
    if (!convi_view_fits(&shape) || convi_view_count(&shape) != convi_view_count(&x))
        return convi_reject(b, "cannot reshape %s to %s", convi_view_format(&x).text,
                            convi_view_format(&asked).text);
    return convi_reshaped(b, x, shape);
}

convi_view convi_op_flatten(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const int64_t given = convi_int(b, "axis", 1);
    const int cut = given == x.rank ? x.rank : convi_axis_of(b, given, x.rank);
    convi_view shape = {.rank = 2, .size = {1, 1}};
    for (int axis = 0; axis < x.rank; axis++)
        shape.size[axis >= cut] *= x.size[axis];
    return convi_reshaped(b, x, shape);
}

convi_view convi_op_transpose(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const convi_numbers perm = convi_ints(b, "perm", 0);
    convi_axes order;
    if (convi_axes_of(b, perm, x.rank, x.rank, &order) != x.rank)
        return convi_reject(b, "its perm has %td axes, but the input is %s", perm.count,
                            convi_view_format(&x).text);
    for (int axis = 0; axis < x.rank && !perm.is_given; axis++)
        order.at[axis] = x.rank - 1 - axis;
    return convi_view_permute(x, order);
}

convi_view convi_op_squeeze(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    const convi_numbers given = convi_ints(b, "axes", 1);
    const unsigned axes = convi_axis_bits(b, given, x.rank);
    for (int axis = x.rank; axis-- > 0;) {
        if ((axes >> axis & 1) && x.size[axis] != 1)
            return convi_reject(b, "axis %d has size %td instead of 1", axis, x.size[axis]);
        if (given.count > 0 ? axes >> axis & 1 : x.size[axis] == 1)
            x = convi_view_remove(x, axis);
    }
    return x;
}

convi_view convi_op_unsqueeze(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    const convi_numbers given = convi_ints(b, "axes", 1);
    if (!given.is_given)
        return convi_reject(b, "its axes are missing");
    if (!expect_rank(b, x.rank + given.count))
        return x;
    const unsigned axes = convi_axis_bits(b, given, x.rank + (int)given.count);
    for (int axis = 0; axis < CONV_MAX_RANK; axis++)
        if (axes >> axis & 1)
            x = convi_view_insert(x, axis, 1);
    return x;
}

convi_view convi_op_depth_to_space(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const int64_t given = convi_int(b, "blocksize", 0);
    if (x.rank != 4 || given < 1 || given > x.size[1] || x.size[1] % given != 0 ||
        x.size[1] / given % given != 0)
        return convi_reject(b, "cannot make blocks of size %" PRId64 " of the channels of %s",
                            given, convi_view_format(&x).text);
    const ptrdiff_t side = (ptrdiff_t)given, n = x.size[0], c = x.size[1] / side / side;
    const ptrdiff_t h = x.size[2], w = x.size[3];
    const bool crd = convi_attribute_equals(b, "mode", "CRD");
    const convi_view split = {.rank = 6, .size = {n, crd ? c : side, side, crd ? side : c, h, w}};
    const convi_axes order =
        crd ? (convi_axes){{0, 1, 4, 2, 5, 3}} : (convi_axes){{0, 3, 4, 1, 5, 2}};
    return convi_reshaped(b, convi_view_permute(convi_reshaped(b, x, split), order),
                          (convi_view){.rank = 4, .size = {n, c, h * side, w * side}});
}

static convi_view slice_axis(convi_view x, int axis, ptrdiff_t start, ptrdiff_t end, ptrdiff_t step)
{
    const ptrdiff_t size = x.size[axis], back = step < 0;
    start = clamp_index(start, size, 0, size - back);
    end = clamp_index(end, size, -back, size - back);
    const ptrdiff_t span = size > 0 ? convi_max(back ? start - end : end - start, 0) : 0;
    x = convi_view_slice(x, axis, start, convi_div_up(span, convi_abs(step)));
    x.stride[axis] *= x.size[axis] > 1 ? step : 0;
    return x;
}

convi_view convi_op_slice(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    const convi_numbers starts = convi_ints(b, "starts", 1), ends = convi_ints(b, "ends", 2);
    const convi_numbers steps = convi_ints(b, "steps", 4);
    convi_axes axes;
    const int count = convi_axes_of(b, convi_ints(b, "axes", 3), x.rank,
                                    (int)convi_min(starts.count, x.rank), &axes);
    if (!starts.is_given || starts.count != count || ends.count != count ||
        (steps.is_given && steps.count != count))
        return convi_reject(b, "it needs a start, an end and any step for each of %d axes", count);
    for (int i = 0; i < count; i++) {
        if (steps.is_given && steps.ints[i] == 0)
            return convi_reject(b, "its step along axis %d is 0", axes.at[i]);
        x = slice_axis(x, axes.at[i], starts.ints[i], ends.ints[i],
                       steps.is_given ? steps.ints[i] : 1);
    }
    return x;
}

convi_view convi_op_split(convi_builder *b)
{
    const convi_view x = convi_input(b, 0);
    const convi_numbers sizes = convi_ints(b, "split", 1);
    const int axis = convi_axis_of(b, convi_int(b, "axis", 0), x.rank);
    const int64_t parts =
        sizes.is_given ? sizes.count : convi_int(b, "num_outputs", b->node->output_count);
    if (convi_failed(b) || parts < b->node->output_count || parts > CONVI_MAX_ELEMENTS)
        return convi_reject(b, "it has %td outputs for %" PRId64 " parts", b->node->output_count,
                            parts);
    const ptrdiff_t whole = x.size[axis], even = convi_div_up(whole, (ptrdiff_t)parts);
    convi_view first = x;
    ptrdiff_t at = 0;
    for (ptrdiff_t i = 0; i < (sizes.is_given ? sizes.count : b->node->output_count); i++) {
        const ptrdiff_t size = sizes.is_given ? sizes.ints[i] : convi_min(even, whole - at);
        if (size < 0 || size > whole - at || (i + 1 == parts && at + size != whole))
            return convi_reject(b, "its parts do not add up to %td", whole);
        const convi_view part = convi_view_slice(x, axis, at, size);
        if (i == 0)
            first = part;
        else if (i < b->node->output_count && b->node->outputs[i])
            b->values[b->node->outputs[i]->index] = part;
        at += size;
    }
    return first;
}

convi_view convi_op_expand(convi_builder *b)
{
    convi_view views[] = {convi_input(b, 0), shape_from(b, convi_ints(b, "shape", 1))};
    if (!convi_expect_fit(b, &views[1]) || !convi_broadcast(b, views, 2))
        return convi_no_value();
    return views[0];
}
