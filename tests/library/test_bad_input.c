/* Invalid arguments give their status and a message with the values at fault, and write nothing. */
#include "harness.h"
#include "run_config.h"

#include <stdio.h>

/*
 * A valid request, which each check invalidates. Its sizes all differ, so that a message cannot
 * contain one by chance.
 */
typedef struct request {
    conv_context *ctx;
    problem valid;
    conv_desc desc;
    conv_tensor input, output;
} request;

static void restore(request *r)
{
    r->desc = r->valid.desc;
    r->input = r->valid.input.view;
    r->output = r->valid.output.view;
}

static request request_create(weight_form form)
{
    rng random = {test_seed()};
    const problem_shape shape = {.form = form,
                                 .batch = 2,
                                 .channels = 6,
                                 .filters = 10,
                                 .height = 17,
                                 .width = 23,
                                 .kernel_height = 3,
                                 .kernel_width = 5};
    request r = {.ctx = test_context(0), .valid = problem_create(&random, shape, NULL)};
    restore(&r);
    return r;
}

static void request_destroy(request *r)
{
    CHECK(guarded_is_untouched(&r->valid.output));
    problem_destroy(&r->valid);
    conv_context_destroy(r->ctx);
}

static void check_not_planned(request *r, const char *mistake, const char *words)
{
    conv_plan *plan = (conv_plan *)r;
    test_note("After %s", mistake);
    if (CHECK_ERROR(conv_plan_create(r->ctx, &r->desc, &r->input, &r->output, NULL, &plan),
                    CONV_ERR_ARGUMENT, words))
        CHECK(plan == NULL);
    CHECK_ERROR(conv_convolve(&r->desc, &r->input, &r->output), CONV_ERR_ARGUMENT, words);
    restore(r);
}

static void check_not_run(request *r, conv_plan *plan, const char *mistake, const char *words)
{
    test_note("After %s", mistake);
    CHECK_ERROR(conv_plan_run(plan, &r->input, &r->output, NULL), CONV_ERR_ARGUMENT, words);
    restore(r);
}

/* `mistake` is an expression that invalidates the request `r`. */
#define NOT_PLANNED(mistake, words) ((mistake), check_not_planned(&r, #mistake, words))
#define NOT_RUN(mistake, words) ((mistake), check_not_run(&r, plan, #mistake, words))

TEST(bad_sizes_that_disagree)
{
    request r = request_create(WEIGHTS_FULL);
    NOT_PLANNED(r.output.size[0] = 1, "output 1 2");
    NOT_PLANNED(r.output.size[1] = 9, "output 9 10");
    NOT_PLANNED(r.output.size[2] = 16, "output 16 17");
    NOT_PLANNED(r.output.size[3] = 22, "output 22 23");
    NOT_PLANNED(r.input.size[1] = 4, "4 6");
    NOT_PLANNED(r.desc.groups = 7, "group 7");
    NOT_PLANNED((r.desc.groups = 3, r.desc.weights.size[1] = 2), "group 3 10");
    NOT_PLANNED(r.desc.bias = conv_tensor_vector((const float[9]){0}, 9), "bias 9 10");
    NOT_PLANNED((r.desc.residual = r.output, r.desc.residual.size[3] = 21), "residual 21 23");
    NOT_PLANNED((r.desc.padding = CONV_PAD_EXPLICIT, r.desc.window.dilation_x = 7), "29 23");
    request_destroy(&r);

    r = request_create(WEIGHTS_SEPARABLE);
    NOT_PLANNED(r.desc.groups = 2, "group 2 6");
    NOT_PLANNED(r.output.size[1] = 4, "output 4 6");
    request_destroy(&r);
}

