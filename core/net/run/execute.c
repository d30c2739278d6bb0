/* Runs a program, and transfers its inputs and outputs. */
#include "net/run/execute.h"

#include "base/arith.h"
#include "base/error.h"
#include "runtime/address.h"
#include "runtime/capture.h"
#include "runtime/stream.h"
#include "runtime/strided.h"

/* Queues the copy of an input, from host or device memory, to its buffer in the arena. */
static conv_status upload(const convi_execution *run, const convi_input_binding *binding,
                          const conv_tensor *tensor, convi_address from)
{
    const convi_address to = convi_buffer_address(binding->view.buffer, run->arena);
    const convi_view distinct = convi_view_unbroadcast(binding->view);
    convi_copy copy = convi_view_copy(&binding->given, from, &distinct, to, tensor->type);
    copy.from_memory = tensor->memory;
    copy.to_memory = CONV_DEVICE;
    convi_staging_buffer *staging = &run->transfers->inputs;
    staging->device = (convi_address){to.base, to.offset - binding->staging_offset};
    return convi_staging_upload(run->program->ctx, staging, &copy, run->queue);
}

static conv_status load_inputs(const convi_execution *run)
{
    const convi_program *p = run->program;
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < p->graph->inputs.count && status == CONV_OK; i++) {
        const convi_input_binding *binding = &p->inputs[i];
        if (!binding->view.buffer || convi_view_count(&binding->view) == 0)
            continue;
        convi_address at;
        const convi_text name = convi_label_of("input", convi_value_at(&p->graph->inputs, i)->name);
        status = convi_tensor_locate(p->ctx, name.text, CONVI_COPIES, &run->inputs[i], &at);
        if (status == CONV_OK && p->ctx->device->gpu)
            status = upload(run, binding, &run->inputs[i], at);
        else if (status == CONV_OK)
            binding->view.buffer->at = at;
    }
    return status;
}

conv_status convi_queue_step(const convi_execution *run, const convi_step *step, void *queue)
{
    const convi_operands operands = convi_step_operands(step, run->arena, queue);
    const conv_status status = step->op->run(step->op, &operands);
    return status == CONV_OK || !step->node ? status : convi_node_error(step->node, status);
}

static conv_status queue_steps(void *argument, void *queue)
{
    const convi_execution *run = argument;
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < run->program->steps.count && status == CONV_OK; i++)
        if (convi_step_at(run->program, i)->op)
            status = convi_queue_step(run, convi_step_at(run->program, i), queue);
    return status;
}

/* A recording has the arena's addresses built in, so it serves only the program's own arena. */
conv_status convi_queue_steps(convi_execution *run)
{
    convi_program *p = run->program;
    const convi_net_device *device = p->ctx->device->net;
    if (!device->record || run->workspace.base || convi_is_capturing(p->ctx, run->queue))
        return queue_steps(run, run->queue);
    const conv_status status =
        p->recording ? CONV_OK : device->record(p->ctx, queue_steps, run, &p->recording);
    return status == CONV_OK ? device->replay(p->ctx, p->recording, run->queue) : status;
}

conv_status convi_execute_with(convi_execution *run, convi_execution_body *work,
                               const void *argument)
{
    convi_program *p = run->program;
    for (ptrdiff_t i = 0; i < p->graph->inputs.count; i++)
        run->waits |= p->inputs[i].view.buffer && run->inputs[i].memory == CONV_HOST;
    const bool is_in_capture = convi_is_capturing(p->ctx, run->queue);
    if (run->waits && is_in_capture)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "only a run with all its tensors in device memory can be captured");
    convi_scratch *own = run->workspace.base ? NULL : p->arena;
    conv_status status = is_in_capture && !own
                             ? convi_scratch_note_capture(p->arena, run->queue)
                             : convi_scratch_acquire(own, run->queue, &run->arena);
    if (status != CONV_OK)
        return status;
    run->arena = convi_address_align(p->ctx, run->workspace.base ? run->workspace : run->arena,
                                     CONVI_ARENA_ALIGNMENT);

    status = load_inputs(run);
    if (status == CONV_OK)
        status = work(run, argument);
    status = convi_scratch_release(own, run->queue, status);
    p->is_queued |= !run->waits && !is_in_capture && own && p->ctx->device->gpu;
    return run->waits && status != CONV_OK ? convi_queue_finish(p->ctx, run->queue, status)
                                           : status;
}

