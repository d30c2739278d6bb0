/* A program's life, and what its passes share. */
#include "net/program.h"

#include "base/float_mode.h"

#include <string.h>

convi_buffer *convi_program_add_buffer(convi_program *program, convi_home home, conv_type type,
                                       ptrdiff_t count)
{
    convi_buffer *buffer = convi_store_take(&program->store, 1, sizeof *buffer);
    if (!buffer || convi_list_add(program->ctx, &program->buffers, buffer) != CONV_OK)
        return NULL;
    *buffer = (convi_buffer){.home = home, .type = type, .count = count};
    return buffer;
}

convi_address convi_buffer_address(const convi_buffer *buffer, convi_address arena)
{
    if (!buffer)
        return (convi_address){0};
    return buffer->home == CONVI_IN_ARENA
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

void convi_step_drop(const conv_context *ctx, convi_step *step)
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

void convi_program_survey(convi_program *program)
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

conv_status convi_program_create(const convi_graph *graph, const conv_tensor *inputs,
                                 const conv_net_options *options, convi_docks *docks,
                                 convi_program **program)
{
    const conv_context *ctx = graph->store.ctx;
    convi_program *p = *program = convi_allocate(ctx, 1, sizeof *p);
    if (!p)
        return CONV_ERR_MEMORY;
    *p = (convi_program){
        .ctx = ctx, .graph = graph, .options = *options, .store = {ctx}, .docks = docks};

    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = convi_program_lower(p, inputs);
    if (status == CONV_OK)
        status = convi_program_rewrite(p);
    if (status == CONV_OK)
        status = convi_program_prepare(p);
    if (status == CONV_OK)
        status = convi_program_place(p);
    convi_float_mode_leave(mode);
    if (status != CONV_OK) {
        convi_program_destroy(p);
        *program = NULL;
    }
    return status;
}

void convi_program_destroy(convi_program *program)
{
    if (!program)
        return;
    const conv_context *ctx = program->ctx;
    if (program->recording)
        ctx->device->net->forget(ctx, program->recording);
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        convi_op_destroy(convi_step_at(program, i)->op);
        convi_step_drop(ctx, convi_step_at(program, i));
    }
    convi_block_release(ctx, &program->constants);
    convi_scratch_destroy(program->arena);
    convi_free(ctx, program->steps.array.items);
    convi_free(ctx, program->buffers.array.items);
    convi_store_clear(&program->store);
    convi_free(ctx, program);
}

/* `kept` is a packed copy of some earlier tensor of this shape and type. */
static bool same_elements(const conv_tensor *tensor, const char *kept)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(tensor->type);
    convi_view view;
    convi_address at;
    if (convi_view_read("", tensor, &view) != CONV_OK)
        return false;
    const convi_view packed = convi_view_packed(view);
    const ptrdiff_t count = convi_view_count(&view);
    const ptrdiff_t run = convi_view_same_steps(&view, &packed) ? count : 1;
    bool same = count == 0 || convi_address_read("", tensor, &at) == CONV_OK;
    for (ptrdiff_t i = 0; same && i < count; i += run)
        same = memcmp(convi_pointer(at) + convi_view_at(&view, i) * bytes, kept + i * bytes,
                      run * bytes) == 0;
    return same;
}

bool convi_program_serves(const convi_program *program, const conv_tensor *inputs)
{
    bool same = true;
    for (ptrdiff_t i = 0; same && i < program->graph->inputs.count; i++) {
        const conv_tensor *given = &inputs[i], *planned = &program->inputs[i].planned;
        same = given->type == planned->type && given->memory == planned->memory &&
               given->rank == planned->rank;
        for (int axis = 0; same && axis < given->rank; axis++)
            same = given->size[axis] == planned->size[axis] &&
                   (given->stride[axis] == planned->stride[axis] || given->size[axis] <= 1);
        same = same && (!planned->data || same_elements(given, planned->data));
    }
    return same;
}
