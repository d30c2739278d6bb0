/* Operations on the intermediate representation, and its liveness analysis. */
#include "net/graph/program.h"

convi_buffer *convi_program_add_buffer(convi_program *program, convi_storage storage,
                                       conv_type type, ptrdiff_t count)
{
    convi_buffer *buffer = convi_zone_allocate_zeroed(&program->zone, 1, sizeof *buffer);
    if (!buffer || convi_list_add(&program->zone, &program->buffers, buffer) != CONV_OK)
        return NULL;
    *buffer = (convi_buffer){.storage = storage, .type = type, .count = count};
    return buffer;
}

conv_status convi_program_add_step(convi_program *program, const convi_step *step)
{
    const int count = convi_operand_count(step);
    convi_step *copy =
        convi_zone_allocate_zeroed(&program->zone, 1, sizeof *copy + count * sizeof(convi_view));
    if (!copy)
        return CONV_ERR_MEMORY;
    *copy = *step;
    copy->in = (convi_view *)(copy + 1);
    copy->out = copy->in + copy->input_count;
    for (int i = 0; i < count; i++)
        *convi_operand(copy, i) = *convi_operand(step, i);
    return convi_list_add(&program->zone, &program->steps, copy);
}

void convi_step_remove(const conv_context *ctx, convi_step *step)
{
    if (step->kind == CONVI_STEP_LAYER)
        convi_free(ctx, step->layer.parameters);
    *step = (convi_step){0};
}

convi_address convi_buffer_address(const convi_buffer *buffer, convi_address arena)
{
    return buffer->storage == CONVI_STORAGE_ARENA
               ? (convi_address){arena.base, arena.offset + buffer->at.offset}
               : buffer->at;
}

convi_address convi_view_address(const convi_view *view, convi_address arena)
{
    convi_address at = convi_buffer_address(view->buffer, arena);
    at.offset += view->offset * (ptrdiff_t)conv_type_size(view->buffer->type);
    return at;
}

convi_operands convi_step_operands(const convi_step *step, convi_address arena, void *queue)
{
    convi_operands operands = {.in = convi_view_address(step->in, arena),
                               .out = convi_view_address(step->out, arena),
                               .queue = queue};
    if (convi_step_has_residual(step))
        operands.residual = convi_view_address(&step->in[1], arena);
    else
        for (int i = 1; i < step->input_count; i++)
            operands.more_in[i - 1] = convi_view_address(&step->in[i], arena);
    if (step->workspace)
        operands.workspace = convi_buffer_address(step->workspace, arena);
    return operands;
}

static void note_use(convi_buffer *buffer, ptrdiff_t step, bool writes)
{
    if (!buffer)
        return;
    if (buffer->readers + buffer->writers == 0)
        buffer->first = step;
    buffer->last = step;
    buffer->readers += !writes;
    buffer->writers += writes;
}

void convi_analyze_liveness(convi_program *program)
{
    for (ptrdiff_t i = 0; i < program->buffers.count; i++) {
        convi_buffer *buffer = program->buffers.items[i];
        buffer->readers = buffer->writers = 0;
    }
    for (ptrdiff_t i = 0; i < program->graph->inputs.count; i++)
        note_use(program->inputs[i].view.buffer, -1, true);
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        const convi_step *step = convi_step_at(program, i);
        for (int j = 0; j < convi_operand_count(step); j++)
            note_use(convi_operand(step, j)->buffer, i, j >= step->input_count);
        note_use(step->workspace, i, true);
    }
    for (ptrdiff_t i = 0; i < program->graph->outputs.count; i++)
        program->outputs[i]->in->buffer->last = program->steps.count - 1;
}

static convi_loops loops_over(const convi_step *step, const convi_view *out)
{
    return convi_view_loops(step->in, step->input_count, out, -1, NULL);
}

conv_status convi_step_prepare(const conv_context *ctx, const convi_net_device *device,
                               const convi_step *step, convi_op **op)
{
    switch (step->kind) {
    case CONVI_STEP_ELEMENTWISE: {
        const convi_elementwise e = {loops_over(step, step->out), step->elementwise.function,
                                     step->elementwise.activation, step->in->buffer->type};
        return device->elementwise(ctx, &e, op);
    }
    case CONVI_STEP_REDUCE: {
        const convi_view terms = convi_view_reduced_axes(*step->in, step->out);
        const convi_reduce r = {loops_over(step, step->out), loops_over(step, &terms),
                                step->reduction};
        return device->reduce(ctx, &r, op);
    }
    case CONVI_STEP_RESAMPLE: {
        convi_resample r = {.indices = step->resample.indices};
        r.loops = convi_view_loops(step->in, 1, step->out, step->resample.axis, &r.table_loop);
        r.index_stride = r.loops.loop[r.table_loop].in_stride[0];
        r.loops.loop[r.table_loop].in_stride[0] = 0;
        return device->resample(ctx, &r, op);
    }
    case CONVI_STEP_REMOVED:
    case CONVI_STEP_LAYER:
    case CONVI_STEP_OUTPUT:
        break;
    }
    __builtin_unreachable();
}
