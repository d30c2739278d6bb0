/*
 * Transfers between the host and a GPU, for plans, matchers and nets.
 *
 * A GPU's copy engine reads and writes only page-locked memory, and only long rows quickly. Any
 * other host memory goes through a staging buffer, which mirrors a range of device memory byte for
 * byte: the host packs or unpacks the mirror, and one contiguous transfer moves it. An upload thus
 * overwrites the gaps between its rows on the device, so that memory must be the library's own.
 */
#ifndef CONVI_RUNTIME_STAGING_BUFFER_H
#define CONVI_RUNTIME_STAGING_BUFFER_H

#include "runtime/block.h"

/* Zeroed, it is empty. */
typedef struct convi_staging_buffer {
    convi_block locked;
    convi_address device; /* What the first byte of `locked` mirrors. Set it before each use. */
} convi_staging_buffer;

typedef struct convi_byte_range {
    ptrdiff_t begin, end; /* Empty unless begin < end. */
} convi_byte_range;

/* As convi_block_reserve(). */
conv_status convi_staging_reserve(const conv_context *ctx, convi_staging_buffer *buffer,
                                  size_t bytes);

/* Whether a copy is between the host and the device, and too slow or impossible as it is. */
bool convi_needs_staging(const conv_context *ctx, const convi_copy *copy);

/* The bytes of the buffer that mirror the device's side of a copy. */
convi_byte_range convi_staging_range(const convi_staging_buffer *buffer, const convi_copy *copy);

/* The host's half of an upload or a download: does the copy with the mirror as its device side. */
void convi_staging_copy_on_host(const conv_context *ctx, const convi_staging_buffer *buffer,
                                const convi_copy *copy);

/* The other half: queues the transfer of a range of the buffer, to the device or to the host. */
conv_status convi_staging_transfer(const conv_context *ctx, const convi_staging_buffer *buffer,
                                   convi_byte_range range, conv_memory to, void *queue);

/* Queues a copy to the device, through the buffer if it needs that. */
conv_status convi_staging_upload(const conv_context *ctx, const convi_staging_buffer *buffer,
                                 const convi_copy *copy, void *queue);

/*
 * Queues a copy from the device, likewise. If it sets `*is_staged`, finish the copy with
 * convi_staging_copy_on_host() once the queue's work is complete.
 */
conv_status convi_staging_download(const conv_context *ctx, const convi_staging_buffer *buffer,
                                   const convi_copy *copy, void *queue, bool *is_staged);

#endif
