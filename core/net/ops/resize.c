/* The operators Resize and Upsample: gathers for nearest sampling, and otherwise resize layers. */
#include "base/arith.h"
#include "base/input_limits.h"
#include "net/ops/operators.h"
#include "plan/problem.h"

static const char MODE[] = "coordinate_transformation_mode";

/* One axis of a resize. `exact` is the output's size before it is rounded. */
typedef struct scaling {
    ptrdiff_t size, count;
    double scale, exact;
    /* Output i lies at (i + shift) * numerator / denominator + offset in the input. */
    double shift, numerator, denominator, offset;
    bool has_scale;          /* False if the output's size was given instead. */
    bool divides_by_scale;   /* The denominator is only as exact as that f32 is. */
    ptrdiff_t before, after; /* Further outputs, which a crop places outside the input. */
} scaling;

static bool is_cubic(const convi_builder *b)
{
    return convi_attribute_equals(b, "mode", "cubic");
}

static bool interpolates(const convi_builder *b)
{
    return convi_attribute_equals(b, "mode", "linear") ||
           convi_attribute_equals(b, "mode", "bilinear") || is_cubic(b);
}

static bool is_old_resize(const convi_builder *b)
{
    return b->node->schema->variant || b->node->opset < 11;
}

static void set_positions(scaling *s, double shift, double numerator, double denominator,
                          double offset)
{
    s->shift = shift;
    s->numerator = numerator;
    s->denominator = denominator;
    s->offset = offset;
}

/*
 * A single division keeps whole and half positions exact. A scale such as 1 / 3 is itself inexact,
 * so the quotient is rounded to f32, as in other runtimes, unless it is too large for that.
 */
static double position_of(const scaling *s, ptrdiff_t i)
{
    const double at = ((double)i + s->shift) * s->numerator / s->denominator;
    return (s->divides_by_scale && fabs(at) < 0x1p20 ? (float)at : at) + s->offset;
}

static void place_outputs(const convi_builder *b, scaling *s)
{
    const double size = (double)s->size, count = (double)s->count;
    const bool aligns = convi_attribute_equals(b, MODE, "align_corners");
    if (s->scale == 1) /* Otherwise tf_half_pixel_for_nn would shift the batch and channels. */
        return;
    s->divides_by_scale = s->has_scale && !aligns;
    if (s->count == 1 && (aligns || convi_attribute_equals(b, MODE, "pytorch_half_pixel")))
        set_positions(s, 0, 1, 1, 0);
    else if (aligns)
        set_positions(s, 0, size - 1, count - 1, 0);
    else if (is_old_resize(b) || convi_attribute_equals(b, MODE, "asymmetric"))
        set_positions(s, 0, size, s->exact, 0);
    else if (convi_attribute_equals(b, MODE, "half_pixel_symmetric")) /* From the centre. */
        set_positions(s, 0.5 - count / 2, size, s->exact, size / 2 - 0.5);
    else
        set_positions(s, 0.5, size, s->exact,
                      convi_attribute_equals(b, MODE, "tf_half_pixel_for_nn") ? 0 : -0.5);
}

static bool lies_inside(const scaling *s, ptrdiff_t i)
{
    return position_of(s, i) >= 0 && position_of(s, i) <= (double)(s->size - 1);
}

/* For tf_crop_and_resize, whose ends are fractions of the axis. It keeps the outputs inside. */
static void crop_outputs(scaling *s, double begin, double end)
{
    const double last = (double)(s->size - 1);
    if (s->count == 1)
        set_positions(s, 0, 1, 1, (begin + end) / 2 * last);
    else
        set_positions(s, 0, (end - begin) * last, (double)(s->count - 1), begin * last);
    while (s->before < s->count && !lies_inside(s, s->before))
        s->before++;
    while (s->before + s->after < s->count && !lies_inside(s, s->count - 1 - s->after))
        s->after++;
    s->shift = (double)s->before;
    s->count -= s->before + s->after;
    if (s->count == 1)
        set_positions(s, 0, 1, 1, position_of(s, 0));
}

