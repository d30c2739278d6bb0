/* Builds an ONNX model as protobuf-c messages in an arena, and serialises it. */
#define _POSIX_C_SOURCE 200809L

#include "onnx_writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct writer_block {
    struct writer_block *older;
    max_align_t bytes[];
};

void *writer_allocate(writer *w, size_t bytes)
{
    struct writer_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        abort();
    block->older = w->blocks;
    w->blocks = block;
    return block->bytes;
}

static void *duplicate(writer *w, const void *data, size_t bytes)
{
    return memcpy(writer_allocate(w, bytes), data, bytes);
}

static char *duplicate_text(writer *w, const char *text)
{
    return duplicate(w, text, strlen(text) + 1);
}

/*
 * Makes room for one more item. A list is reallocated whenever its length reaches a power of two.
 */
static void *grown(writer *w, void *list, size_t count, size_t item_bytes)
{
    if ((count & (count - 1)) != 0)
        return list;
    void *larger = writer_allocate(w, (2 * count + 1) * item_bytes);
    return count > 0 ? memcpy(larger, list, count * item_bytes) : larger;
}

#define APPEND(w, message, list, item)                                                             \
    ((message)->list = grown(w, (message)->list, (message)->n_##list, sizeof *(message)->list),    \
     (message)->list[(message)->n_##list++] = (item))

static void *new_message(writer *w, const ProtobufCMessageDescriptor *kind)
{
    void *message = writer_allocate(w, kind->sizeof_message);
    protobuf_c_message_init(kind, message);
    return message;
}

writer *writer_create(int64_t opset)
{
    writer *w = malloc(sizeof *w);
    if (!w)
        abort();
    *w = (writer){CONVI__MODEL__INIT, CONVI__GRAPH__INIT, NULL};
    w->model.graph = &w->graph;
    w->model.has_ir_version = true;
    w->model.ir_version = 8;

    Convi__Opset *standard = new_message(w, &convi__opset__descriptor);
    standard->has_version = true;
    standard->version = opset;
    APPEND(w, &w->model, opsets, standard);
    return w;
}

void writer_destroy(writer *w)
{
    while (w && w->blocks) {
        struct writer_block *block = w->blocks;
        w->blocks = block->older;
        free(block);
    }
    free(w);
}

static Convi__Value *new_value(writer *w, const char *name)
{
    Convi__Value *value = new_message(w, &convi__value__descriptor);
    value->name = duplicate_text(w, name);
    value->type = new_message(w, &convi__value__type__descriptor);
    value->type->tensor = new_message(w, &convi__value__tensor_type__descriptor);
    value->type->tensor->has_element = true;
    value->type->tensor->element = CONVI__ELEMENT__FLOAT;
    return value;
}

Convi__Value *writer_input(writer *w, const char *name, const char *sizes)
{
    Convi__Value *input = new_value(w, name);
    Convi__Value__Shape *shape = new_message(w, &convi__value__shape__descriptor);
    char *rest = duplicate_text(w, sizes);
    for (const char *word; (word = strtok_r(rest, " ", &rest));) {
        Convi__Value__Axis *axis = new_message(w, &convi__value__axis__descriptor);
        axis->has_size = *word != '?';
        axis->size = strtoll(word, NULL, 10);
        APPEND(w, shape, axes, axis);
    }
    input->type->tensor->shape = shape;
    return APPEND(w, &w->graph, inputs, input);
}

void writer_output(writer *w, const char *name)
{
    APPEND(w, &w->graph, outputs, new_value(w, name));
}

Convi__Tensor *writer_tensor(writer *w, const char *name, Convi__Element element, const char *sizes)
{
    Convi__Tensor *tensor = new_message(w, &convi__tensor__descriptor);
    tensor->name = duplicate_text(w, name);
    tensor->has_element = true;
    tensor->element = element;
    char *rest = duplicate_text(w, sizes);
    for (const char *word; (word = strtok_r(rest, " ", &rest));)
        APPEND(w, tensor, sizes, strtoll(word, NULL, 10));
    return APPEND(w, &w->graph, initializers, tensor);
}

float *writer_weights(writer *w, const char *name, const char *sizes, size_t *count)
{
    Convi__Tensor *tensor = writer_tensor(w, name, CONVI__ELEMENT__FLOAT, sizes);
    tensor->n_floats = 1;
    for (size_t axis = 0; axis < tensor->n_sizes; axis++)
        tensor->n_floats *= (size_t)tensor->sizes[axis];
    *count = tensor->n_floats;
    return tensor->floats = writer_allocate(w, *count * sizeof(float));
}

Convi__Tensor *writer_values(writer *w, const char *name, Convi__Element element, const char *sizes,
                             const char *values)
{
    Convi__Tensor *tensor = writer_tensor(w, name, element, sizes);
    char *rest = duplicate_text(w, values);
    for (const char *word; (word = strtok_r(rest, " ", &rest));) {
        if (element == CONVI__ELEMENT__FLOAT)
            APPEND(w, tensor, floats, strtof(word, NULL));
        else if (element == CONVI__ELEMENT__DOUBLE)
            APPEND(w, tensor, doubles, strtod(word, NULL));
        else if (element == CONVI__ELEMENT__INT64)
            APPEND(w, tensor, int64s, strtoll(word, NULL, 10));
        else
            APPEND(w, tensor, int32s, (int32_t)strtol(word, NULL, 10));
    }
    return tensor;
}

void writer_external(writer *w, Convi__Tensor *tensor, const char *location, const char *offset,
                     const char *length)
{
    const char *const entries[3][2] = {
        {"location", location}, {"offset", offset}, {"length", length}};
    tensor->has_is_external = true;
    tensor->is_external = 1;
    for (int i = 0; i < 3; i++) {
        if (!entries[i][1])
            continue;
        Convi__Tensor__Entry *entry = new_message(w, &convi__tensor__entry__descriptor);
        entry->key = duplicate_text(w, entries[i][0]);
        entry->value = duplicate_text(w, entries[i][1]);
        APPEND(w, tensor, external, entry);
    }
}

static Convi__Attribute *parse_attribute(writer *w, char *text)
{
    Convi__Attribute *attribute = new_message(w, &convi__attribute__descriptor);
    attribute->name = strtok_r(text, "=", &text);
    attribute->has_kind = true;
    if (*text == '[') {
        attribute->kind = CONVI__ATTRIBUTE__KIND__INTS;
        for (const char *word; (word = strtok_r(text, "[,]", &text));)
            APPEND(w, attribute, integers, strtoll(word, NULL, 10));
    } else if (!strchr("-0123456789", *text)) {
        attribute->kind = CONVI__ATTRIBUTE__KIND__STRING;
        attribute->text = text;
    } else if (strchr(text, '.')) {
        attribute->kind = CONVI__ATTRIBUTE__KIND__FLOAT;
        attribute->has_real = true;
        attribute->real = strtof(text, NULL);
    } else {
        attribute->kind = CONVI__ATTRIBUTE__KIND__INT;
        attribute->has_integer = true;
        attribute->integer = strtoll(text, NULL, 10);
    }
    return attribute;
}

Convi__Node *writer_node(writer *w, const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    Convi__Node *node = new_message(w, &convi__node__descriptor);
    char *rest = duplicate_text(w, line), *word;
    for (char *outputs = strtok_r(rest, "=", &rest); (word = strtok_r(outputs, ", ", &outputs));)
        APPEND(w, node, outputs, word);
    node->op = strtok_r(rest, " (", &rest);
    for (char *inputs = strtok_r(rest, " ", &rest); (word = strtok_r(inputs, ",)", &inputs));)
        APPEND(w, node, inputs, word);
    while ((word = strtok_r(rest, " ", &rest)))
        APPEND(w, node, attributes, parse_attribute(w, word));
    snprintf(line, sizeof line, "%s_node", node->n_outputs > 0 ? node->outputs[0] : "");
    node->name = duplicate_text(w, line);
    return APPEND(w, &w->graph, nodes, node);
}

ProtobufCBinaryData writer_pack(writer *w)
{
    uint8_t *bytes = writer_allocate(w, convi__model__get_packed_size(&w->model));
    return (ProtobufCBinaryData){convi__model__pack(&w->model, bytes), bytes};
}

bool writer_save(writer *w, const char *path)
{
    const ProtobufCBinaryData bytes = writer_pack(w);
    FILE *file = fopen(path, "wb");
    const bool written = file && fwrite(bytes.data, 1, bytes.len, file) == bytes.len;
    return file && fclose(file) == 0 && written;
}
