/* Staging of host tensors, streams and graph capture in core, on the mock GPU. */
#include "generate.h"
#include "harness.h"
#include "mock_gpu.h"
#include "scenarios.h"

enum { SMALL_STRIP = 4096 };

static run_config on_host(conv_context *ctx)
{
    return (run_config){.ctx = ctx, .options = CONV_PLAN_OPTIONS_INIT};
}

/*
 * Checks and destroys a problem, with a random strip size and mix of memories. Returns the number
 * of strips.
 */
static int check_staged(rng *random, problem *p)
{
    run_config r = on_host(mock_gpu_create((size_t)1 << random_int(random, 4, 14)));
    expected e = expected_everywhere(p);
    if (random_chance(random, 40))
        r.buffers = (unsigned)random_int(random, 0, ALL_IN_BUFFERS);
    if (random_chance(random, 20))
        r.options.workspace_limit = 0;
    if (random_chance(random, 50))
        check_locked(&r, p, &e);
    else
        run_config_check(&r, p, &e);

    const int strips = mock_gpu_state(r.ctx)->kernels;
    expected_destroy(&e);
    problem_destroy(p);
    mock_gpu_destroy(r.ctx);
    return strips;
}

TEST(mock_random_problems_pass_in_strips)
{
    rng random = {test_seed()};
    for (int i = 0; i < test_scaled(200) && !test_failed(); i++) {
        problem p = generate_problem(&random, 5e4);
        check_staged(&random, &p);
    }
}

/* Narrow images under every kind of vertical window, with pads that may exceed the image. */
TEST(mock_strips_meet_the_borders)
{
    rng random = {test_seed()};
    const int count = 600 + test_scaled(600);
    int cut = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        conv_desc desc = CONV_DESC_INIT;
        conv_window *w = &desc.window;
        problem_shape shape = {.channels = 2, .width = 5, .kernel_width = 2};
        desc.border_value = 0.5f;
        shape.border = (conv_border)(i % 2 ? CONV_BORDER_CONSTANT : random_int(&random, 1, 4));
        shape.batch = random_int(&random, 1, i % 5 ? 2 : 23);
        shape.kernel_height = random_int(&random, 1, 4);
        shape.in_layout = layout_any(&random);
        w->stride_y = random_int(&random, 1, i % 3 ? 2 : 12);
        w->dilation_y = random_int(&random, 1, i % 7 ? 1 : 6);
        w->pad_top = random_int(&random, 0, i % 11 < 8 ? 3 : 90);
        w->pad_bottom = random_int(&random, 0, i % 13 < 9 ? 3 : 90);
        shape.height = (shape.kernel_height - 1) * w->dilation_y + random_int(&random, 1, 60);
        problem p = problem_create(&random, shape, &desc);
        cut += check_staged(&random, &p) > 2 * shape.batch;
    }
    CHECK_THAT(cut, >, 0.2 * count);
}

TEST(mock_strips_overlap_in_bounded_memory)
{
    rng random = {test_seed()};
    for (int many_images = 0; many_images < 2; many_images++) {
        conv_context *ctx = mock_gpu_create(SMALL_STRIP);
        const mock_state *state = mock_gpu_state(ctx);
        problem p = filter_problem(&random, many_images ? 301 : 1, many_images ? 5 : 1500, 8,
                                   CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
        conv_plan *plan;
        REQUIRE_OK(plan_problem(ctx, &p, NULL, &plan));
        CHECK_OK(run_problem(plan, &p, NULL));
        check_output(&p, plan);
        CHECK_THAT(state->allocated[CONV_BUFFER_DEVICE], <=, 4 * SMALL_STRIP);
        CHECK_THAT(state->allocated[CONV_BUFFER_PAGE_LOCKED], <=, 4 * SMALL_STRIP);
        CHECK_THAT(state->kernels, <=, 80);
        CHECK_EQUAL(state->transfers, 2 * state->kernels);
        CHECK_EQUAL(state->max_busy_queues, 3);
        conv_plan_destroy(plan);
        problem_destroy(&p);
        mock_gpu_destroy(ctx);
    }
}

TEST(mock_locked_memory_is_transferred_without_staging)
{
    rng random = {test_seed()};
    const run_config r = on_host(mock_gpu_create(SMALL_STRIP));
    problem p = filter_problem(&random, 1, 100, 40, CONV_BORDER_REFLECT, LAYOUT_PADDED);
    expected e = expected_everywhere(&p);
    check_locked(&r, &p, &e);
    const mock_state *state = mock_gpu_state(r.ctx);
    const size_t rows = 2 * 100 + 4 * (size_t)state->kernels; /* Each strip reads 4 more. */
    CHECK_EQUAL(state->locked_bytes, rows * 3 * 40 * sizeof(float));
    expected_destroy(&e);
    problem_destroy(&p);
    mock_gpu_destroy(r.ctx);
}

TEST(mock_copies_streams_and_threads)
{
    conv_context *ctx = mock_gpu_create(SMALL_STRIP);
    check_two_streams(ctx);
    check_run_follows_its_stream(ctx);
    check_two_threads(ctx, 100, 20);
    check_random_copies(ctx, 80);
    mock_gpu_destroy(ctx);
}

TEST(mock_changing_layout_takes_few_transfers)
{
    rng random = {test_seed()};
    conv_context *ctx = mock_gpu_create(SMALL_STRIP);
    problem p = filter_problem(&random, 2, 40, 50, CONV_BORDER_CONSTANT, LAYOUT_PADDED);
    conv_tensor pixels = conv_tensor_interleaved(NULL, CONV_F32, 2, 3, 40, 50);
    conv_buffer *buffer;
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &pixels, &pixels,
                                       &buffer));
    CHECK_OK(conv_copy(ctx, &p.input.view, &pixels, NULL));
    CHECK_OK(conv_copy(ctx, &pixels, &p.output.view, NULL));
    CHECK_OK(conv_stream_wait(ctx, NULL));
    CHECK(tensor_equal(&p.input.view, &p.output.view));
    CHECK_THAT(mock_gpu_state(ctx)->transfers, <=, 2 * 2 * 3); /* At most one a plane, each way. */
    conv_buffer_destroy(buffer);
    problem_destroy(&p);
    mock_gpu_destroy(ctx);
}

