/* Poolings that are refused, and the messages. */
#include "pooling.h"

#include <string.h>

static conv_status size_of(conv_pool_desc desc)
{
    const conv_tensor input = conv_tensor_matrix(NULL, 5, 7);
    int64_t size[4];
    return conv_pool_desc_output_size(&desc, &input, size);
}

static conv_status plan(const conv_pool_desc *desc, conv_tensor input, conv_tensor output,
                        const char *algorithm)
{
    conv_context *ctx = test_context(1);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    conv_plan *made;
    options.algorithm = algorithm;
    input.memory = output.memory = test_backend_is_gpu() ? CONV_DEVICE : CONV_HOST;
    const conv_status status = conv_plan_create_pool(ctx, desc, &input, &output, &options, &made);
    CHECK((status == CONV_OK) == (made != NULL));
    conv_plan_destroy(made);
    conv_context_destroy(ctx);
    return status;
}

TEST(pool_refuses_bad_windows)
{
    const conv_status bad = CONV_ERR_ARGUMENT;
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, 0, 1, 0)), bad, "window size 0");
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, 2, 0, 0)), bad, "stride 0");
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, 2, 1, -1)), bad, "padding -1");
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, 8, 1, 1)), bad, "window 8 5 7");
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, 2, 1, 2)), bad, "wholly padding 2");
    CHECK_ERROR(size_of(pooling_square(CONV_POOL_MAX, INT64_MAX, 1, 0)), bad, "overflows");
    CHECK_ERROR(size_of(pooling_square((conv_pooling)9, 2, 1, 0)), bad, "pooling 9");

    conv_pool_desc straddling = pooling_square(CONV_POOL_AVERAGE, 2, 1, 1);
    straddling.window.dilation_y = 6;
    CHECK_ERROR(size_of(straddling), bad, "vertical wholly padding");
}

TEST(pool_refuses_bad_plans)
{
    const conv_pool_desc desc = pooling_square(CONV_POOL_MAX, 2, 2, 0);
    const conv_tensor input = conv_tensor_matrix(NULL, 4, 6),
                      output = conv_tensor_matrix(NULL, 2, 3);
    const conv_tensor bytes = conv_tensor_planar(NULL, CONV_U8, 1, 1, 4, 6);
    CHECK_OK(plan(&desc, input, output, NULL));
    conv_pool_desc bordered = desc;
    bordered.has_border = 1;
    bordered.border = (conv_border)9;
    CHECK_ERROR(plan(&bordered, input, output, NULL), CONV_ERR_ARGUMENT, "border 9");
    CHECK_ERROR(plan(NULL, input, output, NULL), CONV_ERR_ARGUMENT, "description NULL");
    CHECK_ERROR(plan(&desc, input, input, NULL), CONV_ERR_ARGUMENT, "1x1x4x6 1x1x2x3");
    CHECK_ERROR(plan(&desc, input, output, "general"), CONV_ERR_UNSUPPORTED, "general convolution");
    if (!test_backend_is_gpu())
        CHECK_ERROR(plan(&desc, bytes, output, "pool-direct"), CONV_ERR_UNSUPPORTED, "f32");
}

TEST(pool_refuses_a_texture_past_the_limits)
{
    const conv_pool_desc desc = pooling_square(CONV_POOL_MAX, 1, 1, 0);
    const conv_tensor tall = conv_tensor_matrix(NULL, 1000000, 128);
    const conv_tensor wide = conv_tensor_matrix(NULL, 2, 1 << 20);
    const conv_tensor odd = conv_tensor_matrix(NULL, 2, 3);
    if (strcmp(test_backend(), "cuda") != 0) {
        CHECK_ERROR(plan(&desc, tall, tall, "texture"), CONV_ERR_UNSUPPORTED,
                    "no algorithm texture");
        return;
    }
    CHECK_ERROR(plan(&desc, tall, tall, "texture"), CONV_ERR_UNSUPPORTED, "texture limit");
    CHECK_ERROR(plan(&desc, wide, wide, "texture"), CONV_ERR_UNSUPPORTED, "texture limit 1048576");
    CHECK_ERROR(plan(&desc, odd, odd, "texture"), CONV_ERR_UNSUPPORTED, "texture pitch 12");
    CHECK_OK(plan(&desc, tall, tall, NULL));
}