TEST(bad_sizes_that_are_zero_or_overflow)
{
    request r = request_create(WEIGHTS_FULL);
    for (int axis = 0; axis < 4; axis++) {
        NOT_PLANNED(r.input.size[axis] = 0, "input 0");
        NOT_PLANNED(r.output.size[axis] = 0, "output 0");
        NOT_PLANNED(r.desc.weights.size[axis] = 0, "weights 0");
        NOT_PLANNED(r.input.size[axis] = -44, "input -44");
        NOT_PLANNED(r.input.size[axis] = INT64_MAX, "input 9223372036854775807");
        NOT_PLANNED(r.input.stride[axis] = INT64_MIN, "input -9223372036854775808");
    }
    NOT_PLANNED(r.input = conv_tensor_region(r.input, 10, 0, 8, 5), "input 0");
    NOT_PLANNED(r.input = conv_tensor_planar(r.input.data, CONV_F32, 1, 6, 4294967296, 4294967296),
                "input 4294967296");
    NOT_PLANNED(r.desc.window.dilation_y = INT64_MAX, "dilation 9223372036854775807");
    NOT_PLANNED((r.desc.padding = CONV_PAD_EXPLICIT, r.desc.window.pad_left = INT64_MAX),
                "pad 9223372036854775807");
    request_destroy(&r);
}

TEST(bad_tensors)
{
    request r = request_create(WEIGHTS_FULL);
    NOT_PLANNED(r.input.rank = 0, "input 0");
    NOT_PLANNED(r.input.rank = 99, "input 99");
    NOT_PLANNED(r.output.rank = -7, "output -7");
    NOT_PLANNED(r.desc.weights.rank = 3, "weights 3");
    NOT_PLANNED(r.input.type = (conv_type)77, "input 77");
    NOT_PLANNED(r.output.memory = (conv_memory)77, "output 77");
    NOT_PLANNED(r.input.stride[2] = 93, "input 93");
    NOT_PLANNED(r.output.stride[3] = 0, "output 0");
    NOT_PLANNED(r.output.stride[2] = 88, "output 88");
    NOT_PLANNED(r.desc.weights.data = NULL, "weights NULL");
    NOT_PLANNED(r.desc.weights.memory = CONV_DEVICE, "weights host");
    request_destroy(&r);
}

TEST(bad_settings)
{
    request r = request_create(WEIGHTS_SHARED);
    const conv_tensor ones = conv_tensor_vector((const float[]){1, 1, 1}, 3);
    NOT_PLANNED(r.desc.groups = 0, "group 0");
    NOT_PLANNED(r.desc.window.stride_x = 0, "stride 0");
    NOT_PLANNED(r.desc.window.stride_y = -8, "stride -8");
    NOT_PLANNED(r.desc.window.dilation_x = 0, "dilation 0");
    NOT_PLANNED(r.desc.window.pad_top = 9, "pad 9");
    NOT_PLANNED((r.desc.padding = CONV_PAD_EXPLICIT, r.desc.window.pad_right = -9), "pad -9");
    NOT_PLANNED(r.desc.padding = (conv_padding)77, "padding 77");
    NOT_PLANNED(r.desc.border = (conv_border)77, "border 77");
    NOT_PLANNED((r.desc.clamp_min = 9, r.desc.clamp_max = 8), "clamp 9 8");
    NOT_PLANNED(r.desc.clamp_max = NAN, "clamp nan");
    NOT_PLANNED(r.desc.struct_size = 0, "struct_size 0");
    NOT_PLANNED(r.desc.weights.rank = 0, "weights");
    NOT_PLANNED(r.desc.column = r.desc.row = ones, "weights");
    NOT_PLANNED((r.desc.weights.rank = 0, r.desc.column = ones), "row");
    NOT_PLANNED(r.desc.bias = conv_tensor_vector((const float[6]){[4] = INFINITY}, 6), "bias inf");
    NOT_PLANNED(tensor_store(&r.desc.weights, 0, 0, 2, 4, NAN), "weight nan");
    request_destroy(&r);
}

