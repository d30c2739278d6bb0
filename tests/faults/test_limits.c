/*
 * The documented limits of plans and matchers: a value at a limit is accepted, and one past it
 * fails.
 */
#include "counting_allocator.h"
#include "workload.h"

#include <stdlib.h>

enum { MEGABYTE = 1000000 };

static const float one = 1;

static conv_tensor ones(int rank, int64_t height, int64_t width)
{
    return (conv_tensor){
        .data = (void *)(uintptr_t)&one, .rank = rank, .size = {rank == 2 ? height : width, width}};
}

static conv_status size_of(const conv_desc *desc)
{
    const conv_tensor input = conv_tensor_matrix(NULL, 2, 2);
    int64_t size[4];
    return conv_desc_output_size(desc, &input, size);
}

TEST(limits_of_kernels)
{
    float pixel;
    const conv_tensor output = conv_tensor_matrix(&pixel, 1, 1), input = ones(2, 1, 1);
    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    desc.weights = ones(2, 8192, 8192);
    CHECK_OK(size_of(&desc));
    desc.weights = ones(2, 8192, 8193);
    CHECK_ERROR(conv_convolve(&desc, &input, &output), CONV_ERR_ARGUMENT, "8192x8193 67108864");

    if (sizeof(size_t) < 8) /* No axis is so long there. */
        return;
    desc.weights.rank = 0;
    desc.column = desc.row = ones(1, 1, 1 << 26);
    CHECK_OK(size_of(&desc));
    desc.row.size[0]++;
    CHECK_ERROR(conv_convolve(&desc, &input, &output), CONV_ERR_ARGUMENT, "67108865 limit");
}

TEST(limits_of_transposed_strides)
{
    conv_desc desc = CONV_DESC_INIT;
    desc.weights = ones(2, 3, 3);
    desc.transposed = 1;
    desc.window.stride_y = desc.window.stride_x = 256;
    CHECK_OK(size_of(&desc));
    desc.window.stride_x++;
    CHECK_ERROR(size_of(&desc), CONV_ERR_ARGUMENT, "256x257 65536");
}

TEST(limits_of_templates)
{
    enum { MAX_TEMPLATES = 100000 };
    const conv_tensor frame = workload_noise(conv_tensor_matrix(NULL, 2, 3), 1);
    conv_template *templates = calloc(MAX_TEMPLATES + 1, sizeof *templates);
    conv_context *ctx = test_context(1);
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    conv_matcher *matcher;
    size_t count;
    REQUIRE(templates);
    for (int i = 0; i <= MAX_TEMPLATES; i++) {
        templates[i] = (conv_template)CONV_TEMPLATE_INIT;
        templates[i].image = frame;
    }
    CHECK_ERROR(conv_matcher_create(ctx, templates, MAX_TEMPLATES + 1, NULL, &matcher),
                CONV_ERR_ARGUMENT, "100001 100000");
    const size_t taken = test_scaled(MAX_TEMPLATES) < MAX_TEMPLATES
                             ? (size_t)test_scaled(MAX_TEMPLATES)
                             : MAX_TEMPLATES;
    options.per_template = 1;
    REQUIRE_OK(conv_matcher_create(ctx, templates, taken, &options, &matcher));
    CHECK_OK(conv_matcher_find(matcher, &frame, NULL, &count));
    CHECK_EQUAL(count, taken);
    conv_matcher_destroy(matcher);

    templates[1].image = ones(2, 8193, 8192);
    CHECK_ERROR(conv_matcher_create(ctx, templates, 2, NULL, &matcher), CONV_ERR_ARGUMENT,
                "template 1 8193 67108864");
    conv_context_destroy(ctx);
    free(templates);
    free(frame.data);
}

/*
 * Fine texture needs small angle steps, and a thin template has a large bounding box at each angle.
 */
TEST(limits_of_rotated_templates)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    conv_matcher *matcher;
    conv_template templ = CONV_TEMPLATE_INIT;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    templ.image = workload_noise(conv_tensor_matrix(NULL, 20, 600), 1);
    options.angle_to = 360;
    options.exhaustive = 1;
    REQUIRE_OK(create_counting_context(&counts, 1, &ctx));
    CHECK_ERROR(conv_matcher_create(ctx, &templ, 1, &options, &matcher), CONV_ERR_ARGUMENT,
                "template 0 angles 1073741824 exhaustively");
    CHECK_THAT(counts.total_bytes, <, MEGABYTE);
    options.angle_to = 1;
    CHECK_OK(conv_matcher_create(ctx, &templ, 1, &options, &matcher));
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
    free(templ.image.data);
}

/*
 * On a ramp every window scores 1, so each tile's candidates cause a search of the whole plateau.
 */
TEST(limits_of_candidates_hold_on_a_plateau)
{
    enum { SIDE = 400 };
    counting_allocator counts = {0};
    conv_context *ctx;
    conv_matcher *matcher;
    const conv_tensor frame = workload_noise(conv_tensor_matrix(NULL, SIDE, SIDE), 1);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            ((float *)frame.data)[y * SIDE + x] = (float)(x + y);
    conv_template templ = CONV_TEMPLATE_INIT;
    conv_matcher_options options = CONV_MATCHER_OPTIONS_INIT;
    templ.image = conv_tensor_region(frame, 0, 0, 4, 4);
    options.algorithm = "direct";
    REQUIRE_OK(create_counting_context(&counts, 1, &ctx));
    for (options.max_candidates = 100; options.max_candidates <= 1000000;
         options.max_candidates *= 100) {
        size_t count;
        REQUIRE_OK(conv_matcher_create(ctx, &templ, 1, &options, &matcher));
        const conv_status status = conv_matcher_find(matcher, &frame, NULL, &count);
        if (options.max_candidates == 100)
            CHECK_ERROR(status, CONV_ERR_LIMIT, "100 max_candidates");
        else if (CHECK_OK(status))
            CHECK_EQUAL(count, 1);
        conv_matcher_destroy(matcher);
    }
    conv_context_destroy(ctx);
    free(frame.data);
}
