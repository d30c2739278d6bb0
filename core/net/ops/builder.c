/* New values, and the steps that compute them. */
#include "net/ops/builder.h"

#include "base/arith.h"
#include "base/caps.h"

#include <stdarg.h>
#include <stdio.h>

convi_view convi_set_status(convi_builder *b, conv_status status)
{
    static convi_buffer nothing = {.storage = CONVI_STORAGE_CONSTANT}; /* Never written. */
    if (!convi_failed(b))
        b->status = status;
    return (convi_view){.buffer = &nothing, .rank = 1};
}

convi_view convi_reject(convi_builder *b, const char *format, ...)
{
    if (!convi_failed(b)) {
        char text[768];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        convi_set_message("%s", text);
    }
    return convi_set_status(b, CONV_ERR_ARGUMENT);
}

bool convi_charge(convi_builder *b, double bytes)
{
    b->budget_used += bytes;
    if (b->budget_used > b->budget)
        convi_reject(b,
                     "it brings the work of planning to the worth of %.0f bytes; the limit for "
                     "this net is %.0f",
                     b->budget_used, b->budget);
    return !convi_failed(b);
}

void *convi_builder_allocate(convi_builder *b, ptrdiff_t count, size_t item_bytes)
{
    void *memory = convi_charge(b, (double)count * (double)item_bytes)
                       ? convi_zone_allocate(&b->program->zone, count, item_bytes)
                       : NULL;
    if (!memory)
        convi_set_status(b, CONV_ERR_MEMORY);
    return memory;
}

bool convi_expect_fit(convi_builder *b, const convi_view *shape)
{
    if (!convi_view_fits(shape))
        convi_reject(b, "the size of its result, %s, is negative or overflows",
                     convi_view_format(shape).text);
    return !convi_failed(b);
}

static convi_view with_buffer(convi_builder *b, convi_view view, conv_type type,
                              convi_storage storage, void *host)
{
    view.buffer = convi_failed(b) ? NULL
                                  : convi_program_add_buffer(b->program, storage, type,
                                                             convi_view_count(&view));
    if (!view.buffer)
        return convi_set_status(b, CONV_ERR_MEMORY);
    view.buffer->host = view.buffer->at.base = host;
    return view;
}

static convi_view constant_of_doubles(convi_builder *b, convi_view packed, double *doubles)
{
    const ptrdiff_t count = convi_view_count(&packed);
    packed = with_buffer(b, packed, CONV_F32, CONVI_STORAGE_CONSTANT,
                         convi_builder_allocate(b, count, sizeof(float)));
    if (convi_failed(b))
        return packed;
    packed.buffer->doubles = doubles;
    for (ptrdiff_t i = 0; i < count; i++)
        ((float *)packed.buffer->host)[i] = (float)doubles[i];
    return packed;
}

