/* The public buffers: device memory, and page-locked host memory. */
#include "backend/context.h"
#include "base/error.h"
#include "runtime/packed.h"

struct conv_buffer {
    const conv_context *ctx;
    conv_buffer_kind kind;
    bool borrowed; /* The memory is the caller's, and only locked. */
    void *data;
    size_t bytes;
};

/* Allocates or locks the memory that `wanted` describes. */
static conv_status make_buffer(conv_buffer wanted, conv_buffer **buffer)
{
    const conv_context *ctx = wanted.ctx;
    conv_status status = convi_begin_creation(ctx, buffer, "buffer");
    if (status != CONV_OK)
        return status;
    if (wanted.borrowed && !wanted.data)
        return convi_fail_null("the memory");
    if (wanted.kind != CONV_BUFFER_DEVICE && wanted.kind != CONV_BUFFER_PAGE_LOCKED)
        return convi_fail(CONV_ERR_ARGUMENT, "%d is no kind of buffer", (int)wanted.kind);
    if (wanted.bytes == 0)
        return convi_fail(CONV_ERR_ARGUMENT, "a buffer cannot have 0 bytes");
    conv_buffer *made = convi_allocate(ctx, 1, sizeof *made);
    if (!made)
        return CONV_ERR_MEMORY;

    *made = wanted;
    if (!made->borrowed)
        status = ctx->device->allocate(ctx, made->kind, made->bytes, &made->data);
    else if (ctx->device->gpu)
        status = ctx->device->gpu->lock(ctx, made->data, made->bytes);
    if (status == CONV_OK)
        *buffer = made;
    else
        convi_free(ctx, made);
    return status;
}

conv_status conv_buffer_create(conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                               conv_buffer **buffer)
{
    return make_buffer((conv_buffer){.ctx = ctx, .kind = kind, .bytes = bytes}, buffer);
}

conv_status conv_buffer_lock(conv_context *ctx, void *memory, size_t bytes, conv_buffer **buffer)
{
    return make_buffer((conv_buffer){ctx, CONV_BUFFER_PAGE_LOCKED, true, memory, bytes}, buffer);
}

/* A layout's stride is 0 along an axis of size 1, but a caller may need the true one, as a row's
 * pitch. */
static void set_packed_strides(conv_tensor *view, const convi_layout *packed, bool interleaved,
                               ptrdiff_t image_bytes)
{
    const ptrdiff_t element = convi_element_bytes(packed);
    const int64_t plane = interleaved ? image_bytes : image_bytes / packed->c;
    const int64_t channel = interleaved ? element : plane, slice = plane / convi_slices(packed);
    const int64_t row = slice / packed->h, pixel = interleaved ? packed->c * element : element;
    const int64_t volume[5] = {image_bytes, channel, slice, row, pixel};
    const int64_t image[5] = {0, image_bytes, channel, row, pixel};
    const int64_t *stride = packed->d > 0 ? volume : image;
    for (int64_t axis = 0; axis < view->rank; axis++)
        view->stride[axis] = stride[axis + 5 - view->rank];
}

conv_status conv_buffer_create_like(conv_context *ctx, conv_buffer_kind kind, conv_rows rows,
                                    const conv_tensor *like, conv_tensor *view,
                                    conv_buffer **buffer)
{
    conv_status status = convi_begin_creation(ctx, buffer, "buffer");
    if (status != CONV_OK)
        return status;
    if (!like || !view)
        return convi_fail_null(like ? "view" : "like");
    if (rows != CONV_ROWS_PACKED && rows != CONV_ROWS_PITCHED)
        return convi_fail(CONV_ERR_ARGUMENT, "%d is no kind of rows", (int)rows);
    convi_layout layout;
    status = convi_layout_read_as("like", like, convi_has_volume_rank(like), &layout);
    if (status != CONV_OK)
        return status;

    const bool interleaved = convi_packs_interleaved(&layout);
    const ptrdiff_t alignment = rows == CONV_ROWS_PITCHED ? ctx->device->pitch_alignment : 1;
    size_t bytes;
    status = convi_layout_pack(&layout, alignment, &bytes);
    if (status == CONV_OK)
        status = conv_buffer_create(ctx, kind, bytes, buffer);
    if (status != CONV_OK)
        return status;

    *view = *like;
    view->data = conv_buffer_data(*buffer);
    view->offset = 0;
    view->memory = conv_buffer_memory(*buffer);
    set_packed_strides(view, &layout, interleaved, (ptrdiff_t)bytes / layout.n);
    return CONV_OK;
}

void conv_buffer_destroy(conv_buffer *buffer)
{
    if (!buffer)
        return;
    const conv_context *ctx = buffer->ctx;
    if (!buffer->borrowed)
        ctx->device->release(ctx, buffer->kind, buffer->data);
    else if (ctx->device->gpu)
        ctx->device->gpu->unlock(ctx, buffer->data);
    convi_free(ctx, buffer);
}

void *conv_buffer_data(const conv_buffer *buffer)
{
    return buffer ? buffer->data : NULL;
}

conv_memory conv_buffer_memory(const conv_buffer *buffer)
{
    return buffer && buffer->kind == CONV_BUFFER_DEVICE ? buffer->ctx->device->memory : CONV_HOST;
}

size_t conv_buffer_size(const conv_buffer *buffer)
{
    return buffer ? buffer->bytes : 0;
}

int conv_buffer_is_page_locked(const conv_buffer *buffer)
{
    const convi_gpu *gpu = buffer ? buffer->ctx->device->gpu : NULL;
    return gpu && buffer->kind == CONV_BUFFER_PAGE_LOCKED &&
           gpu->is_locked(buffer->ctx, buffer->data, buffer->bytes);
}
