/* Lowering: binds the inputs, calls each node's lowering function, and emits the outputs. */
#include "base/arith.h"
#include "base/input_limits.h"
#include "net/ops/operators.h"
#include "net/passes/passes.h"

#include <inttypes.h>
#include <stdio.h>

static conv_status expect_declared(const char *name, const conv_tensor *declared,
                                   const convi_view *given)
{
    bool same = declared->rank == CONV_NET_ANY || declared->rank == given->rank;
    for (int axis = 0; same && axis < declared->rank; axis++)
        same = declared->size[axis] == CONV_NET_ANY || declared->size[axis] == given->size[axis];
    if (same)
        return CONV_OK;
    convi_set_message("%s is %s, but the net takes %s", name, convi_view_format(given).text,
                      declared->rank == 0 ? "a scalar" : "");
    for (int axis = 0; axis < declared->rank; axis++) {
        char size[24] = "?";
        if (declared->size[axis] != CONV_NET_ANY)
            snprintf(size, sizeof size, "%" PRId64, declared->size[axis]);
        convi_set_message("%s%s%s", conv_last_error(), axis > 0 ? "x" : "", size);
    }
    return CONV_ERR_ARGUMENT;
}

/*
 * Creates an input's buffer on a GPU. It is dense and holds a broadcast element once, but keeps the
 * caller's axis order and negative strides, so that a packed image is uploaded as one block.
 */
static convi_view device_input(convi_builder *b, convi_view given, conv_type type)
{
    convi_view view = convi_view_unbroadcast(given);
    view = convi_new_value(b, view, &view, type, false);
    for (int axis = 0; axis < given.rank && !convi_failed(b); axis++) {
        if (given.stride[axis] < 0)
            view.offset += (view.size[axis] - 1) * view.stride[axis];
        view.stride[axis] *= (given.stride[axis] > 0) - (given.stride[axis] < 0);
        view.size[axis] = given.size[axis];
    }
    return view;
}

static convi_view lower_input(convi_builder *b, const convi_value *value,
                              convi_input_binding *binding)
{
    convi_program *p = b->program;
    conv_tensor *tensor = &binding->planned;
    const convi_text name = convi_label_of("input", value->name);
    convi_view given;
    conv_status status = convi_view_read(name.text, tensor, &given);
    if (status == CONV_OK)
        status = expect_declared(name.text, &value->tensor, &given);
    if (status != CONV_OK)
        return convi_set_status(b, status);
    if (tensor->type == CONV_F64)
        return convi_reject(b, "%s is f64, which only a stored value may be", name.text);
    if (value->is_typed && (tensor->type == CONV_I64) != (value->tensor.type == CONV_I64))
        return convi_reject(b, "%s is %s", name.text,
                            tensor->type == CONV_I64 ? "i64, but the net takes f32, u8, u16 or i16"
                                                     : "not i64, but the net takes integers");
    if (tensor->memory == CONV_DEVICE && !p->ctx->device->gpu)
        return convi_reject(b, "%s is in device memory, but the %s back end runs on the CPU",
                            name.text, p->ctx->backend);

    if (value->is_static || tensor->type == CONV_I64) {
        conv_tensor clone = {0};
        convi_set_status(b, convi_tensor_clone(p->ctx, &p->zone, name.text, tensor, &clone));
        tensor->data = clone.data;
        return convi_constant(b, &clone);
    }
    tensor->data = NULL;
    binding->given = given;
    b->budget += CONVI_PLANNING_BYTES_PER_ELEMENT * (double)convi_view_count(&given);
    if (p->ctx->device->gpu)
        return binding->view = device_input(b, given, tensor->type);
    given.buffer = convi_program_add_buffer(p, CONVI_STORAGE_EXTERNAL, tensor->type, 0);
    return given.buffer ? (binding->view = given) : convi_set_status(b, CONV_ERR_MEMORY);
}

static conv_status lower_node(convi_builder *b, const convi_node *node)
{
    convi_node_report *report = &b->program->reports[node->index];
    if (!node->is_needed)
        return CONV_OK;
    const ptrdiff_t steps = b->program->steps.count;
    b->node = node;
    convi_view out = node->schema->lower(b);
    if (node->schema->typing == CONVI_AS_DECLARED)
        out = convi_as_declared(b, out, node->element);
    b->node = NULL;
    if (convi_failed(b))
        return convi_node_error(node, b->status);
    if (node->outputs[0])
        b->values[node->outputs[0]->index] = out;
    /* "fused" stays unless one of the node's steps is prepared. */
    report->algorithm = b->program->steps.count > steps ? "fused"
                        : convi_is_constant(&out)       ? "constant"
                                                        : "view";
    return CONV_OK;
}

/*
 * Reports as unused the nodes that lead only to empty values, such as a Slice that keeps nothing.
 * This is only for conv_net_node_info(): dead-step elimination removes their steps.
 */
