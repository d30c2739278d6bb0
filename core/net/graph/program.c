/* A program's life, and what its passes share. */
#include "net/graph/program.h"

convi_buffer *convi_program_add_buffer(convi_program *program, convi_storage storage,
                                       conv_type type, ptrdiff_t count)
{
    convi_buffer *buffer = convi_zone_allocate(&program->zone, 1, sizeof *buffer);
    if (!buffer || convi_list_add(program->ctx, &program->buffers, buffer) != CONV_OK)
        return NULL;
    *buffer = (convi_buffer){.storage = storage, .type = type, .count = count};
    return buffer;
}

convi_address convi_buffer_address(const convi_buffer *buffer, convi_address arena)
{
    if (!buffer)
        return (convi_address){0};
    return buffer->storage == CONVI_STORAGE_ARENA
               ? (convi_address){arena.base, arena.offset + buffer->at.offset}
               : buffer->at;
}

convi_address convi_view_address(const convi_view *view, convi_address arena)
{
    convi_address at = convi_buffer_address(view->buffer, arena);
    if (view->buffer)
        at.offset += view->offset * (ptrdiff_t)conv_type_size(view->buffer->type);
    return at;
}

void convi_step_remove(const conv_context *ctx, convi_step *step)
{
    convi_free(ctx, step->arrays);
    *step = (convi_step){0};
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
        convi_buffer *buffer = convi_list_at(&program->buffers, i);
        buffer->readers = buffer->writers = 0;
    }
    for (ptrdiff_t i = 0; i < program->graph->inputs.count; i++)
        note_use(program->inputs[i].view.buffer, -1, true);
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        const convi_step *step = convi_step_at(program, i);
        note_use(step->in.buffer, i, false);
        note_use(step->other.buffer, i, false);
        note_use(step->out.buffer, i, true);
        note_use(step->workspace, i, true);
    }
    for (ptrdiff_t i = 0; i < program->graph->outputs.count; i++)
        program->outputs[i]->in.buffer->last = program->steps.count - 1;
}

static convi_reduce reduce_of(const convi_step *step)
{
    convi_view kept = step->in, reduced = step->in;
    for (int axis = 0; axis < kept.rank; axis++)
        (step->out.size[axis] == 1 ? &kept : &reduced)->size[axis] = 1;
    const convi_view *other = step->other.buffer ? &step->other : NULL;
    return (convi_reduce){convi_view_loops(&kept, other, &step->out, -1, NULL),
                          convi_view_loops(&reduced, other, &reduced, -1, NULL), step->reduction};
}

conv_status convi_step_prepare(const conv_context *ctx, const convi_net_device *device,
                               const convi_step *step, convi_op **op)
{
    const convi_view *other = step->other.buffer ? &step->other : NULL;
    if (step->kind == CONVI_STEP_REDUCE) {
        const convi_reduce reduce = reduce_of(step);
        return device->reduce(ctx, &reduce, op);
    }
    if (step->kind == CONVI_STEP_RESAMPLE) {
        convi_resample resample = {.blends = step->blends};
        resample.loops = convi_view_loops(&step->in, NULL, &step->out, step->axis, &resample.along);
        return device->resample(ctx, &resample, op);
    }
    const convi_elementwise elementwise = {convi_view_loops(&step->in, other, &step->out, -1, NULL),
                                           step->function, step->in.buffer->type, step->low,
                                           step->high};
    return device->elementwise(ctx, &elementwise, op);
}
