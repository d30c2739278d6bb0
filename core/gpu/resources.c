/* The resources of a prepared GPU operation, as linked lists with the newest first. */
#include "gpu/resources.h"

#include "gpu/fft/device.h"

typedef struct convi_resource {
    struct convi_resource *older;
    void *object;
    convi_release *release;
} resource;

static void *push(convi_resources *owner, resource **list, void *object, convi_release *release)
{
    resource *added = object ? convi_allocate(owner->ctx, 1, sizeof *added) : NULL;
    if (added) {
        *added = (resource){*list, object, release};
        *list = added;
        return object;
    }
    if (object)
        release(owner->ctx, object);
    owner->status = CONV_ERR_MEMORY;
    return NULL;
}

static void release_list(const conv_context *ctx, resource *list)
{
    while (list) {
        const resource newest = *list;
        convi_free(ctx, list);
        newest.release(ctx, newest.object);
        list = newest.older;
    }
}

static void release_host(const conv_context *ctx, void *memory)
{
    convi_free(ctx, memory);
}

static void release_device(const conv_context *ctx, void *memory)
{
    ctx->device->release(ctx, CONV_BUFFER_DEVICE, memory);
}

static void *push_host(convi_resources *owner, resource **list, size_t count, size_t item_bytes)
{
    if (owner->status != CONV_OK)
        return NULL;
    return push(owner, list, convi_allocate_zeroed(owner->ctx, count, item_bytes), release_host);
}

void *convi_own(convi_resources *owner, void *object, convi_release *release)
{
    return owner->status == CONV_OK ? push(owner, &owner->kept, object, release) : NULL;
}

void *convi_own_host(convi_resources *owner, size_t count, size_t item_bytes)
{
    return push_host(owner, &owner->kept, count, item_bytes);
}

void *convi_own_temporary(convi_resources *owner, size_t count, size_t item_bytes)
{
    return push_host(owner, &owner->temporary, count, item_bytes);
}

void *convi_own_device(convi_resources *owner, size_t bytes)
{
    void *memory = NULL;
    if (owner->status != CONV_OK || bytes == 0)
        return NULL;
    owner->status = owner->ctx->device->allocate(owner->ctx, CONV_BUFFER_DEVICE, bytes, &memory);
    return convi_own(owner, memory, release_device);
}

void *convi_own_upload(convi_resources *owner, const void *host, size_t bytes)
{
    void *memory = NULL;
    if (owner->status != CONV_OK || bytes == 0)
        return NULL;
    owner->status = owner->ctx->device->fft->upload(owner->ctx, host, bytes, &memory);
    return convi_own(owner, memory, release_device);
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