static conv_status check_output(const convi_program *p, ptrdiff_t index, const conv_tensor *tensor)
{
    const convi_text name =
        convi_label_of("output", convi_value_at(&p->graph->outputs, index)->name);
    const convi_view *value = p->outputs[index]->in;
    convi_view view;
    convi_address at;
    const conv_status status = convi_view_read(name.text, tensor, &view);
    if (status != CONV_OK)
        return status;
    if (!convi_view_same_shape(&view, value))
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %s, but the net gives %s", name.text,
                          convi_view_format(&view).text, convi_view_format(value).text);
    if (tensor->type != value->buffer->type)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be %s", name.text,
                          convi_traits(value->buffer->type).name);
    if (tensor->memory == CONV_DEVICE && (tensor->type == CONV_I64 || !p->ctx->device->gpu))
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name.text);
    if (convi_view_count(&view) == 0)
        return CONV_OK;
    if (convi_overlaps_itself(tensor))
        return convi_fail(CONV_ERR_ARGUMENT, "the elements of %s overlap", name.text);
    return convi_tensor_locate(p->ctx, name.text, CONVI_COPIES, tensor, &at);
}

/* The copy from the program's buffer to a checked output. */
static convi_copy output_copy(const convi_execution *run, ptrdiff_t index,
                              const conv_tensor *tensor)
{
    const convi_view *value = run->program->outputs[index]->in;
    const convi_view view = convi_view_of(tensor);
    convi_copy copy =
        convi_view_copy(value, convi_buffer_address(value->buffer, run->arena), &view,
                        (convi_address){tensor->data, (ptrdiff_t)tensor->offset}, tensor->type);
    copy.from_memory = convi_is_constant(value) ? CONV_HOST : run->program->ctx->device->memory;
    copy.to_memory = tensor->memory;
    return copy;
}

static bool is_empty_output(const convi_execution *run, ptrdiff_t index)
{
    return convi_view_count(run->program->outputs[index]->in) == 0;
}

/* Queues a GPU's copies to outputs in device memory, and one download for all those on the host. */
static conv_status queue_outputs(const convi_execution *run, const conv_tensor *outputs)
{
    const convi_program *p = run->program;
    convi_staging_buffer *staging = &run->transfers->outputs;
    convi_byte_range range = {PTRDIFF_MAX, 0};
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < p->graph->outputs.count && status == CONV_OK; i++) {
        if (is_empty_output(run, i) || convi_is_constant(p->outputs[i]->in))
            continue;
        const convi_copy copy = output_copy(run, i, &outputs[i]);
        if (copy.to_memory == CONV_DEVICE) {
            status = p->ctx->device->gpu->copy(p->ctx, &copy, run->queue);
        } else { /* The outputs lie in order in one buffer. */
            staging->device = convi_buffer_address(p->outputs[i]->in->buffer, run->arena);
            const convi_byte_range own = convi_staging_range(staging, &copy);
            range = (convi_byte_range){convi_min(range.begin, own.begin), own.end};
        }
    }
    if (status == CONV_OK)
        status = convi_staging_reserve(p->ctx, staging, (size_t)range.end);
    return status == CONV_OK ? convi_staging_transfer(p->ctx, staging, range, CONV_HOST, run->queue)
                             : status;
}

static conv_status run_and_store_outputs(convi_execution *run, const void *argument)
{
    const conv_tensor *outputs = argument;
    const convi_program *p = run->program;
    conv_status status = convi_queue_steps(run);
    if (status == CONV_OK && p->ctx->device->gpu)
        status = queue_outputs(run, outputs);
    if (status == CONV_OK && p->ctx->device->gpu && run->waits)
        status = convi_queue_finish(p->ctx, run->queue, CONV_OK);
    for (ptrdiff_t i = 0; i < p->graph->outputs.count && status == CONV_OK; i++) {
        if (outputs[i].memory != CONV_HOST || is_empty_output(run, i))
            continue;
        const convi_copy copy = output_copy(run, i, &outputs[i]);
        if (copy.from_memory == CONV_DEVICE)
            convi_staging_copy_on_host(p->ctx, &run->transfers->outputs, &copy);
        else
            convi_copy_on_host(p->ctx, &copy);
    }
    return status;
}

conv_status convi_execute(convi_execution *run, const conv_tensor *outputs)
{
    for (ptrdiff_t i = 0; i < run->program->graph->outputs.count; i++) {
        const conv_status status = check_output(run->program, i, &outputs[i]);
        if (status != CONV_OK)
            return status;
        run->waits |= outputs[i].memory == CONV_HOST && outputs[i].type == CONV_F32;
    }
    return convi_execute_with(run, run_and_store_outputs, outputs);
}
