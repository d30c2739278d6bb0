/* Checks a caller's tensor: its type, sizes, strides and alignment. */
#include "base/layout.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

enum { IMAGE_AXES = 4, VOLUME_AXES = 5, DESCRIPTION_BYTES = 256 };

static conv_status check_sizes(const char *name, const conv_tensor *tensor,
                               const convi_tensor_limits *limits)
{
    ptrdiff_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t size = tensor->size[axis];
        if (size < limits->min_size)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "%s has size %" PRId64 " along axis %d; it must be at least %d", name,
                              size, axis, limits->min_size);
        if (size > CONVI_MAX_EXTENT || __builtin_mul_overflow(count, size > 0 ? size : 1, &count) ||
            count > limits->max_count)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "the size of %s overflows at axis %d, of size %" PRId64, name, axis,
                              size);
    }
    return CONV_OK;
}

static conv_status check_strides(const char *name, const conv_tensor *tensor, ptrdiff_t max_extent)
{
    const int64_t element = conv_type_size(tensor->type);
    ptrdiff_t extent = (ptrdiff_t)element;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t size = tensor->size[axis], stride = size > 1 ? tensor->stride[axis] : 0;
        ptrdiff_t reach;
        if ((stride & (element - 1)) != 0)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "%s has a stride of %" PRId64 " bytes along axis %d, which is no "
                              "multiple of its %" PRId64 "-byte elements",
                              name, stride, axis, element);
        if (__builtin_mul_overflow(stride, stride < 0 ? 1 - size : size - 1, &reach) ||
            __builtin_add_overflow(extent, reach, &extent) || extent > max_extent)
            return convi_fail(CONV_ERR_ARGUMENT,
                              "the extent of %s overflows at axis %d, of size %" PRId64
                              " and stride %" PRId64,
                              name, axis, size, stride);
    }
    return CONV_OK;
}

conv_status convi_tensor_check(const char *name, const conv_tensor *tensor,
                               const convi_tensor_limits *limits)
{
    if (!tensor)
        return convi_fail_null(name);
    if (conv_type_size(tensor->type) == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has the unknown type %d", name, (int)tensor->type);
    if (tensor->memory != CONV_HOST && tensor->memory != CONV_DEVICE)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has the unknown kind of memory %d", name,
                          (int)tensor->memory);
    if (tensor->rank < limits->min_rank || tensor->rank > limits->max_rank)
        return convi_fail(CONV_ERR_ARGUMENT, "%s has rank %" PRId64 "; it must be %d to %d", name,
                          tensor->rank, limits->min_rank, limits->max_rank);
    const conv_status status = check_sizes(name, tensor, limits);
    return status == CONV_OK ? check_strides(name, tensor, limits->max_extent) : status;
}

convi_layout convi_volume_of(const conv_tensor *tensor)
{
    ptrdiff_t size[VOLUME_AXES] = {1, 1, 1, 1, 1}, stride[VOLUME_AXES] = {0};
    for (int from = (int)tensor->rank - 1, to = VOLUME_AXES - 1; from >= 0; from--, to--) {
        size[to] = (ptrdiff_t)tensor->size[from];
        stride[to] = convi_element_stride(tensor, from);
    }
    return (convi_layout){tensor->type, tensor->memory, size[0],   size[1],   size[3], size[4],
                          stride[0],    stride[1],      stride[3], stride[4], size[2], stride[2]};
}

/* An image lacks a volume's first axis, so its N and C lie where that has C and D. */
convi_layout convi_layout_of(const conv_tensor *tensor)
{
    const convi_layout v = convi_volume_of(tensor);
    return (convi_layout){v.type, v.memory,   v.c,        v.d,        v.h,
                          v.w,    v.c_stride, v.d_stride, v.h_stride, v.w_stride};
}

