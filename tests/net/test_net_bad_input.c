/* Wrong graphs and wrong calls get a message that names the node or the value, and the cause. */
#include "sketch.h"

#include <math.h>

static float pixels[2 * 4 * 6], results[2 * 4 * 6];

static conv_tensor image(float *data, int64_t height, int64_t width)
{
    return conv_tensor_planar(data, CONV_F32, 1, 2, height, width);
}

/* From the input x to the output y, with the weights w and the integers i at hand. */
static conv_net *net_of(conv_context *ctx, const char *const *nodes)
{
    static const float weights[3 * 3 * 3 * 3];
    static const int64_t integers[] = {5, INT64_MAX / 2, INT64_MAX / 2, 7};
    const conv_tensor w = conv_tensor_planar(weights, CONV_F32, 3, 3, 3, 3);
    const conv_tensor i = conv_tensor_dense(integers, CONV_I64, 1, &(int64_t){4});
    conv_net *net;
    REQUIRE_OK(conv_net_create(ctx, NULL, &net));
    REQUIRE_OK(conv_net_add_input(net, "x", 4, (int64_t[]){1, 2, CONV_NET_ANY, CONV_NET_ANY}));
    REQUIRE_OK(conv_net_add_constant(net, "w", &w));
    REQUIRE_OK(conv_net_add_constant(net, "i", &i));
    REQUIRE_OK(conv_net_add_output(net, "y"));
    for (; *nodes; nodes++)
        REQUIRE_OK(add_spelled(net, *nodes));
    return net;
}

typedef struct bad_graph {
    const char *nodes[5];
    conv_status status;
    const char *words;
} bad_graph;

TEST(net_finish_refuses_wrong_graphs)
{
    static const bad_graph graphs[] = {
        {{"Add x z > y", "Relu y > z"}, CONV_ERR_ARGUMENT, "cycle"},
        {{"Conv x lost > y"}, CONV_ERR_ARGUMENT, "'y' Conv 'lost'"},
        {{"Relu x > z"}, CONV_ERR_ARGUMENT, "output 'y'"},
        {{"Add x > y"}, CONV_ERR_ARGUMENT, "Add input 2 missing"},
        {{"Relu x x > y"}, CONV_ERR_ARGUMENT, "2 inputs"},
        {{"MaxPool x > y"}, CONV_ERR_ARGUMENT, "kernel_shape missing"},
        {{"LSTM x > a", "Resize a > b mode=cubic", "Relu b > c beta=1",
          "MaxPool c > d y kernel_shape=2,2,2"},
         CONV_ERR_UNSUPPORTED,
         "LSTM 'a' cubic 'b' beta 'c' dimensions output"}};
    conv_context *ctx = test_context(1);
    for (const bad_graph *g = graphs; g < graphs + COUNT_OF(graphs); g++) {
        conv_net *net = net_of(ctx, g->nodes);
        CHECK_ERROR(conv_net_finish(net), g->status, g->words);
        conv_net_destroy(net);
    }
    conv_context_destroy(ctx);
}

TEST(net_plan_refuses_wrong_shapes)
{
    static const bad_graph graphs[] = {
        {{"Conv x w > y"}, CONV_ERR_ARGUMENT, "'y' Conv channels"},
        {{"Conv w w > y strides=0,1"}, CONV_ERR_ARGUMENT, "stride 0"},
        {{"Conv w w > y pads=1,1"}, CONV_ERR_ARGUMENT, "pads 2 4"},
        {{"Add x w > y"}, CONV_ERR_ARGUMENT, "1x2x4x6 3x3x3x3 broadcast"},
        {{"Concat x w > y axis=1"}, CONV_ERR_ARGUMENT, "join 1x2x4x6 3x3x3x3"},
        {{"MatMul x w > y"}, CONV_ERR_ARGUMENT, "multiply 1x2x4x6 3x3x3x3"},
        {{"Reshape x i > y"}, CONV_ERR_ARGUMENT, "reshape 1x2x4x6"},
        {{"ConstantOfShape i > y"}, CONV_ERR_ARGUMENT, "overflows"},
        {{"Gather x i > y axis=2"}, CONV_ERR_ARGUMENT, "index 5 size 4"},
        {{"Resize x > y"}, CONV_ERR_ARGUMENT, "0 scales"},
        {{"Softmax x > y axis=4"}, CONV_ERR_ARGUMENT, "axis 4"},
        {{"Transpose x > y perm=0,1,1,2"}, CONV_ERR_ARGUMENT, "axis 1 twice"},
        {{"Relu i > y"}, CONV_ERR_UNSUPPORTED, "integers"},
        {{"MaxPool w > v kernel_shape=1,1", "Conv w v > y"}, CONV_ERR_UNSUPPORTED, "weights"}};
    conv_context *ctx = test_context(1);
    const conv_tensor in = image(pixels, 4, 6);
    for (const bad_graph *g = graphs; g < graphs + COUNT_OF(graphs); g++) {
        conv_net *net = net_of(ctx, g->nodes);
        REQUIRE_OK(conv_net_finish(net));
        CHECK_ERROR(conv_net_plan(net, &in, 1), g->status, g->words);
        CHECK_EQUAL(conv_net_arena_size(net), 0);
        conv_net_destroy(net);
    }
    conv_context_destroy(ctx);
}

