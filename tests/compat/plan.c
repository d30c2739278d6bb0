/* Convolution and pooling, in one call and by a plan. */
#include "check.h"

static const float samples[] = {1, 2, 3, 4}, taps[] = {1, 10};
static float result[12];

static conv_tensor row_of(const float *data, int64_t channels, int64_t width)
{
    return conv_tensor_planar(data, CONV_F32, 1, channels, 1, width);
}

static void filters(void)
{
    const conv_tensor in = row_of(samples, 1, 4), out = row_of(result, 1, 4);
    const float two_left[] = {1, 0, 0, 0, 0};
    OK(conv_filter(two_left, 1, 5, CONV_BORDER_CONSTANT, &in, &out));
    CHECK_FLOATS(result, 0, 0, 1, 2);
    OK(conv_filter(two_left, 1, 5, CONV_BORDER_REPLICATE, &in, &out));
    CHECK_FLOATS(result, 1, 1, 1, 2);
    OK(conv_filter(two_left, 1, 5, CONV_BORDER_REFLECT, &in, &out));
    CHECK_FLOATS(result, 2, 1, 1, 2);
    OK(conv_filter(two_left, 1, 5, CONV_BORDER_REFLECT101, &in, &out));
    CHECK_FLOATS(result, 3, 2, 1, 2);
    OK(conv_filter(two_left, 1, 5, CONV_BORDER_WRAP, &in, &out));
    CHECK_FLOATS(result, 3, 4, 1, 2);
    OK(conv_filter_separable((const float[]){2}, 1, taps, 2, CONV_BORDER_CONSTANT, &in, &out));
    CHECK_FLOATS(result, 20, 42, 64, 86);
    CHECK(conv_filter(taps, 1, 2, CONV_BORDER_WRAP, &out, &out) == CONV_ERR_ARGUMENT);

    const uint16_t deep[] = {1, 3, 5, 1000};
    uint8_t bytes[4] = {0};
    const conv_tensor from = conv_tensor_planar(deep, CONV_U16, 1, 1, 1, 4);
    const conv_tensor to = conv_tensor_planar(bytes, CONV_U8, 1, 1, 1, 4);
    OK(conv_filter((const float[]){0.5F}, 1, 1, CONV_BORDER_CONSTANT, &from, &to));
    CHECK(bytes[0] == 0 && bytes[1] == 2 && bytes[2] == 2 && bytes[3] == 255);
}

static void convolve(const conv_desc *desc, conv_tensor in, int64_t channels, int64_t width)
{
    int64_t size[4];
    OK(conv_desc_output_size(desc, &in, size));
    CHECK(size[0] == 1 && size[1] == channels && size[2] == 1 && size[3] == width);
    const conv_tensor out = row_of(result, channels, width);
    OK(conv_convolve(desc, &in, &out));
}

static void descriptions(void)
{
    const conv_tensor in = row_of(samples, 1, 4);
    conv_desc plain = CONV_DESC_INIT;
    plain.weights = conv_tensor_matrix(taps, 1, 2);
    convolve(&plain, in, 1, 3);
    CHECK_FLOATS(result, 21, 32, 43);

    conv_desc desc = plain;
    desc.flip = 1;
    desc.padding = CONV_PAD_SAME;
    desc.border_value = 5;
    desc.clamp_min = 15;
    desc.clamp_max = 50;
    convolve(&desc, in, 1, 4);
    CHECK_FLOATS(result, 50, 15, 23, 34);

    desc = plain;
    desc.window.stride_x = desc.window.dilation_x = desc.window.pad_right = 2;
    convolve(&desc, in, 1, 2);
    CHECK_FLOATS(result, 31, 3);

    desc = plain;
    desc.weights = conv_tensor_planar(taps, CONV_F32, 2, 1, 1, 1);
    desc.groups = 2;
    desc.bias = conv_tensor_vector(samples, 2);
    convolve(&desc, row_of(samples, 2, 2), 2, 2);
    CHECK_FLOATS(result, 2, 3, 32, 42);

    desc = plain;
    desc.output_pad_x = desc.transposed = 1;
    desc.window.stride_x = 2;
    convolve(&desc, in, 1, 9);
    CHECK_FLOATS(result, 1, 10, 2, 20, 3, 30, 4, 40, 0);
}

