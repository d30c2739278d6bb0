/* Moves frames, maps and windows between the host and a GPU, through memory that it keeps. */
#ifndef CONVI_FEED_H
#define CONVI_FEED_H

#include "match/image.h"
#include "runtime/staging_buffer.h"

enum { CONVI_FEED_LANES = 2 }; /* The host fills one strip while the link carries the other. */

/* Starts as zero but for `ctx`. */
typedef struct convi_feed {
    const conv_context *ctx;
    convi_block frame, maps, gathered;
    convi_staging_buffer fetched, strip[CONVI_FEED_LANES]; /* `fetched` mirrors `gathered`. */
    void *queue[CONVI_FEED_LANES];
} convi_feed;

void convi_feed_release(convi_feed *feed);

/*
 * Makes `picture` one that the device can score, for work on `queue`, until the next call. Wait for
 * the queue before the caller gets a host picture back, after a failure too.
 */
conv_status convi_feed_upload(convi_feed *feed, convi_image *picture, void *queue);

/* From the device to the host, after the queue's work. Returns complete. */
conv_status convi_feed_download(convi_feed *feed, const convi_image *from, const convi_image *to,
                                void *queue);

/* Replaces device pictures by host copies, which cross in one transfer, until the next call. */
conv_status convi_feed_gather(convi_feed *feed, convi_image *pictures, ptrdiff_t count,
                              void *queue);

#endif