TEST(bad_runs)
{
    request r = request_create(WEIGHTS_SHARED);
    conv_plan *plan;
    REQUIRE_OK(plan_problem(r.ctx, &r.valid, NULL, &plan));
    NOT_RUN(r.input.size[2] = 16, "input 16 17");
    NOT_RUN(r.output.size[3] = 22, "output 22 23");
    NOT_RUN(r.input.stride[2] = 88, "input 88 92");
    NOT_RUN(r.input.type = CONV_U16, "input u16 f32");
    NOT_RUN(r.output.memory = CONV_DEVICE, "output device host");
    NOT_RUN(r.input.data = NULL, "input NULL");
    NOT_RUN(r.output.data = NULL, "output NULL");
    NOT_RUN(r.input.offset -= 2, "input 4");
    NOT_RUN(r.input = r.output, "overlap");
    NOT_RUN((r.input = r.output, r.input.offset -= 4), "overlap");
    NOT_RUN((r.input = r.output, r.input.offset -= 2 * r.input.stride[0] - 4), "overlap");
    CHECK_ERROR(conv_plan_run_residual(plan, &r.input, &r.output, &r.output, NULL),
                CONV_ERR_ARGUMENT, "residual");
    CHECK_ERROR(conv_convolve(&r.desc, &r.output, &r.output), CONV_ERR_ARGUMENT, "overlap");

    conv_context *other = test_context(0);
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    REQUIRE_OK(conv_stream_create(other, &options.stream));
    CHECK_ERROR(conv_plan_run(plan, &r.input, &r.output, &options), CONV_ERR_ARGUMENT, "stream");
    conv_stream_destroy(options.stream);
    conv_context_destroy(other);
    conv_plan_destroy(plan);

    r.desc.residual = r.output;
    REQUIRE_OK(conv_plan_create(r.ctx, &r.desc, &r.input, &r.output, NULL, &plan));
    conv_tensor shifted = r.output;
    shifted.offset -= 4;
    CHECK_ERROR(conv_plan_run(plan, &r.input, &r.output, NULL), CONV_ERR_ARGUMENT, "residual");
    CHECK_ERROR(conv_plan_run_residual(plan, &r.input, &shifted, &r.output, NULL),
                CONV_ERR_ARGUMENT, "residual overlap");
    conv_plan_destroy(plan);
    request_destroy(&r);
}

TEST(bad_workspace)
{
    request r = request_create(WEIGHTS_SEPARABLE);
    int tried = 0;
    FOR_EACH_RUN_CONFIG (config, r.ctx) {
        conv_plan *plan;
        if (plan_problem(r.ctx, &r.valid, &config.options, &plan) == CONV_OK &&
            conv_plan_workspace_size(plan) > 1) {
            conv_run_options options = CONV_RUN_OPTIONS_INIT;
            conv_buffer *buffer;
            char sizes[64];
            options.workspace_size = conv_plan_workspace_size(plan) - 1;
            snprintf(sizes, sizeof sizes, "workspace %zu %zu", options.workspace_size,
                     options.workspace_size + 1);
            REQUIRE_OK(
                conv_buffer_create(r.ctx, CONV_BUFFER_DEVICE, options.workspace_size, &buffer));
            options.workspace = conv_buffer_data(buffer);
            CHECK_ERROR(run_problem(plan, &r.valid, &options), CONV_ERR_ARGUMENT, sizes);
            conv_buffer_destroy(buffer);
            tried++;
        }
        conv_plan_destroy(plan);
    }
    if (!tried)
        test_skip("no algorithm needs a workspace here");
    request_destroy(&r);
}

TEST(bad_pointers_and_names)
{
    request r = request_create(WEIGHTS_SHARED);
    conv_plan_options options = CONV_PLAN_OPTIONS_INIT;
    conv_plan *plan;
    const conv_status null = CONV_ERR_ARGUMENT;
    CHECK_ERROR(conv_context_create(NULL, NULL), null, "NULL");
    CHECK_ERROR(conv_plan_create(NULL, &r.desc, &r.input, &r.output, NULL, &plan), null, "NULL");
    CHECK_ERROR(conv_plan_create(r.ctx, NULL, &r.input, &r.output, NULL, &plan), null, "");
    CHECK_ERROR(conv_plan_create(r.ctx, &r.desc, NULL, &r.output, NULL, &plan), null, "NULL");
    CHECK_ERROR(conv_plan_create(r.ctx, &r.desc, &r.input, NULL, NULL, &plan), null, "NULL");
    CHECK_ERROR(conv_plan_create(r.ctx, &r.desc, &r.input, &r.output, NULL, NULL), null, "NULL");
    CHECK_ERROR(conv_plan_run(NULL, &r.input, &r.output, NULL), null, "NULL");
    CHECK_ERROR(conv_desc_output_size(&r.desc, &r.input, NULL), null, "NULL");
    CHECK_ERROR(conv_desc_job(&r.desc, &r.input, &r.output, NULL), null, "NULL");
    CHECK_ERROR(conv_backend_choose(NULL, NULL), null, "NULL");
    CHECK_ERROR(conv_filter(NULL, 3, 3, CONV_BORDER_WRAP, &r.input, &r.output), null, "NULL");

    options.algorithm = "sideways";
    CHECK_ERROR(plan_problem(r.ctx, &r.valid, &options, &plan), CONV_ERR_UNSUPPORTED, "sideways");
    options.algorithm = "separable";
    CHECK_ERROR(plan_problem(r.ctx, &r.valid, &options, &plan), CONV_ERR_UNSUPPORTED, "separable");
    if (!test_backend_is_gpu()) {
        r.input.memory = CONV_DEVICE;
        CHECK_ERROR(conv_plan_create(r.ctx, &r.desc, &r.input, &r.output, NULL, &plan),
                    CONV_ERR_ARGUMENT, "device");
    }
    request_destroy(&r);
}

