/* Memory that is freed all at once, within a budget. */
#ifndef CONVI_ONNX_POOL_H
#define CONVI_ONNX_POOL_H

#include <conv/context.h>

typedef struct convi_pool {
    const conv_allocator *allocator;
    size_t budget; /* The bytes that may still be taken. */
    /* Of the last failure: CONV_ERR_MEMORY, or CONV_ERR_LIMIT, which sets no message. */
    conv_status status;
    struct convi_pool_block *blocks;
    char *next;
    size_t room;
} convi_pool;

/* Uninitialised memory for `count` items, aligned for any type; or NULL. */
void *convi_pool_take(convi_pool *pool, size_t count, size_t item_bytes);

/* Leaves the pool empty, and ready for more. */
void convi_pool_clear(convi_pool *pool);

#endif
