/* The public streams, which wrap a device's queues. */
#include "runtime/stream.h"

#include "backend/context.h"
#include "base/error.h"

struct conv_stream {
    const conv_context *ctx;
    void *queue;
    bool owns_queue;
};

conv_status conv_stream_wrap(conv_context *ctx, void *native, conv_stream **stream)
{
    conv_status status = convi_begin_creation(ctx, stream, "stream");
    if (status == CONV_OK && native && !ctx->device->gpu)
        return convi_fail(CONV_ERR_ARGUMENT, "back end %s cannot wrap a GPU's stream",
                          ctx->backend);
    if (status == CONV_OK && native && ctx->device->gpu->queue_check)
        status = ctx->device->gpu->queue_check(ctx, native);
    if (status != CONV_OK)
        return status;

    *stream = convi_allocate(ctx, 1, sizeof **stream);
    if (!*stream)
        return CONV_ERR_MEMORY;
    **stream = (conv_stream){.ctx = ctx, .queue = native};
    return CONV_OK;
}

conv_status conv_stream_create(conv_context *ctx, conv_stream **stream)
{
    conv_status status = conv_stream_wrap(ctx, NULL, stream);
    if (status != CONV_OK || !ctx->device->gpu)
        return status;

    status = ctx->device->gpu->queue_create(ctx, &(*stream)->queue);
    if (status != CONV_OK) {
        conv_stream_destroy(*stream);
        *stream = NULL;
        return status;
    }
    (*stream)->owns_queue = true;
    return CONV_OK;
}

void conv_stream_destroy(conv_stream *stream)
{
    if (!stream)
        return;
    if (stream->owns_queue)
        stream->ctx->device->gpu->queue_destroy(stream->ctx, stream->queue);
    convi_free(stream->ctx, stream);
}

void *conv_stream_native(const conv_stream *stream)
{
    return stream ? stream->queue : NULL;
}

conv_status convi_stream_queue(const conv_context *ctx, const conv_stream *stream, void **queue)
{
    if (stream && stream->ctx != ctx)
        return convi_fail(CONV_ERR_ARGUMENT, "the stream belongs to another context");
    *queue = conv_stream_native(stream);
    return CONV_OK;
}

conv_status convi_queue_finish(const conv_context *ctx, void *queue, conv_status status)
{
    const conv_status waited =
        ctx->device->gpu ? ctx->device->gpu->queue_wait(ctx, queue) : CONV_OK;
    return status != CONV_OK ? status : waited;
}

conv_status conv_stream_wait(conv_context *ctx, conv_stream *stream)
{
    if (!ctx)
        return convi_fail_null("the context");
    void *queue;
    const conv_status status = convi_stream_queue(ctx, stream, &queue);
    return status == CONV_OK ? convi_queue_finish(ctx, queue, CONV_OK) : status;
}
