/*
 * Owns the memory and the kernels of a prepared GPU operation, and releases them in reverse order.
 * The first failure stays in `status`. After it these functions do nothing, and return NULL.
 */
#ifndef CONVI_GPU_RESOURCES_H
#define CONVI_GPU_RESOURCES_H

#include "backend/context.h"

/* Allocates device memory and copies `host` to it, synchronously. Stores NULL on failure. */
conv_status convi_gpu_upload(const conv_context *ctx, const void *host, size_t bytes,
                             void **memory);
void convi_gpu_free(const conv_context *ctx, void *memory); /* Accepts NULL. */

typedef struct convi_resources {
    const conv_context *ctx;
    conv_status status;
    struct convi_resource *kept, *temporary;
} convi_resources;

typedef void convi_release(const conv_context *ctx, void *object);

/* A zeroed object in host memory. `release` will be called on it, also if it stays zeroed. */
void *convi_own(convi_resources *owner, size_t bytes, convi_release *release);

/* Zeroed host memory. The temporary kind lasts until convi_resources_finish(). */
void *convi_own_host(convi_resources *owner, size_t count, size_t item_bytes);
void *convi_own_temporary(convi_resources *owner, size_t count, size_t item_bytes);

/* Device memory: uninitialised, or with a copy of `host`. NULL for 0 bytes. */
void *convi_own_device(convi_resources *owner, size_t bytes);
void *convi_own_upload(convi_resources *owner, const void *host, size_t bytes);

/* Ends the preparation: frees the temporaries, or after a failure everything. */
conv_status convi_resources_finish(convi_resources *owner);

/* By value, since the owner may lie in memory that it owns. */
void convi_resources_release(convi_resources owner);

#endif
