#include "runtime/array.h"

#include <string.h>

conv_status convi_array_reserve(const conv_context *ctx, convi_array *array, ptrdiff_t count,
                                size_t item_bytes)
{
    if ((size_t)count <= array->bytes / item_bytes)
        return CONV_OK;
    const size_t doubled = array->bytes / item_bytes * 2;
    const size_t capacity = (size_t)count > doubled ? (size_t)count : doubled;
    void *items = convi_allocate(ctx, capacity, item_bytes);
    if (!items)
        return CONV_ERR_MEMORY;
    if (array->items)
        memcpy(items, array->items, array->bytes);
    convi_free(ctx, array->items);
    *array = (convi_array){items, capacity * item_bytes};
    return CONV_OK;
}
