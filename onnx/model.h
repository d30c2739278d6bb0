/* A parsed model, on its way into a net. */
#ifndef CONVI_ONNX_MODEL_H
#define CONVI_ONNX_MODEL_H

#include "base/error.h"
#include "heap.h"
#include "schema.pb-c.h"

#include <conv/onnx.h>

#include <stdbool.h>

/* A file if there is a path, else bytes. */
typedef struct convi_model_source {
    const char *path;
    const void *data;
    size_t size;
} convi_model_source;

typedef struct convi_model {
    conv_context *ctx;
    conv_onnx_options options;
    convi_heap heap;
    const Convi__Graph *graph;
    int64_t opset;
    const char **stored_names; /* Of the initializers, sorted. */
    char unsupported[512];     /* What the reader had to leave out of the net. */
} convi_model;

/* Puts more words before the message of a failure, and has the value `status`. */
#define convi_fail_in(status, format, ...)                                                         \
    convi_fail(status, format ": %s", __VA_ARGS__, conv_last_error())

/* Close the model even after a failure. */
conv_status convi_model_open(conv_context *ctx, convi_model_source source,
                             const conv_onnx_options *options, convi_model *model);

/* Frees the model. Returns `status`, and if that is a failure, has its message name the file. */
conv_status convi_model_close(convi_model *model, convi_model_source source, conv_status status);

/* Memory that lasts until the model is closed, and counts against `max_bytes`. */
conv_status convi_model_take(convi_model *model, size_t count, size_t item_bytes, void **memory);

/* Whether a graph's input has an initializer, and so is not one of the net's. */
bool convi_model_stores(const convi_model *model, const char *name);

/* Adds to the list that convi_model_finish() gives, unless it is there already. */
__attribute__((format(printf, 2, 3))) void convi_model_lacks(convi_model *model, const char *format,
                                                             ...);

/* Adds the initializers and the nodes, but neither inputs nor outputs. */
conv_status convi_model_add_graph(convi_model *model, conv_net *net);

/*
 * Adds the nodes once more, on the same initializers. The prefix goes before all other names, those
 * of the model's inputs and outputs too.
 */
conv_status convi_model_repeat_nodes(convi_model *model, const char *prefix, conv_net *net);

/* Points `name` at a copy that begins with the prefix, and lasts until the model is closed. */
conv_status convi_model_prefix(convi_model *model, const char *prefix, char **name);

/* conv_net_finish(), with the reader's list of what is unsupported joined to the net's. */
conv_status convi_model_finish(const convi_model *model, conv_net *net);

#endif
