/* Operators that copy: Concat, Gather and Pad. */
#include "base/arith.h"
#include "base/border.h"
#include "net/ops/operators.h"

/* The output takes the layout of the largest part that is not a constant. */
static convi_view concatenate(convi_builder *b, const convi_view *parts, ptrdiff_t count, int axis)
{
    const convi_view *layout = parts;
    convi_view shape = *parts;
    bool is_constant = true;
    shape.size[axis] = 0;
    for (const convi_view *part = parts; part < parts + count; part++) {
        convi_view expected = *parts;
        expected.size[axis] = part->size[axis];
        if (!convi_view_same_shape(part, &expected))
            return convi_reject(b, "cannot join %s and %s along axis %d",
                                convi_view_format(parts).text, convi_view_format(part).text, axis);
        shape.size[axis] = convi_min(shape.size[axis] + part->size[axis], CONVI_MAX_EXTENT);
        is_constant &= convi_is_constant(part);
        if (!convi_is_constant(part) &&
            (convi_is_constant(layout) || part->size[axis] > layout->size[axis]))
            layout = part;
    }
    if (count == 1)
        return *parts;
    const conv_type type = layout->buffer->type == CONV_I64 ? CONV_I64 : CONV_F32;
    const convi_view out = convi_new_value(b, shape, layout, type, is_constant);
    for (ptrdiff_t i = 0, at = 0; i < count && !convi_failed(b); at += parts[i++].size[axis])
        convi_copy_into(b, parts[i], convi_view_slice(out, axis, at, parts[i].size[axis]));
    return out;
}

convi_view convi_op_concat(convi_builder *b)
{
    const int axis = convi_axis_of(b, convi_int(b, "axis", 0), convi_input(b, 0).rank);
    convi_view *parts = convi_builder_allocate(b, b->node->input_count, sizeof *parts);
    if (!parts)
        return convi_no_value();
    for (ptrdiff_t i = 0; i < b->node->input_count; i++)
        parts[i] = convi_input(b, i);
    return concatenate(b, parts, b->node->input_count, axis);
}

/* Allocates the table for `count` outputs from an axis of `size`. Returns NULL on failure. */
static int32_t *new_table(convi_builder *b, ptrdiff_t size, ptrdiff_t count)
{
    if (count < 0 || count > INT32_MAX / 16 || size > INT32_MAX / 16 || (size == 0 && count > 0))
        convi_reject(b, "cannot make an axis of size %td from one of size %td", count, size);
    return convi_builder_allocate(b, count, sizeof(int32_t));
}

convi_view convi_op_gather(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    const convi_view given = convi_input(b, 1);
    const int axis = convi_axis_of(b, convi_int(b, "axis", 0), x.rank);
    const convi_numbers indices = convi_ints(b, "indices", 1);
    const ptrdiff_t size = x.size[axis];
    if (x.rank - 1 + given.rank > CONV_MAX_RANK)
        return convi_reject(b, "its result has more than %d axes", CONV_MAX_RANK);
    int32_t *table = new_table(b, size, indices.count);
    if (!table)
        return x;
    for (ptrdiff_t i = 0; i < indices.count; i++) {
        const ptrdiff_t index = indices.ints[i];
        if (index < -size || index >= size)
            return convi_reject(b, "index %td lies outside an axis of size %td", index, size);
        table[i] = (int32_t)(index < 0 ? index + size : index);
    }
    convi_view shape = convi_view_remove(x, axis);
    for (int i = 0; i < given.rank; i++)
        shape = convi_view_insert(shape, axis + i, given.size[i]);
    x = indices.count == 1 ? convi_view_slice(x, axis, *table, 1)
                           : convi_resampled(b, x, axis, table, indices.count);
    return convi_expect_fit(b, &shape) ? convi_reshaped(b, x, shape) : x;
}

