/* What a network sends to a GPU: on the mock, and on a actual one. */
#include "backend/context.h"
#include "backend/graph.h"
#include "mock_net.h"
#include "random_net.h"

#include <stdlib.h>

/* A context that counts the calls to another context's device. */
static struct spy {
    conv_context ctx;
    convi_device device;
    convi_gpu gpu;
    convi_net_device net;
    const convi_device *actual;
    struct counts {
        ptrdiff_t uploads, downloads, bytes_up, bytes_down, recordings, replays;
    } counts;
} spy;

static conv_status count_copy(const conv_context *ctx, const convi_copy *copy, void *queue)
{
    const ptrdiff_t bytes = copy->run_bytes * (copy->rank > 0 ? copy->axis[0].count : 1);
    spy.counts.uploads += copy->from_memory == CONV_HOST;
    spy.counts.downloads += copy->to_memory == CONV_HOST;
    spy.counts.bytes_up += copy->from_memory == CONV_HOST ? bytes : 0;
    spy.counts.bytes_down += copy->to_memory == CONV_HOST ? bytes : 0;
    return spy.actual->gpu->copy(ctx, copy, queue);
}

static conv_status count_record(const conv_context *ctx, convi_queue_work *work, void *argument,
                                void **recording)
{
    spy.counts.recordings++;
    return spy.actual->net->record(ctx, work, argument, recording);
}

static conv_status count_replay(const conv_context *ctx, void *recording, void *queue)
{
    spy.counts.replays++;
    return spy.actual->net->replay(ctx, recording, queue);
}

static conv_context *spy_on(const conv_context *ctx)
{
    const convi_device *actual = ctx->device;
    spy = (struct spy){*ctx, *actual, *actual->gpu, *actual->net, .actual = actual};
    spy.ctx.device = &spy.device;
    spy.device.gpu = &spy.gpu;
    spy.device.net = &spy.net;
    spy.gpu.copy = count_copy;
    spy.net.record = actual->net->record ? count_record : NULL;
    spy.net.replay = count_replay;
    return &spy.ctx;
}

static void check_counts(int uploads, int downloads, int recordings)
{
    CHECK_EQUAL(spy.counts.uploads, uploads);
    CHECK_EQUAL(spy.counts.downloads, downloads);
    CHECK_EQUAL(spy.counts.recordings, spy.net.record ? recordings : 0);
    CHECK_EQUAL(spy.counts.replays, spy.net.record != NULL);
    spy.counts = (struct counts){0};
}

static void check_transfers(const conv_context *actual)
{
    enum { HEIGHT = 136, WIDTH = 160 };
    net_builder *s = detector_net(spy_on(actual), NULL, HEIGHT, WIDTH);
    const ptrdiff_t table_bytes = (ptrdiff_t)array_count(&s->outputs[0]->expected) * 4;
    REQUIRE_OK(conv_net_plan(s->net, s->input_views, 1));
    spy.counts = (struct counts){0};
    for (int run = 0; run < 2; run++) {
        check_net(s, s->net, 0);
        CHECK_EQUAL(spy.counts.bytes_up, 3 * HEIGHT * WIDTH);
        CHECK_EQUAL(spy.counts.bytes_down, table_bytes);
        check_counts(1, 1, run == 0);
    }

    conv_selection kept = CONV_SELECTION_INIT;
    CHECK_OK(conv_net_select(s->net, s->input_views, 1, 2, NULL, &kept));
    CHECK_THAT(spy.counts.bytes_down, <, table_bytes);
    check_counts(1, 1, 0);
    for (int run = 0; run < 2; run++) { /* The first selection underestimates the rows. */
        CHECK_OK(conv_net_select(s->net, s->input_views, 1, 0, NULL, &kept));
        CHECK_EQUAL(kept.count, s->outputs[0]->expected.size[0]);
        check_near(kept.values, &s->outputs[0]->expected);
        check_counts(1, run == 0 ? 2 : 1, 0);
    }
    net_builder_destroy(s);
}

