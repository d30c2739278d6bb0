#include "net/run/execute.h"

#include "base/arith.h"
#include "base/error.h"
#include "runtime/address.h"
#include "runtime/capture.h"
#include "runtime/stream.h"
#include "runtime/strided.h"

static const char *name_at(const convi_list *values, ptrdiff_t index)
{
    return ((const convi_value *)convi_list_at(values, index))->name;
}

/* From the caller's memory to the arena: directly, or packed in page-locked memory first. */
static conv_status upload(const convi_execution *run, const convi_input_binding *binding,
                          const conv_tensor *tensor, convi_address from)
{
    const convi_program *p = run->program;
    const convi_gpu *gpu = p->ctx->device->gpu;
    const convi_address to = convi_buffer_address(binding->view.buffer, run->arena);
    const convi_view distinct = convi_view_unbroadcast(binding->view);
    convi_copy copy = convi_view_copy(&binding->given, from, &distinct, to, tensor->type);
    copy.from_memory = tensor->memory;
    copy.to_memory = CONV_DEVICE;
    if (tensor->memory == CONV_HOST &&
        (copy.rank > 0 || !gpu->is_locked(p->ctx, convi_pointer(copy.from), copy.run_bytes))) {
        const convi_address staged = {p->docks->inbound.memory, binding->inbound};
        copy = convi_view_copy(&binding->given, from, &distinct, staged, tensor->type);
        convi_copy_on_host(p->ctx, &copy);
        copy =
            (convi_copy){staged, to, CONV_HOST, CONV_DEVICE, convi_buffer_bytes(distinct.buffer)};
    }
    return gpu->copy(p->ctx, &copy, run->queue);
}

static conv_status bring_inputs(const convi_execution *run)
{
    const convi_program *p = run->program;
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < p->graph->inputs.count && status == CONV_OK; i++) {
        const convi_input_binding *binding = &p->inputs[i];
        if (!binding->view.buffer || convi_view_count(&binding->view) == 0)
            continue;
        convi_address at;
        status =
            convi_tensor_locate(p->ctx, convi_label_of("input", name_at(&p->graph->inputs, i)).text,
                                CONVI_COPIES, &run->inputs[i], &at);
        if (status == CONV_OK && p->ctx->device->gpu)
            status = upload(run, binding, &run->inputs[i], at);
        else if (status == CONV_OK)
            binding->view.buffer->at = at;
    }
    return status;
}

conv_status convi_queue_step(const convi_execution *run, const convi_step *step, void *queue)
{
    const convi_operands operands = {.in = convi_view_address(&step->in, run->arena),
                                     .out = convi_view_address(&step->out, run->arena),
                                     .residual = convi_view_address(&step->other, run->arena),
                                     .workspace = convi_buffer_address(step->workspace, run->arena),
                                     .queue = queue};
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

static bool is_captured(const convi_execution *run)
{
    return convi_is_capturing(run->program->ctx, run->queue);
}

/* A recording holds addresses, so it serves only the program's own arena. */
conv_status convi_queue_steps(convi_execution *run)
{
    convi_program *p = run->program;
    const convi_net_device *device = p->ctx->device->net;
    if (!device->record || run->workspace.base || is_captured(run))
        return queue_steps(run, run->queue);
    const conv_status status =
        p->recording ? CONV_OK : device->record(p->ctx, queue_steps, run, &p->recording);
    return status == CONV_OK ? device->replay(p->ctx, p->recording, run->queue) : status;
}

conv_status convi_execute_with(convi_execution *run, convi_execution_body *work, void *argument)
{
    convi_program *p = run->program;
    for (ptrdiff_t i = 0; i < p->graph->inputs.count; i++)
        run->waits |= p->inputs[i].view.buffer && run->inputs[i].memory == CONV_HOST;
    const bool is_recorded = is_captured(run);
    if (run->waits && is_recorded)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "only a run with all its tensors in device memory can be captured");
    convi_scratch *own = run->workspace.base ? NULL : p->arena;
    conv_status status = is_recorded && !own ? convi_scratch_note_capture(p->arena, run->queue)
                                             : convi_scratch_acquire(own, run->queue, &run->arena);
    if (status != CONV_OK)
        return status;
    run->arena = convi_address_align(p->ctx, run->workspace.base ? run->workspace : run->arena,
                                     CONVI_ARENA_ALIGNMENT);

    status = bring_inputs(run);
    if (status == CONV_OK)
        status = work(run, argument);
    const conv_status released = convi_scratch_release(own, run->queue);
    status = status == CONV_OK ? released : status;
    p->is_queued |= !run->waits && !is_recorded && own && p->ctx->device->gpu;
    return run->waits && status != CONV_OK ? convi_queue_finish(p->ctx, run->queue, status)
                                           : status;
}

