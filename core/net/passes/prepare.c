/*
 * Instruction selection: each step, or each sequence of layers that the device fuses depth-first,
 * becomes an operation of the device.
 */
#include "net/passes/passes.h"

#include <string.h>

static convi_layout layout_of(const conv_context *ctx, const convi_view *view)
{
    conv_tensor tensor = convi_view_tensor(view, view->buffer->type, NULL);
    tensor.memory = ctx->device->memory;
    return convi_layout_of(&tensor);
}

/* Updates a layer's problem from its operands, which the optimiser may have changed. */
static const convi_problem *problem_of(const convi_program *p, convi_step *step)
{
    const conv_context *ctx = p->ctx;
    convi_problem *problem = &step->layer.problem;
    problem->in = layout_of(ctx, step->in);
    problem->out = layout_of(ctx, step->out);
    problem->epilogue.has_residual = convi_step_has_residual(step);
    if (problem->epilogue.has_residual)
        problem->epilogue.residual = layout_of(ctx, &step->in[1]);
    problem->precision = p->options.precision;
    if (convi_has_weights(problem)) {
        problem->weights = step->layer.parameters;
        problem->epilogue.bias = convi_step_bias(step);
    }
    return problem;
}

/* Fuses as many layers from `first` on as the device wants, into the last one's step. */
static conv_status prepare_depth_first(convi_program *p, convi_step *first, bool is_forced)
{
    const convi_net_device *device = p->ctx->device->net;
    convi_step *steps[CONVI_MAX_FUSED_LAYERS] = {first};
    const convi_problem *layers[CONVI_MAX_FUSED_LAYERS] = {problem_of(p, first)};
    int count = 1;
    for (convi_step *step = convi_next_layer(p, first); step && count < CONVI_MAX_FUSED_LAYERS;
         step = convi_next_layer(p, step)) {
        steps[count] = step;
        layers[count++] = problem_of(p, step);
    }
    count = device->fusable_layers ? device->fusable_layers(layers, count, is_forced) : 0;
    if (count == 0)
        return CONV_OK;
    convi_step *last = steps[count - 1];
    const conv_status status = device->depth_first(p->ctx, layers, count, &last->op);
    if (status != CONV_OK)
        return status;
    last->op->algorithm = CONVI_DEPTH_FIRST_NAME;
    last->in[0] = first->in[0];
    last->node = first->node;
    for (convi_step **step = steps; *step != last; step++)
        convi_step_remove(p->ctx, *step);
    return CONV_OK;
}

/* If a forced algorithm declines the layer, the fastest one takes it. */
static conv_status prepare_layer(convi_program *p, convi_step *step)
{
    const convi_problem *problem = problem_of(p, step);
    const char *algorithm = p->options.algorithm;
    const conv_status status = !algorithm || strcmp(algorithm, CONVI_DEPTH_FIRST_NAME) == 0
                                   ? prepare_depth_first(p, step, algorithm != NULL)
                                   : convi_op_create(p->ctx, problem, algorithm, &step->op);
    if (status == CONV_OK ? step->op || step->kind == CONVI_STEP_REMOVED
                          : status != CONV_ERR_UNSUPPORTED)
        return status;
    return convi_op_create(p->ctx, problem, NULL, &step->op);
}

static conv_status prepare_step(convi_program *p, convi_step *step)
{
    if (step->op || step->output_count == 0)
        return CONV_OK;
    if (step->kind == CONVI_STEP_LAYER)
        return prepare_layer(p, step);
    const conv_status status = convi_step_prepare(p->ctx, p->ctx->device->net, step, &step->op);
    if (status == CONV_OK)
        step->op->algorithm = step->kind == CONVI_STEP_REDUCE     ? "reduce"
                              : step->kind == CONVI_STEP_RESAMPLE ? "resample"
                              : convi_step_copies(step)           ? "copy"
                                                                  : "elementwise";
    return status;
}

static double flops_of(const convi_step *step)
{
    if (step->output_count == 0)
        return 0;
    const double outputs = (double)convi_view_count(step->out);
    if (step->kind != CONVI_STEP_LAYER)
        return fmax(outputs, (double)convi_view_count(step->in));
    const convi_problem *p = &step->layer.problem;
    const double phases =
        p->kind == CONVI_TRANSPOSED ? (double)p->y.stride * (double)p->x.stride : 1;
    return (convi_has_weights(p) ? 2 : 1) * outputs * convi_filter_taps(p) / phases;
}

conv_status convi_prepare_steps(convi_program *program)
{
    for (ptrdiff_t i = 0; i < program->steps.count; i++)
        program->flops += flops_of(convi_step_at(program, i));

    const convi_node *named = NULL; /* The last node whose report names a layer's algorithm. */
    for (ptrdiff_t i = 0; i < program->steps.count; i++) {
        convi_step *step = convi_step_at(program, i);
        const convi_node *node = step->node;
        const conv_status status = prepare_step(program, step);
        if (status != CONV_OK)
            return node ? convi_node_error(node, status) : status;
        if (!step->op)
            continue;
        if (step->kind == CONVI_STEP_LAYER) { /* The operation has its own packed copy. */
            convi_free(program->ctx, step->layer.parameters);
            step->layer.parameters = NULL;
        }
        if (node && node != named)
            program->reports[node->index].algorithm = step->op->algorithm;
        named = step->kind == CONVI_STEP_LAYER ? node : named;
        if (step->op->workspace_bytes > 0 &&
            !(step->workspace = convi_program_add_buffer(program, CONVI_STORAGE_ARENA, CONV_U8,
                                                         (ptrdiff_t)step->op->workspace_bytes)))
            return CONV_ERR_MEMORY;
    }
    return CONV_OK;
}
