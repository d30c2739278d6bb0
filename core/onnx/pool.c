#include "onnx/pool.h"

#include "base/arith.h"
#include "base/error.h"

#include <stdint.h>

enum { ALIGNMENT = 16, SHARED_BLOCK_BYTES = 1 << 16 };

/* The first ALIGNMENT bytes of each allocation. */
struct convi_pool_block {
    struct convi_pool_block *older;
};

static char *add_block(convi_pool *pool, size_t bytes)
{
    struct convi_pool_block *block =
        pool->allocator->allocate(pool->allocator->user, ALIGNMENT + bytes, ALIGNMENT);
    if (!block) {
        pool->status =
            convi_fail(CONV_ERR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
        return NULL;
    }
    block->older = pool->blocks;
    pool->blocks = block;
    return (char *)block + ALIGNMENT;
}

void *convi_pool_take(convi_pool *pool, size_t count, size_t item_bytes)
{
    size_t wanted;
    if (__builtin_mul_overflow(count, item_bytes, &wanted) || wanted > pool->budget ||
        wanted > PTRDIFF_MAX - 2 * ALIGNMENT) {
        pool->status = CONV_ERR_LIMIT;
        return NULL;
    }
    const size_t bytes = convi_round_up(convi_max(wanted, 1), ALIGNMENT);
    pool->budget -= bytes < pool->budget ? bytes : pool->budget;
    if (bytes > SHARED_BLOCK_BYTES / 8)
        return add_block(pool, bytes);

    if (bytes > pool->room) {
        pool->next = add_block(pool, SHARED_BLOCK_BYTES);
        pool->room = pool->next ? SHARED_BLOCK_BYTES : 0;
        if (!pool->next)
            return NULL;
    }
    pool->next += bytes;
    pool->room -= bytes;
    return pool->next - bytes;
}

void convi_pool_clear(convi_pool *pool)
{
    while (pool->blocks) {
        struct convi_pool_block *block = pool->blocks;
        pool->blocks = block->older;
        pool->allocator->release(pool->allocator->user, block);
    }
    pool->room = 0;
}
