/* The net's workload: builds a net with every kind of step, and runs it at two sizes. */
#include "../net/net_builder.h"
#include "workload.h"

#include <stdlib.h>

static const char *const nodes[] = {"Pad x > padded pads=0,0,1,1,0,0,1,1",
                                    "Conv padded first > a",
                                    "Relu a > b",
                                    "Conv b deep > c pads=1,1,1,1 group=8",
                                    "MaxPool c > d kernel_shape=2,2 strides=2,2",
                                    "Mul head head > squared",
                                    "Conv d head > e",
                                    "Conv d squared > f",
                                    "Concat e f > g axis=1",
                                    "ConvTranspose g up > h strides=2,2",
                                    "Shape b > sizes",
                                    "Resize g - - sizes > i mode=linear",
                                    "Add h i > j",
                                    "Softmax j > k axis=1",
                                    "Transpose k > y perm=0,2,3,1"};

static const struct {
    const char *name;
    int64_t size[4];
} constants[] = {
    {"first", {8, 3, 3, 3}}, {"deep", {8, 1, 3, 3}}, {"head", {4, 8, 1, 1}}, {"up", {8, 8, 2, 2}}};

static conv_net *build(conv_context *ctx, const char *algorithm)
{
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    conv_net *net;
    options.algorithm = algorithm;
    TRY(conv_net_create(ctx, &options, &net));
    TRY(conv_net_add_input(net, "x", CONV_NET_ANY, NULL));
    TRY(conv_net_declare_type(net, "x", CONV_F32));
    for (int i = 0; i < COUNT_OF(constants); i++) {
        const conv_tensor weights =
            workload_noise(conv_tensor_dense(NULL, CONV_F32, 4, constants[i].size), (uint64_t)i);
        TRY(conv_net_add_constant(net, constants[i].name, &weights));
        free(weights.data);
    }
    for (int i = 0; i < COUNT_OF(nodes); i++)
        TRY(add_node_from_text(net, nodes[i]));
    TRY(conv_net_add_output(net, "y"));
    TRY(conv_net_finish(net));
    return net;
}

static uint64_t hash_run(conv_net *net, const conv_tensor *input)
{
    conv_tensor output;
    TRY(conv_net_plan(net, input, 1));
    TRY(conv_net_output_shape(net, 0, &output));
    output = workload_noise(output, 1);
    TRY(conv_net_run(net, input, 1, &output, 1, NULL));
    const uint64_t hash = hash_bytes(1, output.data, packed_bytes(&output));
    free(output.data);
    return hash;
}

static uint64_t hash_selection(conv_net *net, const conv_tensor *input, uint64_t hash)
{
    conv_selection kept = CONV_SELECTION_INIT;
    TRY(conv_net_select(net, input, 1, 0, NULL, &kept));
    CHECK(kept.count > 0);
    hash = hash_bytes(hash, kept.rows, kept.count * sizeof *kept.rows);
    return hash_bytes(hash, kept.values, kept.count * kept.columns * sizeof *kept.values);
}

uint64_t net_workload(conv_context *ctx, int variant)
{
    conv_net *net = build(ctx, variant / 2 && !test_backend_is_gpu() ? "chain" : NULL);
    conv_tensor input = workload_noise(
        conv_tensor_interleaved(NULL, variant / 2 ? CONV_U8 : CONV_F32, 1, 3, 16, 20), 2);
    void *const pixels = input.data;
    workload_add_special_values(&input);
    conv_buffer *buffer = workload_upload(ctx, variant % 2, &input);
    const conv_tensor crop = conv_tensor_region(input, 0, 0, 12, 14);
    const uint64_t hash = hash_selection(net, &crop, hash_run(net, &input));
    if (variant / 2)
        TRY(conv_net_profile(net, &crop, 1));
    conv_net_destroy(net);
    conv_buffer_destroy(buffer);
    free(pixels);
    return hash;
}
