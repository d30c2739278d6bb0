/*
 * Shrinks a sequence of frames on two streams, so that one frame's copies overlap the other's
 * pooling. It takes the back end as an argument, such as "gpu"; on the CPU it runs just the same.
 */
#include <conv/conv.h>

#include <stdio.h>
#include <string.h>

enum { HEIGHT = 1080, WIDTH = 1920, CHANNELS = 3, FRAMES = 8, LANES = 2 };
enum { HOST_IN, DEVICE_IN, DEVICE_OUT, HOST_OUT, STAGES };

/* Takes one frame at a time through the stages. */
typedef struct lane {
    conv_stream *stream;
    conv_plan *plan;
    conv_buffer *buffer[STAGES];
    conv_tensor view[STAGES];
} lane;

static conv_status open_lane(conv_context *ctx, lane *l)
{
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.height = desc.width = desc.window.stride_y = desc.window.stride_x = 2;

    conv_status status = conv_stream_create(ctx, &l->stream);
    for (int i = 0; i < STAGES && status == CONV_OK; i++) {
        const int shrink = i < DEVICE_OUT ? 1 : 2, on_host = i == HOST_IN || i == HOST_OUT;
        const conv_tensor like =
            conv_tensor_interleaved(NULL, CONV_U8, 1, CHANNELS, HEIGHT / shrink, WIDTH / shrink);
        status = conv_buffer_create_like(
            ctx, on_host ? CONV_BUFFER_PAGE_LOCKED : CONV_BUFFER_DEVICE,
            on_host ? CONV_ROWS_PACKED : CONV_ROWS_PITCHED, &like, &l->view[i], &l->buffer[i]);
    }
    if (status != CONV_OK)
        return status;
    return conv_plan_create_pool(ctx, &desc, &l->view[DEVICE_IN], &l->view[DEVICE_OUT], NULL,
                                 &l->plan);
}

/* On a GPU this only queues the work. */
static conv_status start_frame(conv_context *ctx, const lane *l, int number)
{
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = l->stream;

    /* Stands in for a camera: a picture that grows brighter. */
    memset(l->view[HOST_IN].data, 10 * number, (size_t)HEIGHT * WIDTH * CHANNELS);
    conv_status status = conv_copy(ctx, &l->view[HOST_IN], &l->view[DEVICE_IN], l->stream);
    if (status == CONV_OK)
        status = conv_plan_run(l->plan, &l->view[DEVICE_IN], &l->view[DEVICE_OUT], &options);
    if (status == CONV_OK)
        status = conv_copy(ctx, &l->view[DEVICE_OUT], &l->view[HOST_OUT], l->stream);
    return status;
}

static conv_status finish_frame(conv_context *ctx, const lane *l)
{
    const conv_status status = conv_stream_wait(ctx, l->stream);
    if (status == CONV_OK)
        printf("%d ", *(const uint8_t *)l->view[HOST_OUT].data);
    return status;
}

static void close_lane(conv_context *ctx, lane *l)
{
    if (l->stream)
        conv_stream_wait(ctx, l->stream); /* After a failure, work may be left. */
    conv_plan_destroy(l->plan);
    for (int i = 0; i < STAGES; i++)
        conv_buffer_destroy(l->buffer[i]);
    conv_stream_destroy(l->stream);
}

int main(int argc, char **argv)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx = NULL;
    lane lanes[LANES] = {0};
    options.backend = argc > 1 ? argv[1] : NULL;

    conv_status status = conv_context_create(&options, &ctx);
    for (int i = 0; i < LANES && status == CONV_OK; i++)
        status = open_lane(ctx, &lanes[i]);
    for (int number = 0; number < FRAMES + LANES && status == CONV_OK; number++) {
        if (number >= LANES)
            status = finish_frame(ctx, &lanes[number % LANES]);
        if (number < FRAMES && status == CONV_OK)
            status = start_frame(ctx, &lanes[number % LANES], number);
    }

    if (status == CONV_OK)
        printf("by %s on %s\n", conv_plan_algorithm(lanes[0].plan), conv_context_backend(ctx));
    else
        fprintf(stderr, "%s%s\n", ctx ? "" : "no context: ", conv_last_error());
    for (int i = 0; i < LANES; i++)
        close_lane(ctx, &lanes[i]);
    conv_context_destroy(ctx);
    return status == CONV_OK ? 0 : 1;
}
