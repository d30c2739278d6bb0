/*
 * The second pass: fewer steps for the same outputs. Since nothing is written twice, a step can
 * always move to a later place, as long as it stays before its readers.
 */
#include "net/passes/passes.h"

static void drop_unread(convi_program *p)
{
    convi_analyze_liveness(p);
    for (ptrdiff_t i = p->steps.count; i-- > 0;) {
        convi_step *step = convi_step_at(p, i);
        if (!step->out.buffer || step->out.buffer->readers > 0)
            continue;
        step->in.buffer->readers--;
        if (step->other.buffer)
            step->other.buffer->readers--;
        convi_step_remove(p->ctx, step);
    }
    convi_analyze_liveness(p);
}

/* The one step that writes all that a view holds, which is a whole buffer; or NULL. */
static convi_step *writer_of(const convi_program *p, const convi_view *view)
{
    const convi_buffer *buffer = view->buffer;
    return buffer && buffer->writers == 1 && buffer->first >= 0 && convi_covers_buffer(view)
               ? convi_step_at(p, buffer->first)
               : NULL;
}

static bool is_plain_copy(const convi_step *step)
{
    return step->kind == CONVI_STEP_ELEMENTWISE && step->function == CONVI_COPY &&
           !convi_step_clamps(step) && step->in.buffer->type == CONV_F32;
}

/* Whether a constant that meets a layer's output `x` varies only by channel, and by what step. */
static bool find_channel_step(const convi_view *x, const convi_view *constant, ptrdiff_t channels,
                              ptrdiff_t *step)
{
    *step = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->size[axis] > 1 && constant->stride[axis] != 0) {
            if (x->stride[axis] != 1 || x->size[axis] != channels)
                return false;
            *step = constant->stride[axis];
        }
    return convi_is_constant(constant);
}

/* Takes an operation with one number per channel, such as batch norm's, into the layer's arrays. */
static bool fold(convi_step *layer, convi_function function, const convi_view *x,
                 const convi_view *constant)
{
    const ptrdiff_t channels = layer->out.size[1], taps = layer->problem.filter_stride;
    const bool scales = function == CONVI_MUL || function == CONVI_DIV;
    ptrdiff_t step;
    if ((scales && layer->other.buffer) || !find_channel_step(x, constant, channels, &step))
        return false;
    const float *values = (const float *)constant->buffer->host + constant->offset;
    for (ptrdiff_t k = 0; k < channels; k++)
        if (!(fabsf(function == CONVI_DIV ? 1 / values[k * step] : values[k * step]) < 0x1p60f))
            return false; /* Weights must stay finite. */

    float *bias = convi_step_bias(layer);
    for (ptrdiff_t k = 0; k < channels; k++) {
        const float value = values[k * step], factor = function == CONVI_DIV ? 1 / value : value;
        for (ptrdiff_t i = 0; i < taps && scales; i++)
            layer->arrays[k * taps + i] *= factor;
        bias[k] = scales                  ? bias[k] * factor
                  : function == CONVI_SUB ? bias[k] - value
                                          : bias[k] + value;
    }
    return true;
}

/* Has `writer` also do what `step` does to its output `x`, with `y`. */
static bool absorb(convi_step *writer, const convi_step *step, const convi_view *x,
                   const convi_view *y)
{
    const convi_function function = step->function;
    if (function == CONVI_COPY) {
        if (!convi_step_convolves(writer) && writer->kind != CONVI_STEP_ELEMENTWISE)
            return false;
        writer->low = fminf(fmaxf(writer->low, step->low), step->high);
        writer->high = fminf(fmaxf(writer->high, step->low), step->high);
        return true;
    }
    const bool commutes = function == CONVI_ADD || function == CONVI_MUL;
    if (!convi_step_convolves(writer) || convi_step_clamps(writer) || function < CONVI_ADD ||
        function > CONVI_DIV || (x != &step->in && !commutes))
        return false;
    if (fold(writer, function, x, y))
        return true;
    if (function != CONVI_ADD || writer->other.buffer || !convi_view_same_strides(x, y))
        return false;
    writer->other = writer->out;
    writer->other.buffer = y->buffer;
    writer->other.offset = y->offset;
    return true;
}

static bool fuse_into_writer(convi_program *p, convi_step *step, const convi_view *x,
                             const convi_view *y)
{
    convi_step *writer = writer_of(p, x);
    if (!writer || x->buffer->readers != 1 || !convi_covers_buffer(&step->out) ||
        !convi_view_same_strides(x, &step->out) || !absorb(writer, step, x, y))
        return false;
    writer->out.buffer = step->out.buffer;
    *step = *writer;
    *writer = (convi_step){0};
    return true;
}

