/* Operators that are lowered to convolutions and poolings, matrix products among them. */
#include "base/arith.h"
#include "net/ops/operators.h"
#include "plan/problem.h"

#include <string.h>

enum { Y, X, AXES };

/* A node's window attributes. A 1-D window has a height of 1. */
typedef struct window {
    ptrdiff_t taps[AXES], stride[AXES], dilation[AXES], before[AXES], after[AXES];
} window;

static const window ONE_TAP = {.taps = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

/* Views a 1-D value as an image of one row. */
static convi_view as_image(convi_builder *b, convi_view view, const char *what)
{
    if (view.rank == 3 || view.rank == 4)
        return view.rank == 3 ? convi_view_insert(view, 2, 1) : view;
    convi_refuse(b, view.rank > 4 ? CONV_ERR_UNSUPPORTED : CONV_ERR_ARGUMENT,
                 "the shape of its %s is %s; conv takes 3 or 4 axes", what,
                 convi_view_format(&view).text);
    return view;
}

/* Reads an attribute with one number for each spatial axis, or with two if `second` is given. */
static void read_pair(convi_builder *b, const char *name, ptrdiff_t *first, ptrdiff_t *second)
{
    const int axes = convi_input(b, 0).rank - 2, count = second ? 2 * axes : axes;
    const convi_numbers numbers = convi_ints(b, name, 0);
    if (numbers.is_given && numbers.count != count)
        convi_reject(b, "its %s has %td numbers instead of %d", name, numbers.count, count);
    for (int i = 0; i < axes && numbers.is_given && !convi_failed(b); i++) {
        first[AXES - axes + i] = numbers.ints[i];
        if (second)
            second[AXES - axes + i] = numbers.ints[axes + i];
    }
}

static window read_window(convi_builder *b, const convi_view *weights)
{
    window w = ONE_TAP;
    if (weights)
        memcpy(w.taps, weights->size + 2, sizeof w.taps);
    read_pair(b, "kernel_shape", w.taps, NULL);
    read_pair(b, "strides", w.stride, NULL);
    read_pair(b, "dilations", w.dilation, NULL);
    read_pair(b, "pads", w.before, w.after);
    if (weights && memcmp(w.taps, weights->size + 2, sizeof w.taps) != 0)
        convi_reject(b, "its kernel_shape is %tdx%td, but its weights are %s", w.taps[Y], w.taps[X],
                     convi_view_format(weights).text);
    for (int axis = Y; axis < AXES; axis++)
        if (w.taps[axis] < 1 || w.stride[axis] < 1 || w.dilation[axis] < 1 ||
            w.taps[axis] > CONVI_MAX_EXTENT / w.dilation[axis])
            convi_reject(b, "a window of %td taps, stride %td and dilation %td is not possible",
                         w.taps[axis], w.stride[axis], w.dilation[axis]);
    return w;
}

static ptrdiff_t span_of(const window *w, int axis)
{
    return (w->taps[axis] - 1) * w->dilation[axis] + 1;
}

static bool pads_to_same(const convi_builder *b)
{
    return convi_attribute_equals(b, "auto_pad", "SAME_UPPER") ||
           convi_attribute_equals(b, "auto_pad", "SAME_LOWER");
}

/*
 * Splits the total padding of an axis between its ends. Explicit pads must be 0 or agree with the
 * result, unless output_shape overrides them.
 */
static void split_padding(convi_builder *b, window *w, int axis, ptrdiff_t total)
{
    const ptrdiff_t before =
        convi_attribute_equals(b, "auto_pad", "SAME_UPPER") ? total / 2 : total - total / 2;
    const bool is_given = w->before[axis] != 0 || w->after[axis] != 0;
    if (is_given && (w->before[axis] != before || w->after[axis] != total - before) &&
        !convi_node_attribute(b->node, "output_shape"))
        convi_reject(b, "its pads are %td and %td, but its auto_pad gives %td and %td",
                     w->before[axis], w->after[axis], before, total - before);
    w->before[axis] = before;
    w->after[axis] = total - before;
}

static void apply_auto_pad(convi_builder *b, window *w, const convi_view *image)
{
    for (int axis = Y; axis < AXES && !convi_failed(b); axis++) {
        const ptrdiff_t last = convi_max(image->size[2 + axis] - 1, 0) % w->stride[axis];
        if (pads_to_same(b))
            split_padding(b, w, axis, convi_max(span_of(w, axis) - 1 - last, 0));
        else if (convi_attribute_equals(b, "auto_pad", "VALID"))
            split_padding(b, w, axis, 0);
    }
}

static conv_window public_window(const window *w)
{
    return (conv_window){w->stride[Y], w->stride[X], w->dilation[Y], w->dilation[X],
                         w->before[Y], w->before[X], w->after[Y],    w->after[X]};
}

/* A GPU's layers are fast only on f32 with channels last. The CPU's convert any input. */
static convi_view layer_input(convi_builder *b, convi_view x)
{
    if (x.buffer->type == CONV_I64)
        return convi_as_f32(b, x);
    const bool is_channels_last =
        x.buffer->type == CONV_F32 && (x.size[1] == 1 || x.stride[1] == 1);
    return is_channels_last || !b->program->ctx->device->gpu ? x : convi_copy_of(b, x, NULL);
}

static conv_tensor tensor_of(const convi_view *view)
{
    return convi_view_tensor(view, view->buffer->type, view->buffer->host);
}

/* Emits a layer whose problem has its geometry. */
static convi_view emit_layer(convi_builder *b, convi_view x, const convi_net_layer *layer)
{
    const convi_layout *out = &layer->problem.out;
    const convi_view shape = {.rank = 4, .size = {out->n, out->c, out->h, out->w}};
    convi_view y = convi_new_value(b, shape, NULL, CONV_F32, false);
    convi_step step = convi_step_of(CONVI_STEP_LAYER, &x, 1, &y);
    step.layer = *layer;
    return convi_emit(b, step);
}

static convi_view convolve(convi_builder *b, convi_view x, const conv_desc *desc)
{
    x = layer_input(b, x);
    const conv_tensor in = tensor_of(&x);
    convi_net_layer layer = {0};
    convi_problem *p = &layer.problem;
    if (!convi_failed(b))
        convi_set_status(b, convi_convolution_geometry(desc, &in, p));
    /* A transposed convolution has an operation for each phase, of about this size plus weights. */
    enum { PHASE_BYTES = 1000 };
    const double phases = desc->transposed ? (double)p->y.stride * (double)p->x.stride : 0;
    if (convi_failed(b) ||
        !convi_charge(b, sizeof(float) * (double)p->out.c * convi_filter_taps(p) +
                             PHASE_BYTES * phases))
        return convi_no_value();
    void *parameters;
    convi_set_status(b, convi_problem_load_weights(b->program->ctx, desc, p, &parameters));
    layer.parameters = parameters;
    p->filter_stride = (ptrdiff_t)convi_filter_taps(p);
    return emit_layer(b, x, &layer);
}

/* Fills in the weights, the bias and the groups, and returns the window. */
static window read_filters(convi_builder *b, conv_desc *desc)
{
    const convi_view x = convi_input(b, 0), given = convi_input(b, 1);
    if (given.rank != x.rank)
        convi_reject(b, "its input is %s, but its weights are %s", convi_view_format(&x).text,
                     convi_view_format(&given).text);
    const convi_view weights = as_image(b, given, "weights");
    if (!convi_expect_constant(b, &weights, "weights"))
        return ONE_TAP;
    desc->weights = tensor_of(&weights);
    desc->groups = convi_int(b, "group", 1);
    if (convi_has_input(b, 2)) {
        const convi_view bias = convi_input(b, 2);
        if (bias.rank != 1)
            convi_reject(b, "its bias is %s instead of a list", convi_view_format(&bias).text);
        convi_expect_constant(b, &bias, "bias");
        desc->bias = tensor_of(&bias);
    }
    return read_window(b, &weights);
}

/* Undoes as_image(). */
static convi_view like_input(const convi_builder *b, convi_view image)
{
    return convi_input(b, 0).rank == 3 && !convi_failed(b) ? convi_view_remove(image, 2) : image;
}

/*
 * Reverses the channels of both the input and the weights, which leaves the result as it is. A net
 * for BGR then reads an RGB image with a positive stride.
 */
static void reverse_channels(convi_view *x, conv_tensor *weights)
{
    x->offset += (x->size[1] - 1) * x->stride[1];
    x->stride[1] = -x->stride[1];
    weights->offset += (weights->size[1] - 1) * weights->stride[1];
    weights->stride[1] = -weights->stride[1];
}

convi_view convi_op_conv(convi_builder *b)
{
    convi_view x = as_image(b, convi_input(b, 0), "input");
    conv_desc desc = CONV_DESC_INIT;
    window w = read_filters(b, &desc);
    apply_auto_pad(b, &w, &x);

    /* A preceding Pad with zeros is fused into the layer's own padding. */
    const convi_zero_padding *padded = x.buffer->padded;
    if (padded && convi_view_equal(&x, &padded->whole) && convi_view_count(&padded->image) > 0 &&
        convi_min(convi_min(w.before[Y], w.before[X]), convi_min(w.after[Y], w.after[X])) >= 0) {
        x = padded->image;
        w.before[Y] += padded->top;
        w.before[X] += padded->left;
        w.after[Y] += padded->bottom;
        w.after[X] += padded->right;
    }
    desc.window = public_window(&w);
    if (x.stride[1] < 0 && desc.groups == 1 && !convi_failed(b))
        reverse_channels(&x, &desc.weights);
    return like_input(b, convolve(b, x, &desc));
}

convi_view convi_op_conv_transpose(convi_builder *b)
{
    const convi_view x = as_image(b, convi_input(b, 0), "input");
    conv_desc desc = CONV_DESC_INIT;
    window w = read_filters(b, &desc);
    ptrdiff_t extra[AXES] = {0}, wanted[AXES] = {1, 1};
    if (convi_failed(b))
        return x;
    read_pair(b, "output_padding", extra, NULL);
    read_pair(b, "output_shape", wanted, NULL);
    const bool has_shape = convi_node_attribute(b->node, "output_shape");
    for (int axis = Y; axis < AXES && !convi_failed(b); axis++) {
        const ptrdiff_t size = x.size[2 + axis], stride = w.stride[axis];
        if (size > CONVI_MAX_EXTENT / stride)
            return convi_reject(b, "%td pixels with stride %td overflow", size, stride);
        const ptrdiff_t whole = (size - 1) * stride + span_of(&w, axis) + extra[axis];
        const ptrdiff_t surplus = whole - (has_shape ? wanted[axis] : size * stride);
        if (has_shape || pads_to_same(b)) {
            split_padding(b, &w, axis, convi_max(surplus, 0));
            extra[axis] += convi_max(-surplus, 0);
        } else if (convi_attribute_equals(b, "auto_pad", "VALID")) {
            split_padding(b, &w, axis, 0);
        }
    }
    desc.window = public_window(&w);
    desc.transposed = 1;
    desc.output_pad_y = extra[Y];
    desc.output_pad_x = extra[X];
    return like_input(b, convolve(b, x, &desc));
}

static convi_view pool(convi_builder *b, convi_view x, const conv_pool_desc *desc)
{
    x = layer_input(b, x);
    const conv_tensor in = tensor_of(&x);
    convi_net_layer layer = {0};
    if (!convi_failed(b))
        convi_set_status(b, convi_pooling_geometry(desc, &in, &layer.problem));
    return emit_layer(b, x, &layer);
}

convi_view convi_op_pool(convi_builder *b)
{
    const convi_view x = as_image(b, convi_input(b, 0), "input");
    if (convi_failed(b))
        return x;
    window w = read_window(b, NULL);
    apply_auto_pad(b, &w, &x);
    const bool is_explicit = !pads_to_same(b) && !convi_attribute_equals(b, "auto_pad", "VALID");
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.height = w.taps[Y];
    desc.width = w.taps[X];
    desc.window = public_window(&w);
    desc.pooling = (conv_pooling)b->node->schema->variant;
    desc.ceil_mode = is_explicit && convi_int(b, "ceil_mode", 0);
    desc.count_padding = (int)convi_int(b, "count_include_pad", 0);
    return like_input(b, pool(b, x, &desc));
}

static convi_view pool_axes(convi_builder *b, convi_view x, conv_pooling pooling, unsigned axes)
{
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.pooling = pooling;
    if (x.rank == 4 && (axes & 0xf) == 0xc && !convi_is_constant(&x))
        return pool(b, x, &desc);
    return convi_reduced(b, pooling == CONV_POOL_MAX ? CONVI_REDUCTION_MAX : CONVI_REDUCTION_MEAN,
                         &x, axes);
}

convi_view convi_op_global_pool(convi_builder *b)
{
    return pool_axes(b, convi_input(b, 0), (conv_pooling)b->node->schema->variant, ~0U << 2);
}

convi_view convi_op_reduce_mean(convi_builder *b)
{
    convi_view x = convi_input(b, 0);
    unsigned axes = convi_axis_bits(b, convi_ints(b, "axes", 1), x.rank);
    if (axes == 0 && convi_int(b, "noop_with_empty_axes", 0))
        return x;
    axes = axes == 0 ? ~0U : axes;
    x = pool_axes(b, x, CONV_POOL_AVERAGE, axes);
    for (int axis = x.rank; axis-- > 0 && !convi_int(b, "keepdims", 1) && !convi_failed(b);)
        if (axes >> axis & 1)
            x = convi_view_remove(x, axis);
    return x;
}

/* A product with constant weights is a 1x1 convolution, whose pixels are the rows of `x`. */
static convi_view multiply_by_weights(convi_builder *b, convi_view x, convi_view y)
{
    const ptrdiff_t depth = y.size[0], rows = convi_view_count(&x) / depth;
    convi_view shape = x;
    shape.size[x.rank - 1] = y.size[1];
    x = convi_reshaped(b, x, (convi_view){.rank = 2, .size = {rows, depth}});
    const convi_view image = {
        x.buffer, x.offset, 4, {1, depth, 1, rows}, {0, x.stride[1], 0, x.stride[0]}};
    const convi_view weights = {
        y.buffer, y.offset, 4, {y.size[1], depth, 1, 1}, {y.stride[1], y.stride[0]}};
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = tensor_of(&weights);
    const convi_view out = convolve(b, image, &desc);
    if (convi_failed(b))
        return out;
    shape.buffer = out.buffer;
    return convi_view_packed(shape);
}

/* Multiplies matrices, or batches of them with broadcasting. */
static convi_view multiply(convi_builder *b, convi_view x, convi_view y)
{
    if (x.rank < 2 || y.rank < 2 || x.size[x.rank - 1] != y.size[y.rank - 2] ||
        convi_max(x.rank, y.rank) == CONV_MAX_RANK)
        return convi_reject(b, "cannot multiply %s by %s", convi_view_format(&x).text,
                            convi_view_format(&y).text);
    if (y.rank == 2 && convi_is_constant(&y) && !convi_is_constant(&x) && y.size[0] > 0)
        return multiply_by_weights(b, x, y);

    convi_view factors[] = {convi_view_insert(x, x.rank, 1), convi_view_insert(y, y.rank - 2, 1)};
    if (!convi_broadcast(b, factors, 2))
        return x;
    const int depth = factors->rank - 2;
    const convi_view sums = convi_reduced(b, CONVI_REDUCTION_DOT, factors, 1U << depth);
    return convi_failed(b) ? sums : convi_view_remove(sums, depth);
}

convi_view convi_op_matmul(convi_builder *b)
{
    const convi_view x = convi_as_f32(b, convi_input(b, 0)), y = convi_as_f32(b, convi_input(b, 1));
    convi_view out = multiply(b, x.rank == 1 ? convi_view_insert(x, 0, 1) : x,
                              y.rank == 1 ? convi_view_insert(y, 1, 1) : y);
    if (!convi_failed(b) && x.rank == 1)
        out = convi_view_remove(out, out.rank - 2);
    return !convi_failed(b) && y.rank == 1 ? convi_view_remove(out, out.rank - 1) : out;
}

static convi_view read_matrix(convi_builder *b, ptrdiff_t input, const char *transposed)
{
    const convi_view matrix = convi_as_f32(b, convi_input(b, input));
    if (matrix.rank != 2)
        return convi_reject(b, "its input %td is %s instead of a matrix", input + 1,
                            convi_view_format(&matrix).text);
    return convi_int(b, transposed, 0) ? convi_view_permute(matrix, (convi_axes){{1, 0}}) : matrix;
}

static convi_view scaled(convi_builder *b, convi_view x, const char *name)
{
    const float factor = convi_float(b, name, 1);
    return factor == 1 ? x : convi_binary(b, CONVI_MUL, x, convi_constant_scalar(b, factor));
}

convi_view convi_op_gemm(convi_builder *b)
{
    const convi_view x = read_matrix(b, 0, "transA"), y = read_matrix(b, 1, "transB");
    const convi_view product = scaled(b, multiply(b, x, y), "alpha");
    if (!convi_has_input(b, 2))
        return product;
    convi_view addend = scaled(b, convi_input(b, 2), "beta");
    if (!convi_view_broadcast(&addend, &product))
        return convi_reject(b, "cannot add %s to its product, %s", convi_view_format(&addend).text,
                            convi_view_format(&product).text);
    /* As in BLAS, a beta of 0 leaves C unread, so a NaN there does not count. */
    return convi_float(b, "beta", 1) == 0 ? product : convi_binary(b, CONVI_ADD, product, addend);
}
