/* A parsed ONNX model, and the functions that add it to a net. */
#ifndef CONVI_ONNX_MODEL_H
#define CONVI_ONNX_MODEL_H

#include "base/error.h"
#include "base/zone.h"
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
    convi_zone zone;
    const Convi__Graph *graph;
    int64_t opset;
    const char **initializer_names; /* Sorted. */
    char unsupported[512];          /* The unsupported features that the reader has met. */
} convi_model;

/* Prefixes the current error message, and evaluates to `status`. */
#define convi_fail_in(status, format, ...)                                                         \
    convi_fail(status, format ": %s", __VA_ARGS__, conv_last_error())

/* Close the model even after a failure. */
conv_status convi_model_open(conv_context *ctx, convi_model_source source,
                             const conv_onnx_options *options, convi_model *model);

/* Frees the model and returns `status`. On failure, prefixes the message with the file's name. */
conv_status convi_model_close(convi_model *model, convi_model_source source, conv_status status);

/*
 * Allocates memory that lasts until the model is closed, and counts against `max_bytes`. If it
 * returns NULL, `zone.status` is the status.
 */
void *convi_model_allocate(convi_model *model, size_t count, size_t item_bytes);

/* Whether an initializer has this name. A graph input with one is not an input of the net. */
bool convi_model_has_initializer(const convi_model *model, const char *name);

/* Adds a feature to the list that convi_model_finish() reports, unless it is already there. */
__attribute__((format(printf, 2, 3))) void convi_model_note_unsupported(convi_model *model,
                                                                        const char *format, ...);

/* Whether the element type is supported. If not, it joins the model's unsupported features. */
bool convi_element_check(convi_model *model, Convi__Element element);

/* Declares a value's element type. 16-bit floats and unsupported types are declared as float. */
conv_status convi_element_declare(conv_net *net, const char *name, Convi__Element element);

/*
 * Stores a packed view of f32, f64 or i64 that lasts as long as the model. A tensor of an
 * unsupported type becomes an empty one, so that loading goes on and lists all that is unsupported.
 */
conv_status convi_tensor_read(convi_model *model, const Convi__Tensor *stored, conv_tensor *view);

/* Adds the initializers and the nodes, but neither inputs nor outputs. */
conv_status convi_model_add_graph(convi_model *model, conv_net *net);

/*
 * Adds a second copy of the nodes, which shares the initializers. All other names get the prefix,
 * including those of the model's inputs and outputs.
 */
conv_status convi_model_repeat_nodes(convi_model *model, const char *prefix, conv_net *net);

/* Points `name` at a copy that begins with the prefix, and lasts until the model is closed. */
conv_status convi_model_prefix(convi_model *model, const char *prefix, char **name);

/* Calls conv_net_finish(), and joins the reader's list of unsupported features to the net's. */
conv_status convi_model_finish(const convi_model *model, conv_net *net);

#endif
