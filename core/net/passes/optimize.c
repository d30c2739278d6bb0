/*
 * Graph optimisation: dead-step elimination, epilogue fusion, horizontal fusion and copy elision.
 * The program is in single-assignment form, so a step may move to any later place that is before
 * its consumers.
 */
#include "base/arith.h"
#include "net/passes/passes.h"

/* Also brings the liveness up to date. */
static void eliminate_dead_steps(convi_program *p)
{
    convi_analyze_liveness(p);
    for (ptrdiff_t i = p->steps.count; i-- > 0;) {
        convi_step *step = convi_step_at(p, i);
        bool is_live = step->kind == CONVI_STEP_OUTPUT;
        for (int j = 0; j < step->output_count; j++)
            is_live |= step->out[j].buffer->readers > 0;
        if (is_live)
            continue;
        for (int j = 0; j < step->input_count; j++)
            step->in[j].buffer->readers--;
        convi_step_remove(p->ctx, step);
    }
    convi_analyze_liveness(p);
}

/* Returns the only step that writes the view's buffer, if the view covers it; or else NULL. */
static convi_step *producer_of(const convi_program *p, const convi_view *view)
{
    const convi_buffer *buffer = view->buffer;
    return buffer->writers == 1 && buffer->first >= 0 && convi_covers_buffer(view)
               ? convi_step_at(p, buffer->first)
               : NULL;
}

static bool is_f32_copy(const convi_step *step)
{
    return convi_step_copies(step) && step->in->buffer->type == CONV_F32;
}

static bool is_convolution(const convi_step *step)
{
    return step->kind == CONVI_STEP_LAYER && convi_has_weights(&step->layer.problem);
}

/* Whether `y` is a constant that varies only along the channels of the layer's output `x`. */
static bool find_channel_stride(const convi_view *x, const convi_view *y, ptrdiff_t channels,
                                ptrdiff_t *stride)
{
    *stride = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->size[axis] > 1 && y->stride[axis] != 0) {
            if (x->stride[axis] != 1 || x->size[axis] != channels)
                return false;
            *stride = y->stride[axis];
        }
    return convi_is_constant(y);
}

/* Folds a per-channel scale or shift `y`, such as batch norm's, into the weights and the bias. */
static bool fold_into_parameters(convi_step *layer, convi_function function, const convi_view *x,
                                 const convi_view *y)
{
    const ptrdiff_t channels = layer->out->size[1], taps = layer->layer.problem.filter_stride;
    const bool scales = function == CONVI_MUL || function == CONVI_DIV;
    ptrdiff_t stride;
    if ((scales && convi_step_has_residual(layer)) || !find_channel_stride(x, y, channels, &stride))
        return false;
    const float *values = (const float *)y->buffer->host + y->offset;
    for (ptrdiff_t k = 0; k < channels; k++)
        if (!(fabsf(function == CONVI_DIV ? 1 / values[k * stride] : values[k * stride]) < 0x1p60f))
            return false; /* The weights must stay finite. */

    float *bias = convi_step_bias(layer);
    for (ptrdiff_t k = 0; k < channels; k++) {
        const float value = values[k * stride], factor = function == CONVI_DIV ? 1 / value : value;
        for (ptrdiff_t i = 0; i < taps && scales; i++)
            layer->layer.parameters[k * taps + i] *= factor;
        bias[k] = scales                  ? bias[k] * factor
                  : function == CONVI_SUB ? bias[k] - value
                                          : bias[k] + value;
    }
    return true;
}

static bool fuse_activation(convi_step *producer, convi_activation activation)
{
    if (!is_convolution(producer) && producer->kind != CONVI_STEP_ELEMENTWISE)
        return false;
    convi_activation *own = is_convolution(producer) ? &producer->layer.problem.epilogue.activation
                                                     : &producer->elementwise.activation;
    *own = convi_compose_activations(*own, activation);
    return true;
}

/* Fuses arithmetic, whose input number `input` is the layer's output, as parameters or residual. */
static bool fuse_arithmetic(convi_step *layer, convi_step *step, int input)
{
    const convi_function function = step->elementwise.function;
    const bool commutes = function == CONVI_ADD || function == CONVI_MUL;
    if (!is_convolution(layer) || convi_has_activation(&layer->layer.problem) ||
        !convi_is_arithmetic(function) || (input > 0 && !commutes))
        return false;
    const convi_view x = step->in[input], y = step->in[1 - input];
    if (fold_into_parameters(layer, function, &x, &y))
        return true;
    if (function != CONVI_ADD || convi_step_has_residual(layer) || !convi_view_same_strides(&x, &y))
        return false;
    /* The layer takes over the step's array of inputs, which has room for the residual. */
    step->in[0] = layer->in[0];
    step->in[1] = *layer->out;
    step->in[1].buffer = y.buffer;
    step->in[1].offset = y.offset;
    layer->in = step->in;
    layer->input_count = 2;
    return true;
}

