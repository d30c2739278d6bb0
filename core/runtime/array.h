/* A host array that only grows, so that repeated calls stop allocating. */
#ifndef CONVI_RUNTIME_ARRAY_H
#define CONVI_RUNTIME_ARRAY_H

#include "backend/context.h"

/* Zeroed, it is empty. */
typedef struct convi_array {
    void *items;
    size_t bytes;
} convi_array;

/* Makes room for `count` items, and keeps the contents. */
conv_status convi_array_reserve(const conv_context *ctx, convi_array *array, ptrdiff_t count,
                                size_t item_bytes);

#endif
