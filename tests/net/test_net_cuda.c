/* A network inside the caller's own CUDA graph. */
#include "random_net.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

TEST(cuda_nets_are_captured_in_a_graph)
{
    if (strcmp(test_backend(), "cuda") != 0) {
        test_skip("the back end is not cuda");
        return;
    }
    conv_context *ctx = test_context(1);
    sketch *s = detector_net(ctx, NULL, 48, 64);
    const array *expected = &s->outputs[0]->expected;
    float *table = calloc((size_t)array_count(expected), sizeof *table);
    const conv_tensor result = conv_tensor_dense(table, CONV_F32, 2, expected->size);
    conv_tensor in, out;
    conv_buffer *buffers[2];
    conv_run_options options = CONV_RUN_OPTIONS_INIT;
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, s->input_views,
                                       &in, &buffers[0]));
    REQUIRE_OK(conv_buffer_create_like(ctx, CONV_BUFFER_DEVICE, CONV_ROWS_PITCHED, &result, &out,
                                       &buffers[1]));
    REQUIRE_OK(conv_stream_create(ctx, &options.stream));
    REQUIRE_OK(conv_net_plan(s->net, &in, 1));

    cudaStream_t native = conv_stream_native(options.stream);
    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    REQUIRE_CUDA(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal));
    CHECK_ERROR(conv_net_run(s->net, &in, 1, &result, 1, &options), CONV_ERR_UNSUPPORTED,
                "captured");
    CHECK_OK(conv_net_run(s->net, &in, 1, &out, 1, &options));
    REQUIRE_CUDA(cudaStreamEndCapture(native, &graph));
    REQUIRE_CUDA(cudaGraphInstantiateWithFlags(&launchable, graph, 0));

    CHECK_OK(conv_copy(ctx, s->input_views, &in, options.stream));
    REQUIRE_CUDA(cudaGraphLaunch(launchable, native));
    CHECK_OK(conv_copy(ctx, &out, &result, options.stream));
    CHECK_OK(conv_stream_wait(ctx, options.stream));
    check_near(table, expected);

    REQUIRE_CUDA(cudaGraphExecDestroy(launchable));
    REQUIRE_CUDA(cudaGraphDestroy(graph));
    conv_stream_destroy(options.stream);
    conv_buffer_destroy(buffers[0]);
    conv_buffer_destroy(buffers[1]);
    free(table);
    sketch_destroy(s);
    conv_context_destroy(ctx);
}
