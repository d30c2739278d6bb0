/* Networks and matchers inside the caller's own CUDA graphs. */
#include "../match/match_config.h"
#include "random_net.h"
#include "reference.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <string.h>

#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

/* NULL if the test is skipped. */
static conv_context *open_cuda(void)
{
    if (strcmp(test_backend(), "cuda") == 0)
        return test_context(1);
    test_skip("the back end is not cuda");
    return NULL;
}

static void begin_capture(const conv_stream *stream)
{
    REQUIRE_CUDA(cudaStreamBeginCapture(conv_stream_native(stream), cudaStreamCaptureModeGlobal));
}

/* The executable outlives the graph that it was made from. */
static cudaGraphExec_t end_capture(const conv_stream *stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    REQUIRE_CUDA(cudaStreamEndCapture(conv_stream_native(stream), &graph));
    REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&launchable, graph, 0));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
    return launchable;
}

static cudaGraphExec_t capture_net(conv_net *net, const resident_net *r)
{
    begin_capture(r->options.stream);
    CHECK_OK(conv_net_run(net, &r->in, 1, &r->out, 1, &r->options));
    return end_capture(r->options.stream);
}

static void launch(cudaGraphExec_t graph, const conv_stream *stream)
{
    REQUIRE_CUDA(cudaGraphLaunch(graph, conv_stream_native(stream)));
}

TEST(cuda_nets_are_captured_in_a_graph)
{
    conv_context *ctx = open_cuda();
    if (!ctx)
        return;
    net_builder *s = detector_net(ctx, NULL, 48, 64);
    const resident_net r = resident_net_create(s);
    conv_tensor on_host = r.out;
    on_host.memory = CONV_HOST;
    begin_capture(r.options.stream);
    CHECK_ERROR(conv_net_run(s->net, &r.in, 1, &on_host, 1, &r.options), CONV_ERR_UNSUPPORTED,
                "captured");
    CHECK_OK(conv_net_run(s->net, &r.in, 1, &r.out, 1, &r.options));
    cudaGraphExec_t graph = end_capture(r.options.stream);
    launch(graph, r.options.stream);
    resident_net_check(&r);

    REQUIRE_CUDA(cudaGraphExecDestroy(graph));
    resident_net_destroy(&r);
    net_builder_destroy(s);
    conv_context_destroy(ctx);
}

TEST(cuda_graphs_of_a_net_outlast_its_plans_and_run_beside_it)
{
    enum { SIZES = 3 };
    conv_context *ctx = open_cuda();
    if (!ctx)
        return;
    net_builder *s[SIZES];
    resident_net r[SIZES];
    cudaGraphExec_t graphs[SIZES];
    for (int i = 0; i < SIZES; i++) {
        s[i] = detector_net(ctx, NULL, 48 + 16 * i, 64);
        r[i] = resident_net_create(s[i]);
        graphs[i] = capture_net(s[0]->net, &r[i]); /* Which plans during the capture. */
    }
    const resident_net direct = resident_net_create(s[SIZES - 1]);
    for (int round = 0; round < 20 && !test_failed(); round++) {
        for (int i = 0; i < SIZES; i++)
            launch(graphs[i], r[i].options.stream);
        CHECK_OK(conv_net_run(s[0]->net, &direct.in, 1, &direct.out, 1, &direct.options));
        resident_net_check(&direct);
        for (int i = 0; i < SIZES; i++)
            resident_net_check(&r[i]);
    }
    resident_net_destroy(&direct);
    for (int i = SIZES; i-- > 0;) {
        REQUIRE_CUDA(cudaGraphExecDestroy(graphs[i]));
        resident_net_destroy(&r[i]);
        net_builder_destroy(s[i]);
    }
    conv_context_destroy(ctx);
}

/* The driver reports a graph's end from a thread of its own, so a few arenas may be in use. */
TEST(cuda_destroyed_graphs_give_their_memory_to_later_ones)
{
    enum { CAPTURES = 400 };
    conv_context *ctx = open_cuda();
    if (!ctx)
        return;
    net_builder *s = detector_net(ctx, NULL, 160, 160);
    const resident_net r = resident_net_create(s);
    size_t before = 0, after = 0, total;
    for (int i = 0; i <= CAPTURES; i++) {
        cudaGraphExec_t graph = capture_net(s->net, &r);
        launch(graph, r.options.stream);
        REQUIRE_CUDA(cudaGraphExecDestroy(graph));
        resident_net_check(&r);
        if (i % CAPTURES == 0)
            REQUIRE_CUDA(cudaMemGetInfo(i == 0 ? &before : &after, &total));
    }
    CHECK_THAT((double)before - (double)after, <,
               0.25 * CAPTURES * (double)conv_net_arena_size(s->net));
    resident_net_destroy(&r);
    net_builder_destroy(s);
    conv_context_destroy(ctx);
}

TEST(cuda_graph_of_a_matcher_outlasts_other_frames)
{
    conv_context *ctx = open_cuda();
    if (!ctx)
        return;
    map_fixture f;
    map_fixture_create(ctx, 200, 300, 31, &f);

    for (int left = 0; left < 4; left++) { /* Later rounds replace the scorer of an earlier one. */
        const conv_tensor part = conv_tensor_region(f.frame.view, 0, left, 200, 300 - left);
        const conv_tensor scores = conv_tensor_region(f.device_map.view, 0, 0, 170, 270 - left);
        const conv_tensor other = conv_tensor_region(f.s.frame.view, 0, 0, 90, 90);
        const conv_tensor other_scores = conv_tensor_region(f.map.view, 100, 100, 60, 60);
        begin_capture(f.s.map.stream);
        CHECK_OK(conv_matcher_maps(f.matcher, &part, &scores, &f.s.map));
        cudaGraphExec_t graph = end_capture(f.s.map.stream);
        CHECK_OK(conv_matcher_maps(f.matcher, &other, &other_scores, &f.s.map));
        launch(graph, f.s.map.stream);
        CHECK_OK(conv_copy(ctx, &f.device_map.view, &f.map.view, f.s.map.stream));
        CHECK_OK(conv_stream_wait(ctx, f.s.map.stream));
        CHECK_THAT(fabs(reference_load(&f.map.view, 0, 0, 3, 4 - left) - 1), <, 1e-3);
        REQUIRE_CUDA(cudaGraphExecDestroy(graph));
    }
    map_fixture_destroy(&f);
    conv_context_destroy(ctx);
}
