/* Operators that copy or resample: Concat, Gather, Pad and Resize. */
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
static convi_blend *new_blends(convi_builder *b, ptrdiff_t size, ptrdiff_t count)
{
    if (count < 0 || count > INT32_MAX / 16 || size > INT32_MAX / 16 || (size == 0 && count > 0))
        convi_reject(b, "cannot make an axis of size %td from one of size %td", count, size);
    return convi_builder_allocate(b, count, sizeof(convi_blend));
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
    convi_blend *blends = new_blends(b, size, indices.count);
    if (!blends)
        return x;
    for (ptrdiff_t i = 0; i < indices.count; i++) {
        const ptrdiff_t index = indices.ints[i];
        if (index < -size || index >= size)
            return convi_reject(b, "index %td lies outside an axis of size %td", index, size);
        blends[i].index = (int32_t)(index < 0 ? index + size : index);
    }
    convi_view shape = convi_view_remove(x, axis);
    for (int i = 0; i < given.rank; i++)
        shape = convi_view_insert(shape, axis + i, given.size[i]);
    x = indices.count == 1 ? convi_view_slice(x, axis, blends->index, 1)
                           : convi_resampled(b, x, axis, blends, indices.count);
    return convi_expect_fit(b, &shape) ? convi_reshaped(b, x, shape) : x;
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
    if (before + after == 0)
        return x;

    if (border == CONV_BORDER_CONSTANT) {
        convi_view parts[3] = {{fill.buffer, fill.offset, x.rank}, x};
        for (int i = 0; i < x.rank; i++)
            parts[0].size[i] = i == axis ? before : x.size[i];
        parts[2] = convi_view_slice(parts[0], axis, 0, after);
        return concatenate(b, parts, 3, axis);
    }
    convi_blend *blends = new_blends(b, size, before + size + after);
    for (ptrdiff_t i = 0; blends && i < before + size + after; i++)
        blends[i].index = (int32_t)convi_border_index(border, i - before, size);
    return convi_resampled(b, x, axis, blends, before + size + after);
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

/* One axis of a resize. `exact` is the output's size before it is rounded down. */
typedef struct scaling {
    ptrdiff_t size, count;
    double scale, exact;
    bool has_scale; /* False if the output's size was given instead. */
} scaling;

static bool is_linear(const convi_builder *b)
{
    return convi_attribute_equals(b, "mode", "linear") ||
           convi_attribute_equals(b, "mode", "bilinear");
}

static bool is_old_resize(const convi_builder *b)
{
    return b->node->schema->variant || b->node->opset < 11;
}

/*
 * Returns i / scale. A single division keeps whole and half positions exact. A scale such as 1 / 3
 * is itself inexact, so for nearest sampling the result is rounded to f32, as in other runtimes,
 * unless it is too large for that.
 */
static double unscaled(const convi_builder *b, const scaling *s, double i)
{
    const double at = i * (double)s->size / s->exact;
    return s->has_scale && !is_linear(b) && fabs(at) < 0x1p20 ? (float)at : at;
}

/* Returns the coordinate of output `i` in the input. */
static double source_of(const convi_builder *b, const scaling *s, double i)
{
    static const char MODE[] = "coordinate_transformation_mode";
    const double size = (double)s->size, middle = unscaled(b, s, i + 0.5), centred = middle - 0.5;
    if (s->scale == 1) /* Otherwise tf_half_pixel_for_nn would shift the batch and channels. */
        return i;
    if (is_old_resize(b) || convi_attribute_equals(b, MODE, "asymmetric"))
        return unscaled(b, s, i);
    if (convi_attribute_equals(b, MODE, "align_corners"))
        return s->count > 1 ? i * (size - 1) / (double)(s->count - 1) : 0;
    if (convi_attribute_equals(b, MODE, "pytorch_half_pixel"))
        return s->count > 1 ? centred : 0;
    if (convi_attribute_equals(b, MODE, "half_pixel_symmetric")) /* From the centre, to be exact. */
        return unscaled(b, s, i + 0.5 - (double)s->count / 2) + size / 2 - 0.5;
    return convi_attribute_equals(b, MODE, "tf_half_pixel_for_nn") ? middle : centred;
}

static convi_blend blend_at(const convi_builder *b, const scaling *s, ptrdiff_t i)
{
    const double at = fmin(fmax(source_of(b, s, (double)i), 0), (double)(s->size - 1));
    if (is_linear(b)) /* A weight that rounded to 1 would multiply an infinite sample by 0. */
        return (convi_blend){(int32_t)at, fminf((float)(at - floor(at)), 1 - 0x1p-24f)};
    if (is_old_resize(b))
        return (convi_blend){(int32_t)(s->scale < 1 ? ceil(at) : at)};
    if (convi_attribute_equals(b, "nearest_mode", "floor"))
        return (convi_blend){(int32_t)at};
    if (convi_attribute_equals(b, "nearest_mode", "ceil"))
        return (convi_blend){(int32_t)ceil(at)};
    return (convi_blend){(int32_t)(convi_attribute_equals(b, "nearest_mode", "round_prefer_ceil")
                                       ? floor(at + 0.5)
                                       : ceil(at - 0.5))};
}

/* Fills a scaling for each axis. */
static bool read_scalings(convi_builder *b, const convi_view *x, scaling *scalings)
{
    /* The scales of Upsample before opset 7. */
    double image_scales[] = {1, 1, convi_float(b, "height_scale", 0),
                             convi_float(b, "width_scale", 0)};
    const convi_numbers scales = image_scales[2] != 0 || image_scales[3] != 0
                                     ? (convi_numbers){true, 4, .reals = image_scales}
                                     : convi_reals(b, "scales", is_old_resize(b) ? 1 : 2);
    const convi_numbers sizes = convi_ints(b, "sizes", 3);
    convi_axes axes;
    const int count = convi_axes_of(b, convi_ints(b, "axes", 0), x->rank, x->rank, &axes);
    if (scales.count + sizes.count != count || (scales.count > 0 && sizes.count > 0))
        convi_reject(b, "it has %td scales and %td sizes for %d axes", scales.count, sizes.count,
                     count);
    for (int axis = 0; axis < x->rank; axis++)
        scalings[axis] = (scaling){x->size[axis], x->size[axis], 1, (double)x->size[axis]};
    for (int i = 0; i < count && !convi_failed(b); i++) {
        scaling *s = &scalings[axes.at[i]];
        s->has_scale = scales.count > 0;
        s->exact = sizes.count > 0 ? (double)sizes.ints[i] : s->exact * scales.reals[i];
        s->scale = sizes.count > 0 ? s->exact / (double)s->size : scales.reals[i];
        if (!(s->scale > 0 && s->exact < INT32_MAX))
            convi_reject(b, "cannot scale axis %d, of size %td, by %g", axes.at[i], s->size,
                         s->scale);
        else /* Other runtimes multiply in f32, where 10 times 0.7f is 7. */
            s->count = sizes.count > 0 ? sizes.ints[i] : (ptrdiff_t)(double)(float)s->exact;
    }
    return !convi_failed(b);
}

/*
 * Resamples axis by axis. Nearest upsampling by an integer factor needs no table: it becomes a
 * broadcast axis, and one copy serves all such axes.
 */
convi_view convi_op_resize(convi_builder *b)
{
    convi_view x = convi_as_f32(b, convi_input(b, 0)), shape = x;
    scaling scalings[CONV_MAX_RANK];
    ptrdiff_t repeats[CONV_MAX_RANK] = {0};
    if (!read_scalings(b, &x, scalings))
        return x;
    for (int axis = shape.rank, rank = shape.rank; axis-- > 0;) {
        const scaling *s = &scalings[axis];
        convi_charge(b, 64 * (double)s->count); /* blend_at() costs as much as 64 bytes. */
        convi_blend *blends = new_blends(b, s->size, s->count);
        if (!blends)
            return x;
        bool only_repeats = s->count > 0 && s->count % s->size == 0 && rank < CONV_MAX_RANK;
        for (ptrdiff_t i = 0; i < s->count; i++) {
            blends[i] = blend_at(b, s, i);
            only_repeats = only_repeats && blends[i].weight == 0 &&
                           blends[i].index == i / (s->count / s->size);
        }
        shape.size[axis] = s->count;
        if (only_repeats)
            rank += (repeats[axis] = s->count / s->size) > 1;
        else
            x = convi_resampled(b, x, axis, blends, s->count);
    }
    if (!convi_expect_fit(b, &shape))
        return x;
    for (int axis = shape.rank; axis-- > 0;)
        if (repeats[axis] > 1)
            x = convi_view_insert(x, axis + 1, repeats[axis]);
    x = convi_reshaped(b, x, shape);
    /* ONNX leaves open how integers round. ONNX Runtime truncates. */
    const bool truncates = is_linear(b) && convi_is_narrow_integer(b->node->element);
    return truncates ? convi_wrapped(b, x, b->node->element) : x;
}
