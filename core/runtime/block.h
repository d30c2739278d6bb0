/* Device or page-locked memory that only grows. */
#ifndef CONVI_RUNTIME_BLOCK_H
#define CONVI_RUNTIME_BLOCK_H

#include "backend/context.h"

/* Zeroed, it is empty. */
typedef struct convi_block {
    void *memory;
    size_t bytes;
    conv_buffer_kind kind;
} convi_block;

/* A block that grows loses its contents, and is left empty by a failure. */
conv_status convi_block_reserve(const conv_context *ctx, convi_block *block, conv_buffer_kind kind,
                                size_t bytes);

void convi_block_release(const conv_context *ctx, convi_block *block);

#endif