static void mark_unused_nodes(convi_builder *b)
{
    const convi_graph *graph = b->program->graph;
    bool *is_read = convi_builder_allocate(b, graph->values.count, sizeof *is_read);
    for (ptrdiff_t i = 0; is_read && i < graph->outputs.count; i++)
        is_read[convi_value_at(&graph->outputs, i)->index] = true;
    for (ptrdiff_t i = graph->nodes.count; is_read && i-- > 0;) {
        const convi_node *node = graph->order[i];
        bool is_used = false, has_elements = false;
        for (ptrdiff_t o = 0; o < node->output_count; o++)
            if (node->outputs[o] && is_read[node->outputs[o]->index]) {
                is_used = true;
                has_elements |= convi_view_count(&b->values[node->outputs[o]->index]) > 0;
            }
        if (!is_used)
            b->program->reports[node->index].algorithm = "unused";
        for (ptrdiff_t in = 0; has_elements && in < node->input_count; in++)
            if (node->inputs[in])
                is_read[node->inputs[in]->index] = true;
    }
}

/* Appends a packed copy of a value to a GPU's buffer of outputs. */
static convi_view append_output(convi_builder *b, convi_view value, convi_view *packed_outputs)
{
    convi_view part = convi_view_packed(value);
    part.buffer = packed_outputs->buffer;
    part.offset = packed_outputs->offset;
    packed_outputs->offset += convi_round_up(convi_view_count(&value), CONVI_ALIGNMENT);
    convi_copy_into(b, value, part);
    return part;
}

static void lower_outputs(convi_builder *b)
{
    convi_program *p = b->program;
    const ptrdiff_t count = p->graph->outputs.count;
    convi_view packed_outputs = {.rank = 1};
    for (ptrdiff_t i = 0; i < count; i++) {
        const convi_value *output = convi_value_at(&p->graph->outputs, i);
        convi_view *value = &b->values[output->index];
        if (output->element == CONV_ELEMENT_BOOL && convi_is_constant(value)) /* Returned as i64. */
            *value = convi_as_declared(b, *value, CONV_ELEMENT_INT64);
        const ptrdiff_t offset = convi_round_up(packed_outputs.size[0], CONVI_ALIGNMENT);
        if (p->ctx->device->gpu)
            packed_outputs.size[0] = convi_min(offset + convi_view_count(value), CONVI_MAX_EXTENT);
    }
    packed_outputs = convi_new_value(b, packed_outputs, NULL, CONV_F32, false);

    for (ptrdiff_t i = 0; i < count && !convi_failed(b); i++) {
        convi_view value = b->values[convi_value_at(&p->graph->outputs, i)->index];
        if (value.buffer->type != CONV_I64 && p->ctx->device->gpu)
            value = append_output(b, value, &packed_outputs);
        else if (value.buffer->storage == CONVI_STORAGE_EXTERNAL)
            value = convi_copy_of(b, value, &value); /* It may alias the caller's output. */
        else if (value.buffer->type != CONV_I64)
            value = convi_as_f32(b, value);
        convi_emit(b, (convi_step){.kind = CONVI_STEP_OUTPUT, .in = &value, .input_count = 1});
        if (!convi_failed(b))
            p->outputs[i] = convi_step_at(p, p->steps.count - 1);
    }
}

conv_status convi_lower(convi_program *program, const conv_tensor *inputs)
{
    const convi_graph *graph = program->graph;
    convi_builder b = {.program = program, .budget = CONVI_PLANNING_BYTES};
    b.values = convi_builder_allocate(&b, graph->values.count, sizeof *b.values);
    program->inputs = convi_builder_allocate(&b, graph->inputs.count, sizeof *program->inputs);
    program->outputs = convi_builder_allocate(&b, graph->outputs.count, sizeof *program->outputs);
    program->reports = convi_builder_allocate(&b, graph->nodes.count, sizeof *program->reports);

    for (ptrdiff_t i = 0; i < graph->values.count && !convi_failed(&b); i++) {
        const convi_value *value = graph->values.items[i];
        if (value->source == CONVI_SOURCE_CONSTANT && value->is_needed)
            b.values[i] = convi_as_declared(&b, convi_constant(&b, &value->tensor), value->element);
    }
    for (ptrdiff_t i = 0; i < graph->inputs.count && !convi_failed(&b); i++) {
        const convi_value *value = graph->inputs.items[i];
        program->inputs[i].planned = inputs[i];
        b.values[value->index] =
            convi_as_declared(&b, lower_input(&b, value, &program->inputs[i]), value->element);
    }
    for (ptrdiff_t i = 0; i < graph->nodes.count && !convi_failed(&b); i++)
        b.status = lower_node(&b, graph->order[i]);
    mark_unused_nodes(&b);
    if (!convi_failed(&b))
        lower_outputs(&b);
    return b.status;
}
