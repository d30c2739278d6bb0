/* Volumes: bad input, the workspace, long sums, fill values and the estimate of a job. */
#include "harness.h"
#include "volume.h"

#include <float.h>
#include <string.h>

static const float ONES[27] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                               1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

static conv_status try_plan(const conv_desc *desc, conv_tensor input, conv_tensor output)
{
    conv_context *ctx = test_context(1);
    conv_plan *plan;
    const conv_status status = conv_plan_create(ctx, desc, &input, &output, NULL, &plan);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
    return status;
}

TEST(volume_kernels_and_images_must_agree)
{
    const conv_tensor stack = conv_tensor_volume(NULL, CONV_U8, 1, 6, 7, 8);
    const conv_tensor image = conv_tensor_matrix(NULL, 7, 8);
    conv_desc desc = CONV_DESC_INIT;
    desc.padding = CONV_PAD_SAME;
    desc.weights = conv_tensor_dense(ONES, CONV_F32, 3, (int64_t[]){3, 3, 3});
    CHECK_ERROR(try_plan(&desc, image, image), CONV_ERR_ARGUMENT, "weights rank 3 `volume`");
    desc.volume = 1;
    CHECK_ERROR(try_plan(&desc, image, image), CONV_ERR_ARGUMENT, "flat 7x8");
    CHECK_ERROR(try_plan(&desc, stack, image), CONV_ERR_ARGUMENT, "1x1x1x7x8 1x1x6x7x8");
    CHECK_OK(try_plan(&desc, stack, stack));
    int64_t size[4];
    CHECK_ERROR(conv_desc_output_size(&desc, &stack, size), CONV_ERR_ARGUMENT, "1x1x6x7x8 4");
    desc.volume = 2;
    CHECK_ERROR(try_plan(&desc, stack, stack), CONV_ERR_ARGUMENT, "`volume` 2");

    desc.volume = 1;
    desc.weights = conv_tensor_matrix(ONES, 3, 3);
    CHECK_ERROR(try_plan(&desc, stack, stack), CONV_ERR_ARGUMENT, "weights rank 2 volume");
    desc.weights.rank = 0;
    desc.column = desc.row = conv_tensor_vector(ONES, 3);
    CHECK_ERROR(try_plan(&desc, stack, stack), CONV_ERR_ARGUMENT, "tube rank 0");
    desc.tube = desc.row;
    desc.volume = 0;
    CHECK_ERROR(try_plan(&desc, image, image), CONV_ERR_ARGUMENT, "tube `volume`");
}

TEST(volume_windows_are_checked)
{
    const conv_tensor stack = conv_tensor_volume(NULL, CONV_F32, 1, 2, 7, 8);
    const conv_tensor image = conv_tensor_matrix(NULL, 7, 8);
    int64_t size[5];
    conv_desc desc = CONV_DESC_INIT;
    desc.column = desc.row = conv_tensor_vector(ONES, 3);
    desc.depth_window.stride = 13;
    CHECK_ERROR(conv_desc_output_size(&desc, &image, size), CONV_ERR_ARGUMENT, "`volume` 13");
    desc.volume = 1;
    desc.tube = desc.row;
    CHECK_ERROR(conv_desc_output_size_3d(&desc, &stack, size), CONV_ERR_ARGUMENT, "depth 3 2");
    desc.depth_window.pad_front = -4;
    CHECK_ERROR(conv_desc_output_size_3d(&desc, &stack, size), CONV_ERR_ARGUMENT, "front -4");
    desc.output_pad_z = 5;
    CHECK_ERROR(conv_desc_output_size_3d(&desc, &stack, size), CONV_ERR_ARGUMENT, "5 transposed");

    conv_pool_desc pool = CONV_POOL_DESC_INIT;
    pool.depth = 9;
    CHECK_ERROR(conv_pool_desc_output_size(&pool, &image, size), CONV_ERR_ARGUMENT, "`volume` 9");
    pool.volume = 1;
    pool.depth = 1;
    pool.depth_window.pad_back = 1;
    CHECK_ERROR(conv_pool_desc_output_size_3d(&pool, &stack, size), CONV_ERR_ARGUMENT,
                "depth wholly back");
}

