/* The dataflow graph as the caller gave it. Nothing here depends on the sizes of the inputs. */
#ifndef CONVI_NET_GRAPH_GRAPH_H
#define CONVI_NET_GRAPH_GRAPH_H

#include "base/zone.h"
#include "net/graph/element.h"
#include "net/graph/view.h"
#include "runtime/array.h"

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
    conv_element element; /* As declared, or as convi_graph_validate() infers it. */
} convi_value;

typedef struct convi_node {
    const char *op, *name;
    ptrdiff_t index;
    int64_t opset;
    convi_value **inputs, **outputs; /* NULL for an omitted optional one. */
    conv_attribute *attributes;      /* Deep copies, with packed tensors. */
    ptrdiff_t input_count, output_count, attribute_count;

    /* Set by convi_graph_validate(). */
    const struct convi_operator *schema;
    conv_element element; /* Of its outputs. */
    bool is_needed;
} convi_node;

/* A growable array of pointers. Zeroed, it is empty. */
typedef struct convi_list {
    convi_array array;
    ptrdiff_t count;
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

conv_status convi_list_add(const conv_context *ctx, convi_list *list, void *item);

static inline void *convi_list_at(const convi_list *list, ptrdiff_t index)
{
    return ((void **)list->array.items)[index];
}

/* Each of these leaves the graph's meaning unchanged if it fails. */
conv_status convi_graph_add_input(convi_graph *graph, const char *name, int64_t rank,
                                  const int64_t *size);
conv_status convi_graph_declare_type(convi_graph *graph, const char *name, conv_type type);
conv_status convi_graph_add_constant(convi_graph *graph, const char *name,
                                     const conv_tensor *tensor);
conv_status convi_graph_add_node(convi_graph *graph, const conv_node *given);
conv_status convi_graph_add_output(convi_graph *graph, const char *name);

/* Finds a value by its name, and creates it, undefined, if the name is new. */
conv_status convi_graph_value(convi_graph *graph, const char *name, convi_value **value);

void convi_graph_clear(convi_graph *graph);

/* Checks a tensor in host memory, and makes a packed copy of it. */
conv_status convi_tensor_clone(const conv_context *ctx, convi_zone *zone, const char *name,
                               const conv_tensor *tensor, conv_tensor *clone);

/* NULL if the node has none of that name. */
const conv_attribute *convi_node_attribute(const convi_node *node, const char *name);

/* Prefixes the error message with the node's name and operator, and returns the status. */
conv_status convi_node_error(const convi_node *node, conv_status status);

/* Such as "the input 'image'", for messages. */
typedef struct convi_label {
    char text[160];
} convi_label;
convi_label convi_label_of(const char *kind, const char *name);

#endif