static void plans(conv_context *ctx)
{
    const conv_tensor in = row_of(samples, 1, 4), out = row_of(result, 1, 3);
    conv_desc desc = CONV_DESC_INIT;
    desc.column = conv_tensor_vector(taps, 1);
    desc.row = conv_tensor_vector(taps, 2);
    conv_job job = CONV_JOB_INIT;
    OK(conv_desc_job(&desc, &in, &out, &job));
    CHECK(job.flops > 0 && job.bytes > 0 && !job.on_device);

    conv_plan *plan;
    conv_run_options run = CONV_RUN_OPTIONS_INIT;
    OK(conv_plan_create(ctx, &desc, &in, &out, NULL, &plan));
    run.workspace_size = conv_plan_workspace_size(plan);
    run.workspace_offset = 1;
    run.workspace = malloc(run.workspace_size + 1);
    OK(conv_plan_run(plan, &in, &out, &run));
    CHECK_FLOATS(result, 21, 32, 43);
    CHECK(conv_plan_run(plan, &out, &in, NULL) == CONV_ERR_ARGUMENT);
    free(run.workspace);
    conv_plan_destroy(plan);

    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.algorithm = "general";
    options.workspace_limit = 0;
    options.precision = CONV_PRECISION_TF32;
    desc.residual = out;
    OK(conv_plan_create(ctx, &desc, &in, &out, &options, &plan));
    CHECK_TEXT(conv_plan_algorithm(plan), "general");
    CHECK(conv_plan_workspace_size(plan) == 0);
    OK(conv_plan_run_residual(plan, &in, &out, &out, NULL));
    CHECK_FLOATS(result, 42, 64, 86);
    conv_plan_destroy(plan);

    options.algorithm = "abacus";
    CHECK(conv_plan_create(ctx, &desc, &in, &out, &options, &plan) == CONV_ERR_UNSUPPORTED);
    CHECK(!plan);
    conv_plan_destroy(NULL);
}

static void pooling(conv_context *ctx)
{
    const conv_tensor in = row_of(samples, 1, 4);
    const conv_tensor one = row_of(result, 1, 1), three = row_of(result, 1, 3);
    conv_pool_desc desc = CONV_POOL_DESC_INIT;
    OK(conv_pool(&desc, &in, &one));
    CHECK_FLOATS(result, 2.5F);

    int64_t size[4];
    desc.width = desc.window.stride_x = 2;
    desc.window.pad_left = desc.ceil_mode = desc.count_padding = 1;
    OK(conv_pool_desc_output_size(&desc, &in, size));
    CHECK(size[0] == 1 && size[1] == 1 && size[2] == 1 && size[3] == 3);
    OK(conv_pool(&desc, &in, &three));
    CHECK_FLOATS(result, 0.5F, 2.5F, 4);

    conv_job job = CONV_JOB_INIT;
    OK(conv_pool_desc_job(&desc, &in, &three, &job));
    CHECK(job.bytes > 0);

    conv_plan *plan;
    desc.pooling = CONV_POOL_MAX;
    OK(conv_plan_create_pool(ctx, &desc, &in, &three, NULL, &plan));
    OK(conv_plan_run(plan, &in, &three, NULL));
    CHECK_FLOATS(result, 1, 3, 4);
    conv_plan_destroy(plan);

    desc.has_border = 1;
    desc.border = CONV_BORDER_CONSTANT;
    desc.border_value = 2;
    OK(conv_pool(&desc, &in, &three));
    CHECK_FLOATS(result, 2, 3, 4);
}

static void volumes(void)
{
    const conv_tensor in = conv_tensor_volume(samples, CONV_F32, 1, 4, 1, 1);
    const conv_tensor out = conv_tensor_volume(result, CONV_F32, 1, 2, 1, 1);
    const float ones[] = {1, 1};
    int64_t size[5];
    conv_desc desc = CONV_DESC_INIT;
    desc.volume = 1;
    desc.tube = conv_tensor_vector(ones, 2);
    desc.column = desc.row = conv_tensor_vector(ones, 1);
    desc.depth_window.stride = 2;
    OK(conv_desc_output_size_3d(&desc, &in, size));
    CHECK(size[2] == 2 && size[4] == 1);
    OK(conv_convolve(&desc, &in, &out));
    CHECK_FLOATS(result, 3, 7);

    conv_pool_desc pool = CONV_POOL_DESC_INIT;
    pool.volume = 1;
    pool.depth = 3;
    OK(conv_pool_desc_output_size_3d(&pool, &in, size));
    CHECK(size[2] == 2 && size[4] == 1);
    OK(conv_pool(&pool, &in, &out));
    CHECK_FLOATS(result, 2, 3);
}

int main(void)
{
    conv_context *ctx;
    OK(conv_context_create(NULL, &ctx));
    filters();
    descriptions();
    plans(ctx);
    pooling(ctx);
    volumes();
    conv_context_destroy(ctx);
    return 0;
}
