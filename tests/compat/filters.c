/* The filters that have names, each in one call. */
#include "check.h"

static const float samples[] = {1, 9, 2, 4};
static float result[4];

static void smoothing(const conv_tensor *in, const conv_tensor *out)
{
    double taps[3];
    OK(conv_gaussian_taps(0.3, 0, 3, taps));
    CHECK_NEAR(taps[0], 0.00384);
    OK(conv_gaussian(0, 0.3, 0, 0, CONV_BORDER_REPLICATE, in, out));
    CHECK_FLOATS(result, 1.0307F, 8.9425F, 2.0345F, 3.9923F);
    const conv_tensor slice = conv_tensor_dense(samples, CONV_F32, 3, (const int64_t[]){1, 1, 4});
    const conv_tensor filtered = conv_tensor_dense(result, CONV_F32, 3, slice.size);
    OK(conv_gaussian_3d((const double[]){0.3, 0, 0}, NULL, CONV_BORDER_CONSTANT, &slice,
                        &filtered));
    CHECK_FLOATS(result, 0.9923F, 8.9309F, 1.9847F, 3.9693F);
    OK(conv_box(1, 3, CONV_BORDER_CONSTANT, in, out));
    CHECK_FLOATS(result, 3.3333F, 4, 5, 2);
    OK(conv_box_3d(2, 1, 1, CONV_BORDER_CONSTANT, &slice, &filtered));
    CHECK_FLOATS(result, 0.5F, 4.5F, 1, 2);
}

static void ranks(const conv_tensor *in, const conv_tensor *out)
{
    conv_rank_desc desc = CONV_RANK_DESC_INIT;
    OK(conv_median(1, 3, CONV_BORDER_REPLICATE, in, out));
    CHECK_FLOATS(result, 1, 2, 4, 4);
    OK(conv_morphology(CONV_RANK_MAX, (const uint8_t[]){1, 1, 0}, 1, 3, CONV_BORDER_WRAP, in, out));
    CHECK_FLOATS(result, 4, 9, 9, 4);
    desc.rank = CONV_RANK_TOPHAT;
    OK(conv_rank_filter(&desc, in, out));
    CHECK_FLOATS(result, 0, 7, 0, 2);

    conv_job job = CONV_JOB_INIT;
    conv_context *ctx;
    conv_plan *plan;
    desc.rank = CONV_RANK_MIN;
    OK(conv_rank_desc_job(&desc, in, out, &job));
    CHECK(job.bytes == 32);
    OK(conv_context_create(NULL, &ctx));
    OK(conv_plan_create_rank(ctx, &desc, in, out, NULL, &plan));
    OK(conv_plan_run(plan, in, out, NULL));
    CHECK_FLOATS(result, 1, 1, 2, 2);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
}

static void resizing(const conv_tensor *in)
{
    const conv_tensor half = conv_tensor_vector(result, 2);
    conv_resize_desc desc = CONV_RESIZE_DESC_INIT;
    OK(conv_resize(CONV_RESIZE_AREA, in, &half));
    CHECK_FLOATS(result, 5, 3);
    desc.left = 1;
    desc.width = 2;
    OK(conv_resize_with(&desc, in, &half));
    CHECK_FLOATS(result, 9, 2);

    conv_job job = CONV_JOB_INIT;
    conv_context *ctx;
    conv_plan *plan;
    desc.left = 2;
    OK(conv_resize_desc_job(&desc, in, &half, &job));
    CHECK(job.bytes == 24);
    OK(conv_context_create(NULL, &ctx));
    OK(conv_plan_create_resize(ctx, &desc, in, &half, NULL, &plan));
    OK(conv_plan_run(plan, in, &half, NULL));
    CHECK_FLOATS(result, 2, 4);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
}

int main(void)
{
    const conv_tensor in = conv_tensor_vector(samples, 4), out = conv_tensor_vector(result, 4);
    smoothing(&in, &out);
    ranks(&in, &out);
    resizing(&in);
    return 0;
}
