/* The public functions that create, plan and run a net. Those that build it are in graph/. */
#include "base/error.h"
#include "base/float_mode.h"
#include "net/passes/passes.h"
#include "net/run/execute.h"
#include "plan/job.h"
#include "plan/problem.h"
#include "runtime/address.h"
#include "runtime/stream.h"

#include <string.h>

struct conv_net {
    convi_graph graph; /* First, for convi_graph_of(). */
    const conv_context *ctx;
    conv_net_options options;
    convi_program *program;
    /* Earlier programs, whose weights the caller's captured CUDA graphs still read. */
    convi_program *retired;
    convi_net_transfers transfers;
    convi_selected_rows kept;
};

/* Replaces the caller's algorithm name with a static string, or with NULL for the fastest. */
static conv_status find_algorithm(const conv_context *ctx, const char **algorithm)
{
    const char *name = *algorithm;
    *algorithm = NULL;
    if (!name || strcmp(name, "auto") == 0)
        return CONV_OK;
    *algorithm = CONVI_DEPTH_FIRST_NAME;
    if (ctx->device->net->depth_first && strcmp(name, CONVI_DEPTH_FIRST_NAME) == 0)
        return CONV_OK;
    convi_kind kind;
    const convi_algorithm *found = convi_algorithm_find(ctx, name, &kind);
    *algorithm = found ? found->name : NULL;
    return found ? CONV_OK : CONV_ERR_UNSUPPORTED;
}

conv_status conv_net_create(conv_context *ctx, const conv_net_options *options, conv_net **net)
{
    conv_net_options known = CONV_NET_OPTIONS_INIT;
    conv_status status = convi_begin_creation(ctx, net, "net");
    if (status == CONV_OK && !ctx->device->net)
        return convi_fail(CONV_ERR_UNSUPPORTED, "the %s back end runs no networks", ctx->backend);
    if (status == CONV_OK)
        status = convi_struct_read("conv_net_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = convi_options_check("conv_net_options", known.precision, known.reserved);
    if (status == CONV_OK)
        status = find_algorithm(ctx, &known.algorithm);
    if (status != CONV_OK)
        return status;
    *net = convi_allocate(ctx, 1, sizeof **net);
    if (!*net)
        return CONV_ERR_MEMORY;
    **net = (conv_net){.ctx = ctx, .options = known, .graph = {ctx, {&ctx->allocator, SIZE_MAX}}};
    return CONV_OK;
}

void conv_net_destroy(conv_net *net)
{
    if (!net)
        return;
    convi_program_destroy(net->program);
    while (net->retired) {
        convi_program *program = net->retired;
        net->retired = program->next_retired;
        convi_program_destroy(program);
    }
    convi_block_release(net->ctx, &net->transfers.inputs.locked);
    convi_block_release(net->ctx, &net->transfers.outputs.locked);
    convi_block_release(net->ctx, &net->transfers.selected_rows);
    convi_zone_clear(&net->graph.zone);
    convi_free(net->ctx, net->kept.rows.items);
    convi_free(net->ctx, net->kept.values.items);
    convi_free(net->ctx, net);
}

static const char *name_at(const convi_list *values, size_t index)
{
    return index < (size_t)values->count ? convi_value_at(values, (ptrdiff_t)index)->name : NULL;
}

const char *conv_net_input_name(const conv_net *net, size_t index)
{
    return net ? name_at(&net->graph.inputs, index) : NULL;
}

const char *conv_net_output_name(const conv_net *net, size_t index)
{
    return net ? name_at(&net->graph.outputs, index) : NULL;
}

static conv_status expect_index(const char *what, const convi_list *list, size_t index)
{
    if (index < (size_t)list->count)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT, "there is no %s %zu: the net has %td", what, index,
                      list->count);
}

static conv_status expect_count(const char *what, const convi_list *list, const void *tensors,
                                size_t count)
{
    if (count != (size_t)list->count)
        return convi_fail(CONV_ERR_ARGUMENT, "the number of %s is %zu, but the net has %td", what,
                          count, list->count);
    return tensors || count == 0 ? CONV_OK
                                 : convi_fail(CONV_ERR_ARGUMENT, "the array of %s is NULL", what);
}

static conv_status expect_plan(const conv_net *net)
{
    if (!net)
        return convi_fail_null("the net");
    return net->program
               ? CONV_OK
               : convi_fail(CONV_ERR_ARGUMENT, "the net has no plan: call conv_net_plan()");
}

conv_status conv_net_input_shape(const conv_net *net, size_t index, conv_tensor *shape)
{
    if (!net || !shape)
        return convi_fail_null(net ? "the shape" : "the net");
    const conv_status status = expect_index("input", &net->graph.inputs, index);
    if (status == CONV_OK)
        *shape = convi_value_at(&net->graph.inputs, (ptrdiff_t)index)->tensor;
    return status;
}

/* Retires the current program, and destroys the retired ones that no captured graph needs. */
static void retire_program(conv_net *net)
{
    if (net->program) {
        convi_scratch_retire(net->program->arena);
        net->program->next_retired = net->retired;
        net->retired = net->program;
        net->program = NULL;
    }
    for (convi_program **place = &net->retired; *place;) {
        convi_program *program = *place;
        if (convi_scratch_serves_graphs(program->arena)) {
            place = &program->next_retired;
        } else {
            *place = program->next_retired;
            convi_program_destroy(program);
        }
    }
}

