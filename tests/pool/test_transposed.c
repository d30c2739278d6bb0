/* Transposed convolution on every run configuration. */
#include "pooling.h"
#include "reference.h"

#include <string.h>

/* Draws a window that leaves an axis of `size` pixels at least one output. Returns its taps. */
static int64_t draw_axis(rng *random, int64_t size, int64_t *stride, int64_t *dilation,
                         int64_t *before, int64_t *after, int64_t *output_pad)
{
    const int64_t taps = random_int(random, 1, 7);
    *stride = random_int(random, 1, random_chance(random, 70) ? 3 : 6);
    *dilation = random_chance(random, 60) ? 1 : random_int(random, 2, 6);
    *output_pad = random_int(random, 0, (*stride > *dilation ? *stride : *dilation) - 1);
    const int64_t spare = (size - 1) * *stride + (taps - 1) * *dilation + *output_pad;
    const int64_t max = random_chance(random, 80) ? spare / 8 : spare;
    *before = random_int(random, 0, max);
    *after = random_int(random, 0, max - *before);
    return taps;
}

static problem draw_problem(rng *random)
{
    conv_desc d = CONV_DESC_INIT;
    conv_window *w = &d.window;
    problem_shape s = {.form = (weight_form)random_int(random, WEIGHTS_SHARED, WEIGHTS_FULL + 2)};
    const int64_t max_channels = random_chance(random, 15) ? 24 : 3;
    s.form = s.form > WEIGHTS_FULL ? WEIGHTS_FULL : s.form;
    s.groups = s.form == WEIGHTS_FULL && max_channels == 3 ? random_int(random, 1, 3) : 1;
    s.channels = s.groups * random_int(random, 1, max_channels);
    s.filters = s.groups * random_int(random, 1, max_channels);
    s.batch = random_int(random, 1, 2);
    s.height = random_int(random, 1, 7);
    s.width = random_int(random, 1, max_channels == 3 ? 24 : 7);
    s.kernel_height = draw_axis(random, s.height, &w->stride_y, &w->dilation_y, &w->pad_top,
                                &w->pad_bottom, &d.output_pad_y);
    s.kernel_width = draw_axis(random, s.width, &w->stride_x, &w->dilation_x, &w->pad_left,
                               &w->pad_right, &d.output_pad_x);
    s.in_layout = s.out_layout = LAYOUT_INTERLEAVED;
    if (random_chance(random, 60)) {
        s.in_layout = layout_any(random);
        s.out_layout = layout_any(random);
        s.weight_layout = layout_any(random);
        s.in_type = draw_sample_type(random);
        s.out_type = draw_sample_type(random);
    }
    d.transposed = 1;
    d.flip = random_chance(random, 30);
    d.clamp_min = random_chance(random, 20) ? 0 : -INFINITY;

    problem p = problem_create(random, s, &d);
    if (random_chance(random, 50))
        problem_add_bias(&p, random);
    if (random_chance(random, 15))
        problem_add_residual_in_place(&p, random);
    else if (random_chance(random, 15))
        problem_add_residual(&p, random, CONV_F32, layout_any(random));
    return p;
}

TEST(transposed_random_problems)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(300) && !test_failed(); i++) {
        problem p = draw_problem(&random);
        expected e = expected_everywhere(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            r.own_workspace = random_chance(&random, 30);
            r.options.workspace_limit = random_chance(&random, 15) ? 0 : SIZE_MAX;
            run_config_check(&r, &p, &e);
        }
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(mock_transposed_passes_in_whole_images)
{
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(60) && !test_failed(); i++) {
        problem p = draw_problem(&random);
        check_in_strips(&random, &p);
        problem_destroy(&p);
    }
}

/* [1 NaN 3] under [1 10] with stride 3 and bias 100: every third output meets no tap. */
TEST(transposed_gaps_hold_the_bias_alone)
{
    const float row[] = {1, NAN, 3}, taps[] = {1, 10}, bias = 100;
    const float answer[] = {101, 110, 100, NAN, NAN, 100, 103, 130, 100};
    float result[COUNT_OF(answer)] = {0};
    const conv_tensor input = conv_tensor_matrix(row, 1, 3),
                      output = conv_tensor_matrix(result, 1, 9);
    conv_context *ctx = test_context(0);
    conv_plan *plan;
    conv_desc desc = CONV_DESC_INIT;
    desc.output_pad_x = desc.transposed = 1;
    desc.window.stride_x = 3;
    desc.weights = conv_tensor_matrix(taps, 1, 2);
    desc.bias = conv_tensor_vector(&bias, 1);
    REQUIRE_OK(conv_plan_create(ctx, &desc, &input, &output, NULL, &plan));
    CHECK_OK(conv_plan_run(plan, &input, &output, NULL));
    for (int x = 0; x < COUNT_OF(answer); x++)
        CHECK(isnan(answer[x]) ? isnan(result[x]) : result[x] == answer[x]);
    conv_plan_destroy(plan);
    conv_context_destroy(ctx);
}

TEST(api_transposed_refuses_bad_input)
{
    const conv_tensor input = conv_tensor_planar(NULL, CONV_F32, 1, 4, 3, 3);
    conv_desc good = CONV_DESC_INIT, d;
    int64_t size[4];
    good.output_pad_y = good.transposed = 1;
    good.groups = good.window.stride_y = 2;
    good.weights = conv_tensor_planar(NULL, CONV_F32, 4, 5, 3, 3);
    CHECK_OK(conv_desc_output_size(&good, &input, size));
    CHECK(memcmp(size, (int64_t[]){1, 10, 8, 5}, sizeof size) == 0);

#define REFUSED(change, words)                                                                     \
    (d = good, d.change,                                                                           \
     CHECK_ERROR(conv_desc_output_size(&d, &input, size), CONV_ERR_ARGUMENT, words))
    REFUSED(transposed = 0, "output padding not transposed");
    REFUSED(output_pad_y = 2, "output padding 2 stride");
    REFUSED(output_pad_x = -1, "output padding -1");
    REFUSED(groups = 3, "4 channels 3 groups");
    REFUSED(weights.size[0] = 2, "2x5x3x3 4 channels");
    REFUSED(window.stride_x = 0, "stride 0");
    REFUSED(window.stride_x = PTRDIFF_MAX / 40, "overflows");
    REFUSED(window.pad_left = 5, "padding 5 none");
    REFUSED(padding = CONV_PAD_SAME, "explicit");
    REFUSED(border = CONV_BORDER_WRAP, "border");
}
