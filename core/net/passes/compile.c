/* The driver of the passes, and the destruction and reuse of the program that they make. */
#include "net/passes/passes.h"

#include "base/float_mode.h"
#include "gpu/resources.h"

#include <string.h>

conv_status convi_compile(const convi_graph *graph, const conv_tensor *inputs,
                          const conv_net_options *options, convi_program **program)
{
    const conv_context *ctx = graph->ctx;
    convi_program *p = *program = convi_allocate(ctx, 1, sizeof *p);
    if (!p)
        return CONV_ERR_MEMORY;
    *p = (convi_program){
        .ctx = ctx, .graph = graph, .options = *options, .zone = {&ctx->allocator, SIZE_MAX}};

    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = convi_lower(p, inputs);
    if (status == CONV_OK)
        status = convi_optimize(p);
    if (status == CONV_OK)
        status = convi_prepare_steps(p);
    if (status == CONV_OK)
        status = convi_plan_memory(p);
    convi_float_mode_leave(mode);
    return status;
}

void convi_program_destroy(convi_program *program)
{
    if (!program)
        return;
    const conv_context *ctx = program->ctx;
    if (program->recording)
        ctx->device->net->destroy_recording(ctx, program->recording);
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        convi_op_destroy(convi_step_at(program, i)->op);
        convi_step_remove(ctx, convi_step_at(program, i));
    }
    convi_gpu_free(ctx, program->constants);
    convi_scratch_destroy(program->arena);
    convi_zone_clear(&program->zone);
    convi_free(ctx, program);
}

/* `kept` is a packed copy of an earlier tensor of this type, shape and strides. */
static bool same_elements(const conv_tensor *tensor, const char *kept)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(tensor->type);
    const convi_view view = convi_view_of(tensor), packed = convi_view_packed(view);
    convi_address at;
    const ptrdiff_t count = convi_view_count(&view);
    const ptrdiff_t run = convi_view_same_strides(&view, &packed) ? count : 1;
    bool same = count == 0 || convi_address_read("", tensor, &at) == CONV_OK;
    for (ptrdiff_t i = 0; same && i < count; i += run)
        same = memcmp(convi_pointer(at) + convi_view_at(&view, i) * bytes, kept + i * bytes,
                      run * bytes) == 0;
    return same;
}

bool convi_program_matches(const convi_program *program, const conv_tensor *inputs)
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