/* Gives all the listed axes the smallest or the largest of their scales. */
static void keep_aspect_ratio(scaling *scalings, const convi_axes *axes, int count, bool is_largest)
{
    scaling model = scalings[axes->at[0]];
    for (int i = 1; i < count; i++)
        if ((scalings[axes->at[i]].scale > model.scale) == is_largest)
            model = scalings[axes->at[i]];
    for (int i = 0; i < count; i++) {
        scaling *s = &scalings[axes->at[i]];
        s->scale = model.scale;
        s->exact = (double)s->size * model.exact / (double)model.size;
    }
}

/* Sets the scale of each axis, and returns how many axes are listed. */
static int read_scales(convi_builder *b, const convi_view *x, scaling *scalings, convi_axes *axes)
{
    /* The scales of Upsample before opset 7. */
    double image_scales[] = {1, 1, convi_float(b, "height_scale", 0),
                             convi_float(b, "width_scale", 0)};
    const convi_numbers scales = image_scales[2] != 0 || image_scales[3] != 0
                                     ? (convi_numbers){true, 4, .reals = image_scales}
                                     : convi_reals(b, "scales", is_old_resize(b) ? 1 : 2);
    const convi_numbers sizes = convi_ints(b, "sizes", 3);
    const int count = convi_axes_of(b, convi_ints(b, "axes", 0), x->rank, x->rank, axes);
    if (scales.count + sizes.count != count || (scales.count > 0 && sizes.count > 0))
        convi_reject(b, "it has %td scales and %td sizes for %d axes", scales.count, sizes.count,
                     count);
    for (int axis = 0; axis < x->rank; axis++)
        scalings[axis] = (scaling){.size = x->size[axis],
                                   .count = x->size[axis],
                                   .scale = 1,
                                   .exact = (double)x->size[axis],
                                   .numerator = 1,
                                   .denominator = 1};
    for (int i = 0; i < count && !convi_failed(b); i++) {
        scaling *s = &scalings[axes->at[i]];
        s->has_scale = scales.count > 0;
        s->exact = sizes.count > 0 ? (double)sizes.ints[i] : s->exact * scales.reals[i];
        s->scale = sizes.count > 0 ? s->exact / (double)s->size : scales.reals[i];
    }
    const bool is_largest = convi_attribute_equals(b, "keep_aspect_ratio_policy", "not_smaller");
    if (!convi_failed(b) && sizes.count > 0 &&
        (is_largest || convi_attribute_equals(b, "keep_aspect_ratio_policy", "not_larger")))
        keep_aspect_ratio(scalings, axes, count, is_largest);
    return count;
}

/* Fills a scaling for each axis. */
static bool read_scalings(convi_builder *b, const convi_view *x, scaling *scalings)
{
    convi_axes axes;
    const int count = read_scales(b, x, scalings, &axes);
    const bool crops = convi_attribute_equals(b, MODE, "tf_crop_and_resize");
    const convi_numbers roi = crops ? convi_reals(b, "roi", 1) : (convi_numbers){0};
    if (crops && roi.count != 2 * count)
        convi_reject(b, "its roi has %td numbers for %d axes", roi.count, count);
    for (int i = 0; i < count && !convi_failed(b); i++) {
        scaling *s = &scalings[axes.at[i]];
        if (!(s->scale > 0 && s->exact < CONVI_MAX_RESIZED && s->size <= CONVI_MAX_RESIZED) ||
            (s->size == 0 && s->exact > 0)) {
            convi_reject(b, "cannot scale axis %d, of size %td, by %g", axes.at[i], s->size,
                         s->scale);
            break;
        }
        /* Other runtimes multiply in f32, where 10 times 0.7f is 7. */
        s->count = (ptrdiff_t)(s->has_scale ? (float)s->exact : s->exact + 0.5);
        if (!convi_charge(b, 64 * (double)s->count)) /* For its table. */
            break;
        if (crops)
            crop_outputs(s, roi.reals[i], roi.reals[count + i]);
        else
            place_outputs(b, s);
    }
    return !convi_failed(b);
}

static bool is_unchanged(const scaling *s)
{
    return s->count == s->size && s->numerator == s->denominator && s->shift + s->offset == 0;
}

static int32_t nearest_index(const convi_builder *b, const scaling *s, ptrdiff_t i)
{
    const double at = fmin(fmax(position_of(s, i), 0), (double)(s->size - 1));
    if (is_old_resize(b))
        return (int32_t)(s->scale < 1 ? ceil(at) : at);
    if (convi_attribute_equals(b, "nearest_mode", "floor"))
        return (int32_t)at;
    if (convi_attribute_equals(b, "nearest_mode", "ceil"))
        return (int32_t)ceil(at);
    return (int32_t)(convi_attribute_equals(b, "nearest_mode", "round_prefer_ceil")
                         ? floor(at + 0.5)
                         : ceil(at - 0.5));
}

