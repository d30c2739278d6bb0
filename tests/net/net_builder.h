/* A net builder: adds nodes to a net, and computes what each should give in float64. */
#ifndef CONV_TESTS_NET_BUILDER_H
#define CONV_TESTS_NET_BUILDER_H

#include "harness.h"
#include "layouts.h"
#include "reference_net.h"

enum { MAX_NET_VALUES = 400, MAX_NET_PORTS = 16 };

typedef struct value {
    char name[8];
    array expected;
} value;

/* Two builders with one seed have the same weights, whatever the sizes of their inputs. */
typedef struct net_builder {
    conv_context *ctx;
    conv_net *net;
    rng weights, data;
    value values[MAX_NET_VALUES];
    const value *outputs[MAX_NET_PORTS];
    guarded inputs[MAX_NET_PORTS];
    conv_tensor input_views[MAX_NET_PORTS];
    int value_count, input_count, output_count;
    char description[3000]; /* The nodes, for the report of a failure. */
} net_builder;

/* Adds a node such as "Conv x w > y pads=1,1,1,1 auto_pad=VALID". A "-" is an omitted input. */
conv_status add_node_from_text(conv_net *net, const char *text);

net_builder *net_builder_create(conv_context *ctx, const conv_net_options *options, uint64_t seed);
void net_builder_destroy(net_builder *s);

/* An input of dynamic shape, with random values near 1 of this size for the reference. */
const value *build_input(net_builder *s, conv_type type, const int64_t size[4], unsigned layout);
const value *build_constant(net_builder *s, array shape, double low, double high);
void build_output(net_builder *s, const value *x);

/* Like add_node_from_text(), but names the output itself. Takes over the expected array. */
const value *build_node(net_builder *s, array expected, const char *format, ...) TEST_PRINTF(3);

/* Relu, Clip (to -0.5 and 0.75), Sigmoid and the like; and Add, Sub, Mul, Div and PRelu. */
const value *build_unary(net_builder *s, const char *op, const value *x);
const value *build_binary(net_builder *s, const char *op, const value *x, const value *y);

const value *build_conv(net_builder *s, const value *x, int64_t filters, int64_t groups,
                        square_window w);
const value *build_pool(net_builder *s, const value *x, bool maximum, square_window w);
const value *build_batch_norm(net_builder *s, const value *x);
const value *build_concat(net_builder *s, const value *x, const value *y, int axis);
const value *build_transpose(net_builder *s, const value *x, const int *order);
const value *build_reshape(net_builder *s, const value *x, array shape);
const value *build_slice(net_builder *s, const value *x, int axis, int64_t first, int64_t count,
                         int64_t step);
/* These two act on the height and the width. */
const value *build_pad(net_builder *s, const value *x, bool repeats_edge, int before, int after);
const value *build_resize(net_builder *s, const value *x, bool linear, double scale);

/* Where the tensors of a run lie. The rest are on the host. */
enum { INPUTS_IN_BUFFERS = 1, OUTPUTS_IN_BUFFERS = 2, OWN_WORKSPACE = 4 };

/*
 * Runs a finished net on the builder's inputs, and checks the outputs and the guard bytes around
 * them. Returns a hash of their bits.
 */
uint64_t check_net(net_builder *s, conv_net *net, unsigned where);

/* A net's one input and one output table in device memory, and a stream for runs on them. */
typedef struct resident_net {
    const net_builder *s;
    conv_tensor in, out;
    conv_buffer *buffers[2];
    conv_run_options options;
} resident_net;

/* Also plans the net for that input. */
resident_net resident_net_create(const net_builder *s);
/* Waits for the stream, checks the table, and fills it with zeros. */
void resident_net_check(const resident_net *r);
void resident_net_destroy(const resident_net *r);

/* Checks packed floats against an array. */
void check_near(const float *actual, const array *expected);

/* How many nodes of the present plan have this algorithm. */
int count_nodes(const conv_net *net, const char *algorithm);

#endif
