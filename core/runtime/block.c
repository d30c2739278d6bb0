#include "runtime/block.h"

void convi_block_release(const conv_context *ctx, convi_block *block)
{
    if (block->memory)
        ctx->device->release(ctx, block->kind, block->memory);
    *block = (convi_block){0};
}

conv_status convi_block_reserve(const conv_context *ctx, convi_block *block, conv_buffer_kind kind,
                                size_t bytes)
{
    if (bytes <= block->bytes)
        return CONV_OK;
    convi_block_release(ctx, block);
    const conv_status status = ctx->device->allocate(ctx, kind, bytes, &block->memory);
    if (status == CONV_OK)
        *block = (convi_block){block->memory, bytes, kind};
    return status;
}
