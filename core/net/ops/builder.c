/* The IR builder: creates values, and emits the steps that compute them. */
#include "net/ops/builder.h"

#include "base/input_limits.h"

convi_view convi_no_value(void)
{
    static convi_buffer nothing = {.storage = CONVI_STORAGE_CONSTANT}; /* Never written. */
    return (convi_view){.buffer = &nothing, .rank = 1};
}

convi_view convi_set_status(convi_builder *b, conv_status status)
{
    if (!convi_failed(b))
        b->status = status;
    return convi_no_value();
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
                       ? convi_zone_allocate_zeroed(&b->program->zone, count, item_bytes)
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
    const convi_view shape = convi_view_of(tensor);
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

convi_view convi_new_value(convi_builder *b, convi_view shape, const convi_view *layout,
                           conv_type type, bool is_constant)
{
    if (!convi_expect_fit(b, &shape))
        return convi_no_value();
    const convi_view view =
        layout ? convi_view_packed_like(shape, layout) : convi_view_channels_last(shape);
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
    const convi_view result = *convi_operand(&step, convi_operand_count(&step) - 1);
    bool is_empty = step.output_count > 0, is_appended = false;
    for (int i = 0; i < step.output_count; i++)
        is_empty &= convi_view_count(&step.out[i]) == 0;
    step.node = b->node;
    if (!convi_failed(b) && !is_empty) {
        const bool folds = step.output_count > 0 && convi_is_constant(step.out);
        b->status =
            folds ? convi_fold(b->program->ctx, &step) : convi_program_add_step(b->program, &step);
        is_appended = !folds && !convi_failed(b);
    }
    if (!is_appended)
        convi_step_remove(b->program->ctx, &step);
    return convi_failed(b) ? convi_no_value() : result;
}

static convi_view emit_elementwise(convi_builder *b, convi_function function,
                                   convi_activation activation, convi_view *in, convi_view out)
{
    convi_step step = convi_step_of(CONVI_STEP_ELEMENTWISE, in, convi_arity(function), &out);
    step.elementwise.function = function;
    step.elementwise.activation = activation;
    return convi_emit(b, step);
}

static conv_type computed_type(const convi_view *view)
{
    return view->buffer->type == CONV_I64 ? CONV_I64 : CONV_F32;
}

void convi_copy_into(convi_builder *b, convi_view from, convi_view to)
{
    if (computed_type(&from) != to.buffer->type)
        convi_reject(b, "it mixes integers and floats");
    emit_elementwise(b, CONVI_COPY, convi_no_activation(), &from, to);
}

convi_view convi_copy_of(convi_builder *b, convi_view view, const convi_view *layout)
{
    const convi_view copy =
        convi_new_value(b, view, layout, computed_type(&view), convi_is_constant(&view));
    return emit_elementwise(b, CONVI_COPY, convi_no_activation(), &view, copy);
}

convi_view convi_as_f32(convi_builder *b, convi_view view)
{
    if (view.buffer->type == CONV_I64)
        convi_unsupported(b, "it is given integers where conv needs floats");
    return view.buffer->type == CONV_F32 ? view : convi_copy_of(b, view, &view);
}

bool convi_broadcast(convi_builder *b, convi_view *views, int count)
{
    convi_view shape = views[0];
    for (convi_view *view = views + 1; view < views + count; view++) {
        const convi_view so_far = shape;
        while (shape.rank < view->rank)
            shape = convi_view_insert(shape, 0, 1);
        for (int back = 1; back <= view->rank; back++)
            if (shape.size[shape.rank - back] == 1)
                shape.size[shape.rank - back] = view->size[view->rank - back];
        if (!convi_view_broadcast(view, &shape))
            convi_reject(b, "the shapes %s and %s do not broadcast",
                         convi_view_format(&so_far).text, convi_view_format(view).text);
    }
    for (int i = 0; i < count - 1; i++) /* The shape may have grown since. */
        convi_view_broadcast(&views[i], &shape);
    return convi_expect_fit(b, &shape);
}

/* The output takes the layout of the largest input, preferably of one that covers its buffer. */
static convi_view apply(convi_builder *b, convi_function function, convi_activation activation,
                        convi_view *in)
{
    const bool on_integers = convi_is_arithmetic(function) && in[0].buffer->type == CONV_I64 &&
                             in[1].buffer->type == CONV_I64;
    const convi_view *layout = in;
    bool is_constant = true;
    for (convi_view *x = in; x < in + convi_arity(function); x++) {
        *x = on_integers ? *x : convi_as_f32(b, *x);
        const ptrdiff_t surplus = convi_view_count(x) - convi_view_count(layout);
        layout = surplus > 0 || (surplus == 0 && !convi_covers_buffer(layout)) ? x : layout;
        is_constant &= convi_is_constant(x);
    }
    if (!convi_broadcast(b, in, convi_arity(function)))
        return convi_no_value();
    return emit_elementwise(b, function, activation, in,
                            convi_new_value(b, *in, layout, in->buffer->type, is_constant));
}

convi_view convi_apply(convi_builder *b, convi_function function, convi_view *in)
{
    return apply(b, function, convi_no_activation(), in);
}

convi_view convi_unary(convi_builder *b, convi_function function, convi_view x)
{
    return convi_apply(b, function, &x);
}

convi_view convi_binary(convi_builder *b, convi_function function, convi_view x, convi_view y)
{
    return convi_apply(b, function, (convi_view[]){x, y});
}

convi_view convi_activated(convi_builder *b, convi_view x, convi_activation activation)
{
    return apply(b, CONVI_COPY, activation, &x);
}

convi_view convi_reduced(convi_builder *b, convi_reduction reduction, const convi_view *inputs,
                         unsigned axes)
{
    const int count = reduction == CONVI_REDUCTION_DOT ? 2 : 1;
    convi_view in[2], out = *inputs;
    bool is_constant = true;
    for (int i = 0; i < count; i++) {
        is_constant &= convi_is_constant(&inputs[i]);
        in[i] = convi_as_f32(b, inputs[i]);
    }
    for (int axis = 0; axis < out.rank; axis++)
        if (axes >> axis & 1)
            out.size[axis] = 1;
    convi_charge(b, is_constant ? sizeof(float) * (double)convi_view_count(in) : 0);
    out = convi_new_value(b, out, in, CONV_F32, is_constant);
    if (convi_view_count(in) == 0 && convi_view_count(&out) > 0)
        return convi_reject(b, "it reduces %s, which is empty", convi_view_format(in).text);
    if (out.buffer->doubles)
        convi_charge_traversal(b, in);
    convi_step step = convi_step_of(CONVI_STEP_REDUCE, in, count, &out);
    step.reduction = reduction;
    return convi_emit(b, step);
}

convi_view convi_resampled(convi_builder *b, convi_view x, int axis, const int32_t *indices,
                           ptrdiff_t count)
{
    convi_view in = x.buffer->type == CONV_I64 ? x : convi_as_f32(b, x), out = in;
    out.size[axis] = count;
    out = convi_new_value(b, out, &in, computed_type(&x), convi_is_constant(&x));
    convi_step step = convi_step_of(CONVI_STEP_RESAMPLE, &in, 1, &out);
    step.resample.axis = axis;
    step.resample.indices = indices;
    return convi_emit(b, step);
}

convi_view convi_reshaped(convi_builder *b, convi_view x, convi_view shape)
{
    if (convi_failed(b) || convi_view_reshape(&x, &shape))
        return x;
    /* After a channel shuffle, the image keeps its channels last if one copy can do that. */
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
