/* Plans a blur once, and runs it on many frames. */
#include <conv/conv.h>

#include <stdio.h>
#include <string.h>

enum { HEIGHT = 480, WIDTH = 640, CHANNELS = 3, FRAMES = 10 };

static uint8_t frame[HEIGHT][WIDTH][CHANNELS], blurred[HEIGHT][WIDTH][CHANNELS];

/* Stands in for a camera: a bright line that moves down. */
static void capture(int number)
{
    memset(frame, 0, sizeof frame);
    memset(frame[100 + number], 160, sizeof frame[0]);
}

int main(void)
{
    const float taps[5] = {1 / 16.0F, 4 / 16.0F, 6 / 16.0F, 4 / 16.0F, 1 / 16.0F};
    const conv_tensor input = conv_tensor_interleaved(frame, CONV_U8, 1, CHANNELS, HEIGHT, WIDTH);
    const conv_tensor output =
        conv_tensor_interleaved(blurred, CONV_U8, 1, CHANNELS, HEIGHT, WIDTH);
    conv_context *ctx = NULL;
    conv_plan *plan = NULL;

    conv_desc desc = CONV_DESC_INIT;
    desc.column = desc.row = conv_tensor_vector(taps, 5);
    desc.padding = CONV_PAD_SAME;
    desc.border = CONV_BORDER_REFLECT101;

    conv_status status = conv_context_create(NULL, &ctx);
    if (status == CONV_OK)
        status = conv_plan_create(ctx, &desc, &input, &output, NULL, &plan);
    for (int number = 0; status == CONV_OK && number < FRAMES; number++) {
        capture(number);
        status = conv_plan_run(plan, &input, &output, NULL);
        printf("%d ", blurred[104][0][0]);
    }

    if (status == CONV_OK)
        printf("in row 104, by %s on %s\n", conv_plan_algorithm(plan), conv_context_backend(ctx));
    else
        fprintf(stderr, "%s\n", conv_last_error());
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    return status == CONV_OK ? 0 : 1;
}
