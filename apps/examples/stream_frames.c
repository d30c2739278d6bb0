/*
 * Shrinks a sequence of frames on two streams, so that one frame's copies overlap the other's
 * pooling. It takes the back end as an argument, such as "gpu"; on the CPU it runs just the same.
 */
#include <conv/conv.h>

#include <stdio.h>
#include <string.h>

enum { HEIGHT = 1080, WIDTH = 1920, CHANNELS = 3, FRAMES = 8, PIPELINES = 2 };
enum { HOST_IN, DEVICE_IN, DEVICE_OUT, HOST_OUT, STAGES };

/* Takes one frame at a time through the stages. */
typedef struct pipeline {
    conv_stream *stream;
    conv_plan *plan;
    conv_buffer *buffer[STAGES];
    conv_tensor view[STAGES];
} pipeline;

static conv_status open_pipeline(conv_context *ctx, pipeline *p)
{
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    desc.height = desc.width = desc.window.stride_y = desc.window.stride_x = 2;

    conv_status status = conv_stream_create(ctx, &p->stream);
    for (int i = 0; i < STAGES && status == CONV_OK; i++) {
        const int shrink = i < DEVICE_OUT ? 1 : 2, on_host = i == HOST_IN || i == HOST_OUT;
        const conv_tensor like =
            conv_tensor_interleaved(NULL, CONV_U8, 1, CHANNELS, HEIGHT / shrink, WIDTH / shrink);
        status = conv_buffer_create_like(
            ctx, on_host ? CONV_BUFFER_PAGE_LOCKED : CONV_BUFFER_DEVICE,
            on_host ? CONV_ROWS_PACKED : CONV_ROWS_PITCHED, &like, &p->view[i], &p->buffer[i]);
    }
    if (status != CONV_OK)
        return status;
    return conv_plan_create_pool(ctx, &desc, &p->view[DEVICE_IN], &p->view[DEVICE_OUT], NULL,
                                 &p->plan);
}

/* On a GPU this only queues the work. */
static conv_status start_frame(conv_context *ctx, const pipeline *p, int number)
{
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    options.stream = p->stream;

    /* Stands in for a camera: an image that grows brighter. */
    memset(p->view[HOST_IN].data, 10 * number, (size_t)HEIGHT * WIDTH * CHANNELS);
    conv_status status = conv_copy(ctx, &p->view[HOST_IN], &p->view[DEVICE_IN], p->stream);
    if (status == CONV_OK)
        status = conv_plan_run(p->plan, &p->view[DEVICE_IN], &p->view[DEVICE_OUT], &options);
    if (status == CONV_OK)
        status = conv_copy(ctx, &p->view[DEVICE_OUT], &p->view[HOST_OUT], p->stream);
    return status;
}

static conv_status finish_frame(conv_context *ctx, const pipeline *p)
{
    const conv_status status = conv_stream_wait(ctx, p->stream);
    if (status == CONV_OK)
        printf("%d ", *(const uint8_t *)p->view[HOST_OUT].data);
    return status;
}

static void close_pipeline(conv_context *ctx, pipeline *p)
{
    if (p->stream)
        conv_stream_wait(ctx, p->stream); /* After a failure, work may be left. */
    conv_plan_destroy(p->plan);
    for (int i = 0; i < STAGES; i++)
        conv_buffer_destroy(p->buffer[i]);
    conv_stream_destroy(p->stream);
}

int main(int argc, char **argv)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx = NULL;
    pipeline pipelines[PIPELINES] = {0};
    options.backend = argc > 1 ? argv[1] : NULL;

    conv_status status = conv_context_create(&options, &ctx);
    for (int i = 0; i < PIPELINES && status == CONV_OK; i++)
        status = open_pipeline(ctx, &pipelines[i]);
    for (int number = 0; number < FRAMES + PIPELINES && status == CONV_OK; number++) {
        if (number >= PIPELINES)
            status = finish_frame(ctx, &pipelines[number % PIPELINES]);
        if (number < FRAMES && status == CONV_OK)
            status = start_frame(ctx, &pipelines[number % PIPELINES], number);
    }

    if (status == CONV_OK)
        printf("by %s on %s\n", conv_plan_algorithm(pipelines[0].plan), conv_context_backend(ctx));
    else
        fprintf(stderr, "%s%s\n", ctx ? "" : "no context: ", conv_last_error());
    for (int i = 0; i < PIPELINES; i++)
        close_pipeline(ctx, &pipelines[i]);
    conv_context_destroy(ctx);
    return status == CONV_OK ? 0 : 1;
}
