/**
 * Device and page-locked memory, and copies between them. On a CPU context both kinds are aligned
 * host memory, so the same program runs there.
 *
 * Each call that makes a buffer stores it, or NULL on failure, in `*buffer`; free it with
 * conv_buffer_destroy(). They and conv_copy() fail with CONV_ERR_ARGUMENT, CONV_ERR_MEMORY or
 * CONV_ERR_DEVICE. Any thread may call them. A context must outlive its buffers.
 */
#ifndef CONV_BUFFER_H
#define CONV_BUFFER_H

#include <conv/stream.h>
#include <conv/tensor.h>

typedef struct conv_buffer conv_buffer;

typedef enum conv_buffer_kind {
    CONV_BUFFER_DEVICE = 0,
    CONV_BUFFER_PAGE_LOCKED = 1 /**< Host memory that the GPU copies directly, at full speed. */
} conv_buffer_kind;

typedef enum conv_rows {
    CONV_ROWS_PACKED = 0,
    CONV_ROWS_PITCHED = 1 /**< Each row starts at the alignment that suits the device. */
} conv_rows;

/** Linear memory, with undefined contents. */
CONV_API conv_status conv_buffer_create(conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                                        conv_buffer **buffer);

/**
 * Memory for images with the type, the sizes and the order of axes (planar or interleaved) of
 * @p like, whose `data` is not read. A rank of 5 means volumes.
 *
 * @param view  Receives the view of the new memory. It may be @p like itself.
 */
CONV_API conv_status conv_buffer_create_like(conv_context *ctx, conv_buffer_kind kind,
                                             conv_rows rows, const conv_tensor *like,
                                             conv_tensor *view, conv_buffer **buffer);

/**
 * Page-locks memory that stays the caller's, such as a camera's, for the life of the buffer. A CPU
 * context has no need to, and OpenCL has no way to. There the memory is used as any other, and
 * conv_buffer_is_page_locked() says so.
 */
CONV_API conv_status conv_buffer_lock(conv_context *ctx, void *memory, size_t bytes,
                                      conv_buffer **buffer);

/** Work that uses the buffer must be complete. */
CONV_API void conv_buffer_destroy(conv_buffer *buffer);

/** The values for a view's `data` and `memory`, and how many bytes lie there. */
CONV_API void *conv_buffer_data(const conv_buffer *buffer);
CONV_API conv_memory conv_buffer_memory(const conv_buffer *buffer);
CONV_API size_t conv_buffer_size(const conv_buffer *buffer);

/** 1 if this is host memory that the context's GPU transfers directly, and otherwise 0. */
CONV_API int conv_buffer_is_page_locked(const conv_buffer *buffer);

/**
 * Copies between two views of the same type and sizes that do not overlap, in any direction and
 * with any strides. A copy that involves device memory is queued on the stream: leave both views
 * alone until conv_stream_wait() returns. If it has to rearrange data on the way to or from the
 * host, it waits for the stream itself, and in a graph capture fails with CONV_ERR_UNSUPPORTED.
 */
CONV_API conv_status conv_copy(conv_context *ctx, const conv_tensor *from, const conv_tensor *to,
                               conv_stream *stream);

#endif