TEST(net_gpu_run_is_one_upload_one_replay_and_one_download)
{
    if (!test_backend_is_gpu()) {
        test_skip("the back end is no GPU");
        return;
    }
    conv_context *ctx = test_context(1);
    check_transfers(ctx);
    conv_context_destroy(ctx);
}

TEST(mock_net_run_is_one_upload_one_replay_and_one_download)
{
    conv_context *ctx = mock_net_gpu();
    check_transfers(ctx);
    mock_gpu_destroy(ctx);
}

TEST(mock_net_keeps_its_page_locked_memory_from_plan_to_plan)
{
    static const int64_t SIDES[] = {32, 16, 48, 24};
    conv_context *ctx = mock_net_gpu();
    const size_t *locked = &mock_gpu_state(ctx)->allocated[CONV_BUFFER_PAGE_LOCKED];
    net_builder *owner = detector_net(ctx, NULL, 8, 8);
    for (int i = 0; i < COUNT_OF(SIDES); i++) {
        const size_t before = *locked;
        net_builder *s = detector_net(ctx, NULL, SIDES[i], SIDES[i]);
        check_net(s, owner->net, 0);
        net_builder_destroy(s);
        if (i > 0 && SIDES[i] < SIDES[i - 1])
            CHECK_EQUAL(*locked, before);
        else
            CHECK_THAT(*locked, >, before);
    }
    net_builder_destroy(owner);
    mock_gpu_destroy(ctx);
}

/* The mock's queue stands for the graph: its work runs only when it is waited for. */
static void check_capture_outlasts_its_plan(bool brings_workspace)
{
    conv_context *ctx = mock_net_gpu();
    mock_state *state = mock_gpu_state(ctx);
    net_builder *s = detector_net(ctx, NULL, 16, 16), *larger = detector_net(ctx, NULL, 24, 24);
    resident_net r = resident_net_create(s);
    conv_buffer *workspace = NULL;
    if (brings_workspace) {
        r.options.workspace_size = conv_net_arena_size(s->net);
        REQUIRE_OK(
            conv_buffer_create(ctx, CONV_BUFFER_DEVICE, r.options.workspace_size, &workspace));
        r.options.workspace = conv_buffer_data(workspace);
    }
    state->capturing = true;
    CHECK_OK(conv_net_run(s->net, &r.in, 1, &r.out, 1, &r.options));
    state->capturing = false;
    check_net(larger, s->net, 0);
    resident_net_check(&r);

    const size_t with_graph = state->allocated[CONV_BUFFER_DEVICE];
    state->first_live_graph = 1;
    check_net(s, s->net, 0);
    check_net(larger, s->net, 0);
    if (!brings_workspace) /* The mock keeps weights on the host, so only an arena shows. */
        CHECK_THAT(state->allocated[CONV_BUFFER_DEVICE], <, with_graph);
    conv_buffer_destroy(workspace);
    resident_net_destroy(&r);
    net_builder_destroy(larger);
    net_builder_destroy(s);
    mock_gpu_destroy(ctx);
}

TEST(mock_net_keeps_a_captured_plan_while_its_graph_lives)
{
    check_capture_outlasts_its_plan(false);
    check_capture_outlasts_its_plan(true);
}

TEST(mock_net_random_graphs)
{
    conv_context *ctx = mock_net_gpu();
    check_random_nets(ctx, test_scaled(100));
    mock_gpu_destroy(ctx);
}

TEST(mock_net_survives_each_failure_of_the_device)
{
    conv_context *ctx = mock_net_gpu();
    mock_state *state = mock_gpu_state(ctx);
    conv_status status = CONV_ERR_DEVICE;
    int failures = 0;
    for (; status != CONV_OK && !test_failed(); failures++) {
        net_builder *s = detector_net(ctx, NULL, 8, 8);
        conv_selection kept = CONV_SELECTION_INIT;
        state->fail_in = failures + 1;
        status = conv_net_select(s->net, s->input_views, 1, 0, NULL, &kept);
        CHECK_EQUAL(status == CONV_OK, state->fail_in > 0);
        state->fail_in = 0;
        check_net(s, s->net, 0);
        net_builder_destroy(s);
    }
    CHECK_THAT(failures, >, 20);
    mock_gpu_destroy(ctx);
}