TEST(net_refuses_wrong_calls_and_stays_usable)
{
    conv_context *ctx = test_context(1);
    conv_net *net = net_of(ctx, (const char *[]){"Relu x > y", NULL}), *other;
    const conv_tensor in = image(pixels, 4, 6), out = image(results, 4, 6);
    const conv_tensor small = image(results, 4, 5), empty = image(NULL, 4, 6);
    const conv_tensor flat = conv_tensor_matrix(pixels, 4, 6);
    conv_tensor shape, overlapping = out, huge = in;
    overlapping.stride[2] = 4;
    huge.size[2] = huge.size[3] = INT64_MAX / 2;
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    options.algorithm = "magic";
    conv_run_options cramped = CONV_RUN_OPTIONS_INIT;
    cramped.workspace = results;
    conv_selection kept = CONV_SELECTION_INIT;

    CHECK_ERROR(conv_net_create(ctx, &options, &other), CONV_ERR_UNSUPPORTED, "magic general");
    options.precision = (conv_precision)7;
    CHECK_ERROR(conv_net_create(ctx, &options, &other), CONV_ERR_ARGUMENT, "7 precision");
    CHECK_ERROR(add_spelled(net, "Relu x > y"), CONV_ERR_ARGUMENT, "'y' twice");
    CHECK_ERROR(conv_net_plan(net, &in, 1), CONV_ERR_ARGUMENT, "conv_net_finish");
    REQUIRE_OK(conv_net_finish(net));
    CHECK_ERROR(conv_net_add_output(net, "x"), CONV_ERR_ARGUMENT, "finished");
    CHECK_ERROR(conv_net_output_shape(net, 0, &shape), CONV_ERR_ARGUMENT, "conv_net_plan");
    CHECK_ERROR(conv_net_plan(net, &in, 0), CONV_ERR_ARGUMENT, "inputs 0 1");
    CHECK_ERROR(conv_net_plan(net, &flat, 1), CONV_ERR_ARGUMENT, "'x' 4x6 1x2x?x?");
    CHECK_ERROR(conv_net_plan(net, &huge, 1), CONV_ERR_ARGUMENT, "'x' overflows");
    CHECK_ERROR(conv_net_run(net, &empty, 1, &out, 1, NULL), CONV_ERR_ARGUMENT, "'x' NULL");
    CHECK_ERROR(conv_net_run(net, &in, 1, &small, 1, NULL), CONV_ERR_ARGUMENT, "1x2x4x5 1x2x4x6");
    CHECK_ERROR(conv_net_run(net, &in, 1, &overlapping, 1, NULL), CONV_ERR_ARGUMENT, "'y' overlap");
    CHECK_ERROR(conv_net_run(net, &in, 1, &out, 1, &cramped), CONV_ERR_ARGUMENT, "workspace");
    CHECK_ERROR(conv_net_select(net, &in, 1, NAN, NULL, &kept), CONV_ERR_ARGUMENT, "NaN");
    pixels[47] = 3;
    CHECK_OK(conv_net_run(net, &in, 1, &out, 1, NULL));
    CHECK_EQUAL(results[47], 3);
    conv_net_destroy(net);
    conv_context_destroy(ctx);
}
