#include "runtime/scratch.h"

#include "base/platform.h"
#include "runtime/capture.h"
#include "runtime/stream.h"

struct convi_scratch {
    const conv_context *ctx;
    convi_mutex mutex;
    void *memory;
    size_t bytes;
    convi_capture *captures; /* Each owns `bytes` too, unless its run has the caller's workspace. */
    /* Marks the last use on a GPU. Each release records it, since that queue may be gone by the
     * next run. */
    void *event;
    bool ordered; /* Whether the present borrower's work is tied to the event. */
};

conv_status convi_scratch_create(const conv_context *ctx, size_t bytes, convi_scratch **scratch)
{
    *scratch = NULL;
    if (bytes == 0)
        return CONV_OK;
    convi_scratch *made = convi_allocate_zeroed(ctx, 1, sizeof *made);
    if (!made)
        return CONV_ERR_MEMORY;
    made->ctx = ctx;
    made->bytes = bytes;
    convi_mutex_init(&made->mutex);

    conv_status status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, bytes, &made->memory);
    if (status == CONV_OK && ctx->device->gpu)
        status = ctx->device->gpu->event_create(ctx, &made->event);
    if (status == CONV_OK)
        *scratch = made;
    else
        convi_scratch_destroy(made);
    return status;
}

/* Gives a captured run its graph's memory, unless `memory` is NULL. The caller holds the mutex. */
static conv_status join_capture(convi_scratch *scratch, void *queue, void **memory)
{
    const conv_context *ctx = scratch->ctx;
    convi_capture *capture = convi_capture_find(ctx, scratch->captures, queue);
    conv_status status = capture ? CONV_OK : convi_capture_add(ctx, &scratch->captures, queue);
    if (status != CONV_OK || !memory)
        return status;
    capture = capture ? capture : scratch->captures;
    if (!capture->owned)
        status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, scratch->bytes, &capture->owned);
    *memory = capture->owned;
    return status;
}

conv_status convi_scratch_acquire(convi_scratch *scratch, void *queue, convi_address *at)
{
    *at = (convi_address){scratch ? scratch->memory : NULL, 0};
    if (!scratch)
        return CONV_OK;
    const convi_gpu *gpu = scratch->ctx->device->gpu;
    convi_mutex_lock(&scratch->mutex);
    scratch->ordered = gpu && !gpu->is_capturing(scratch->ctx, queue);
    if (!gpu)
        return CONV_OK;

    const conv_status status = scratch->ordered
                                   ? gpu->event_await(scratch->ctx, scratch->event, queue)
                                   : join_capture(scratch, queue, &at->base);
    if (status != CONV_OK)
        convi_mutex_unlock(&scratch->mutex);
    return status;
}

conv_status convi_scratch_note_capture(convi_scratch *scratch, void *queue)
{
    convi_mutex_lock(&scratch->mutex);
    const conv_status status = join_capture(scratch, queue, NULL);
    convi_mutex_unlock(&scratch->mutex);
    return status;
}

bool convi_scratch_serves_graphs(const convi_scratch *scratch)
{
    return convi_captures_are_alive(scratch->ctx, scratch->captures);
}

conv_status convi_scratch_release(convi_scratch *scratch, void *queue, conv_status status)
{
    if (!scratch)
        return status;
    const conv_context *ctx = scratch->ctx;
    const conv_status recorded =
        scratch->ordered ? ctx->device->gpu->event_record(ctx, scratch->event, queue) : CONV_OK;
    convi_mutex_unlock(&scratch->mutex);
    return status != CONV_OK ? status : recorded;
}

conv_status convi_scratch_wait(const conv_context *ctx, convi_scratch *scratch)
{
    convi_address unused;
    conv_status status = convi_scratch_acquire(scratch, NULL, &unused);
    if (status == CONV_OK)
        status = convi_scratch_release(scratch, NULL, status);
    return convi_queue_finish(ctx, NULL, status);
}

static void release_memory(const conv_context *ctx, void *memory)
{
    ctx->device->release(ctx, CONV_BUFFER_DEVICE, memory);
}

void convi_scratch_retire(convi_scratch *scratch)
{
    if (scratch->memory)
        release_memory(scratch->ctx, scratch->memory);
    scratch->memory = NULL;
}

void convi_scratch_destroy(convi_scratch *scratch)
{
    if (!scratch)
        return;
    const conv_context *ctx = scratch->ctx;
    if (scratch->event)
        ctx->device->gpu->event_destroy(ctx, scratch->event);
    convi_scratch_retire(scratch);
    convi_captures_destroy(ctx, scratch->captures, release_memory);
    convi_mutex_destroy(&scratch->mutex);
    convi_free(ctx, scratch);
}