convi_view convi_constant(convi_builder *b, const conv_tensor *tensor)
{
    convi_view shape = {.rank = (int)tensor->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = (ptrdiff_t)tensor->size[axis];
    b->budget += CONVI_PLANNING_BYTES_PER_ELEMENT * (double)convi_view_count(&shape);
    if (tensor->type == CONV_F64)
        return constant_of_doubles(b, convi_view_packed(shape), tensor->data);
    return with_buffer(b, convi_view_packed(shape), tensor->type, CONVI_STORAGE_CONSTANT,
                       tensor->data);
}

convi_view convi_constant_scalar(convi_builder *b, float value)
{
    float *kept = convi_builder_allocate(b, 1, sizeof *kept);
    if (kept)
        *kept = value;
    return with_buffer(b, (convi_view){0}, CONV_F32, CONVI_STORAGE_CONSTANT, kept);
}

convi_view convi_new_value(convi_builder *b, convi_view shape, const convi_view *model,
                           conv_type type, bool is_constant)
{
    if (!convi_expect_fit(b, &shape))
        return convi_set_status(b, CONV_OK);
    const convi_view view =
        model ? convi_view_packed_like(shape, model) : convi_view_channels_last(shape);
    if (!is_constant)
        return with_buffer(b, view, type, CONVI_STORAGE_ARENA, NULL);
    const bool is_double = type == CONV_F32 && b->node && b->node->element == CONV_ELEMENT_DOUBLE;
    if (type == CONV_I64 || is_double)
        convi_charge_traversal(b, &view);
    if (is_double)
        return constant_of_doubles(
            b, view, convi_builder_allocate(b, convi_view_count(&view), sizeof(double)));
    void *host = convi_builder_allocate(b, convi_view_count(&view), (size_t)conv_type_size(type));
    return with_buffer(b, view, type, CONVI_STORAGE_CONSTANT, host);
}

convi_view convi_emit(convi_builder *b, convi_step step)
{
    convi_program *p = b->program;
    step.node = b->node;
    if (convi_failed(b) || (step.out.buffer && convi_view_count(&step.out) == 0)) {
        convi_free(p->ctx, step.arrays);
    } else if (step.out.buffer && convi_is_constant(&step.out)) {
        convi_fold(b, &step);
    } else {
        convi_step *kept = convi_zone_copy(&p->zone, &step, 1, sizeof step);
        convi_set_status(b, kept ? convi_list_add(p->ctx, &p->steps, kept) : CONV_ERR_MEMORY);
        if (convi_failed(b))
            convi_free(p->ctx, step.arrays);
    }
    return convi_failed(b) ? convi_set_status(b, CONV_OK) : step.out;
}

static convi_step elementwise(convi_function function, convi_view in, convi_view out)
{
    return (convi_step){.kind = CONVI_STEP_ELEMENTWISE,
                        .in = in,
                        .out = out,
                        .function = function,
                        .low = -INFINITY,
                        .high = INFINITY};
}

static conv_type computed_type(const convi_view *view)
{
    return view->buffer->type == CONV_I64 ? CONV_I64 : CONV_F32;
}

void convi_copy_into(convi_builder *b, convi_view from, convi_view to)
{
    if (computed_type(&from) != to.buffer->type)
        convi_reject(b, "it mixes integers and floats");
    convi_emit(b, elementwise(CONVI_COPY, from, to));
}

convi_view convi_copy_of(convi_builder *b, convi_view view, const convi_view *model)
{
    const convi_view copy =
        convi_new_value(b, view, model, computed_type(&view), convi_is_constant(&view));
    return convi_emit(b, elementwise(CONVI_COPY, view, copy));
}

convi_view convi_as_f32(convi_builder *b, convi_view view)
{
    if (view.buffer->type == CONV_I64 && !convi_failed(b))
        convi_set_status(b,
                         convi_fail(CONV_ERR_UNSUPPORTED, "it is given integers where conv needs "
                                                          "floats"));
    return view.buffer->type == CONV_F32 ? view : convi_copy_of(b, view, &view);
}

static convi_step unary_step(convi_builder *b, convi_function function, convi_view x)
{
    x = convi_as_f32(b, x);
    return elementwise(function, x, convi_new_value(b, x, &x, CONV_F32, convi_is_constant(&x)));
}

convi_view convi_unary(convi_builder *b, convi_function function, convi_view x)
{
    return convi_emit(b, unary_step(b, function, x));
}

convi_view convi_clamped(convi_builder *b, convi_view x, float low, float high)
{
    convi_step step = unary_step(b, CONVI_COPY, x);
    step.low = low;
    step.high = high;
    return convi_emit(b, step);
}

bool convi_broadcast_both(convi_builder *b, convi_view *x, convi_view *y)
{
    const convi_view given_x = *x, given_y = *y, *shorter = x->rank < y->rank ? x : y;
    convi_view shape = shorter == x ? *y : *x;
    for (int back = 1; back <= shorter->rank; back++)
        if (shape.size[shape.rank - back] == 1)
            shape.size[shape.rank - back] = shorter->size[shorter->rank - back];
    if (!convi_view_broadcast(x, &shape) || !convi_view_broadcast(y, &shape))
        convi_reject(b, "the shapes %s and %s do not broadcast", convi_view_format(&given_x).text,
                     convi_view_format(&given_y).text);
    return convi_expect_fit(b, &shape);
}

convi_view convi_binary(convi_builder *b, convi_function function, convi_view x, convi_view y)
{
    const bool integers =
        function <= CONVI_DIV && x.buffer->type == CONV_I64 && y.buffer->type == CONV_I64;
    if (!integers) {
        x = convi_as_f32(b, x);
        y = convi_as_f32(b, y);
    }
    const bool follows_y =
        convi_view_count(&y) > convi_view_count(&x) ||
        (convi_view_count(&y) == convi_view_count(&x) && !convi_covers_buffer(&x));
    if (!convi_broadcast_both(b, &x, &y))
        return convi_set_status(b, CONV_OK);
    const convi_view out = convi_new_value(b, x, follows_y ? &y : &x, x.buffer->type,
                                           convi_is_constant(&x) && convi_is_constant(&y));
    convi_step step = elementwise(function, x, out);
    step.other = y;
    return convi_emit(b, step);
}

convi_view convi_reduced(convi_builder *b, convi_reduction reduction, convi_view x,
                         const convi_view *y, unsigned axes)
{
    convi_step step = {.kind = CONVI_STEP_REDUCE, .reduction = reduction, .in = convi_as_f32(b, x)};
    convi_view shape = step.in;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.size[axis] = 1;
    if (y)
        step.other = *y;
    const bool is_constant = convi_is_constant(&x) && (!y || convi_is_constant(y));
    convi_charge(b, is_constant ? sizeof(float) * (double)convi_view_count(&x) : 0);
    step.out = convi_new_value(b, shape, &step.in, CONV_F32, is_constant);
    if (convi_view_count(&x) == 0 && convi_view_count(&step.out) > 0)
        return convi_reject(b, "it reduces %s, which is empty", convi_view_format(&x).text);
    return convi_emit(b, step);
}

convi_view convi_resampled(convi_builder *b, convi_view x, int axis, const convi_blend *blends,
                           ptrdiff_t count)
{
    convi_step step = {.kind = CONVI_STEP_RESAMPLE, .axis = axis, .blends = blends};
    convi_view shape = step.in = x.buffer->type == CONV_I64 ? x : convi_as_f32(b, x);
    shape.size[axis] = count;
    step.out = convi_new_value(b, shape, &step.in, computed_type(&x), convi_is_constant(&x));
    return convi_emit(b, step);
}

convi_view convi_reshaped(convi_builder *b, convi_view x, convi_view shape)
{
    if (convi_failed(b) || convi_view_reshape(&x, &shape))
        return x;
    /* An image whose channels were shuffled keeps them last, if one copy can do that. */
    convi_view seen = convi_view_channels_last(shape);
    const bool channels_last = shape.rank == 4 && convi_view_reshape(&seen, &x);
    const convi_view packed = convi_view_packed(shape);
    const convi_view out = convi_new_value(b, shape, channels_last ? NULL : &packed,
                                           computed_type(&x), convi_is_constant(&x));
    seen = out;
    if (!convi_failed(b) && convi_view_reshape(&seen, &x))
        convi_copy_into(b, x, seen);
    return out;
}
