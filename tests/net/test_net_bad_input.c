/* Wrong graphs and wrong calls get a message that names the node or the value, and the cause. */
#include "net_builder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
        REQUIRE_OK(add_node_from_text(net, *nodes));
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
        {{"BatchNormalization x w w w w > y mean variance"}, CONV_ERR_UNSUPPORTED, "training 'y'"},
        {{"LSTM x > a", "Resize a > b mode=lanczos", "Relu b > c beta=1",
          "MaxPool c > d y kernel_shape=2,2,2"},
         CONV_ERR_UNSUPPORTED,
         "LSTM 'a' lanczos 'b' beta 'c' dimensions output"}};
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
        {{"Conv w w > y auto_pad=VALID pads=1,1,1,1"}, CONV_ERR_ARGUMENT, "pads auto_pad"},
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
    CHECK_ERROR(add_node_from_text(net, "Relu x > y"), CONV_ERR_ARGUMENT, "'y' twice");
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

/* A letter stands for a random value: x a tensor of floats, i one of integers, n a number. */
/* clang-format off */
static const char *const PATTERNS[] = {
    "Conv x x x > y pads=n,n,n,n strides=n,n dilations=n,n group=n",
    "Conv x x > y auto_pad=SAME_LOWER strides=n",
    "ConvTranspose x x > y strides=n,n output_padding=n,n pads=n,n,n,n",
    "ConvTranspose x x > y output_shape=n,n dilations=n,n group=n",
    "MaxPool x > y kernel_shape=n,n strides=n,n pads=n,n,n,n ceil_mode=1",
    "AveragePool x > y kernel_shape=n dilations=n auto_pad=SAME_UPPER",
    "GlobalMaxPool x > y", "ReduceMean x i > y keepdims=0", "Softmax x > y axis=n",
    "BatchNormalization x x x x x > y", "Gemm x x x > y transB=1", "MatMul x x > y",
    "Add x x > y axis=n", "Div i i > y", "PRelu x x > y", "Clip x x x > y", "Pow x x > y",
    "Resize x - x > y mode=linear", "Resize x - - i > y", "Upsample x x > y",
    "Pad x i > y mode=reflect", "Pad x i x i > y", "Pad i i i > y",
    "DepthToSpace x > y blocksize=n",
    "Concat x x x > y axis=n", "Concat i x > y axis=n", "Split x i > y z axis=n",
    "Split x > z y num_outputs=n", "Slice x i i i i > y", "Gather x i > y axis=n",
    "Gather i i > y axis=n", "Reshape x i > y", "Flatten x > y axis=n", "Transpose x > y perm=n,n",
    "Squeeze x i > y", "Unsqueeze x i > y", "Expand x i > y", "Range i i i > y", "Where i i i > y",
    "Shape x > y start=n end=n", "Cast x > y to=7", "ConstantOfShape i > y"};
/* clang-format on */

enum { MAX_ELEMENTS = 256, MAX_BYTES = 1 << 22 };

static int64_t draw_number(rng *random)
{
    static const int64_t EXTREMES[] = {INT64_MIN, -INT32_MAX, 70000,
                                       INT32_MAX, 1LL << 40,  INT64_MAX};
    return random_chance(random, 8)    ? EXTREMES[random_int(random, 0, COUNT_OF(EXTREMES) - 1)]
           : random_chance(random, 30) ? random_int(random, -3, 5)
                                       : random_int(random, 1, 2);
}

/* Floats are mostly of one rank, so that some nodes make sense. */
static conv_tensor draw_tensor(rng *random, bool integers, int rank, void *data)
{
    int64_t size[4], count = 1;
    if (integers || random_chance(random, 30))
        rank = (int)random_int(random, 0, random_chance(random, 80) ? 1 : 4);
    for (int axis = 0; axis < rank; axis++)
        count *= size[axis] = random_chance(random, 60) ? 2 : random_int(random, 0, 4);
    for (int64_t i = 0; i < count; i++)
        if (integers)
            ((int64_t *)data)[i] = draw_number(random);
        else
            ((float *)data)[i] = (float)draw_number(random);
    return conv_tensor_dense(data, integers ? CONV_I64 : CONV_F32, rank, size);
}

/* Each tensor of the node is an input or a constant. Returns the number of inputs. */
static int add_random_node(conv_net *net, rng *random, conv_tensor *inputs)
{
    static int64_t data[5][MAX_ELEMENTS];
    const int rank = (int)random_int(random, 1, 4);
    char line[200] = "", *to = line;
    int tensors = 0, count = 0;
    const char *pattern = PATTERNS[random_int(random, 0, COUNT_OF(PATTERNS) - 1)];
    for (const char *at = pattern; *at; at++) {
        const bool is_alone = at > pattern && strchr(" =,", at[-1]) && strchr(" ,", at[1]);
        if (is_alone && *at == 'n') {
            to += snprintf(to, 21, "%lld", (long long)draw_number(random));
        } else if (is_alone && (*at == 'x' || *at == 'i')) {
            const char name[] = { *to++ = (char)('a' + tensors), '\0'};
            inputs[count] = draw_tensor(random, *at == 'i', rank, data[tensors++]);
            const bool is_input = random_chance(random, 70);
            REQUIRE_OK(is_input ? conv_net_add_input(net, name, CONV_NET_ANY, NULL)
                                : conv_net_add_constant(net, name, &inputs[count]));
            count += is_input;
        } else {
            *to++ = *at;
        }
    }
    test_note("%s", line);
    REQUIRE_OK(add_node_from_text(net, line));
    REQUIRE_OK(conv_net_add_output(net, "y"));
    REQUIRE_OK(conv_net_finish(net));
    return count;
}

static void *allocate_little(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    return bytes <= MAX_BYTES ? aligned_alloc(alignment, bytes) : NULL;
}

static void release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

TEST(net_random_nodes_run_or_are_named_in_the_error)
{
    if (test_backend_is_gpu()) {
        test_skip("the allocator cannot hold a GPU to little memory");
        return;
    }
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    options.backend = test_backend();
    options.allocator = (conv_allocator){allocate_little, release, NULL};
    conv_context *ctx;
    REQUIRE_OK(conv_context_create(&options, &ctx));
    rng random = {test_seed()};
    static int64_t output[MAX_ELEMENTS];
    const int count = test_scaled(4000);
    int runs = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        conv_net *net;
        conv_tensor inputs[5], out;
        REQUIRE_OK(conv_net_create(ctx, NULL, &net));
        const int input_count = add_random_node(net, &random, inputs);
        const conv_status status = conv_net_plan(net, inputs, input_count);
        if (status != CONV_OK) {
            CHECK(status == CONV_ERR_MEMORY || strncmp(conv_last_error(), "node '", 6) == 0);
        } else if (CHECK_OK(conv_net_output_shape(net, 0, &out))) {
            double elements = 1;
            for (int axis = 0; axis < out.rank; axis++)
                elements *= (double)out.size[axis];
            out.data = output;
            if (elements <= MAX_ELEMENTS)
                runs += CHECK_OK(conv_net_run(net, inputs, input_count, &out, 1, NULL));
        }
        conv_net_destroy(net);
    }
    CHECK_THAT(runs, >=, floor(0.1 * count));
    conv_context_destroy(ctx);
}
