/*
 * The public functions that build a net: they copy the caller's values and nodes into the graph,
 * and link them by name. One that fails leaves the graph's meaning unchanged.
 */
#include "net/graph/graph.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/input_limits.h"
#include "runtime/strided.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

conv_status convi_list_add(convi_zone *zone, convi_list *list, void *item)
{
    if (list->count == list->capacity) {
        const convi_list full = *list;
        void **items = convi_zone_allocate(zone, 2 * full.count + 16, sizeof *items);
        if (!items)
            return CONV_ERR_MEMORY;
        *list = (convi_list){items, full.count, 2 * full.count + 16};
        if (full.count > 0)
            memcpy(items, full.items, full.count * sizeof *items);
    }
    list->items[list->count++] = item;
    return CONV_OK;
}

convi_text convi_label_of(const char *kind, const char *name)
{
    convi_text label;
    snprintf(label.text, sizeof label.text, "the %s '%.120s'", kind, name);
    return label;
}

conv_status convi_node_error(const convi_node *node, conv_status status)
{
    return convi_fail(status, "node '%.120s' (%.60s): %s", node->name, node->op, conv_last_error());
}

const conv_attribute *convi_node_attribute(const convi_node *node, const char *name)
{
    for (ptrdiff_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

conv_status convi_tensor_clone(const conv_context *ctx, convi_zone *zone, const char *name,
                               const conv_tensor *tensor, conv_tensor *clone)
{
    convi_view view;
    convi_address from = {0};
    conv_status status = convi_view_read(name, tensor, &view);
    if (status != CONV_OK)
        return status;
    if (tensor->memory != CONV_HOST)
        return convi_fail(CONV_ERR_ARGUMENT, "%s must be in host memory", name);
    const ptrdiff_t count = convi_view_count(&view);
    status = count > 0 ? convi_address_read(name, tensor, &from) : CONV_OK;
    if (status != CONV_OK)
        return status;

    const convi_view packed = convi_view_packed(view);
    const convi_address to = {
        convi_zone_allocate(zone, count, (size_t)conv_type_size(tensor->type))};
    if (!to.base)
        return CONV_ERR_MEMORY;
    if (count > 0) {
        const convi_copy copy = convi_view_copy(&view, from, &packed, to, tensor->type);
        convi_copy_on_host(ctx, &copy);
    }
    *clone = convi_view_tensor(&packed, tensor->type, to.base);
    return CONV_OK;
}

static char *copy_text(convi_graph *graph, const char *text)
{
    return convi_zone_copy(&graph->zone, text, strlen(text) + 1, 1);
}

/* Returns the slot that holds the name, or the empty slot where it belongs. */
static convi_value **find_slot(const convi_graph *graph, const char *name)
{
    uint64_t hash = (uintptr_t)graph; /* The seed varies, against crafted collisions. */
    for (const char *c = name; *c; c++)
        hash = (hash ^ hash >> 32 ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
    ptrdiff_t i = convi_hash((int64_t)(hash >> 1), (int64_t)(hash & 1), 0, graph->slot_count);
    while (graph->slots[i] && strcmp(graph->slots[i]->name, name) != 0)
        i = (i + 1) % graph->slot_count;
    return &graph->slots[i];
}

static conv_status grow_slots(convi_graph *graph)
{
    const ptrdiff_t count = convi_hash_slots(graph->values.count + 1);
    if (count <= graph->slot_count)
        return CONV_OK;
    convi_value **slots = convi_zone_allocate_zeroed(&graph->zone, count, sizeof *slots);
    if (!slots)
        return CONV_ERR_MEMORY;
    graph->slots = slots;
    graph->slot_count = count;
    for (ptrdiff_t i = 0; i < graph->values.count; i++) {
        convi_value *value = graph->values.items[i];
        *find_slot(graph, value->name) = value;
    }
    return CONV_OK;
}

conv_status convi_expect_unfinished(const convi_graph *graph)
{
    if (!graph)
        return convi_fail_null("the net");
    return graph->order ? convi_fail(CONV_ERR_ARGUMENT, "the net is already finished") : CONV_OK;
}

conv_status convi_graph_value(convi_graph *graph, const char *name, convi_value **value)
{
    conv_status status = convi_expect_unfinished(graph);
    if (status != CONV_OK)
        return status;
    if (!name || !*name)
        return convi_fail(CONV_ERR_ARGUMENT, "the name of a value is %s", name ? "empty" : "NULL");
    if (graph->names == CONVI_MAX_NAMES)
        return convi_fail(CONV_ERR_ARGUMENT, "the net names values more than the limit of %d times",
                          CONVI_MAX_NAMES);
    graph->names++;
    status = grow_slots(graph);
    if (status != CONV_OK)
        return status;
    convi_value **slot = find_slot(graph, name);
    if (!*slot) {
        convi_value *created = convi_zone_allocate_zeroed(&graph->zone, 1, sizeof *created);
        if (!created || !(created->name = copy_text(graph, name)))
            return CONV_ERR_MEMORY;
        created->index = graph->values.count;
        status = convi_list_add(&graph->zone, &graph->values, created);
        *slot = status == CONV_OK ? created : NULL;
    }
    *value = *slot;
    return status;
}

static conv_status expect_undefined(const convi_value *value)
{
    if (value->source == CONVI_SOURCE_UNDEFINED)
        return CONV_OK;
    return convi_fail(CONV_ERR_ARGUMENT, "the value '%s' is defined twice", value->name);
}

static conv_status find_new_value(convi_graph *graph, const char *name, convi_value **value)
{
    const conv_status status = convi_graph_value(graph, name, value);
    return status == CONV_OK ? expect_undefined(*value) : status;
}

conv_status conv_net_add_input(conv_net *net, const char *name, int64_t rank, const int64_t *size)
{
    convi_graph *graph = convi_graph_of(net);
    convi_value *value;
    conv_status status = find_new_value(graph, name, &value);
    if (status != CONV_OK)
        return status;
    if (rank < CONV_NET_ANY || rank > CONV_MAX_RANK)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the input '%s' has rank %" PRId64 "; it must be 0 to %d", name, rank,
                          CONV_MAX_RANK);
    if (rank > 0 && !size)
        return convi_fail_null("the array of sizes");
    value->tensor.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        if (size[axis] < CONV_NET_ANY)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "the input '%s' has size %" PRId64 " along axis %d", name, size[axis],
                              axis);
        value->tensor.size[axis] = size[axis];
    }
    status = convi_list_add(&graph->zone, &graph->inputs, value);
    if (status == CONV_OK)
        value->source = CONVI_SOURCE_INPUT;
    return status;
}

