/* Host memory from a context's allocator. */
#include "backend/context.h"
#include "base/arith.h"
#include "base/error.h"

#include <string.h>

void *convi_allocate(const conv_context *ctx, size_t count, size_t item_bytes)
{
    ptrdiff_t bytes;
    void *memory = NULL;
    if (!__builtin_mul_overflow(count, item_bytes, &bytes) && bytes < PTRDIFF_MAX - CONVI_ALIGNMENT)
        memory = ctx->allocator.allocate(ctx->allocator.user,
                                         convi_round_up(convi_max(bytes, 1), CONVI_ALIGNMENT),
                                         CONVI_ALIGNMENT);
    if (!memory)
        convi_set_message("cannot allocate %.0f bytes of host memory",
                          (double)count * (double)item_bytes);
    return memory;
}

void *convi_allocate_zeroed(const conv_context *ctx, size_t count, size_t item_bytes)
{
    void *memory = convi_allocate(ctx, count, item_bytes);
    return memory ? memset(memory, 0, count * item_bytes) : NULL;
}

void convi_free(const conv_context *ctx, const void *memory)
{
    if (memory)
        ctx->allocator.release(ctx->allocator.user, (void *)(uintptr_t)memory);
}
