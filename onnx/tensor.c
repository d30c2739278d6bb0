/* Decodes ONNX's TensorProto: raw, listed or external data of each supported element type. */
#include "model.h"

#include "base/arith.h"
#include "file.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct element_type {
    size_t bytes; /* 0 if it cannot be read. */
    enum { REAL, SIGNED, UNSIGNED } kind;
} element_type;

static const element_type element_types[] = {
    [CONVI__ELEMENT__FLOAT] = {4, REAL},     [CONVI__ELEMENT__DOUBLE] = {8, REAL},
    [CONVI__ELEMENT__FLOAT16] = {2, REAL},   [CONVI__ELEMENT__BFLOAT16] = {2, REAL},
    [CONVI__ELEMENT__INT8] = {1, SIGNED},    [CONVI__ELEMENT__INT16] = {2, SIGNED},
    [CONVI__ELEMENT__INT32] = {4, SIGNED},   [CONVI__ELEMENT__INT64] = {8, SIGNED},
    [CONVI__ELEMENT__UINT8] = {1, UNSIGNED}, [CONVI__ELEMENT__UINT16] = {2, UNSIGNED},
    [CONVI__ELEMENT__BOOL] = {1, UNSIGNED},
};

bool convi_element_check(convi_model *model, Convi__Element element)
{
    if ((unsigned)element < CONVI_COUNT(element_types) && element_types[element].bytes > 0)
        return true;
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&convi__element__descriptor, element);
    if (known)
        convi_model_note_unsupported(model, "tensors of the type %s", known->name);
    else
        convi_model_note_unsupported(model, "tensors of ONNX's type number %d", (int)element);
    return false;
}

conv_status convi_element_declare(conv_net *net, const char *name, Convi__Element element)
{
    const bool computes_as_float =
        (unsigned)element >= CONVI_COUNT(element_types) || element_types[element].bytes == 0 ||
        (element_types[element].kind == REAL && element != CONVI__ELEMENT__DOUBLE);
    return conv_net_declare_element(net, name,
                                    computes_as_float ? CONV_ELEMENT_FLOAT : (conv_element)element);
}

/* The tensor type in which a net takes constants of this element type. */
static conv_type held_type(Convi__Element element)
{
    if (element == CONVI__ELEMENT__INT32 || element == CONVI__ELEMENT__INT64)
        return CONV_I64;
    return element == CONVI__ELEMENT__DOUBLE ? CONV_F64 : CONV_F32;
}

/* Sets the view's sizes and type, and stores its element count. */
static conv_status describe(const Convi__Tensor *stored, conv_tensor *view, size_t *count)
{
    if (stored->n_sizes > CONV_MAX_RANK)
        return convi_fail(CONV_ERR_UNSUPPORTED, "it has %zu axes, and the limit is %d",
                          stored->n_sizes, CONV_MAX_RANK);
    bool is_empty = false;
    /* The size in the widest type, with empty axes counted as 1. */
    ptrdiff_t bytes = sizeof(int64_t);
    for (size_t axis = 0; axis < stored->n_sizes; axis++) {
        const int64_t size = stored->sizes[axis];
        if (size < 0)
            return convi_fail(CONV_ERR_ARGUMENT, "axis %zu has the size %" PRId64, axis, size);
        if (size > 0 && __builtin_mul_overflow(bytes, size, &bytes))
            return convi_fail(CONV_ERR_ARGUMENT, "its sizes overflow, with %" PRId64 " on axis %zu",
                              size, axis);
        is_empty |= size == 0;
    }
    *count = is_empty ? 0 : (size_t)bytes / sizeof(int64_t);
    *view =
        conv_tensor_dense(NULL, held_type(stored->element), (int)stored->n_sizes, stored->sizes);
    return CONV_OK;
}

static float real_of_half(uint64_t bits)
{
    const int exponent = (int)(bits >> 10 & 31);
    const float fraction = (float)(bits & 1023);
    const float size = exponent == 31  ? (fraction > 0 ? NAN : INFINITY)
                       : exponent == 0 ? ldexpf(fraction, -24)
                                       : ldexpf(1024 + fraction, exponent - 25);
    return bits & 0x8000 ? -size : size;
}

static float real_of_bits(Convi__Element element, uint64_t bits)
{
    const union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)(element == CONVI__ELEMENT__BFLOAT16 ? bits << 16 : bits)};
    return element == CONVI__ELEMENT__FLOAT16 ? real_of_half(bits) : narrow.value;
}

static void store_bits(Convi__Element element, uint64_t bits, const conv_tensor *view, size_t index)
{
    const element_type type = element_types[element];
    const uint64_t sign = type.kind == SIGNED ? UINT64_C(1) << (8 * type.bytes - 1) : 0;
    bits &= UINT64_MAX >> (64 - 8 * type.bytes);
    const int64_t integer = (int64_t)((bits ^ sign) - sign);
    if (view->type == CONV_F64)
        memcpy((double *)view->data + index, &bits, sizeof bits);
    else if (view->type == CONV_I64)
        ((int64_t *)view->data)[index] = integer;
    else
        ((float *)view->data)[index] =
            type.kind == REAL ? real_of_bits(element, bits) : (float)integer;
}

