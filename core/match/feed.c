#include "match/feed.h"

#include "runtime/packed.h"
#include "runtime/stream.h"
#include "runtime/strided.h"
#include "runtime/strips.h"

void convi_feed_release(convi_feed *feed)
{
    const conv_context *ctx = feed->ctx;
    convi_block_release(ctx, &feed->frame);
    convi_block_release(ctx, &feed->maps);
    convi_block_release(ctx, &feed->gathered);
    convi_block_release(ctx, &feed->fetched.locked);
    for (int lane = 0; lane < CONVI_FEED_LANES; lane++) {
        convi_block_release(ctx, &feed->strip[lane].locked);
        if (feed->queue[lane])
            ctx->device->gpu->queue_destroy(ctx, feed->queue[lane]);
    }
}

static convi_copy copy_of(const convi_image *from, const convi_image *to)
{
    return convi_copy_between(&from->layout, from->at, &to->layout, to->at);
}

/* A copy between the host and the device, cut into strips that are contiguous on the device. */
typedef struct strip_copy {
    convi_image from, to; /* Of the first plane, if the strips are of one plane each. */
    ptrdiff_t rows, per_plane, count;
    ptrdiff_t from_plane_bytes, to_plane_bytes;
} strip_copy;

static strip_copy cut_into_strips(const conv_context *ctx, const convi_image *from,
                                  const convi_image *to)
{
    const convi_layout *device = from->layout.memory == CONV_DEVICE ? &from->layout : &to->layout;
    const ptrdiff_t bytes = (ptrdiff_t)ctx->device->gpu->strip_bytes / CONVI_FEED_LANES;
    strip_copy cut = {*from,
                      *to,
                      device->h,
                      1,
                      1,
                      convi_byte_offset(&from->layout, 0, 1, 0, 0),
                      convi_byte_offset(&to->layout, 0, 1, 0, 0)};
    if (convi_packed_bytes(device) <= (double)bytes)
        return cut;
    const ptrdiff_t planes = convi_packs_interleaved(device) ? 1 : device->c;
    const ptrdiff_t row_bytes = device->w * (device->c / planes) * convi_element_bytes(device);
    cut.from.layout.c = cut.to.layout.c = device->c / planes;
    cut.rows = convi_clamp(bytes / row_bytes, 1, device->h);
    cut.per_plane = convi_div_up(device->h, cut.rows);
    cut.count = planes * cut.per_plane;
    return cut;
}

static convi_copy strip_at(const strip_copy *cut, ptrdiff_t index)
{
    const ptrdiff_t plane = index / cut->per_plane, row = index % cut->per_plane * cut->rows;
    const ptrdiff_t width = cut->to.layout.w;
    convi_image from =
        convi_crop(&cut->from, cut->from.top + row, cut->from.left, cut->rows, width);
    convi_image to = convi_crop(&cut->to, cut->to.top + row, cut->to.left, cut->rows, width);
    from.at.offset += plane * cut->from_plane_bytes;
    to.at.offset += plane * cut->to_plane_bytes;
    return copy_of(&from, &to);
}

static conv_status start_strip(convi_feed *feed, ptrdiff_t lane, const convi_copy *copy,
                               bool *is_download_staged)
{
    const conv_context *ctx = feed->ctx;
    const bool is_upload = copy->to_memory == CONV_DEVICE;
    convi_staging_buffer *buffer = &feed->strip[lane];
    buffer->device = is_upload ? copy->to : copy->from;
    conv_status status = convi_staging_reserve(ctx, buffer, convi_staging_range(buffer, copy).end);
    if (status == CONV_OK && !feed->queue[lane])
        status = ctx->device->gpu->queue_create(ctx, &feed->queue[lane]);
    if (status != CONV_OK)
        return status;
    return is_upload
               ? convi_staging_upload(ctx, buffer, copy, feed->queue[lane])
               : convi_staging_download(ctx, buffer, copy, feed->queue[lane], is_download_staged);
}

