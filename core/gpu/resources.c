/* Uploads, and the resources of a prepared GPU operation as linked lists, newest first. */
#include "gpu/resources.h"

conv_status convi_gpu_upload(const conv_context *ctx, const void *host, size_t bytes, void **memory)
{
    convi_copy copy = {.from = {(void *)(uintptr_t)host},
                       .from_memory = CONV_HOST,
                       .to_memory = CONV_DEVICE,
                       .run_bytes = (ptrdiff_t)bytes};
    conv_status status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, bytes, &copy.to.base);
    /* The default queue would wait for the caller's work, and invalidate a CUDA graph's capture. */
    if (status == CONV_OK)
        status = ctx->device->gpu->copy(ctx, &copy, ctx->setup_queue);
    if (status == CONV_OK)
        status = ctx->device->gpu->queue_wait(ctx, ctx->setup_queue);
    if (status != CONV_OK)
        convi_gpu_free(ctx, copy.to.base);
    *memory = status == CONV_OK ? copy.to.base : NULL;
    return status;
}

void convi_gpu_free(const conv_context *ctx, void *memory)
{
    if (memory)
        ctx->device->release(ctx, CONV_BUFFER_DEVICE, memory);
}

typedef struct convi_resource {
    struct convi_resource *older;
    convi_release *release; /* Or NULL. */
    max_align_t object[];
} resource;

static void *push(convi_resources *owner, resource **list, size_t count, size_t item_bytes,
                  convi_release *release)
{
    if (owner->status != CONV_OK)
        return NULL;
    /* Whole items stand in for the header, so that the allocation checks the size for overflow. */
    resource *added =
        convi_allocate_zeroed(owner->ctx, count + sizeof *added / item_bytes + 1, item_bytes);
    if (!added) {
        owner->status = CONV_ERR_MEMORY;
        return NULL;
    }
    added->older = *list;
    added->release = release;
    *list = added;
    return added->object;
}

static void release_list(const conv_context *ctx, resource *list)
{
    for (resource *older; list; list = older) {
        older = list->older;
        if (list->release)
            list->release(ctx, list->object);
        convi_free(ctx, list);
    }
}

static void release_device(const conv_context *ctx, void *object)
{
    convi_gpu_free(ctx, *(void **)object);
}

void *convi_own(convi_resources *owner, size_t bytes, convi_release *release)
{
    return push(owner, &owner->kept, bytes, 1, release);
}

void *convi_own_host(convi_resources *owner, size_t count, size_t item_bytes)
{
    return push(owner, &owner->kept, count, item_bytes, NULL);
}

void *convi_own_temporary(convi_resources *owner, size_t count, size_t item_bytes)
{
    return push(owner, &owner->temporary, count, item_bytes, NULL);
}

void *convi_own_device(convi_resources *owner, size_t bytes)
{
    void **memory = bytes > 0 ? convi_own(owner, sizeof *memory, release_device) : NULL;
    if (!memory)
        return NULL;
    owner->status = owner->ctx->device->allocate(owner->ctx, CONV_BUFFER_DEVICE, bytes, memory);
    return *memory;
}

void *convi_own_upload(convi_resources *owner, const void *host, size_t bytes)
{
    void **memory = bytes > 0 ? convi_own(owner, sizeof *memory, release_device) : NULL;
    if (!memory)
        return NULL;
    owner->status = convi_gpu_upload(owner->ctx, host, bytes, memory);
    return *memory;
}

conv_status convi_resources_finish(convi_resources *owner)
{
    release_list(owner->ctx, owner->temporary);
    owner->temporary = NULL;
    if (owner->status != CONV_OK)
        convi_resources_release(*owner);
    return owner->status;
}

void convi_resources_release(convi_resources owner)
{
    release_list(owner.ctx, owner.temporary);
    release_list(owner.ctx, owner.kept);
}
