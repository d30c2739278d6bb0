/* Buffers, streams and copies, as a program for a GPU uses them, on the CPU. */
#include "check.h"

static void buffers(conv_context *ctx)
{
    conv_buffer *buffer;
    OK(conv_buffer_create(ctx, CONV_BUFFER_PAGE_LOCKED, 100, &buffer));
    CHECK(conv_buffer_data(buffer) && conv_buffer_size(buffer) == 100);
    CHECK(conv_buffer_memory(buffer) == CONV_HOST);
    conv_buffer_destroy(buffer);

    static char mine[64];
    OK(conv_buffer_lock(ctx, mine, sizeof mine, &buffer));
    CHECK(conv_buffer_data(buffer) == mine && conv_buffer_size(buffer) == sizeof mine);
    CHECK(!conv_buffer_is_page_locked(NULL));
    conv_buffer_destroy(buffer);
    conv_buffer_destroy(NULL);
}

static void round_trip(conv_context *ctx, conv_rows rows, conv_stream *stream)
{
    const float pixels[] = {1, 2, 3, 4, 5, 6};
    float planes[6] = {0};
    const conv_tensor from = conv_tensor_interleaved(pixels, CONV_F32, 1, 3, 2, 1);
    const conv_tensor to = conv_tensor_planar(planes, CONV_F32, 1, 3, 2, 1);
    conv_tensor there;
    conv_buffer *buffer;
    OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, rows, &from, &there, &buffer));
    CHECK(there.data == conv_buffer_data(buffer) && there.memory == conv_buffer_memory(buffer));
    OK(conv_copy(ctx, &from, &there, stream));
    OK(conv_copy(ctx, &there, &to, stream));
    OK(conv_stream_wait(ctx, stream));
    CHECK_FLOATS(planes, 1, 4, 2, 5, 3, 6);
    conv_buffer_destroy(buffer);
}

int main(void)
{
    conv_context *ctx;
    conv_stream *own, *wrapped;
    OK(conv_context_create(NULL, &ctx));
    OK(conv_stream_create(ctx, &own));
    CHECK(!conv_stream_native(own));
    OK(conv_stream_wrap(ctx, conv_stream_native(own), &wrapped));

    buffers(ctx);
    round_trip(ctx, CONV_ROWS_PACKED, NULL);
    round_trip(ctx, CONV_ROWS_PITCHED, own);
    round_trip(ctx, CONV_ROWS_PITCHED, wrapped);

    conv_stream_destroy(wrapped);
    conv_stream_destroy(own);
    conv_stream_destroy(NULL);
    conv_context_destroy(ctx);
    return 0;
}
