/* A bump allocator: small pieces share blocks, and a large one gets a block of its own. */
#include "heap.h"

#include "base/arith.h"
#include "base/error.h"

#include <stdint.h>

enum { ALIGNMENT = 16, SHARED_BLOCK_BYTES = 1 << 16 };

/* The header of a block, in its first ALIGNMENT bytes. */
struct convi_heap_block {
    struct convi_heap_block *older;
};

static char *add_block(convi_heap *heap, size_t bytes)
{
    struct convi_heap_block *block =
        heap->allocator->allocate(heap->allocator->user, ALIGNMENT + bytes, ALIGNMENT);
    if (!block) {
        heap->status =
            convi_fail(CONV_ERR_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
        return NULL;
    }
    block->older = heap->blocks;
    heap->blocks = block;
    return (char *)block + ALIGNMENT;
}

void *convi_heap_allocate(convi_heap *heap, size_t count, size_t item_bytes)
{
    size_t wanted;
    if (__builtin_mul_overflow(count, item_bytes, &wanted) || wanted > heap->budget ||
        wanted > PTRDIFF_MAX - 2 * ALIGNMENT) {
        heap->status = CONV_ERR_LIMIT;
        return NULL;
    }
    const size_t bytes = convi_round_up(convi_max(wanted, 1), ALIGNMENT);
    heap->budget -= bytes < heap->budget ? bytes : heap->budget;
    if (bytes > SHARED_BLOCK_BYTES / 8)
        return add_block(heap, bytes);

    if (bytes > heap->available) {
        heap->next = add_block(heap, SHARED_BLOCK_BYTES);
        heap->available = heap->next ? SHARED_BLOCK_BYTES : 0;
        if (!heap->next)
            return NULL;
    }
    heap->next += bytes;
    heap->available -= bytes;
    return heap->next - bytes;
}

void convi_heap_clear(convi_heap *heap)
{
    while (heap->blocks) {
        struct convi_heap_block *block = heap->blocks;
        heap->blocks = block->older;
        heap->allocator->release(heap->allocator->user, block);
    }
    heap->available = 0;
}
