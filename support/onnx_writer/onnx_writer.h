/*
 * Writes ONNX models from short texts. It checks nothing, and the parts that it returns may be
 * changed, so it writes bad models too. It aborts when memory runs out.
 *
 * Sizes are numbers separated by spaces, with ? for a free one: "1 3 ? ?".
 */
#ifndef CONV_SUPPORT_ONNX_WRITER_H
#define CONV_SUPPORT_ONNX_WRITER_H

#include "schema.pb-c.h"

#include <stdbool.h>

typedef struct writer {
    Convi__Model model;
    Convi__Graph graph;
    struct writer_block *blocks;
} writer;

writer *writer_create(int64_t opset);
void writer_destroy(writer *w);

/* Zeroed memory that lasts as long as the writer. */
void *writer_allocate(writer *w, size_t bytes);

/* Adds a graph input of floats. */
Convi__Value *writer_input(writer *w, const char *name, const char *sizes);
void writer_output(writer *w, const char *name);

/* Adds an initializer without values. */
Convi__Tensor *writer_tensor(writer *w, const char *name, Convi__Element element,
                             const char *sizes);

/* Adds an initializer of zeros, and returns its `*count` values for the caller to fill. */
float *writer_weights(writer *w, const char *name, const char *sizes, size_t *count);

/* Adds an initializer of FLOAT, DOUBLE, BOOL or integers, with values such as "1 2 3". */
Convi__Tensor *writer_values(writer *w, const char *name, Convi__Element element, const char *sizes,
                             const char *values);

/* Marks the tensor's values as external data in another file. `offset` and `length` may be NULL. */
void writer_external(writer *w, Convi__Tensor *tensor, const char *location, const char *offset,
                     const char *length);

/*
 * Takes a line such as "y = Conv(x,w) group=2 pads=[1,1,1,1] auto_pad=NOTSET alpha=0.5". The node
 * is named "y_node".
 */
__attribute__((format(printf, 2, 3))) Convi__Node *writer_node(writer *w, const char *format, ...);

/* Serialises the model. The bytes last as long as the writer. */
ProtobufCBinaryData writer_pack(writer *w);
bool writer_save(writer *w, const char *path);

#endif