static conv_status allocate_values(convi_model *model, size_t count, conv_tensor *view)
{
    view->data = convi_model_allocate(model, count, (size_t)conv_type_size(view->type));
    return view->data ? CONV_OK : model->zone.status;
}

static bool is_native(Convi__Element element)
{
    return (int64_t)element_types[element].bytes == conv_type_size(held_type(element));
}

/* Reads little-endian bytes, which last as long as the model, in place if their type allows it. */
static conv_status read_raw(convi_model *model, Convi__Element element, uint8_t *raw, size_t count,
                            conv_tensor *view)
{
    const size_t bytes = element_types[element].bytes;
    if (is_native(element) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
        view->data = raw;
        return CONV_OK;
    }
    const conv_status status = allocate_values(model, count, view);
    for (size_t i = 0; status == CONV_OK && i < count; i++) {
        uint64_t bits = 0;
        for (size_t byte = bytes; byte-- > 0;)
            bits = bits << 8 | raw[i * bytes + byte];
        store_bits(element, bits, view, i);
    }
    return status;
}

/* Reads the repeated field that ONNX uses for the element type. */
static conv_status read_listed(convi_model *model, const Convi__Tensor *stored, size_t count,
                               conv_tensor *view)
{
    const Convi__Element element = stored->element;
    const size_t held = element == CONVI__ELEMENT__FLOAT    ? stored->n_floats
                        : element == CONVI__ELEMENT__INT64  ? stored->n_int64s
                        : element == CONVI__ELEMENT__DOUBLE ? stored->n_doubles
                                                            : stored->n_int32s;
    if (held != count)
        return convi_fail(CONV_ERR_ARGUMENT, "its sizes promise %zu values, and it holds %zu",
                          count, held);
    if (is_native(element)) {
        view->data = view->type == CONV_F32   ? (void *)stored->floats
                     : view->type == CONV_F64 ? (void *)stored->doubles
                                              : (void *)stored->int64s;
        return CONV_OK;
    }
    const conv_status status = allocate_values(model, count, view);
    for (size_t i = 0; status == CONV_OK && i < count; i++)
        store_bits(element, (uint64_t)stored->int32s[i], view, i);
    return status;
}

static const char *external_entry(const Convi__Tensor *stored, const char *key)
{
    for (size_t i = 0; i < stored->n_external; i++)
        if (strcmp(stored->external[i]->key, key) == 0)
            return stored->external[i]->value;
    return NULL;
}

/* Leaves `value` as it is if there is no such entry. */
static conv_status external_number(const Convi__Tensor *stored, const char *key, uint64_t *value)
{
    const char *text = external_entry(stored, key);
    if (!text)
        return CONV_OK;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (errno != 0 || !*text || text[strspn(text, "0123456789")])
        return convi_fail(CONV_ERR_ARGUMENT, "the %s '%.40s' is not a count of bytes", key, text);
    return CONV_OK;
}

static conv_status read_range(convi_model *model, const Convi__Tensor *stored,
                              const convi_file *file, size_t bytes, void **raw)
{
    uint64_t offset = 0, length = bytes;
    conv_status status = external_number(stored, "offset", &offset);
    if (status == CONV_OK)
        status = external_number(stored, "length", &length);
    if (status != CONV_OK)
        return status;
    if (length != bytes)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "the sizes promise %zu bytes, but the length is %" PRIu64, bytes, length);
    if (offset > file->size || bytes > file->size - offset)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "truncated: %zu bytes from %" PRIu64
                          " on are wanted, and it has %" PRIu64,
                          bytes, offset, file->size);
    *raw = convi_model_allocate(model, bytes, 1);
    return *raw ? convi_file_read(file, offset, bytes, *raw) : model->zone.status;
}

static conv_status read_external(convi_model *model, const Convi__Tensor *stored, size_t bytes,
                                 void **raw)
{
    const char *location = external_entry(stored, "location");
    if (!location || !*location)
        return convi_fail(CONV_ERR_ARGUMENT, "its external data has no location");
    if (!model->options.folder)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "its data is in the file '%s', and the options name no folder", location);
    convi_file file;
    conv_status status = convi_file_open_within(model->options.folder, location, &file);
    if (status == CONV_OK)
        status = read_range(model, stored, &file, bytes, raw);
    convi_file_close(&file);
    return status == CONV_OK ? status : convi_fail_in(status, "external data '%.300s'", location);
}

conv_status convi_tensor_read(convi_model *model, const Convi__Tensor *stored, conv_tensor *view)
{
    *view = conv_tensor_vector(NULL, 0);
    if (!convi_element_check(model, stored->element))
        return CONV_OK;
    size_t count;
    conv_status status = describe(stored, view, &count);
    if (status != CONV_OK)
        return status;
    if (!stored->is_external && !stored->has_raw)
        return read_listed(model, stored, count, view);

    const size_t bytes = count * element_types[stored->element].bytes;
    void *raw = stored->raw.data;
    if (stored->is_external)
        status = read_external(model, stored, bytes, &raw);
    else if (stored->raw.len != bytes)
        status = convi_fail(CONV_ERR_ARGUMENT, "its sizes promise %zu bytes, and it holds %zu",
                            bytes, stored->raw.len);
    return status == CONV_OK ? read_raw(model, stored->element, raw, count, view) : status;
}