conv_status conv_net_plan(conv_net *net, const conv_tensor *inputs, size_t input_count)
{
    if (!net)
        return convi_fail_null("the net");
    if (!net->graph.order)
        return convi_fail(CONV_ERR_ARGUMENT, "the net is not finished: call conv_net_finish()");
    conv_status status = expect_count("inputs", &net->graph.inputs, inputs, input_count);
    if (status != CONV_OK || (net->program && convi_program_matches(net->program, inputs)))
        return status;
    if (net->program && net->program->is_queued)
        status = convi_scratch_wait(net->ctx, net->program->arena);
    if (status != CONV_OK)
        return status;
    retire_program(net); /* Before compiling, so that both need not fit in memory. */
    status = convi_compile(&net->graph, inputs, &net->options, &net->program);
    if (status == CONV_OK && net->program)
        status = convi_staging_reserve(net->ctx, &net->transfers.inputs,
                                       (size_t)net->program->staged_input_bytes);
    if (status != CONV_OK) {
        convi_program_destroy(net->program);
        net->program = NULL;
    }
    return status;
}

conv_status conv_net_output_shape(const conv_net *net, size_t index, conv_tensor *shape)
{
    conv_status status = shape ? expect_plan(net) : convi_fail_null("the shape");
    if (status == CONV_OK)
        status = expect_index("output", &net->graph.outputs, index);
    if (status != CONV_OK)
        return status;
    const convi_view packed = convi_view_packed(*net->program->outputs[index]->in);
    *shape = convi_view_tensor(&packed, packed.buffer->type, NULL);
    return CONV_OK;
}

static conv_status begin_execution(conv_net *net, const conv_tensor *inputs, size_t input_count,
                                   const conv_run_options *options, convi_execution *run)
{
    conv_run_options known = CONV_RUN_OPTIONS_INIT;
    conv_status status = convi_struct_read("conv_run_options", options, &known, sizeof known);
    if (status == CONV_OK)
        status = conv_net_plan(net, inputs, input_count);
    if (status != CONV_OK)
        return status;
    *run =
        (convi_execution){.program = net->program, .transfers = &net->transfers, .inputs = inputs};
    if (known.workspace)
        status =
            convi_workspace_locate(net->ctx, &known, conv_net_arena_size(net), &run->workspace);
    return status == CONV_OK ? convi_stream_queue(net->ctx, known.stream, &run->queue) : status;
}

conv_status conv_net_run(conv_net *net, const conv_tensor *inputs, size_t input_count,
                         const conv_tensor *outputs, size_t output_count,
                         const conv_run_options *options)
{
    convi_execution run;
    conv_status status = begin_execution(net, inputs, input_count, options, &run);
    if (status == CONV_OK)
        status = expect_count("outputs", &net->graph.outputs, outputs, output_count);
    return status == CONV_OK ? convi_execute(&run, outputs) : status;
}

conv_status conv_net_select(conv_net *net, const conv_tensor *inputs, size_t input_count,
                            float threshold, const conv_run_options *options,
                            conv_selection *selection)
{
    convi_execution run;
    conv_selection known = CONV_SELECTION_INIT;
    conv_status status = convi_struct_write("conv_selection", selection, &known, sizeof known);
    if (status == CONV_OK)
        status = begin_execution(net, inputs, input_count, options, &run);
    const convi_float_mode mode = convi_float_mode_enter();
    if (status == CONV_OK)
        status = convi_execute_select(&run, threshold, &net->kept);
    convi_float_mode_leave(mode);
    if (status != CONV_OK)
        return status;
    known = (conv_selection){sizeof known, (size_t)net->kept.count, (size_t)net->kept.columns,
                             net->kept.rows.items, net->kept.values.items};
    return convi_struct_write("conv_selection", selection, &known, sizeof known);
}

conv_status conv_net_profile(conv_net *net, const conv_tensor *inputs, size_t input_count)
{
    convi_execution run;
    const conv_status status = begin_execution(net, inputs, input_count, NULL, &run);
    return status == CONV_OK ? convi_execute_profile(&run) : status;
}

size_t conv_net_node_count(const conv_net *net)
{
    return net ? (size_t)net->graph.nodes.count : 0;
}

conv_status conv_net_node_info(const conv_net *net, size_t index, conv_node_info *info)
{
    conv_status status = expect_plan(net);
    if (status == CONV_OK)
        status = expect_index("node", &net->graph.nodes, index);
    if (status != CONV_OK)
        return status;
    const convi_node *node = net->graph.nodes.items[index];
    const convi_node_report *report = &net->program->reports[index];
    const conv_node_info known = {sizeof known, node->op, node->name, report->algorithm,
                                  report->seconds};
    return convi_struct_write("conv_node_info", info, &known, sizeof known);
}

size_t conv_net_arena_size(const conv_net *net)
{
    return net && net->program ? (size_t)net->program->arena_bytes : 0;
}

static double bytes_of(const convi_view *view, conv_type type)
{
    return (double)convi_view_count(view) * (double)conv_type_size(type);
}

conv_status conv_net_job(const conv_net *net, conv_job *job)
{
    const conv_status status = expect_plan(net);
    if (status != CONV_OK)
        return status;
    const convi_program *p = net->program;
    double bytes = 0;
    bool on_device = false;
    for (const convi_input_binding *binding = p->inputs;
         binding < p->inputs + net->graph.inputs.count; binding++) {
        bytes += binding->view.buffer ? bytes_of(&binding->view, binding->planned.type) : 0;
        on_device |= binding->planned.memory == CONV_DEVICE;
    }
    for (ptrdiff_t i = 0; i < net->graph.outputs.count; i++)
        bytes += bytes_of(p->outputs[i]->in, CONV_F32);
    return convi_job_add(job, p->flops, bytes, on_device);
}