conv_status conv_net_declare_type(conv_net *net, const char *name, conv_type type)
{
    convi_value *value;
    const conv_status status = convi_graph_value(convi_graph_of(net), name, &value);
    if (status != CONV_OK)
        return status;
    if (value->source != CONVI_SOURCE_INPUT)
        return convi_fail(CONV_ERR_ARGUMENT, "the net has no input '%s'", name);
    if (type != CONV_F32 && type != CONV_I64)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the input '%s' can be declared f32 or i64, not type %d", name,
                          (int)type);
    value->tensor.type = type;
    value->is_typed = true;
    return CONV_OK;
}

conv_status conv_net_add_constant(conv_net *net, const char *name, const conv_tensor *value)
{
    convi_graph *graph = convi_graph_of(net);
    convi_value *constant;
    conv_status status = find_new_value(graph, name, &constant);
    if (status == CONV_OK)
        status = convi_tensor_clone(graph->ctx, &graph->zone, convi_label_of("constant", name).text,
                                    value, &constant->tensor);
    if (status == CONV_OK)
        constant->source = CONVI_SOURCE_CONSTANT;
    return status;
}

conv_status conv_net_add_output(conv_net *net, const char *name)
{
    convi_graph *graph = convi_graph_of(net);
    convi_value *value;
    const conv_status status = convi_graph_value(graph, name, &value);
    return status == CONV_OK ? convi_list_add(&graph->zone, &graph->outputs, value) : status;
}

static conv_status copy_tensor_attribute(convi_graph *graph, const conv_attribute *given,
                                         conv_attribute *a)
{
    conv_tensor *clone = convi_zone_allocate_zeroed(&graph->zone, 1, sizeof *clone);
    a->tensor = clone;
    return clone
               ? convi_tensor_clone(graph->ctx, &graph->zone,
                                    convi_label_of("attribute", a->name).text, given->tensor, clone)
               : CONV_ERR_MEMORY;
}

static conv_status copy_attribute(convi_graph *graph, const conv_attribute *given,
                                  conv_attribute *a)
{
    if (!given->name)
        return convi_fail_null("the name of an attribute");
    *a = (conv_attribute){copy_text(graph, given->name), given->kind};
    const void *clone = a->name;
    if (!clone)
        return CONV_ERR_MEMORY;
    if (a->kind == CONV_ATTRIBUTE_TENSOR)
        return copy_tensor_attribute(graph, given, a);

    if (a->kind == CONV_ATTRIBUTE_INTS && (given->ints || given->count == 0))
        clone = a->ints = convi_zone_copy(&graph->zone, given->ints, given->count, sizeof *a->ints);
    else if (a->kind == CONV_ATTRIBUTE_FLOATS && (given->floats || given->count == 0))
        clone = a->floats =
            convi_zone_copy(&graph->zone, given->floats, given->count, sizeof *a->floats);
    else if (a->kind == CONV_ATTRIBUTE_TEXT && given->text)
        clone = a->text = copy_text(graph, given->text);
    else if (a->kind != CONV_ATTRIBUTE_OTHER)
        return convi_fail(CONV_ERR_ARGUMENT, "the attribute '%s' has no value of its kind, %d",
                          a->name, (int)a->kind);
    a->count = a->ints || a->floats ? given->count : 1;
    return clone ? CONV_OK : CONV_ERR_MEMORY;
}