TEST(volume_workspace_does_not_grow_with_the_depth)
{
    conv_context *ctx = test_context(1);
    conv_desc desc = CONV_DESC_INIT;
    desc.volume = 1;
    desc.padding = CONV_PAD_SAME;
    desc.tube = desc.column = desc.row = conv_tensor_vector(ONES, 9);
    for (desc.border = 0; desc.border <= CONV_BORDER_WRAP; desc.border++) {
        conv_tensor stack = conv_tensor_volume(NULL, CONV_U8, 1, 2000, 512, 512);
        stack.memory = test_backend_is_gpu() ? CONV_DEVICE : CONV_HOST;
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create(ctx, &desc, &stack, &stack, NULL, &plan));
        CHECK_THAT(conv_plan_workspace_size(plan), <, test_backend_is_gpu() ? 80 << 20 : 10 << 20);
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}

/* Blurs a volume of one value with three boxes. */
static void check_flat_blur(conv_type type, double value, const int64_t taps[3])
{
    rng random = {test_seed()};
    volume_problem p = volume_problem_init(false);
    p.input = volume_create(&random, type, (int64_t[]){1, 1, taps[0], taps[1], taps[2]}, 0);
    tensor_fill(&p.input.slices.view, &random, value, value);
    conv_tensor *const factors[] = {&p.desc.tube, &p.desc.column, &p.desc.row};
    for (int a = 0; a < 3; a++) {
        /* The gains are 4, 1/2 and 1/2, so that the first pass alone would be no blur. */
        const double weight = (a == 0 ? 4 : 0.5) / (double)taps[a];
        *factors[a] =
            volume_add_constant(&p, &random, 1, (int64_t[]){1, 1, 1, 1, taps[a]}, weight, weight);
    }
    p.desc.padding = CONV_PAD_SAME;
    p.desc.border = CONV_BORDER_REFLECT;
    REQUIRE(volume_add_output(&p, &random, type, 0));
    conv_context *ctx = test_context(2);
    CHECK_OK(volume_run(ctx, &p, SIZE_MAX, false));
    CHECK_EQUAL(tensor_count_nonfinite(&p.output.slices.view), 0);
    volume_check(&p, &random, 20);
    conv_context_destroy(ctx);
    volume_problem_destroy(&p);
}

TEST(volume_long_sums_keep_integers_exact)
{
    check_flat_blur(CONV_U16, 65533, (int64_t[]){3001, 3, 5});
    check_flat_blur(CONV_U16, 65533, (int64_t[]){45, 45, 45});
}

TEST(volume_blurs_keep_a_fill_finite)
{
    check_flat_blur(CONV_F32, -FLT_MAX, (int64_t[]){8, 4, 16});
}

/* On the CPU, the slices algorithm takes a 7x7x7 kernel only if that is not separable. */
TEST(volume_separable_kernels_are_found)
{
    enum { SIDE = 7, TAPS = SIDE * SIDE * SIDE };
    if (test_backend_is_gpu()) {
        test_skip("only the CPU has an algorithm of its own for volumes");
        return;
    }
    conv_context *ctx = test_context(1);
    const conv_tensor stack = conv_tensor_volume(NULL, CONV_U16, 1, 40, 50, 60);
    float weights[TAPS];
    for (int i = 0; i < TAPS; i++) {
        const int product = (1 + i % SIDE) * (2 + i / SIDE % SIDE) * (3 + i / SIDE / SIDE);
        weights[i] = (float)product / 7e4f;
    }
    conv_desc desc = CONV_DESC_INIT;
    desc.volume = 1;
    desc.padding = CONV_PAD_SAME;
    desc.weights = conv_tensor_dense(weights, CONV_F32, 3, (int64_t[]){SIDE, SIDE, SIDE});
    for (int is_dense = 0; is_dense < 2; is_dense++, weights[100] *= 1.001f) {
        conv_plan *plan;
        REQUIRE_OK(conv_plan_create(ctx, &desc, &stack, &stack, NULL, &plan));
        CHECK_EQUAL(strcmp(conv_plan_algorithm(plan), "slices") == 0, is_dense);
        conv_plan_destroy(plan);
    }
    conv_context_destroy(ctx);
}

TEST(volume_jobs_count_the_depth)
{
    const conv_tensor stack = conv_tensor_volume(NULL, CONV_U16, 1, 10, 20, 30);
    conv_desc desc = CONV_DESC_INIT;
    desc.volume = 1;
    desc.padding = CONV_PAD_SAME;
    desc.weights = conv_tensor_dense(ONES, CONV_F32, 3, (int64_t[]){3, 3, 3});
    conv_job job = CONV_JOB_INIT;
    CHECK_OK(conv_desc_job(&desc, &stack, &stack, &job));
    CHECK_EQUAL(job.flops, 2 * 27 * 6000);
    CHECK_EQUAL(job.bytes, 2 * 2 * 6000);
}
