/* conv_onnx_load(): builds a net with the model's own inputs and outputs. */
#include "base/float_mode.h"
#include "model.h"

static conv_status add_shaped_input(convi_model *model, const Convi__Value *input, conv_net *net)
{
    const Convi__Value__TensorType *type = input->type ? input->type->tensor : NULL;
    if (type)
        convi_element_check(model, type->element);
    else if (input->type)
        convi_model_note_unsupported(model, "inputs that are not tensors");
    if (!type || !type->shape)
        return conv_net_add_input(net, input->name, CONV_NET_ANY, NULL);

    const Convi__Value__Shape *shape = type->shape;
    if (shape->n_axes > CONV_MAX_RANK)
        return convi_fail(CONV_ERR_UNSUPPORTED, "input '%.200s' has %zu axes, and the limit is %d",
                          input->name, shape->n_axes, CONV_MAX_RANK);
    /* Exporters write a dynamic size as a name, as nothing, as 0 or as -1. */
    int64_t size[CONV_MAX_RANK] = {0};
    for (size_t axis = 0; axis < shape->n_axes; axis++)
        size[axis] = shape->axes[axis]->size > 0 ? shape->axes[axis]->size : CONV_NET_ANY;
    return conv_net_add_input(net, input->name, (int64_t)shape->n_axes, size);
}

/* A bool input gets no tensor type, so that the caller may pass it as u8 or as i64. */
static conv_status add_input(convi_model *model, const Convi__Value *input, conv_net *net)
{
    const Convi__Value__TensorType *type = input->type ? input->type->tensor : NULL;
    conv_status status = add_shaped_input(model, input, net);
    if (status == CONV_OK && type)
        status = convi_element_declare(net, input->name, type->element);
    if (status != CONV_OK || !type || type->element == CONVI__ELEMENT__BOOL)
        return status;
    const bool is_wide =
        type->element == CONVI__ELEMENT__INT32 || type->element == CONVI__ELEMENT__INT64;
    return conv_net_declare_type(net, input->name, is_wide ? CONV_I64 : CONV_F32);
}

static conv_status fill_net(convi_model *model, conv_net *net)
{
    const Convi__Graph *graph = model->graph;
    conv_status status = CONV_OK;
    for (size_t i = 0; status == CONV_OK && i < graph->n_inputs; i++)
        if (!convi_model_has_initializer(model, graph->inputs[i]->name))
            status = add_input(model, graph->inputs[i], net);
    if (status == CONV_OK)
        status = convi_model_add_graph(model, net);
    for (size_t i = 0; status == CONV_OK && i < graph->n_outputs; i++)
        status = conv_net_add_output(net, graph->outputs[i]->name);
    return status == CONV_OK ? convi_model_finish(model, net) : status;
}

static conv_status load(conv_context *ctx, convi_model_source source,
                        const conv_onnx_options *options, conv_net **net)
{
    if (!net)
        return convi_fail_null("the pointer to the net");
    *net = NULL;
    convi_model model;
    const convi_float_mode mode = convi_float_mode_enter();
    conv_status status = convi_model_open(ctx, source, options, &model);
    if (status == CONV_OK)
        status = conv_net_create(ctx, model.options.net, net);
    if (status == CONV_OK)
        status = fill_net(&model, *net);
    convi_float_mode_leave(mode);
    if (status != CONV_OK) {
        conv_net_destroy(*net);
        *net = NULL;
    }
    return convi_model_close(&model, source, status);
}

conv_status conv_onnx_load(conv_context *ctx, const char *path, const conv_onnx_options *options,
                           conv_net **net)
{
    return load(ctx, (convi_model_source){.path = path}, options, net);
}

conv_status conv_onnx_load_memory(conv_context *ctx, const void *data, size_t size,
                                  const conv_onnx_options *options, conv_net **net)
{
    return load(ctx, (convi_model_source){.data = data, .size = size}, options, net);
}