static conv_status copy_attributes(convi_graph *graph, const conv_node *given, convi_node *node)
{
    if (given->attribute_count > 0 && !given->attributes)
        return convi_fail_null("the array of attributes");
    if (given->attribute_count > CONVI_MAX_ATTRIBUTES)
        return convi_fail(CONV_ERR_ARGUMENT, "it has %zu attributes; the limit is %d",
                          given->attribute_count, CONVI_MAX_ATTRIBUTES);
    node->attributes =
        convi_zone_allocate_zeroed(&graph->zone, given->attribute_count, sizeof *node->attributes);
    conv_status status = node->attributes ? CONV_OK : CONV_ERR_MEMORY;
    for (size_t i = 0; i < given->attribute_count && status == CONV_OK; i++) {
        status = copy_attribute(graph, &given->attributes[i], &node->attributes[i]);
        if (status == CONV_OK && convi_node_attribute(node, node->attributes[i].name))
            return convi_fail(CONV_ERR_ARGUMENT, "the attribute '%s' is given twice",
                              node->attributes[i].name);
        node->attribute_count++;
    }
    return status;
}

/* Looks up a node's inputs or outputs. Omitted ones at the end are not counted. */
static conv_status find_values(convi_graph *graph, const char *const *names, size_t given,
                               convi_value ***values, ptrdiff_t *count)
{
    if (given > 0 && !names)
        return convi_fail_null("an array of names");
    *values = convi_zone_allocate_zeroed(&graph->zone, given, sizeof **values);
    conv_status status = *values ? CONV_OK : CONV_ERR_MEMORY;
    for (size_t i = 0; i < given && status == CONV_OK; i++)
        if (names[i] && *names[i]) {
            status = convi_graph_value(graph, names[i], &(*values)[i]);
            *count = (ptrdiff_t)i + 1;
        }
    return status;
}

static conv_status define_outputs(convi_graph *graph, convi_node *node)
{
    conv_status status = CONV_OK;
    for (ptrdiff_t i = 0; i < node->output_count && status == CONV_OK; i++) {
        convi_value *value = node->outputs[i];
        if (value && (status = expect_undefined(value)) == CONV_OK) {
            value->source = CONVI_SOURCE_NODE;
            value->node = node;
        }
    }
    if (status == CONV_OK)
        status = convi_list_add(&graph->zone, &graph->nodes, node);
    for (ptrdiff_t i = 0; i < node->output_count && status != CONV_OK; i++)
        if (node->outputs[i] && node->outputs[i]->node == node) {
            node->outputs[i]->source = CONVI_SOURCE_UNDEFINED;
            node->outputs[i]->node = NULL;
        }
    return status;
}

static conv_status add_node(convi_graph *graph, const conv_node *given)
{
    if (!given->op)
        return convi_fail_null("the operator of a node");
    if (graph->nodes.count == CONVI_MAX_NODES)
        return convi_fail(CONV_ERR_ARGUMENT, "the net has more nodes than the limit of %d",
                          CONVI_MAX_NODES);
    const char *name = given->name;
    if (!name || !*name)
        name = given->outputs && given->output_count > 0 ? given->outputs[0] : NULL;
    convi_node *node = convi_zone_allocate_zeroed(&graph->zone, 1, sizeof *node);
    if (!node || !(node->op = copy_text(graph, given->op)) ||
        !(node->name = copy_text(graph, name ? name : "")))
        return CONV_ERR_MEMORY;
    node->index = graph->nodes.count;
    node->opset = given->opset;

    conv_status status = copy_attributes(graph, given, node);
    if (status == CONV_OK)
        status = find_values(graph, given->inputs, given->input_count, &node->inputs,
                             &node->input_count);
    if (status == CONV_OK)
        status = find_values(graph, given->outputs, given->output_count, &node->outputs,
                             &node->output_count);
    if (status == CONV_OK)
        status = define_outputs(graph, node);
    return status == CONV_OK ? CONV_OK : convi_node_error(node, status);
}

conv_status conv_net_add_node(conv_net *net, const conv_node *node)
{
    convi_graph *graph = convi_graph_of(net);
    conv_node known = CONV_NODE_INIT;
    conv_status status = node ? convi_expect_unfinished(graph) : convi_fail_null("the node");
    if (status == CONV_OK)
        status = convi_struct_read("conv_node", node, &known, sizeof known);
    return status == CONV_OK ? add_node(graph, &known) : status;
}