convi_view convi_padded(convi_builder *b, convi_view x, int axis, ptrdiff_t before, ptrdiff_t after,
                        convi_view fill)
{
    if (before + after == 0)
        return x;
    convi_view parts[3] = {{fill.buffer, fill.offset, x.rank}, x};
    for (int i = 0; i < x.rank; i++)
        parts[0].size[i] = i == axis ? before : x.size[i];
    parts[2] = convi_view_slice(parts[0], axis, 0, after);
    return concatenate(b, parts, 3, axis);
}

/* Pads one axis, or crops it for negative counts. `fill` is the scalar of a constant border. */
static convi_view pad_axis(convi_builder *b, convi_view x, int axis, ptrdiff_t before,
                           ptrdiff_t after, convi_view fill)
{
    const conv_border border = convi_attribute_equals(b, "mode", "edge") ? CONV_BORDER_REPLICATE
                               : convi_attribute_equals(b, "mode", "reflect")
                                   ? CONV_BORDER_REFLECT101
                               : convi_attribute_equals(b, "mode", "wrap") ? CONV_BORDER_WRAP
                                                                           : CONV_BORDER_CONSTANT;
    const ptrdiff_t size = x.size[axis] + convi_min(before, 0) + convi_min(after, 0);
    if (size < 0)
        return convi_reject(b, "it cuts more than the %td elements of axis %d", x.size[axis], axis);
    x = convi_view_slice(x, axis, convi_max(-before, 0), size);
    before = convi_max(before, 0);
    after = convi_max(after, 0);
    if (before + after == 0 || border == CONV_BORDER_CONSTANT)
        return convi_padded(b, x, axis, before, after, fill);
    int32_t *table = new_table(b, size, before + size + after);
    for (ptrdiff_t i = 0; table && i < before + size + after; i++)
        table[i] = (int32_t)convi_border_index(border, i - before, size);
    return convi_resampled(b, x, axis, table, before + size + after);
}

static convi_view read_fill(convi_builder *b, const convi_view *x)
{
    if (!convi_has_input(b, 2) && x->buffer->type == CONV_I64)
        return convi_new_value(b, (convi_view){0}, NULL, CONV_I64, true);
    const convi_view fill = convi_has_input(b, 2) ? convi_input(b, 2) : (convi_view){0};
    const bool is_double = fill.buffer && fill.buffer->doubles && convi_view_count(&fill) == 1;
    if (x->buffer->type != CONV_I64 && !is_double)
        return convi_constant_scalar(b, (float)convi_scalar(b, "value", 2, 0));
    return convi_view_count(&fill) == 1 ? fill : convi_reject(b, "it needs one value to pad with");
}

convi_view convi_op_pad(convi_builder *b)
{
    const convi_view x = convi_input(b, 0), fill = read_fill(b, &x);
    const convi_numbers pads = convi_ints(b, "pads", 1);
    convi_axes axes;
    const int count = convi_axes_of(b, convi_ints(b, "axes", 3), x.rank, x.rank, &axes);
    if (pads.count != 2 * count)
        return convi_reject(b, "it has %td pads for %d axes", pads.count, count);

    ptrdiff_t before[CONV_MAX_RANK] = {0}, after[CONV_MAX_RANK] = {0};
    convi_view out = x;
    bool is_border = x.rank == 4 && (convi_attribute_equals(b, "mode", "constant") ||
                                     !convi_node_attribute(b->node, "mode"));
    for (int i = 0; i < count && !convi_failed(b); i++) {
        const int axis = axes.at[i];
        before[axis] = pads.ints[i];
        after[axis] = pads.ints[count + i];
        is_border &=
            before[axis] >= 0 && after[axis] >= 0 && (axis >= 2 || before[axis] + after[axis] == 0);
        out = pad_axis(b, out, axis, before[axis], after[axis], fill);
    }
    if (!convi_failed(b) && is_border && out.buffer != x.buffer && convi_number_at(&fill, 0) == 0) {
        convi_zero_padding *padded = convi_builder_allocate(b, 1, sizeof *padded);
        if (padded)
            *padded = (convi_zero_padding){out, x, before[2], before[3], after[2], after[3]};
        out.buffer->padded = padded;
    }
    return out;
}
