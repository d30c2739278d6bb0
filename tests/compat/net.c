/* A net, y = MaxPool(LeakyRelu(Conv(x, w))) * c, with an attribute of each kind. */
#include "check.h"

static void add(conv_net *net, const char *op, const char *output, const char *first,
                const char *second, conv_attribute attribute)
{
    const char *const inputs[] = {first, second};
    conv_node node = CONV_NODE_INIT;
    node.op = op;
    node.inputs = inputs;
    node.input_count = second ? 2 : first ? 1 : 0;
    node.outputs = &output;
    node.output_count = 1;
    node.attributes = &attribute;
    node.attribute_count = attribute.name ? 1 : 0;
    OK(conv_net_add_node(net, &node));
}

static void build(conv_net *net)
{
    const float taps[] = {1, -1}, half = 0.5F, ten = 10;
    const int64_t ones[] = {1, 1};
    const conv_tensor w = conv_tensor_planar(taps, CONV_F32, 1, 1, 1, 2);
    const conv_tensor c = conv_tensor_vector(&ten, 1);
    OK(conv_net_add_input(net, "x", 4, (const int64_t[]){1, 1, CONV_NET_ANY, 3}));
    OK(conv_net_declare_type(net, "x", CONV_F32));
    OK(conv_net_declare_element(net, "x", CONV_ELEMENT_UINT8));
    OK(conv_net_add_constant(net, "w", &w));
    add(net, "Conv", "sums", "x", "w",
        (conv_attribute){"auto_pad", CONV_ATTRIBUTE_TEXT, .text = "VALID"});
    add(net, "LeakyRelu", "bent", "sums", NULL,
        (conv_attribute){"alpha", CONV_ATTRIBUTE_FLOATS, 1, .floats = &half});
    add(net, "MaxPool", "same", "bent", NULL,
        (conv_attribute){"kernel_shape", CONV_ATTRIBUTE_INTS, 2, .ints = ones});
    add(net, "Constant", "c", NULL, NULL,
        (conv_attribute){"value", CONV_ATTRIBUTE_TENSOR, .tensor = &c});
    add(net, "Mul", "y", "same", "c", (conv_attribute){0});
    OK(conv_net_add_output(net, "y"));
    OK(conv_net_finish(net));

    conv_tensor shape;
    CHECK_TEXT(conv_net_input_name(net, 0), "x");
    CHECK_TEXT(conv_net_output_name(net, 0), "y");
    CHECK(!conv_net_input_name(net, 1) && !conv_net_output_name(net, 1));
    OK(conv_net_input_shape(net, 0, &shape));
    CHECK(shape.type == CONV_F32 && shape.rank == 4 && shape.size[2] == CONV_NET_ANY);
    CHECK(conv_net_node_count(net) == 5 && conv_net_arena_size(net) == 0);
}

static void run(conv_net *net)
{
    const uint8_t pixels[] = {1, 3, 2, 9, 5, 7};
    const conv_tensor x = conv_tensor_planar(pixels, CONV_U8, 1, 1, 2, 3);
    float values[4] = {0};
    conv_tensor y;
    OK(conv_net_plan(net, &x, 1));
    OK(conv_net_output_shape(net, 0, &y));
    CHECK(y.type == CONV_F32 && y.rank == 4 && y.size[2] == 2 && y.size[3] == 2 && !y.data);
    y.data = values;
    OK(conv_net_run(net, &x, 1, &y, 1, NULL));
    CHECK_FLOATS(values, -10, 10, 40, -10);
    CHECK(conv_net_arena_size(net) > 0);

    conv_selection selection = CONV_SELECTION_INIT;
    OK(conv_net_select(net, &x, 1, 0, NULL, &selection));
    CHECK(selection.count == 1 && selection.columns == 2 && selection.rows[0] == 1);
    CHECK_FLOATS(selection.values, 40, -10);

    conv_node_info info = CONV_NODE_INFO_INIT;
    OK(conv_net_profile(net, &x, 1));
    OK(conv_net_node_info(net, 0, &info));
    CHECK(is_text(info.op, "Conv") && is_text(info.name, "sums") && info.seconds >= 0);
    CHECK_TEXT(info.algorithm, "general");
    OK(conv_net_node_info(net, 3, &info));
    CHECK_TEXT(info.algorithm, "constant");

    conv_job job = CONV_JOB_INIT;
    OK(conv_net_job(net, &job));
    CHECK(job.flops > 0 && job.bytes > 0);
}

int main(void)
{
    conv_context *ctx;
    conv_net *net;
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    options.algorithm = "general";
    OK(conv_context_create(NULL, &ctx));
    OK(conv_net_create(ctx, &options, &net));
    build(net);
    run(net);
    conv_net_destroy(net);

    OK(conv_net_create(ctx, NULL, &net));
    OK(conv_net_add_input(net, "x", CONV_NET_ANY, NULL));
    add(net, "Abacus", "y", "x", NULL, (conv_attribute){"body", .kind = CONV_ATTRIBUTE_OTHER});
    OK(conv_net_add_output(net, "y"));
    CHECK(conv_net_finish(net) == CONV_ERR_UNSUPPORTED && strstr(conv_last_error(), "Abacus"));
    conv_net_destroy(net);
    conv_context_destroy(ctx);
    return 0;
}
