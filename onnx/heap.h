/* A bump allocator with a budget, whose memory is freed all at once. */
#ifndef CONVI_ONNX_HEAP_H
#define CONVI_ONNX_HEAP_H

#include <conv/context.h>

typedef struct convi_heap {
    const conv_allocator *allocator;
    size_t budget; /* The bytes that may still be allocated. */
    /* Of the last failure: CONV_ERR_MEMORY, or CONV_ERR_LIMIT, which sets no message. */
    conv_status status;
    struct convi_heap_block *blocks;
    char *next;
    size_t available;
} convi_heap;

/* Returns uninitialised memory for `count` items, aligned for any type; or NULL. */
void *convi_heap_allocate(convi_heap *heap, size_t count, size_t item_bytes);

/* Frees all the memory. The heap can then be used again. */
void convi_heap_clear(convi_heap *heap);

#endif
