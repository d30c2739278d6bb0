/* Builds a net and, node by node, what it should give in float64. */
#ifndef CONV_TESTS_SKETCH_H
#define CONV_TESTS_SKETCH_H

#include "harness.h"
#include "layouts.h"
#include "reference_net.h"

enum { SKETCH_VALUES = 400, SKETCH_PORTS = 16 };

typedef struct value {
    char name[8];
    array expected;
} value;

/* Two sketches from one seed have the same weights, whatever the sizes of their inputs. */
typedef struct sketch {
    conv_context *ctx;
    conv_net *net;
    rng weights, data;
    value values[SKETCH_VALUES];
    const value *outputs[SKETCH_PORTS];
    guarded inputs[SKETCH_PORTS];
    conv_tensor input_views[SKETCH_PORTS];
    int value_count, input_count, output_count;
    char story[3000]; /* The nodes, for the report of a failure. */
} sketch;

/* Adds a node such as "Conv x w > y pads=1,1,1,1 auto_pad=VALID alpha=0.5". A "-" is left out. */
conv_status add_spelled(conv_net *net, const char *text);

sketch *sketch_create(conv_context *ctx, const conv_net_options *options, uint64_t seed);
void sketch_destroy(sketch *s);

/* An image of any size to the net, and of this one to the reference. Values are near 1. */
const value *sketch_input(sketch *s, conv_type type, const int64_t size[4], unsigned layout);
const value *sketch_constant(sketch *s, array shape, double low, double high);
void sketch_output(sketch *s, const value *x);

/* Adds a node as add_spelled() does, but for its output. Takes over the expected array. */
const value *sketch_node(sketch *s, array expected, const char *format, ...) TEST_PRINTF(3);

/* Relu, Clip (to -0.5 and 0.75), Sigmoid and the like; and Add, Sub, Mul, Div and PRelu. */
const value *sketch_unary(sketch *s, const char *op, const value *x);
const value *sketch_binary(sketch *s, const char *op, const value *x, const value *y);

const value *sketch_conv(sketch *s, const value *x, int64_t filters, int64_t groups,
                         square_window w);
const value *sketch_pool(sketch *s, const value *x, bool maximum, square_window w);
const value *sketch_batch_norm(sketch *s, const value *x);
const value *sketch_concat(sketch *s, const value *x, const value *y, int axis);
const value *sketch_transpose(sketch *s, const value *x, const int *order);
const value *sketch_reshape(sketch *s, const value *x, array shape);
const value *sketch_slice(sketch *s, const value *x, int axis, int64_t first, int64_t count,
                          int64_t step);
/* The height and the width: with zeros or the edge, and by nearest or linear samples. */
const value *sketch_pad(sketch *s, const value *x, bool repeats_edge, int before, int after);
const value *sketch_resize(sketch *s, const value *x, bool linear, double scale);

/* Where the tensors of a run lie. The rest are on the host. */
enum { INPUTS_IN_BUFFERS = 1, OUTPUTS_IN_BUFFERS = 2, OWN_WORKSPACE = 4 };

/*
 * Runs a finished net on the sketch's inputs, and checks the outputs and the bytes around them.
 * Returns a hash of their bits.
 */
uint64_t sketch_check(sketch *s, conv_net *net, unsigned where);

/* A sketch's one input and its one table in device memory, and a stream for runs on them. */
typedef struct resident_net {
    const sketch *s;
    conv_tensor in, out;
    conv_buffer *buffers[2];
    conv_run_options options;
} resident_net;

/* Also plans the net for that input. */
resident_net resident_net_create(const sketch *s);
/* Waits for the stream, checks the table, and fills it with zeros. */
void resident_net_check(const resident_net *r);
void resident_net_destroy(const resident_net *r);

/* Checks packed floats against an array. */
void check_near(const float *actual, const array *expected);

/* How many nodes of the present plan have this algorithm. */
int count_nodes(const conv_net *net, const char *algorithm);

#endif
