/* Uploads and downloads images strip by strip with double buffering, and gathers windows. */
#include "match/transfers.h"

#include "runtime/packed.h"
#include "runtime/stream.h"
#include "runtime/strided.h"
#include "runtime/strips.h"

void convi_transfers_release(convi_transfers *transfers)
{
    const conv_context *ctx = transfers->ctx;
    convi_block_release(ctx, &transfers->frame);
    convi_block_release(ctx, &transfers->maps);
    convi_block_release(ctx, &transfers->gathered);
    convi_block_release(ctx, &transfers->fetched.locked);
    for (int k = 0; k < CONVI_STRIP_BUFFERS; k++) {
        convi_block_release(ctx, &transfers->strip[k].locked);
        if (transfers->queue[k])
            ctx->device->gpu->queue_destroy(ctx, transfers->queue[k]);
    }
}

static convi_copy copy_of(const convi_image *from, const convi_image *to)
{
    return convi_copy_between(&from->layout, from->at, &to->layout, to->at);
}

/* An image is cut into strips of `rows` rows of `channels` channels, contiguous on the device. */
typedef struct strips {
    ptrdiff_t channels, rows, per_plane, count;
} strips;

static strips cut_into_strips(const conv_context *ctx, const convi_layout *on_device)
{
    const double row_bytes = convi_packed_row_bytes(on_device, CONVI_STRIP_ALIGNMENT);
    const double fit = (double)ctx->device->gpu->strip_bytes / CONVI_STRIP_BUFFERS / row_bytes;
    const bool keeps_channels = fit >= (double)on_device->h || convi_packs_interleaved(on_device);
    const ptrdiff_t planes = keeps_channels ? 1 : on_device->c;
    const ptrdiff_t rows = convi_clamp((ptrdiff_t)(fit * (double)planes), 1, on_device->h);
    const ptrdiff_t per_plane = convi_div_up(on_device->h, rows);
    return (strips){on_device->c / planes, rows, per_plane, planes * per_plane};
}

static convi_image strip_of(const convi_image *whole, const strips *cut, ptrdiff_t index)
{
    const ptrdiff_t top = whole->top + convi_take_index(&index, cut->per_plane) * cut->rows;
    convi_image strip = convi_crop(whole, top, whole->left, cut->rows, whole->layout.w);
    strip.layout.c = cut->channels;
    strip.at.offset += convi_byte_offset(&whole->layout, 0, index, 0, 0);
    return strip;
}

/* A strip in transit through one of the staging buffers. */
typedef struct strip_copy {
    convi_copy copy;
    bool needs_unpacking;
} strip_copy;

static conv_status start_strip(convi_transfers *transfers, ptrdiff_t k, convi_image from,
                               convi_image to, strip_copy *strip)
{
    const conv_context *ctx = transfers->ctx;
    const bool is_upload = to.layout.memory == CONV_DEVICE;
    const convi_copy *copy = &strip->copy;
    convi_staging_buffer *buffer = &transfers->strip[k];
    strip->copy = copy_of(&from, &to);
    buffer->device = is_upload ? to.at : from.at; /* The copy itself may start at the last row. */
    conv_status status = convi_staging_reserve(ctx, buffer, convi_staging_range(buffer, copy).end);
    if (status == CONV_OK && !transfers->queue[k])
        status = ctx->device->gpu->queue_create(ctx, &transfers->queue[k]);
    if (status != CONV_OK)
        return status;
    return is_upload ? convi_staging_upload(ctx, buffer, copy, transfers->queue[k])
                     : convi_staging_download(ctx, buffer, copy, transfers->queue[k],
                                              &strip->needs_unpacking);
}

