#include "match/feed.h"

#include "runtime/packed.h"
#include "runtime/slot.h"
#include "runtime/stream.h"
#include "runtime/strided.h"
#include "runtime/strips.h"

void convi_feed_release(convi_feed *feed)
{
    const conv_context *ctx = feed->ctx;
    convi_block_release(ctx, &feed->frame);
    convi_block_release(ctx, &feed->maps);
    convi_block_release(ctx, &feed->gathered);
    convi_block_release(ctx, &feed->fetched);
    for (int lane = 0; lane < CONVI_FEED_LANES; lane++) {
        convi_block_release(ctx, &feed->strip[lane]);
        if (feed->queue[lane])
            ctx->device->gpu->queue_destroy(ctx, feed->queue[lane]);
    }
}

static convi_copy copy_of(const convi_image *from, const convi_image *to)
{
    return convi_copy_between(&from->layout, from->at, &to->layout, to->at);
}

/* Within the host the copy is done on return; any other is queued. */
static conv_status start_copy(const conv_context *ctx, const convi_image *from,
                              const convi_image *to, void *queue)
{
    const convi_copy copy = copy_of(from, to);
    if (copy.from_memory != CONV_HOST || copy.to_memory != CONV_HOST)
        return convi_copy_queue(ctx, &copy, queue);
    convi_copy_on_host(ctx, &copy);
    return CONV_OK;
}

/* A copy across the link, with strips of page-locked memory in the middle. */
typedef struct crossing {
    const convi_image *from, *to;
    convi_layout strip;
    ptrdiff_t strips;
} crossing;

/* Starts the copy into a strip, or the one out of it. */
static conv_status move_strip(convi_feed *feed, const crossing *way, ptrdiff_t index, bool inwards)
{
    const ptrdiff_t lane = index % CONVI_FEED_LANES, rows = way->strip.h;
    const convi_image *whole = inwards ? way->from : way->to;
    const convi_image part =
        convi_crop(whole, whole->top + index * rows, whole->left, rows, whole->layout.w);
    convi_image strip = {.layout = way->strip, .at = {feed->strip[lane].memory, 0}};
    strip.layout.h = part.layout.h;
    return start_copy(feed->ctx, inwards ? &part : &strip, inwards ? &strip : &part,
                      feed->queue[lane]);
}

static conv_status prepare_strips(convi_feed *feed, const convi_layout *on_device, crossing *way)
{
    const conv_context *ctx = feed->ctx;
    const double row_bytes = convi_packed_row_bytes(on_device, CONVI_STRIP_ALIGNMENT);
    const double rows = (double)ctx->device->gpu->strip_bytes / CONVI_FEED_LANES / row_bytes;
    way->strip = *on_device;
    way->strip.memory = CONV_HOST;
    way->strip.h = convi_clamp((ptrdiff_t)rows, 1, on_device->h);
    way->strips = convi_div_up(on_device->h, way->strip.h);

    size_t bytes;
    conv_status status = convi_layout_pack(&way->strip, CONVI_STRIP_ALIGNMENT, &bytes);
    for (int lane = 0; lane < CONVI_FEED_LANES && status == CONV_OK; lane++) {
        status = convi_block_reserve(ctx, &feed->strip[lane], CONV_BUFFER_PAGE_LOCKED, bytes);
        if (status == CONV_OK && !feed->queue[lane])
            status = ctx->device->gpu->queue_create(ctx, &feed->queue[lane]);
    }
    return status;
}

static conv_status cross_in_strips(convi_feed *feed, const convi_image *from, const convi_image *to)
{
    const bool upload = from->layout.memory == CONV_HOST;
    crossing way = {.from = from, .to = to};
    conv_status status = prepare_strips(feed, upload ? &to->layout : &from->layout, &way);
    if (status != CONV_OK)
        return status;
    for (ptrdiff_t i = 0; i < way.strips + CONVI_FEED_LANES; i++) {
        if (i >= CONVI_FEED_LANES) {
            status = convi_queue_finish(feed->ctx, feed->queue[i % CONVI_FEED_LANES], status);
            if (status == CONV_OK && !upload)
                status = move_strip(feed, &way, i - CONVI_FEED_LANES, false);
        }
        if (status == CONV_OK && i < way.strips)
            status = move_strip(feed, &way, i, true);
        if (status == CONV_OK && i < way.strips && upload)
            status = move_strip(feed, &way, i, false);
    }
    return status;
}

/* Follows the queue's work, and is complete when the queue is. */
static conv_status cross(convi_feed *feed, const convi_image *from, const convi_image *to,
                         void *queue)
{
    const convi_image *host = from->layout.memory == CONV_HOST ? from : to;
    const convi_copy copy = copy_of(from, to);
    if (convi_copy_is_direct(&copy) &&
        convi_staged_view_of(feed->ctx, &host->layout, host->at).is_locked)
        return convi_copy_queue(feed->ctx, &copy, queue);
    const conv_status status = convi_queue_finish(feed->ctx, queue, CONV_OK);
    return status == CONV_OK ? cross_in_strips(feed, from, to) : status;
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
    return status == CONV_OK ? cross(feed, &on_host, picture, queue) : status;
}

conv_status convi_feed_download(convi_feed *feed, const convi_image *from, const convi_image *to,
                                void *queue)
{
    return convi_queue_finish(feed->ctx, queue, cross(feed, from, to, queue));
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
    const size_t room = bytes <= feed->fetched.bytes ? bytes : bytes + feed->fetched.bytes / 2;
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &feed->gathered, CONV_BUFFER_DEVICE, room);
    if (status == CONV_OK)
        status = convi_block_reserve(ctx, &feed->fetched, CONV_BUFFER_PAGE_LOCKED, room);

    for (ptrdiff_t i = 0; i < count && status == CONV_OK; i++) {
        status = place(&pictures[i], &used, &placed);
        placed.at.base = feed->gathered.memory;
        if (status == CONV_OK)
            status = start_copy(ctx, &pictures[i], &placed, queue);
        pictures[i] = placed;
        pictures[i].at.base = feed->fetched.memory;
        pictures[i].layout.memory = CONV_HOST;
    }
    const convi_copy all = {.from = {feed->gathered.memory, 0},
                            .to = {feed->fetched.memory, 0},
                            .from_memory = CONV_DEVICE,
                            .to_memory = CONV_HOST,
                            .run_bytes = (ptrdiff_t)bytes};
    if (status == CONV_OK)
        status = convi_copy_queue(ctx, &all, queue);
    return convi_queue_finish(feed->ctx, queue, status);
}
