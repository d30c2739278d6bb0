/* conv_copy(): its checks, and the packing of a copy that a GPU cannot transfer directly. */
#include "base/error.h"
#include "runtime/address.h"
#include "runtime/packed.h"
#include "runtime/stream.h"
#include "runtime/strided.h"

typedef struct view {
    convi_layout layout;
    convi_address at;
} view;

static convi_copy copy_of(const view *from, const view *to)
{
    return convi_copy_between(&from->layout, from->at, &to->layout, to->at);
}

static bool is_direct(const view *from, const view *to)
{
    const convi_copy copy = copy_of(from, to);
    return convi_copy_is_direct(&copy);
}

/* Copies from each view to the next, after the queue's work, and returns complete. */
static conv_status copy_along(const conv_context *ctx, const view *path, int count, void *queue)
{
    conv_status status = ctx->device->gpu->queue_wait(ctx, queue);
    for (int i = 1; i < count && status == CONV_OK; i++) {
        const convi_copy copy = copy_of(&path[i - 1], &path[i]);
        if (copy.from_memory == CONV_HOST && copy.to_memory == CONV_HOST)
            convi_copy_on_host(ctx, &copy);
        else
            status = convi_queue_finish(ctx, queue, convi_copy_queue(ctx, &copy, queue));
    }
    return status;
}

/*
 * Transfers through a packed temporary image on the host, on the device, or on both. The
 * temporaries have the host's order of axes, since a GPU transposes faster. No staging buffer can
 * serve here, since the gaps in the caller's device memory must stay as they are.
 */
static conv_status copy_through_packed(const conv_context *ctx, const view *from, const view *to,
                                       void *queue)
{
    if (ctx->device->gpu->is_capturing(ctx, queue))
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "a copy that rearranges host memory cannot be captured in a graph");
    const bool upload = from->layout.memory == CONV_HOST;
    view on_host = {.layout = upload ? from->layout : to->layout};
    size_t bytes;
    conv_status status = convi_layout_pack(&on_host.layout, 1, &bytes);
    if (status != CONV_OK)
        return status;
    view on_device = on_host;
    on_device.layout.memory = CONV_DEVICE;

    const bool pack_host = !(upload ? is_direct(from, &on_device) : is_direct(&on_device, to));
    const bool pack_device =
        !pack_host || !(upload ? is_direct(&on_host, to) : is_direct(from, &on_host));
    if (pack_host && !(on_host.at.base = convi_allocate(ctx, bytes, 1)))
        return CONV_ERR_MEMORY;
    if (pack_device)
        status = ctx->device->allocate(ctx, CONV_BUFFER_DEVICE, bytes, &on_device.at.base);

    if (status == CONV_OK) {
        view path[4] = {*from};
        int count = 1;
        if (upload ? pack_host : pack_device)
            path[count++] = upload ? on_host : on_device;
        if (upload ? pack_device : pack_host)
            path[count++] = upload ? on_device : on_host;
        path[count++] = *to;
        status = copy_along(ctx, path, count, queue);
    }
    if (on_device.at.base)
        ctx->device->release(ctx, CONV_BUFFER_DEVICE, on_device.at.base);
    convi_free(ctx, on_host.at.base);
    return status;
}

static conv_status check_pair(const conv_context *ctx, const view *from, const view *to)
{
    if (from->layout.type != to->layout.type)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "a copy keeps the type, but elements go from %td to %td bytes",
                          convi_element_bytes(&from->layout), convi_element_bytes(&to->layout));
    if (!convi_same_sizes(&from->layout, &to->layout))
        return convi_fail(CONV_ERR_ARGUMENT, "cannot copy " CONVI_SIZES " elements to " CONVI_SIZES,
                          CONVI_SIZES_OF(&from->layout), CONVI_SIZES_OF(&to->layout));
    if (!ctx->device->gpu && (from->layout.memory != CONV_HOST || to->layout.memory != CONV_HOST))
        return convi_fail(CONV_ERR_ARGUMENT, "back end %s has no device memory", ctx->backend);
    if (convi_share_memory(ctx, &from->layout, from->at, &to->layout, to->at))
        return convi_fail(CONV_ERR_ARGUMENT, "the source and the destination overlap");
    return CONV_OK;
}

conv_status conv_copy(conv_context *ctx, const conv_tensor *from, const conv_tensor *to,
                      conv_stream *stream)
{
    if (!ctx || !from || !to)
        return convi_fail_null(!ctx ? "the context" : !from ? "the source" : "the destination");
    view source, target;
    void *queue = NULL;
    const bool is_volume = convi_has_volume_rank(from) || convi_has_volume_rank(to);
    conv_status status = convi_stream_queue(ctx, stream, &queue);
    if (status == CONV_OK)
        status = convi_layout_read_as("the source", from, is_volume, &source.layout);
    if (status == CONV_OK)
        status = convi_layout_read_output("the destination", to, is_volume, &target.layout);
    if (status == CONV_OK)
        status = convi_tensor_locate(ctx, "the source", CONVI_COPIES, from, &source.at);
    if (status == CONV_OK)
        status = convi_tensor_locate(ctx, "the destination", CONVI_COPIES, to, &target.at);
    if (status == CONV_OK)
        status = check_pair(ctx, &source, &target);
    if (status != CONV_OK)
        return status;

    const convi_copy copy = copy_of(&source, &target);
    if (copy.from_memory == CONV_HOST && copy.to_memory == CONV_HOST) {
        convi_copy_on_host(ctx, &copy);
        return CONV_OK;
    }
    if (copy.from_memory == copy.to_memory || convi_copy_is_direct(&copy))
        return convi_copy_queue(ctx, &copy, queue);
    return copy_through_packed(ctx, &source, &target, queue);
}