conv_status convi_transfer_image(convi_transfers *transfers, const convi_image *from,
                                 const convi_image *to, void *queue)
{
    const conv_context *ctx = transfers->ctx;
    const convi_copy whole = copy_of(from, to);
    if (!convi_needs_staging(ctx, &whole))
        return convi_copy_queue(ctx, &whole, queue);

    const strips cut =
        cut_into_strips(ctx, &(to->layout.memory == CONV_DEVICE ? to : from)->layout);
    strip_copy in_transit[CONVI_STRIP_BUFFERS] = {{.needs_unpacking = false}};
    conv_status status = convi_queue_finish(ctx, queue, CONV_OK);
    for (ptrdiff_t i = 0; i < cut.count + CONVI_STRIP_BUFFERS; i++) {
        const ptrdiff_t k = i % CONVI_STRIP_BUFFERS;
        strip_copy *strip = &in_transit[k];
        if (i >= CONVI_STRIP_BUFFERS && transfers->queue[k])
            status = convi_queue_finish(ctx, transfers->queue[k], status);
        if (status == CONV_OK && strip->needs_unpacking)
            convi_staging_copy_on_host(ctx, &transfers->strip[k], &strip->copy);
        strip->needs_unpacking = false;
        if (status == CONV_OK && i < cut.count)
            status =
                start_strip(transfers, k, strip_of(from, &cut, i), strip_of(to, &cut, i), strip);
    }
    return status;
}

conv_status convi_upload_image(convi_transfers *transfers, convi_image *image, void *queue)
{
    if (image->layout.memory == transfers->ctx->device->memory)
        return CONV_OK;
    const convi_image on_host = *image;
    size_t bytes;
    image->layout.memory = CONV_DEVICE;
    conv_status status = convi_layout_pack(&image->layout, CONVI_STRIP_ALIGNMENT, &bytes);
    if (status == CONV_OK)
        status = convi_block_reserve(transfers->ctx, &transfers->frame, CONV_BUFFER_DEVICE, bytes);
    image->at = (convi_address){transfers->frame.memory, 0};
    return status == CONV_OK ? convi_transfer_image(transfers, &on_host, image, queue) : status;
}

/* Packs an image into a block after the first `*used` bytes, and adds its size to those. */
static conv_status pack_into_block(const convi_image *image, size_t *used, convi_image *packed)
{
    size_t bytes = 0;
    *packed = *image;
    packed->at.offset = (ptrdiff_t)*used;
    const conv_status status = convi_layout_pack(&packed->layout, 1, &bytes);
    *used += bytes;
    return status;
}

/* The device gathers them into one block, so that they take a single transfer. */
conv_status convi_fetch_images(convi_transfers *transfers, convi_image *images, ptrdiff_t count,
                               void *queue)
{
    const conv_context *ctx = transfers->ctx;
    if (images->layout.memory == CONV_HOST)
        return CONV_OK;
    conv_status status = CONV_OK;
    convi_image packed;
    size_t bytes = 0, used = 0;
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++)
        status = pack_into_block(&images[i], &bytes, &packed);
    const size_t held = transfers->fetched.locked.bytes,
                 room = bytes <= held ? bytes : bytes + held / 2;
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &transfers->gathered, CONV_BUFFER_DEVICE, room);
    if (status == CONV_OK)
        status = convi_staging_reserve(ctx, &transfers->fetched, room);
    transfers->fetched.device.base = transfers->gathered.memory;

    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        status = pack_into_block(&images[i], &used, &packed);
        packed.at.base = transfers->gathered.memory;
        const convi_copy copy = copy_of(&images[i], &packed);
        if (status == CONV_OK)
            status = convi_copy_queue(ctx, &copy, queue);
        images[i] = packed;
        images[i].at.base = transfers->fetched.locked.memory;
        images[i].layout.memory = CONV_HOST;
    }
    const convi_byte_range all = {0, (ptrdiff_t)bytes};
    if (status == CONV_OK)
        status = convi_staging_transfer(ctx, &transfers->fetched, all, CONV_HOST, queue);
    return convi_queue_finish(ctx, queue, status);
}
