/* The dataflow graph as the caller gave it. Nothing here depends on the sizes of the inputs. */
#ifndef CONVI_NET_GRAPH_GRAPH_H
#define CONVI_NET_GRAPH_GRAPH_H

#include "backend/context.h"
#include "base/zone.h"
#include "net/graph/element.h"
#include "net/graph/view.h"

#include <conv/net.h>

typedef enum convi_source {
    CONVI_SOURCE_UNDEFINED, /* It has been named, but not yet defined. */
    CONVI_SOURCE_INPUT,
    CONVI_SOURCE_CONSTANT,
    CONVI_SOURCE_NODE
} convi_source;

typedef struct convi_value {
    const char *name;
    ptrdiff_t index;
    convi_source source;
    conv_tensor tensor;      /* An input's declared shape, or a constant's packed elements. */
    struct convi_node *node; /* The producer, if the source is a node. */
    /*
     * A value is needed if an output depends on it. It is static if planning needs its elements, as
     * for a shape; a new value of a static input thus needs a new plan.
     */
    bool is_needed, is_static;
    bool is_typed;        /* Whether it is an input whose `tensor.type` was declared. */
    conv_element element; /* As declared, or as conv_net_finish() infers it. */
} convi_value;

typedef struct convi_node {
    const char *op, *name;
    ptrdiff_t index;
    int64_t opset;
    convi_value **inputs, **outputs; /* NULL for an omitted optional one. */
    conv_attribute *attributes;      /* Deep copies, with packed tensors. */
    ptrdiff_t input_count, output_count, attribute_count;

    /* Set by conv_net_finish(). */
    const struct convi_operator *schema;
    conv_element element; /* Of its outputs. */
    bool is_needed;
} convi_node;

/* A growable array of pointers in a zone. Zeroed, it is empty. */
typedef struct convi_list {
    void **items;
    ptrdiff_t count, capacity;
} convi_list;

typedef struct convi_graph {
    const conv_context *ctx;
    convi_zone zone;
    convi_list values, nodes, inputs, outputs;
    convi_value **slots; /* The values by name: a hash table with linear probing. */
    ptrdiff_t slot_count;
    ptrdiff_t names;    /* References to values, which CONVI_MAX_NAMES bounds. */
    convi_node **order; /* A topological order; NULL until the graph is validated. */
} convi_graph;

conv_status convi_list_add(convi_zone *zone, convi_list *list, void *item);

static inline convi_value *convi_value_at(const convi_list *values, ptrdiff_t index)
{
    return values->items[index];
}

/* A net begins with its graph. Accepts NULL. */
static inline convi_graph *convi_graph_of(conv_net *net)
{
    return (convi_graph *)net;
}

/* Fails for NULL, and for the graph of a finished net. */
conv_status convi_expect_unfinished(const convi_graph *graph);

/* Finds a value of an unfinished graph by its name, and creates it, undefined, if that is new. */
conv_status convi_graph_value(convi_graph *graph, const char *name, convi_value **value);

/* Checks a tensor in host memory, and makes a packed copy of it. */
conv_status convi_tensor_clone(const conv_context *ctx, convi_zone *zone, const char *name,
                               const conv_tensor *tensor, conv_tensor *clone);

/* NULL if the node has none of that name. */
const conv_attribute *convi_node_attribute(const convi_node *node, const char *name);

/* Prefixes the error message with the node's name and operator, and returns the status. */
conv_status convi_node_error(const convi_node *node, conv_status status);

/* Such as "the input 'image'", for messages. */
convi_text convi_label_of(const char *kind, const char *name);

#endif
