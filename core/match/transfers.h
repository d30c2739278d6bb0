/* A matcher's transfers of frames, maps and windows between the host and a GPU. */
#ifndef CONVI_MATCH_TRANSFERS_H
#define CONVI_MATCH_TRANSFERS_H

#include "match/image.h"
#include "runtime/staging_buffer.h"

enum { CONVI_STRIP_BUFFERS = 2 }; /* The host packs one strip while the other is in transit. */

/* The memory and the queues that they reuse. It starts as zero but for `ctx`. */
typedef struct convi_transfers {
    const conv_context *ctx;
    convi_block frame, maps, gathered;
    convi_staging_buffer fetched, strip[CONVI_STRIP_BUFFERS]; /* `fetched` mirrors `gathered`. */
    void *queue[CONVI_STRIP_BUFFERS];
} convi_transfers;

void convi_transfers_release(convi_transfers *transfers);

/*
 * Copies between a host image and one with packed rows on the device, after the queue's work. Wait
 * for the queue before the host image goes back to the user, after a failure too.
 */
conv_status convi_transfer_image(convi_transfers *transfers, const convi_image *from,
                                 const convi_image *to, void *queue);

/* Likewise replaces a host image by a copy on the device, which lasts until the next call. */
conv_status convi_upload_image(convi_transfers *transfers, convi_image *image, void *queue);

/* Unless the images are on the host, replaces them by copies there, until the next call. */
conv_status convi_fetch_images(convi_transfers *transfers, convi_image *images, ptrdiff_t count,
                               void *queue);

#endif
