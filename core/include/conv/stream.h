/**
 * Work on one stream runs in order, and work on different streams may overlap. Wherever a stream
 * is taken, NULL is the device's default stream. On a CPU context every call completes before it
 * returns, so the same program runs there. Threads may share a stream. Its context must outlive it.
 */
#ifndef CONV_STREAM_H
#define CONV_STREAM_H

#include <conv/context.h>

typedef struct conv_stream conv_stream;

/**
 * @param stream  Receives the stream, or NULL on failure. Free it with conv_stream_destroy().
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT
 * @retval CONV_ERR_MEMORY
 * @retval CONV_ERR_DEVICE
 */
CONV_API conv_status conv_stream_create(conv_context *ctx, conv_stream **stream);

/**
 * As conv_stream_create(), around a cudaStream_t or an in-order cl_command_queue of the context's
 * device. It stays the caller's, and outlives the stream.
 */
CONV_API conv_status conv_stream_wrap(conv_context *ctx, void *native, conv_stream **stream);

/** Work that is already on the stream still runs. */
CONV_API void conv_stream_destroy(conv_stream *stream);

/** The cudaStream_t or cl_command_queue behind a stream; NULL on a CPU context. */
CONV_API void *conv_stream_native(const conv_stream *stream);

/**
 * Returns when the work on the stream is complete.
 *
 * @retval CONV_OK
 * @retval CONV_ERR_ARGUMENT  The stream belongs to another context.
 * @retval CONV_ERR_DEVICE    Some of the work failed.
 */
CONV_API conv_status conv_stream_wait(conv_context *ctx, conv_stream *stream);

#endif