/*
 * Gathers axis by axis. Upsampling by an integer factor needs no table: it becomes a broadcast
 * axis, and one copy serves all such axes.
 */
static convi_view sample_nearest(convi_builder *b, convi_view x, const scaling *scalings,
                                 convi_view shape)
{
    ptrdiff_t repeats[CONV_MAX_RANK] = {0};
    for (int axis = shape.rank, rank = shape.rank; axis-- > 0;) {
        const scaling *s = &scalings[axis];
        if (is_unchanged(s))
            continue;
        int32_t *indices = convi_builder_allocate(b, s->count, sizeof *indices);
        if (!indices)
            return x;
        bool only_repeats = s->count % s->size == 0 && rank < CONV_MAX_RANK;
        for (ptrdiff_t i = 0; i < s->count; i++) {
            indices[i] = nearest_index(b, s, i);
            only_repeats = only_repeats && indices[i] == i / (s->count / s->size);
        }
        if (only_repeats)
            rank += (repeats[axis] = s->count / s->size) > 1;
        else
            x = convi_resampled(b, x, axis, indices, s->count);
    }
    for (int axis = shape.rank; axis-- > 0 && !convi_failed(b);)
        if (repeats[axis] > 1)
            x = convi_view_insert(x, axis + 1, repeats[axis]);
    return convi_reshaped(b, x, shape);
}

/* Describes an axis of `x` to the layer. One that a crop reverses is reversed in the view. */
static convi_resize_axis layer_axis(const convi_builder *b, const scaling *s, convi_view *x,
                                    int axis)
{
    const double unit = 2 * s->denominator;
    convi_resize_axis a = {.size = s->size,
                           .count = s->count,
                           .unit = unit,
                           .start = 2 * s->shift * s->numerator + s->offset * unit,
                           .stride = 2 * s->numerator,
                           .width = unit,
                           .method = is_cubic(b) ? CONV_RESIZE_CUBIC : CONV_RESIZE_LINEAR,
                           .edge = convi_int(b, "exclude_outside", 0) ? CONV_EDGE_EXCLUDE
                                                                      : CONV_EDGE_REPLICATE,
                           .cubic_a = convi_float(b, "cubic_coeff_a", -0.75f)};
    if (convi_int(b, "antialias", 0) && s->scale < 1)
        a.width = unit * (double)s->size / s->exact;
    if (a.stride < 0) {
        x->offset += (s->size - 1) * x->stride[axis];
        x->stride[axis] = -x->stride[axis];
        a.start = (double)(s->size - 1) * unit - a.start;
        a.stride = -a.stride;
    }
    return a;
}

/* Resizes two axes, `y` before `x`, as the height and width of a layer. */
static convi_view resize_axes(convi_builder *b, convi_view value, convi_resize resize, int y, int x)
{
    const int rank = value.rank;
    convi_axes order;
    for (int axis = 0, next = 0; axis < rank; axis++)
        order.at[axis == y ? rank - 2 : axis == x ? rank - 1 : next++] = axis;
    convi_view whole = convi_view_permute(value, order);
    convi_view shape = {
        .rank = 4, .size = {1, rank > 2 ? whole.size[rank - 3] : 1, resize.y.size, resize.x.size}};
    for (int axis = 0; axis < rank - 3; axis++)
        shape.size[0] *= whole.size[axis];
    convi_view in = convi_reshaped(b, whole, shape);
    whole.size[rank - 2] = shape.size[2] = resize.y.count;
    whole.size[rank - 1] = shape.size[3] = resize.x.count;
    /* The tables have up to four doubles for each input, and folding reads each that often. */
    const bool folds = convi_is_constant(&value);
    convi_charge(b, 32 * (double)(resize.y.size + resize.x.size) +
                        (folds ? 8 * (double)convi_view_count(&in) : 0));
    if (convi_failed(b))
        return convi_no_value();
    convi_view out = convi_new_value(b, shape, &in, CONV_F32, folds);
    convi_step step = convi_step_of(CONVI_STEP_LAYER, &in, 1, &out);
    step.layer.problem = convi_resize_problem(shape.size[0], shape.size[1], &resize);
    out = convi_reshaped(b, convi_emit(b, step), whole);
    return convi_failed(b) ? out : convi_view_unpermute(out, order);
}

