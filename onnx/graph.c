/* Adds a model's initializers and nodes to a net, which validates and interprets them. */
#include "base/input_limits.h"
#include "model.h"

#include <stdio.h>
#include <string.h>

/* The oldest models omit an attribute's kind, which is then inferred from the field that is set. */
static Convi__Attribute__Kind kind_of(const Convi__Attribute *stored)
{
    return stored->kind             ? stored->kind
           : stored->has_real       ? CONVI__ATTRIBUTE__KIND__FLOAT
           : stored->has_integer    ? CONVI__ATTRIBUTE__KIND__INT
           : stored->n_reals > 0    ? CONVI__ATTRIBUTE__KIND__FLOATS
           : stored->n_integers > 0 ? CONVI__ATTRIBUTE__KIND__INTS
           : stored->tensor         ? CONVI__ATTRIBUTE__KIND__TENSOR
           : *stored->text          ? CONVI__ATTRIBUTE__KIND__STRING
                                    : CONVI__ATTRIBUTE__KIND__UNDEFINED;
}

static conv_status read_attribute(convi_model *model, const Convi__Attribute *stored,
                                  conv_attribute *out)
{
    switch (kind_of(stored)) {
    case CONVI__ATTRIBUTE__KIND__FLOAT:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_FLOATS, 1, .floats = &stored->real};
        break;
    case CONVI__ATTRIBUTE__KIND__FLOATS:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_FLOATS, stored->n_reals,
                                .floats = stored->reals};
        break;
    case CONVI__ATTRIBUTE__KIND__INT:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_INTS, 1, .ints = &stored->integer};
        break;
    case CONVI__ATTRIBUTE__KIND__INTS:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_INTS, stored->n_integers,
                                .ints = stored->integers};
        break;
    case CONVI__ATTRIBUTE__KIND__STRING:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_TEXT, .text = stored->text};
        break;
    case CONVI__ATTRIBUTE__KIND__TENSOR: {
        if (!stored->tensor)
            return convi_fail(CONV_ERR_ARGUMENT, "it holds no tensor");
        conv_tensor *view = convi_model_allocate(model, 1, sizeof *view);
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_TENSOR, .tensor = view};
        return view ? convi_tensor_read(model, stored->tensor, view) : model->zone.status;
    }
    default:
        *out = (conv_attribute){stored->name, CONV_ATTRIBUTE_OTHER};
    }
    return CONV_OK;
}

static const char *name_of(const Convi__Node *stored)
{
    return *stored->name || stored->n_outputs == 0 ? stored->name : stored->outputs[0];
}

/* The tensor of a Constant or a ConstantOfShape gives the node's output its type. */
static conv_status declare_constant(const Convi__Node *stored, conv_net *net)
{
    if ((strcmp(stored->op, "Constant") != 0 && strcmp(stored->op, "ConstantOfShape") != 0) ||
        stored->n_attributes != 1 || stored->n_outputs == 0 || !*stored->outputs[0])
        return CONV_OK;
    const Convi__Attribute *value = stored->attributes[0];
    const Convi__Attribute__Kind kind = kind_of(value);
    const bool is_integer =
        kind == CONVI__ATTRIBUTE__KIND__INT || kind == CONVI__ATTRIBUTE__KIND__INTS;
    return convi_element_declare(net, stored->outputs[0],
                                 kind == CONVI__ATTRIBUTE__KIND__TENSOR ? value->tensor->element
                                 : is_integer                           ? CONVI__ELEMENT__INT64
                                                                        : CONVI__ELEMENT__FLOAT);
}

