/*
 * A user's program, in the C that is also C++. It convolves on every back end that is available,
 * checks the values, and prints which back ends are built and which is the default.
 */
#include <conv/conv.h>

#include <stdio.h>
#include <stdlib.h>

/* Large enough to be shared among threads. */
enum { HEIGHT = 200, WIDTH = 301 };

static float image[HEIGHT + 1][WIDTH + 1], result[HEIGHT][WIDTH];

static void require(conv_status status)
{
    if (status != CONV_OK) {
        fprintf(stderr, "%s\n", conv_last_error());
        exit(1);
    }
}

static void convolve(conv_context *ctx)
{
    const float weights[2][2] = {{1, 2}, {3, -4}};
    for (int y = 0; y <= HEIGHT; y++)
        for (int x = 0; x <= WIDTH; x++)
            image[y][x] = (float)((x * x + 7 * y) % 251);

    const conv_tensor input = conv_tensor_planar(image, CONV_F32, 1, 1, HEIGHT + 1, WIDTH + 1);
    const conv_tensor output = conv_tensor_planar(result, CONV_F32, 1, 1, HEIGHT, WIDTH);
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = conv_tensor_planar(weights, CONV_F32, 1, 1, 2, 2);
    conv_plan *plan;
    require(conv_plan_create(ctx, &desc, &input, &output, NULL, &plan));
    require(conv_plan_run(plan, &input, &output, NULL));
    conv_plan_destroy(plan);

    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            const float expected =
                image[y][x] + 2 * image[y][x + 1] + 3 * image[y + 1][x] - 4 * image[y + 1][x + 1];
            if (result[y][x] != expected) {
                fprintf(stderr, "%s gives %g at %d, %d, not %g\n", conv_context_backend(ctx),
                        result[y][x], y, x, expected);
                exit(1);
            }
            result[y][x] = NAN;
        }
    }
}

int main(void)
{
    conv_context *ctx;
    require(conv_context_create(NULL, &ctx));
    printf("default %s\n", conv_context_backend(ctx));
    conv_context_destroy(ctx);

    for (int i = 0; conv_backend_name(i); i++) {
        conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
        conv_backend_info info = CONV_BACKEND_INFO_INIT;
        options.backend = conv_backend_name(i);
        require(conv_backend_query(options.backend, &info));
        if (info.built)
            printf("built %s\n", options.backend);
        if (info.available) {
            require(conv_context_create(&options, &ctx));
            convolve(ctx);
            conv_context_destroy(ctx);
        }
    }
    return 0;
}
