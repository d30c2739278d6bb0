/* From a caller's stream to the device's queue. */
#ifndef CONVI_RUNTIME_STREAM_H
#define CONVI_RUNTIME_STREAM_H

#include <conv/stream.h>

/* Checks that the stream is the context's. A NULL stream gives the NULL queue. */
conv_status convi_stream_queue(const conv_context *ctx, const conv_stream *stream, void **queue);

/*
 * Waits for a queue even if `status` is a failure, since its work may use memory that is then
 * freed. Returns the first failure.
 */
conv_status convi_queue_finish(const conv_context *ctx, void *queue, conv_status status);

#endif