/* Follows the queue's work, and is complete when the queue is. */
static conv_status transfer(convi_feed *feed, const convi_image *from, const convi_image *to,
                            void *queue)
{
    const conv_context *ctx = feed->ctx;
    const convi_copy whole = copy_of(from, to);
    if (!convi_needs_staging(ctx, &whole))
        return convi_copy_queue(ctx, &whole, queue);

    const strip_copy cut = cut_into_strips(ctx, from, to);
    convi_copy copy[CONVI_FEED_LANES];
    bool is_download_staged[CONVI_FEED_LANES] = {false};
    conv_status status = convi_queue_finish(ctx, queue, CONV_OK);
    for (ptrdiff_t i = 0; i < cut.count + CONVI_FEED_LANES; i++) {
        const ptrdiff_t lane = i % CONVI_FEED_LANES;
        if (i >= CONVI_FEED_LANES && feed->queue[lane])
            status = convi_queue_finish(ctx, feed->queue[lane], status);
        if (status == CONV_OK && is_download_staged[lane])
            convi_staging_copy_on_host(ctx, &feed->strip[lane], &copy[lane]);
        is_download_staged[lane] = false;
        if (status == CONV_OK && i < cut.count) {
            copy[lane] = strip_at(&cut, i);
            status = start_strip(feed, lane, &copy[lane], &is_download_staged[lane]);
        }
    }
    return status;
}

conv_status convi_feed_upload(convi_feed *feed, convi_image *picture, void *queue)
{
    if (picture->layout.memory == feed->ctx->device->memory)
        return CONV_OK;
    const convi_image on_host = *picture;
    size_t bytes;
    picture->layout.memory = CONV_DEVICE;
    conv_status status = convi_layout_pack(&picture->layout, CONVI_STRIP_ALIGNMENT, &bytes);
    if (status == CONV_OK)
        status = convi_block_reserve(feed->ctx, &feed->frame, CONV_BUFFER_DEVICE, bytes);
    picture->at = (convi_address){feed->frame.memory, 0};
    return status == CONV_OK ? transfer(feed, &on_host, picture, queue) : status;
}

conv_status convi_feed_download(convi_feed *feed, const convi_image *from, const convi_image *to,
                                void *queue)
{
    return convi_queue_finish(feed->ctx, queue, transfer(feed, from, to, queue));
}

/* Where a picture goes in a block, of which `*used` bytes are taken. */
static conv_status place(const convi_image *picture, size_t *used, convi_image *placed)
{
    size_t bytes = 0;
    *placed = *picture;
    placed->at.offset = (ptrdiff_t)*used;
    const conv_status status = convi_layout_pack(&placed->layout, 1, &bytes);
    *used += bytes;
    return status;
}

conv_status convi_feed_gather(convi_feed *feed, convi_image *pictures, ptrdiff_t count, void *queue)
{
    const conv_context *ctx = feed->ctx;
    conv_status status = CONV_OK;
    convi_image placed;
    size_t bytes = 0, used = 0;
    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++)
        status = place(&pictures[i], &bytes, &placed);
    const size_t room =
        bytes <= feed->fetched.locked.bytes ? bytes : bytes + feed->fetched.locked.bytes / 2;
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &feed->gathered, CONV_BUFFER_DEVICE, room);
    if (status == CONV_OK)
        status = convi_staging_reserve(ctx, &feed->fetched, room);
    feed->fetched.device.base = feed->gathered.memory;

    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        status = place(&pictures[i], &used, &placed);
        placed.at.base = feed->gathered.memory;
        const convi_copy copy = copy_of(&pictures[i], &placed);
        if (status == CONV_OK)
            status = convi_copy_queue(ctx, &copy, queue);
        pictures[i] = placed;
        pictures[i].at.base = feed->fetched.locked.memory;
        pictures[i].layout.memory = CONV_HOST;
    }
    const convi_byte_range all = {0, (ptrdiff_t)bytes};
    if (status == CONV_OK)
        status = convi_staging_transfer(ctx, &feed->fetched, all, CONV_HOST, queue);
    return convi_queue_finish(feed->ctx, queue, status);
}