/* Fuses an elementwise step into the producer of one of its inputs, which moves to its place. */
static bool fuse_into_producer(convi_program *p, convi_step *step, int input)
{
    const convi_view *x = &step->in[input];
    convi_step *producer = producer_of(p, x);
    if (!producer || x->buffer->readers != 1 || !convi_covers_buffer(step->out) ||
        !convi_view_same_strides(x, step->out))
        return false;
    const bool is_fused = step->elementwise.function == CONVI_COPY
                              ? fuse_activation(producer, step->elementwise.activation)
                              : fuse_arithmetic(producer, step, input);
    if (!is_fused)
        return false;
    producer->out->buffer = step->out->buffer;
    *step = *producer;
    *producer = (convi_step){0};
    return true;
}

static void fuse_epilogues(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        for (int input = 0; step->kind == CONVI_STEP_ELEMENTWISE && input < step->input_count;
             input++)
            if (fuse_into_producer(p, step, input))
                break;
    }
}

/*
 * `from` and `to` are two views that cover one buffer. Re-indexes a view that has the shape of
 * `from` to the shape of `to`, so that it pairs with the same elements. False if no strides can.
 */
static bool reindex(convi_view *view, const convi_view *from, const convi_view *to)
{
    const convi_axes order = convi_view_order(to);
    const convi_view shape = convi_view_permute(*to, order);
    convi_view result = convi_view_permute(*view, convi_view_order(from));
    if (!convi_view_reshape(&result, &shape))
        return false;
    *view = convi_view_unpermute(result, order);
    return true;
}

/* Makes a step read a copy's source, in the step's own shape or else in the copy's. */
static void propagate_copy(const convi_program *p, convi_step *step, convi_view *input)
{
    const convi_step *copy = producer_of(p, input);
    if (!copy || !is_f32_copy(copy))
        return;
    convi_view source = *copy->in;
    /* A GPU's outputs must be packed, and the caller's output may alias the caller's input. */
    if (step->kind == CONVI_STEP_OUTPUT &&
        (p->ctx->device->gpu || source.buffer->storage == CONVI_STORAGE_EXTERNAL))
        return;
    if (reindex(&source, copy->out, input)) {
        *input = source;
    } else if (step->kind == CONVI_STEP_ELEMENTWISE) {
        convi_view operands[CONVI_MAX_INPUTS + 1];
        const int count = convi_operand_count(step);
        for (int i = 0; i < count; i++) {
            const convi_view *operand = convi_operand(step, i);
            operands[i] = operand == input ? source : *operand;
            if (operand != input && !reindex(&operands[i], input, copy->out))
                return;
        }
        for (int i = 0; i < count; i++)
            *convi_operand(step, i) = operands[i];
    }
}

static void propagate_copies(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        if (step->kind == CONVI_STEP_ELEMENTWISE || step->kind == CONVI_STEP_OUTPUT)
            for (int input = 0; input < step->input_count; input++)
                propagate_copy(p, step, &step->in[input]);
    }
}

/*
 * Redirects every use of a copy's source buffer to the copy's destination, so that a producer
 * writes straight into its part of a concatenation. If the destination has other strides, each use
 * must be the same view as the copy's, and a layer must keep its channels adjacent.
 */
static bool redirect_buffer(convi_program *p, const convi_step *copy, bool is_dry_run)
{
    const convi_view from = *copy->in, to = *copy->out;
    const bool keeps_strides = convi_view_same_strides(&from, &to);
    for (ptrdiff_t i = from.buffer->first; i <= from.buffer->last; i++) {
        const convi_step *step = convi_step_at(p, i);
        const bool separates_channels =
            step->kind == CONVI_STEP_LAYER && to.size[1] > 1 && to.stride[1] != 1;
        for (int j = 0; j < convi_operand_count(step); j++) {
            convi_view *view = convi_operand(step, j);
            if (view->buffer != from.buffer)
                continue;
            if (!keeps_strides && (separates_channels || !convi_view_equal(view, &from)))
                return false;
            if (is_dry_run)
                continue;
            const ptrdiff_t offset = view->offset + to.offset;
            if (!keeps_strides)
                *view = to;
            view->buffer = to.buffer;
            view->offset = offset;
        }
    }
    return true;
}

static void elide_copies(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        if (!is_f32_copy(step) || !convi_covers_buffer(step->in))
            continue;
        const convi_buffer *from = step->in->buffer;
        convi_buffer *to = step->out->buffer;
        if (from->first < 0 || !convi_may_scan(p, from->last - from->first) ||
            !redirect_buffer(p, step, true))
            continue;
        redirect_buffer(p, step, false);
        to->first = convi_min(from->first, to->first);
        to->last = convi_max(from->last, to->last);
        convi_step_remove(p->ctx, step);
    }
}

conv_status convi_optimize(convi_program *program)
{
    eliminate_dead_steps(program);
    fuse_epilogues(program);
    convi_analyze_liveness(program);
    const conv_status status = convi_fuse_horizontally(program);
    if (status != CONV_OK)
        return status;
    propagate_copies(program);
    eliminate_dead_steps(program);
    elide_copies(program);
    convi_analyze_liveness(program);
    return CONV_OK;
}
