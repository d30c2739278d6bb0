/* f32 accuracy on layers that a GPU may compute as 3xTF32, and plain TF32, which is opt-in. */
#include "harness.h"
#include "reference.h"
#include "run_config.h"

static problem create_layer(rng *random, int64_t kernel, unsigned layout)
{
    const problem_shape shape = {.form = WEIGHTS_FULL,
                                 .batch = 2,
                                 .channels = 72,
                                 .filters = 136,
                                 .height = 9,
                                 .width = 11,
                                 .kernel_height = kernel,
                                 .kernel_width = kernel,
                                 .in_layout = layout,
                                 .out_layout = layout};
    return problem_create(random, shape, NULL);
}

static double relative_error(const problem *p, const expected *e)
{
    const conv_tensor *out = &p->output.view;
    double error_squares = 0, value_squares = 0;
    for (int64_t i = 0; i < e->segments * e->width; i++) {
        const int64_t row = i / e->width, plane = row / out->size[2];
        const double error = reference_load(out, plane / out->size[1], plane % out->size[1],
                                            row % out->size[2], i % e->width) -
                             e->value[i];
        error_squares += error * error;
        value_squares += e->value[i] * e->value[i];
    }
    return sqrt(error_squares / value_squares);
}

TEST(precision_of_tf32_comes_only_on_request)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (int i = 0; i < 4; i++) {
        problem p =
            create_layer(&random, i % 2 ? 3 : 1, i / 2 ? LAYOUT_PLANAR : LAYOUT_INTERLEAVED);
        if (i > 0) {
            problem_add_bias(&p, &random);
            problem_add_residual_in_place(&p, &random);
        }
        expected e = expected_everywhere(&p);
        FOR_EACH_RUN_CONFIG (r, ctx) {
            run_config_check(&r, &p, &e);
            r.options.precision = CONV_PRECISION_TF32;
            if (run_config_run(&r, &p))
                CHECK_THAT(relative_error(&p, &e), <=, 2e-3);
        }
        expected_destroy(&e);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(precision_keeps_infinities_in_layers)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    for (unsigned layout = LAYOUT_PLANAR; layout <= LAYOUT_INTERLEAVED; layout++) {
        problem p = create_layer(&random, 1, layout);
        tensor_store(&p.desc.weights, 5, 3, 0, 0, 0.5); /* Its low TF32 part is 0. */
        tensor_store(&p.input.view, 0, 3, 0, 0, INFINITY);
        tensor_store(&p.input.view, 0, 71, 4, 5, -INFINITY);
        tensor_store(&p.input.view, 1, 40, 8, 10, NAN);
        check_every_config(ctx, &p, NULL);
        problem_destroy(&p);
    }
    conv_context_destroy(ctx);
}

TEST(precision_must_be_known)
{
    conv_context *ctx = test_context(0);
    rng random = {test_seed()};
    problem p = create_layer(&random, 1, LAYOUT_INTERLEAVED);
    conv_plan *plan;
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    options.reserved = 5;
    CHECK_ERROR(plan_problem(ctx, &p, &options, &plan), CONV_ERR_ARGUMENT, "reserved 5");
    options.reserved = 0;
    options.precision = (conv_precision)7;
    CHECK_ERROR(plan_problem(ctx, &p, &options, &plan), CONV_ERR_ARGUMENT, "precision 7");
    problem_destroy(&p);
    conv_context_destroy(ctx);
}