conv_status convi_layout_read_as(const char *name, const conv_tensor *tensor, bool is_volume,
                                 convi_layout *layout)
{
    /* The limit on the count lets a packed f32 copy have a size too. */
    const convi_tensor_limits limits = {1, is_volume ? VOLUME_AXES : IMAGE_AXES, 1,
                                        PTRDIFF_MAX / sizeof(float), PTRDIFF_MAX};
    const conv_status status = convi_tensor_check(name, tensor, &limits);
    if (status != CONV_OK)
        return status;
    if (!convi_set_has_type(CONVI_SAMPLE_TYPES, tensor->type))
        return convi_fail(CONV_ERR_ARGUMENT, "%s is %s; it must be f32, f64, u8, u16 or i16", name,
                          convi_traits(tensor->type).name);
    *layout = is_volume ? convi_volume_of(tensor) : convi_layout_of(tensor);
    return CONV_OK;
}

conv_status convi_layout_read(const char *name, const conv_tensor *tensor, convi_layout *layout)
{
    return convi_layout_read_as(name, tensor, false, layout);
}

/* Writes five values, less the third for an image. */
static const char *format_axes(const convi_layout *layout, const ptrdiff_t values[VOLUME_AXES],
                               const char *separator, char text[CONVI_SIZES_BYTES])
{
    for (int axis = 0, used = 0; axis < VOLUME_AXES; axis++)
        if (axis != 2 || layout->d > 0)
            used += snprintf(text + used, (size_t)(CONVI_SIZES_BYTES - used), "%s%td",
                             axis > 0 ? separator : "", values[axis]);
    return text;
}

const char *convi_format_sizes(const convi_layout *l, char text[CONVI_SIZES_BYTES])
{
    return format_axes(l, (ptrdiff_t[]){l->n, l->c, l->d, l->h, l->w}, "x", text);
}

static const char *describe(const convi_layout *layout, char text[DESCRIPTION_BYTES])
{
    const char *type = convi_traits(layout->type).name;
    const ptrdiff_t bytes = convi_element_bytes(layout);
    const ptrdiff_t strides[] = {layout->n_stride * bytes, layout->c_stride * bytes,
                                 layout->d_stride * bytes, layout->h_stride * bytes,
                                 layout->w_stride * bytes};
    snprintf(text, DESCRIPTION_BYTES, CONVI_SIZES " %s on the %s with strides %s",
             CONVI_SIZES_OF(layout), type, layout->memory == CONV_HOST ? "host" : "device",
             format_axes(layout, strides, ", ", (char[CONVI_SIZES_BYTES]){0}));
    return text;
}

conv_status convi_layout_read_output(const char *name, const conv_tensor *tensor, bool is_volume,
                                     convi_layout *layout)
{
    const conv_status status = convi_layout_read_as(name, tensor, is_volume, layout);
    char text[DESCRIPTION_BYTES];
    if (status == CONV_OK && convi_overlaps_itself(tensor))
        return convi_fail(CONV_ERR_ARGUMENT, "the elements of %s overlap: it is %s", name,
                          describe(layout, text));
    return status;
}

conv_status convi_address_read(const char *name, const conv_tensor *tensor, convi_address *address)
{
    if (!tensor->data)
        return convi_fail(CONV_ERR_ARGUMENT, "the data of %s is NULL", name);
    if (tensor->offset != (ptrdiff_t)tensor->offset)
        return convi_fail(CONV_ERR_ARGUMENT, "the offset of %s, %" PRId64 ", overflows", name,
                          tensor->offset);
    const int64_t element = conv_type_size(tensor->type);
    if ((((uintptr_t)tensor->data + (uintptr_t)tensor->offset) & (uintptr_t)(element - 1)) != 0)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%s starts at %p + %" PRId64 ", which is not aligned to its %" PRId64
                          "-byte elements",
                          name, tensor->data, tensor->offset, element);
    *address = (convi_address){tensor->data, (ptrdiff_t)tensor->offset};
    return CONV_OK;
}

conv_status convi_layout_expect(const char *name, const convi_layout *given,
                                const convi_layout *planned)
{
    if (given->memory == planned->memory && convi_same_arrangement(given, planned))
        return CONV_OK;
    char given_text[DESCRIPTION_BYTES], planned_text[DESCRIPTION_BYTES];
    return convi_fail(CONV_ERR_ARGUMENT, "%s is %s, but the plan was made for %s", name,
                      describe(given, given_text), describe(planned, planned_text));
}
