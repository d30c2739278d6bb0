#include "runtime/staging_buffer.h"

#include "runtime/strided.h"

conv_status convi_staging_reserve(const conv_context *ctx, convi_staging_buffer *buffer,
                                  size_t bytes)
{
    return convi_block_reserve(ctx, &buffer->locked, CONV_BUFFER_PAGE_LOCKED, bytes);
}

/* The offsets, from its base, of the bytes that a copy touches on the side that is in `memory`. */
static convi_byte_range extent_in(const convi_copy *copy, conv_memory memory)
{
    const bool is_source = copy->from_memory == memory;
    const ptrdiff_t offset = is_source ? copy->from.offset : copy->to.offset;
    convi_byte_range range = {offset, offset + copy->run_bytes};
    for (const convi_copy_axis *axis = copy->axis; axis < copy->axis + copy->rank; axis++) {
        const ptrdiff_t reach =
            (axis->count - 1) * (is_source ? axis->from_stride : axis->to_stride);
        *(reach < 0 ? &range.begin : &range.end) += reach;
    }
    return range;
}

bool convi_needs_staging(const conv_context *ctx, const convi_copy *copy)
{
    if (copy->from_memory == copy->to_memory)
        return false;
    const convi_byte_range range = extent_in(copy, CONV_HOST);
    const char *base = copy->from_memory == CONV_HOST ? copy->from.base : copy->to.base;
    return !convi_copy_is_direct(copy) ||
           !ctx->device->gpu->is_locked(ctx, base + range.begin, (size_t)(range.end - range.begin));
}

convi_byte_range convi_staging_range(const convi_staging_buffer *buffer, const convi_copy *copy)
{
    const convi_byte_range range = extent_in(copy, CONV_DEVICE);
    const ptrdiff_t origin = buffer->device.offset;
    return (convi_byte_range){range.begin - origin, range.end - origin};
}

void convi_staging_copy_on_host(const conv_context *ctx, const convi_staging_buffer *buffer,
                                const convi_copy *copy)
{
    convi_copy on_host = *copy;
    convi_address *mirrored = copy->from_memory == CONV_DEVICE ? &on_host.from : &on_host.to;
    *mirrored = (convi_address){buffer->locked.memory, mirrored->offset - buffer->device.offset};
    on_host.from_memory = on_host.to_memory = CONV_HOST;
    convi_copy_on_host(ctx, &on_host);
}

conv_status convi_staging_transfer(const conv_context *ctx, const convi_staging_buffer *buffer,
                                   convi_byte_range range, conv_memory to, void *queue)
{
    if (range.begin >= range.end)
        return CONV_OK;
    const convi_address host = {buffer->locked.memory, range.begin};
    const convi_address device = {buffer->device.base, buffer->device.offset + range.begin};
    const ptrdiff_t bytes = range.end - range.begin;
    const convi_copy upload = {host, device, CONV_HOST, CONV_DEVICE, bytes};
    const convi_copy download = {device, host, CONV_DEVICE, CONV_HOST, bytes};
    return convi_copy_queue(ctx, to == CONV_DEVICE ? &upload : &download, queue);
}

conv_status convi_staging_upload(const conv_context *ctx, const convi_staging_buffer *buffer,
                                 const convi_copy *copy, void *queue)
{
    if (!convi_needs_staging(ctx, copy))
        return convi_copy_queue(ctx, copy, queue);
    convi_staging_copy_on_host(ctx, buffer, copy);
    return convi_staging_transfer(ctx, buffer, convi_staging_range(buffer, copy), CONV_DEVICE,
                                  queue);
}

conv_status convi_staging_download(const conv_context *ctx, const convi_staging_buffer *buffer,
                                   const convi_copy *copy, void *queue, bool *is_staged)
{
    *is_staged = convi_needs_staging(ctx, copy);
    if (!*is_staged)
        return convi_copy_queue(ctx, copy, queue);
    return convi_staging_transfer(ctx, buffer, convi_staging_range(buffer, copy), CONV_HOST, queue);
}