TEST(mock_borrowed_workspace_orders_streams)
{
    rng random = {test_seed()};
    conv_context *ctx = mock_gpu_create(SMALL_STRIP);
    problem p = filter_problem(&random, 1, 9, 40, CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
    resident r = resident_create(ctx, &p), spare = resident_create(ctx, &p);
    conv_run_options first = CONV_RUN_OPTIONS_INIT;
    REQUIRE_OK(conv_stream_create(ctx, &first.stream));
    CHECK_OK(conv_copy(ctx, &p.input.view, &r.in, first.stream));
    CHECK_OK(conv_plan_run(r.plan, &r.in, &r.out, &first));
    conv_stream_destroy(first.stream);

    /* Only the workspace ties the default stream to the first. */
    CHECK_OK(conv_plan_run(r.plan, &spare.in, &spare.out, NULL));
    CHECK_OK(conv_copy(ctx, &r.out, &p.output.view, NULL));
    CHECK_OK(conv_stream_wait(ctx, NULL));
    check_output(&p, r.plan);
    resident_destroy(&r);
    resident_destroy(&spare);
    problem_destroy(&p);
    mock_gpu_destroy(ctx);
}

TEST(mock_capture_takes_only_device_tensors)
{
    rng random = {test_seed()};
    conv_context *ctx = mock_gpu_create(SMALL_STRIP);
    problem p = filter_problem(&random, 1, 9, 40, CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
    resident r = resident_create(ctx, &p);
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    conv_plan *staged;
    REQUIRE_OK(conv_stream_create(ctx, &options.stream));
    REQUIRE_OK(plan_problem(ctx, &p, NULL, &staged));

    mock_gpu_state(ctx)->capturing = true;
    CHECK_OK(conv_plan_run(r.plan, &r.in, &r.out, &options));
    CHECK_ERROR(run_problem(staged, &p, &options), CONV_ERR_UNSUPPORTED, "host captured");
    CHECK_OK(conv_stream_wait(ctx, options.stream));
    conv_plan_destroy(staged);
    conv_stream_destroy(options.stream);
    resident_destroy(&r);
    problem_destroy(&p);
    mock_gpu_destroy(ctx);
}

TEST(mock_capture_has_a_workspace_of_its_own_while_its_graph_lives)
{
    rng random = {test_seed()};
    conv_context *ctx = mock_gpu_create(SMALL_STRIP);
    mock_state *state = mock_gpu_state(ctx);
    problem p = filter_problem(&random, 1, 9, 40, CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
    resident r = resident_create(ctx, &p);
    conv_run_options options[2] = {CONV_RUN_OPTIONS_INIT, CONV_RUN_OPTIONS_INIT};
    for (int i = 0; i < COUNT_OF(options); i++)
        REQUIRE_OK(conv_stream_create(ctx, &options[i].stream));
    const size_t before = state->allocated[CONV_BUFFER_DEVICE];

    static const struct {
        int graph, first_live_graph, stream, workspaces;
    } runs[] = {{0, 0, 0, 1}, {0, 0, 0, 1}, {0, 0, 1, 2}, {1, 0, 0, 3},
                {2, 1, 0, 3}, {3, 1, 1, 3}, {4, 1, 0, 4}};
    state->capturing = true;
    for (int i = 0; i < COUNT_OF(runs); i++) {
        test_note("run %d", i);
        state->graph = runs[i].graph;
        state->first_live_graph = runs[i].first_live_graph;
        CHECK_OK(conv_plan_run(r.plan, &r.in, &r.out, &options[runs[i].stream]));
        CHECK_OK(conv_stream_wait(ctx, options[runs[i].stream].stream));
        CHECK_EQUAL(state->allocated[CONV_BUFFER_DEVICE] - before,
                    runs[i].workspaces * conv_plan_workspace_size(r.plan));
    }
    for (int i = 0; i < COUNT_OF(options); i++)
        conv_stream_destroy(options[i].stream);
    resident_destroy(&r);
    problem_destroy(&p);
    mock_gpu_destroy(ctx);
}

TEST(mock_each_call_fails_in_turn)
{
    rng random = {test_seed()};
    problem p = filter_problem(&random, 1, 70, 12, CONV_BORDER_CONSTANT, LAYOUT_PLANAR);
    problem_add_residual(&p, &random, CONV_U8, LAYOUT_INTERLEAVED);
    int call = 0;
    for (bool failed = true; failed;) {
        conv_context *ctx = mock_gpu_create(SMALL_STRIP);
        mock_state *state = mock_gpu_state(ctx);
        conv_plan *plan;
        state->fail_in = ++call;
        test_note("Call %d fails", call);
        conv_status status = plan_problem(ctx, &p, NULL, &plan);
        if (status == CONV_OK)
            status = run_problem(plan, &p, NULL);
        failed = state->fail_in == 0;
        CHECK_EQUAL(status != CONV_OK, failed);

        state->fail_in = 0;
        if (plan && CHECK_OK(run_problem(plan, &p, NULL)))
            check_output(&p, plan);
        conv_plan_destroy(plan);
        mock_gpu_destroy(ctx);
    }
    CHECK_THAT(call, >, 40);
    problem_destroy(&p);
}