/* Scales, biases, residuals and clamps join the layer before them. */
static void fuse_epilogues(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        if (step->kind == CONVI_STEP_ELEMENTWISE &&
            !fuse_into_writer(p, step, &step->in, &step->other))
            fuse_into_writer(p, step, &step->other, &step->in);
    }
}

/* Gives `view` the shape of `to`, pairing them as `from` and `to` lie in one whole buffer. */
static bool translate(convi_view *view, const convi_view *from, const convi_view *to)
{
    const convi_axes order = convi_view_order(to);
    const convi_view shape = convi_view_permute(*to, order);
    convi_view result = convi_view_permute(*view, convi_view_order(from));
    if (!convi_view_reshape(&result, &shape))
        return false;
    *view = convi_view_unpermute(result, order);
    return true;
}

/* Has a step read what a copy would read, in the step's own shape or else in the copy's. */
static void read_through_copy(const convi_program *p, convi_step *step, convi_view *operand)
{
    const convi_step *copy = writer_of(p, operand);
    if (!copy || !is_plain_copy(copy))
        return;
    convi_view source = copy->in;
    if (step->kind == CONVI_STEP_OUTPUT) {
        if (!p->ctx->device->gpu && source.buffer->storage != CONVI_STORAGE_EXTERNAL &&
            translate(&source, &copy->out, operand))
            *operand = source;
        return;
    }
    convi_view *partner = operand == &step->in ? &step->other : &step->in;
    convi_view other = *partner, out = step->out;
    if (translate(&source, &copy->out, operand)) {
        *operand = source;
    } else if (translate(&out, operand, &copy->out) &&
               (!other.buffer || translate(&other, operand, &copy->out))) {
        *operand = source;
        *partner = other;
        step->out = out;
    }
}

static void skip_copies(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        if (step->kind == CONVI_STEP_ELEMENTWISE || step->kind == CONVI_STEP_OUTPUT) {
            read_through_copy(p, step, &step->in);
            read_through_copy(p, step, &step->other);
        }
    }
}

/*
 * Moves the buffer that a copy reads to where the copy writes, so that its writer fills its part of
 * a concatenation. If that has other steps, every user must see the buffer as the copy does.
 */
static bool move_buffer(convi_program *p, const convi_step *copy, bool only_asks)
{
    const convi_view from = copy->in, to = copy->out;
    const bool keeps_steps = convi_view_same_strides(&from, &to);
    for (ptrdiff_t i = from.buffer->first; i <= from.buffer->last; i++) {
        convi_step *step = convi_step_at(p, i);
        convi_view *const views[] = {&step->in, &step->other, &step->out, NULL};
        for (convi_view *const *view = views; *view; view++) {
            if ((*view)->buffer != from.buffer)
                continue;
            const bool parts_channels =
                step->kind == CONVI_STEP_LAYER && to.size[1] > 1 && to.stride[1] != 1;
            if (!keeps_steps && (parts_channels || !convi_view_equal(*view, &from)))
                return false;
            if (only_asks)
                continue;
            const ptrdiff_t offset = (*view)->offset + to.offset;
            if (!keeps_steps)
                **view = to;
            (*view)->buffer = to.buffer;
            (*view)->offset = offset;
        }
    }
    return true;
}

static void write_in_place(convi_program *p)
{
    for (ptrdiff_t i = 0; i < p->steps.count; i++) {
        convi_step *step = convi_step_at(p, i);
        if (!is_plain_copy(step) || !convi_covers_buffer(&step->in) || step->in.buffer->first < 0 ||
            !convi_may_scan(p, step->in.buffer->last - step->in.buffer->first) ||
            !move_buffer(p, step, true))
            continue;
        const convi_buffer *from = step->in.buffer;
        convi_buffer *to = step->out.buffer;
        move_buffer(p, step, false);
        to->first = from->first < to->first ? from->first : to->first;
        to->last = from->last > to->last ? from->last : to->last;
        convi_step_remove(p->ctx, step);
    }
}

conv_status convi_optimize(convi_program *program)
{
    drop_unread(program);
    fuse_epilogues(program);
    convi_analyze_liveness(program);
    const conv_status status = convi_fuse_horizontally(program);
    if (status != CONV_OK)
        return status;
    convi_analyze_liveness(program);
    skip_copies(program);
    drop_unread(program);
    write_in_place(program);
    convi_analyze_liveness(program);
    return CONV_OK;
}
