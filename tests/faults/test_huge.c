/*
 * Pooling, matching and a net on an image of over 2^31 pixels, which is zero but for its last
 * corner.
 */
#include "../net/net_builder.h"
#include "workload.h"

#include <stdlib.h>

enum { HEIGHT = 46400, WIDTH = 46400, SIDE = 8, ROWS = HEIGHT / SIDE, COLUMNS = WIDTH / SIDE };

/* The last square of SIDE pixels holds 1, 2, 3 and so on. Skips the case if memory is short. */
static bool make_image(conv_tensor *image)
{
    if (!test_has_huge_memory() || sizeof(size_t) < 8) /* The second test is for the compiler. */
        return false;
    *image = conv_tensor_planar(NULL, CONV_U8, 1, 1, HEIGHT, WIDTH);
    uint8_t *pixels = image->data = calloc(packed_bytes(image), 1);
    REQUIRE(pixels);
    for (int64_t i = 0; i < SIDE * SIDE; i++)
        pixels[(HEIGHT - SIDE + i / SIDE) * WIDTH + WIDTH - SIDE + i % SIDE] = (uint8_t)(i + 1);
    return true;
}

static conv_tensor make_output(void)
{
    return workload_noise(conv_tensor_planar(NULL, CONV_F32, 1, 1, ROWS, COLUMNS), 1);
}

/* Checks that the last output is `last` and all others are 0, and frees the output. */
static void check_only_last_is_set(const conv_tensor *output, float last)
{
    const float *values = output->data;
    int others = 0;
    for (int i = 0; i < ROWS * COLUMNS - 1; i++)
        others += values[i] != 0;
    CHECK_EQUAL(others, 0);
    CHECK_EQUAL(values[ROWS * COLUMNS - 1], last);
    free(output->data);
}

TEST(huge_pooling)
{
    conv_tensor image;
    if (!make_image(&image))
        return;
    void *const pixels = image.data;
    conv_context *ctx = test_context(0);
    conv_buffer *buffer = workload_upload(ctx, test_backend_is_gpu(), &image);
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    desc.height = desc.width = desc.window.stride_y = desc.window.stride_x = SIDE;
    for (int i = -1; i < 0 || (options.algorithm = conv_context_algorithm(ctx, i)); i++) {
        conv_tensor output = conv_tensor_planar(NULL, CONV_F32, 1, 1, ROWS, COLUMNS);
        conv_plan *plan;
        output.memory = image.memory;
        const conv_status status =
            conv_plan_create_pool(ctx, &desc, &image, &output, &options, &plan);
        if ((i >= 0 && status == CONV_ERR_UNSUPPORTED) || !CHECK_OK(status))
            continue;
        test_note("%s", conv_plan_algorithm(plan));
        const conv_tensor host = make_output();
        conv_buffer *result;
        REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PACKED, &host,
                                           &output, &result));
        CHECK_OK(conv_copy(ctx, &host, &output, NULL));
        CHECK_OK(conv_plan_run(plan, &image, &output, NULL));
        CHECK_OK(conv_copy(ctx, &output, &host, NULL));
        CHECK_OK(conv_stream_wait(ctx, NULL));
        check_only_last_is_set(&host, (SIDE * SIDE + 1) / 2.0F);
        conv_buffer_destroy(result);
        conv_plan_destroy(plan);
    }
    conv_buffer_destroy(buffer);
    conv_context_destroy(ctx);
    free(pixels);
}

TEST(huge_frame_to_match)
{
    conv_tensor image;
    if (!make_image(&image))
        return;
    conv_context *ctx = test_context(0);
    conv_template templ = CONV_TEMPLATE_INIT;
    conv_matcher *matcher;
    conv_hit hits[2] = {{0}};
    templ.image = conv_tensor_region(image, HEIGHT - SIDE - 1, WIDTH - SIDE - 1, SIDE, SIDE);
    templ.threshold = 0.999;
    REQUIRE_OK(conv_matcher_create(ctx, &templ, 1, NULL, &matcher));
    CHECK_OK(conv_matcher_find(matcher, &image, NULL, NULL));
    CHECK_EQUAL(conv_matcher_hits(matcher, hits, sizeof *hits, COUNT_OF(hits)), 1);
    CHECK_EQUAL(hits->y, HEIGHT - SIDE - 1);
    CHECK_EQUAL(hits->x, WIDTH - SIDE - 1);
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
    free(image.data);
}

/* The slice takes the last pixel of each square. */
TEST(huge_input_of_a_net)
{
    conv_tensor image;
    if (!make_image(&image))
        return;
    conv_context *ctx = test_context(0);
    const conv_tensor output = make_output();
    conv_net *net;
    REQUIRE_OK(conv_net_create(ctx, NULL, &net));
    REQUIRE_OK(conv_net_add_input(net, "x", CONV_NET_ANY, NULL));
    REQUIRE_OK(add_node_from_text(net, "Constant > steps value_ints=8,8"));
    REQUIRE_OK(
        add_node_from_text(net, "Slice x - - - steps > last starts=7,7 ends=50000,50000 axes=2,3"));
    REQUIRE_OK(add_node_from_text(net, "MaxPool x > largest kernel_shape=8,8 strides=8,8"));
    REQUIRE_OK(add_node_from_text(net, "Add last largest > y"));
    REQUIRE_OK(conv_net_add_output(net, "y"));
    REQUIRE_OK(conv_net_finish(net));
    CHECK_OK(conv_net_run(net, &image, 1, &output, 1, NULL));
    check_only_last_is_set(&output, 2 * SIDE * SIDE);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
    free(image.data);
}