static void check_no_context(const char *backend, int device, int threads, conv_status status,
                             const char *words)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    conv_context *ctx = (conv_context *)&options;
    options.backend = backend;
    options.device = device;
    options.threads = threads;
    if (CHECK_ERROR(conv_context_create(&options, &ctx), status, words))
        CHECK(ctx == NULL);
}

TEST(bad_contexts)
{
    check_no_context("abacus", -1, 0, CONV_ERR_ARGUMENT, "abacus");
    check_no_context(test_backend(), 99, 0, CONV_ERR_UNAVAILABLE, "99");
    check_no_context(test_backend(), -1, -3, CONV_ERR_ARGUMENT, "-3");
    check_no_context(test_backend(), -1, CONV_MAX_THREADS + 1, CONV_ERR_ARGUMENT, "1025 1024");

    /* No machine has both AVX2 and NEON. */
    int missing = 0;
    for (int i = 0; conv_backend_name(i); i++) {
        conv_backend_info info = CONV_BACKEND_INFO_INIT;
        if (CHECK_OK(conv_backend_query(conv_backend_name(i), &info)) && !info.available) {
            check_no_context(conv_backend_name(i), -1, 0, CONV_ERR_UNAVAILABLE,
                             conv_backend_name(i));
            check_no_context(conv_backend_name(i), -1, 0, CONV_ERR_UNAVAILABLE, info.reason);
            missing++;
        }
    }
    CHECK_THAT(missing, >, 0);
}

static void check_neighbours(problem *p, conv_tensor input, conv_tensor output)
{
    conv_context *ctx = test_context(0);
    p->input.view = input;
    p->output.view = output;
    problem_note(p, "");
    guarded before = guarded_copy(&p->input);
    expected e = expected_everywhere(p);
    FOR_EACH_RUN_CONFIG (r, ctx) {
        conv_plan *plan;
        if (r.buffers || plan_problem(ctx, p, &r.options, &plan) == CONV_ERR_UNSUPPORTED)
            continue;
        tensor_fill(&output, &(rng){0}, NAN, NAN);
        if (CHECK_OK(conv_plan_run(plan, &input, &output, NULL)))
            expected_check(&e, p, conv_plan_algorithm(plan));
        CHECK(tensor_equal(&input, &before.view));
        conv_plan_destroy(plan);
    }
    expected_destroy(&e);
    guarded_destroy(&before);
    conv_context_destroy(ctx);
}

TEST(bad_overlap_is_not_mere_interleaving)
{
    for (int split = 0; split < 3; split++) {
        rng random = {test_seed()};
        const problem_shape shape = {.channels = 4,
                                     .height = 20,
                                     .width = 90,
                                     .kernel_height = 3,
                                     .kernel_width = 3,
                                     .in_layout = LAYOUT_INTERLEAVED};
        problem p = problem_create(&random, shape, NULL);
        const conv_tensor whole = p.input.view;
        conv_tensor even_rows = conv_tensor_slice(whole, 2, 0, 10);
        conv_tensor odd_rows = conv_tensor_slice(whole, 2, 1, 10);
        even_rows.stride[2] = odd_rows.stride[2] = 2 * whole.stride[2];
        const conv_tensor halves[][2] = {
            {conv_tensor_slice(whole, 3, 0, 45), conv_tensor_slice(whole, 3, 45, 45)},
            {conv_tensor_slice(whole, 1, 2, 2), conv_tensor_slice(whole, 1, 0, 2)},
            {even_rows, odd_rows}};
        check_neighbours(&p, halves[split][0], halves[split][1]);
        problem_destroy(&p);
    }
}
