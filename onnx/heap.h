/* Memory that is freed all at once, within a budget. */
#ifndef CONVI_ONNX_HEAP_H
#define CONVI_ONNX_HEAP_H

#include <conv/context.h>

typedef struct convi_heap {
    const conv_allocator *allocator;
    size_t budget; /* The bytes that may still be taken. */
    /* Of the last failure: CONV_ERR_MEMORY, or CONV_ERR_LIMIT, which sets no message. */
    conv_status status;
    struct convi_heap_block *blocks;
    char *next;
    size_t room;
} convi_heap;

/* Uninitialised memory for `count` items, aligned for any type; or NULL. */
void *convi_heap_take(convi_heap *heap, size_t count, size_t item_bytes);

/* Leaves the heap empty, and ready for more. */
void convi_heap_clear(convi_heap *heap);

#endif