static conv_status add_node(convi_model *model, const Convi__Node *stored, conv_net *net)
{
    conv_attribute *attributes =
        convi_model_allocate(model, stored->n_attributes, sizeof *attributes);
    if (!attributes)
        return model->zone.status;
    for (size_t i = 0; i < stored->n_attributes; i++) {
        const conv_status status = read_attribute(model, stored->attributes[i], &attributes[i]);
        if (status != CONV_OK)
            return convi_fail_in(status, "node '%.200s' (%.80s): attribute '%.80s'",
                                 name_of(stored), stored->op, stored->attributes[i]->name);
    }

    /* An operator of another domain gets that as a prefix, so it cannot match a standard one. */
    char foreign[160];
    const bool is_standard = !*stored->domain || strcmp(stored->domain, "ai.onnx") == 0;
    snprintf(foreign, sizeof foreign, "%.79s.%.79s", stored->domain, stored->op);
    const conv_node node = {.struct_size = sizeof node,
                            .op = is_standard ? stored->op : foreign,
                            .name = stored->name,
                            .opset = model->opset,
                            .inputs = (const char *const *)stored->inputs,
                            .input_count = stored->n_inputs,
                            .outputs = (const char *const *)stored->outputs,
                            .output_count = stored->n_outputs,
                            .attributes = attributes,
                            .attribute_count = stored->n_attributes};
    const conv_status status = conv_net_add_node(net, &node);
    return status == CONV_OK && is_standard ? declare_constant(stored, net) : status;
}

static conv_status add_initializer(convi_model *model, const Convi__Tensor *stored, conv_net *net)
{
    conv_tensor view;
    conv_status status = convi_tensor_read(model, stored, &view);
    if (status != CONV_OK)
        return convi_fail_in(status, "initializer '%.200s'", stored->name);
    status = conv_net_add_constant(net, stored->name, &view);
    return status == CONV_OK ? convi_element_declare(net, stored->name, stored->element) : status;
}

conv_status convi_model_prefix(convi_model *model, const char *prefix, char **name)
{
    const size_t bytes = strlen(prefix) + strlen(*name) + 1;
    char *joined = convi_model_allocate(model, bytes, 1);
    if (!joined)
        return model->zone.status;
    snprintf(joined, bytes, "%s%s", prefix, *name);
    *name = joined;
    return CONV_OK;
}

/* Replaces a list of names with a prefixed copy. Initializers and empty names are unchanged. */
static conv_status prefix_values(convi_model *model, const char *prefix, char ***names,
                                 size_t count)
{
    char **copy = convi_model_allocate(model, count, sizeof *copy);
    if (!copy)
        return model->zone.status;
    conv_status status = CONV_OK;
    for (size_t i = 0; status == CONV_OK && i < count; i++) {
        copy[i] = (*names)[i];
        if (*copy[i] && !convi_model_has_initializer(model, copy[i]))
            status = convi_model_prefix(model, prefix, &copy[i]);
    }
    *names = copy;
    return status;
}

conv_status convi_model_repeat_nodes(convi_model *model, const char *prefix, conv_net *net)
{
    conv_status status = CONV_OK;
    for (size_t i = 0; status == CONV_OK && i < model->graph->n_nodes; i++) {
        Convi__Node node = *model->graph->nodes[i];
        status = prefix_values(model, prefix, &node.inputs, node.n_inputs);
        if (status == CONV_OK)
            status = prefix_values(model, prefix, &node.outputs, node.n_outputs);
        if (status == CONV_OK && *node.name)
            status = convi_model_prefix(model, prefix, &node.name);
        if (status == CONV_OK)
            status = add_node(model, &node, net);
    }
    return status;
}

conv_status convi_model_add_graph(convi_model *model, conv_net *net)
{
    const Convi__Graph *graph = model->graph;
    conv_status status = CONV_OK;
    if (graph->n_nodes > CONVI_MAX_NODES) /* Fails before any node is added. */
        return convi_fail(CONV_ERR_ARGUMENT, "the model has %zu nodes; the limit is %d",
                          graph->n_nodes, CONVI_MAX_NODES);
    if (graph->n_sparse_initializers > 0)
        convi_model_note_unsupported(model, "sparse initializers");
    for (size_t i = 0; status == CONV_OK && i < graph->n_initializers; i++)
        status = add_initializer(model, graph->initializers[i], net);
    for (size_t i = 0; status == CONV_OK && i < graph->n_nodes; i++)
        status = *graph->nodes[i]->op
                     ? add_node(model, graph->nodes[i], net)
                     : convi_fail(CONV_ERR_ARGUMENT, "node %zu names no operator", i + 1);
    return status;
}