/* Whether each axis steps over all that the finer ones cover. */
static bool keeps_elements_apart(const convi_view *view)
{
    const convi_view sorted = convi_view_permute(*view, convi_view_order(view));
    ptrdiff_t covered = 1;
    for (int axis = sorted.rank; axis-- > 0;) {
        if (sorted.size[axis] > 1 && convi_abs(sorted.stride[axis]) < covered)
            return false;
        covered += (sorted.size[axis] - 1) * convi_abs(sorted.stride[axis]);
    }
    return true;
}

static conv_status check_output(const convi_program *p, ptrdiff_t index, const conv_tensor *tensor)
{
    const convi_label name = convi_label_of("output", name_at(&p->graph->outputs, index));
    const convi_view *value = &p->outputs[index]->in;
    const bool integers = value->buffer->type == CONV_I64;
    convi_view view;
    convi_address at;
    const conv_status status = convi_view_read(name.text, tensor, &view);
    if (status != CONV_OK)
        return status;
    if (!convi_view_same_shape(&view, value))
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %s, but the net gives %s", name.text,
                          convi_view_format(&view).text, convi_view_format(value).text);
    if (tensor->type != value->buffer->type)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be %s", name.text, integers ? "i64" : "f32");
    if (tensor->memory == CONV_DEVICE && (integers || !p->ctx->device->gpu))
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name.text);
    if (convi_view_count(&view) == 0)
        return CONV_OK;
    if (!keeps_elements_apart(&view))
        return convi_fail(CONV_ERR_ARGUMENT, "the elements of %s overlap", name.text);
    return convi_tensor_locate(p->ctx, name.text, CONVI_COPIES, tensor, &at);
}

/* Fills a checked output. `outbox` is where a GPU's buffer of outputs now lies on the host. */
static conv_status deliver(const convi_execution *run, const convi_view *value,
                           const conv_tensor *tensor, void *outbox)
{
    const conv_context *ctx = run->program->ctx;
    convi_view view;
    const conv_status status = convi_view_read("", tensor, &view);
    if (status != CONV_OK || convi_view_count(&view) == 0)
        return status;
    const convi_address from = outbox && tensor->type == CONV_F32
                                   ? (convi_address){outbox}
                                   : convi_buffer_address(value->buffer, run->arena);
    const convi_address to = {tensor->data, (ptrdiff_t)tensor->offset};
    convi_copy copy = convi_view_copy(value, from, &view, to, tensor->type);
    copy.from_memory = copy.to_memory = tensor->memory;
    if (tensor->memory == CONV_DEVICE)
        return ctx->device->gpu->copy(ctx, &copy, run->queue);
    convi_copy_on_host(ctx, &copy);
    return CONV_OK;
}

/* One transfer brings all the outputs that the host wants. */
static conv_status download(const convi_execution *run, const conv_tensor *outputs)
{
    convi_program *p = run->program;
    const convi_buffer *outbox = NULL;
    ptrdiff_t begin = PTRDIFF_MAX, end = 0;
    for (ptrdiff_t i = 0; i < p->graph->outputs.count; i++) {
        const convi_view *value = &p->outputs[i]->in;
        if (outputs[i].memory == CONV_HOST && outputs[i].type == CONV_F32) {
            outbox = value->buffer;
            begin = convi_min(begin, value->offset * (ptrdiff_t)sizeof(float));
            end = (value->offset + convi_view_count(value)) * (ptrdiff_t)sizeof(float);
        }
    }
    if (end <= begin)
        return CONV_OK;
    const conv_status status =
        convi_block_reserve(p->ctx, &p->docks->outbound, CONV_BUFFER_PAGE_LOCKED, end);
    convi_copy copy = {convi_buffer_address(outbox, run->arena),
                       {p->docks->outbound.memory, begin},
                       CONV_DEVICE,
                       CONV_HOST,
                       end - begin};
    copy.from.offset += begin;
    return status == CONV_OK ? p->ctx->device->gpu->copy(p->ctx, &copy, run->queue) : status;
}

static conv_status run_and_deliver(convi_execution *run, void *argument)
{
    const conv_tensor *outputs = *(const conv_tensor **)argument;
    convi_program *p = run->program;
    const ptrdiff_t count = p->graph->outputs.count;
    conv_status status = convi_queue_steps(run);
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++)
        if (outputs[i].memory == CONV_DEVICE)
            status = deliver(run, &p->outputs[i]->in, &outputs[i], NULL);
    if (status == CONV_OK && run->waits && p->ctx->device->gpu)
        status = convi_queue_finish(p->ctx, run->queue, download(run, outputs));
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++)
        if (outputs[i].memory == CONV_HOST)
            status = deliver(run, &p->outputs[i]->in, &outputs[i], p->docks->outbound.memory);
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
    return convi_execute_with(run, run_and_deliver, &outputs);
}