/* Takes the axes two at a time. A single one is paired with a neighbour that stays as it is. */
static convi_view interpolate(convi_builder *b, convi_view x, const scaling *scalings)
{
    static const conv_resize_desc COPY = {.method = CONV_RESIZE_NEAREST};
    const int rank = x.rank;
    convi_resize_axis axes[CONV_MAX_RANK];
    int changed[CONV_MAX_RANK], count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!is_unchanged(&scalings[axis])) {
            axes[count] = layer_axis(b, &scalings[axis], &x, axis);
            changed[count++] = axis;
        }
    for (; count >= 2 && !convi_failed(b); count -= 2)
        x = resize_axes(b, x, (convi_resize){axes[count - 2], axes[count - 1]}, changed[count - 2],
                        changed[count - 1]);
    if (count == 0 || convi_failed(b))
        return x;
    if (rank == 1)
        x = convi_view_insert(x, 0, 1);
    const int axis = changed[0] + (rank == 1), other = axis == x.rank - 1 ? axis - 1 : x.rank - 1;
    const ptrdiff_t size = x.size[other];
    if (size > CONVI_MAX_RESIZED)
        return convi_reject(b, "cannot resize beside an axis of size %td", size);
    const convi_resize_axis kept = convi_resize_axis_of(&COPY, size, size, 0, (double)size);
    x = other < axis ? resize_axes(b, x, (convi_resize){kept, axes[0]}, other, axis)
                     : resize_axes(b, x, (convi_resize){axes[0], kept}, axis, other);
    return rank == 1 && !convi_failed(b) ? convi_view_remove(x, 0) : x;
}

/* ONNX leaves open how integers round. ONNX Runtime truncates if linear without antialiasing. */
static convi_view as_integers(convi_builder *b, convi_view x)
{
    const conv_element element = b->node->element;
    if (!is_cubic(b) && !convi_int(b, "antialias", 0)) {
        /* A sum that is whole but for its rounding errors must not fall to the next integer. */
        x = convi_binary(b, CONVI_MUL, x, convi_constant_scalar(b, 1 + 0x3p-23f));
        return convi_wrapped(b, x, element);
    }
    const bool is_byte = convi_wrap_integer(256, element) == 0;
    const float range = is_byte ? 0x1p8f : 0x1p16f;
    const float min = convi_wrap_integer(-1, element) < 0 ? -range / 2 : 0;
    x = convi_unary(b, CONVI_FLOOR, convi_binary(b, CONVI_ADD, x, convi_constant_scalar(b, 0.5f)));
    return convi_activated(b, x, (convi_activation){min, min + range - 1});
}

convi_view convi_op_resize(convi_builder *b)
{
    convi_view x = convi_input(b, 0), shape = x;
    scaling scalings[CONV_MAX_RANK];
    /* A layer converts narrow integers as it reads them. */
    if (!interpolates(b) || convi_failed(b) || x.buffer->type == CONV_I64)
        x = convi_as_f32(b, x);
    if (!read_scalings(b, &x, scalings))
        return x;
    if (!isfinite(convi_float(b, "cubic_coeff_a", 0)))
        return convi_reject(b, "its cubic_coeff_a is %g", convi_float(b, "cubic_coeff_a", 0));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = scalings[axis].count;
    if (!convi_expect_fit(b, &shape))
        return x;
    if (convi_view_count(&shape) == 0)
        x = convi_new_value(b, shape, &x, CONV_F32, convi_is_constant(&x));
    else
        x = interpolates(b) ? interpolate(b, x, scalings) : sample_nearest(b, x, scalings, shape);
    x = convi_as_f32(b, x);
    if (interpolates(b) && convi_is_narrow_integer(b->node->element))
        x = as_integers(b, x);
    const convi_view fill = convi_constant_scalar(b, convi_float(b, "extrapolation_value", 0));
    for (int axis = 0; axis < shape.rank && !convi_failed(b); axis++)
        x = convi_padded(b, x, axis, scalings[axis].before, scalings[axis].after, fill);
    return x;
}
