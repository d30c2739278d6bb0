/* Adds nodes to a net, and computes each one's expected output with the float64 reference. */
#define _POSIX_C_SOURCE 200809L

#include "net_builder.h"

#include "reference.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORDS = 12, LINE_BYTES = 200 };

typedef struct numbers {
    int64_t ints[MAX_WORDS];
    float floats[MAX_WORDS];
} numbers;

static conv_attribute read_attribute(const char *name, char *text, numbers *n)
{
    if (isalpha((unsigned char)*text))
        return (conv_attribute){name, CONV_ATTRIBUTE_TEXT, .text = text};
    conv_attribute a = {name, strchr(text, '.') ? CONV_ATTRIBUTE_FLOATS : CONV_ATTRIBUTE_INTS, 0,
                        .ints = n->ints, .floats = n->floats};
    for (; *text; text += *text == ',', a.count++) {
        REQUIRE(a.count < MAX_WORDS);
        n->ints[a.count] = strtoll(text, NULL, 10);
        n->floats[a.count] = strtof(text, &text);
    }
    return a;
}

conv_status add_node_from_text(conv_net *net, const char *text)
{
    char line[LINE_BYTES], *rest;
    const char *inputs[MAX_WORDS], *outputs[MAX_WORDS];
    conv_attribute attributes[MAX_WORDS];
    numbers values[MAX_WORDS];
    snprintf(line, sizeof line, "%s", text);
    conv_node node = CONV_NODE_INIT;
    node.op = strtok_r(line, " ", &rest);
    node.inputs = inputs;
    node.outputs = outputs;
    node.attributes = attributes;
    bool is_output = false;
    for (char *word; (word = strtok_r(NULL, " ", &rest));) {
        char *equals = strchr(word, '=');
        if (equals) {
            *equals = '\0';
            const size_t i = node.attribute_count++;
            attributes[i] = read_attribute(word, equals + 1, &values[i]);
        } else if (*word == '>') {
            is_output = true;
        } else if (is_output) {
            outputs[node.output_count++] = word;
        } else {
            inputs[node.input_count++] = *word == '-' ? NULL : word;
        }
    }
    return conv_net_add_node(net, &node);
}

net_builder *net_builder_create(conv_context *ctx, const conv_net_options *options, uint64_t seed)
{
    net_builder *s = calloc(1, sizeof *s);
    REQUIRE(s);
    s->ctx = ctx;
    s->weights.state = seed;
    s->data.state = ~seed;
    REQUIRE_OK(conv_net_create(ctx, options, &s->net));
    return s;
}

void net_builder_destroy(net_builder *s)
{
    conv_net_destroy(s->net);
    for (int i = 0; i < s->value_count; i++)
        free(s->values[i].expected.at);
    for (int i = 0; i < s->input_count; i++)
        guarded_destroy(&s->inputs[i]);
    free(s);
}

static value *add_value(net_builder *s, array expected)
{
    REQUIRE(s->value_count < MAX_NET_VALUES);
    value *v = &s->values[s->value_count];
    snprintf(v->name, sizeof v->name, "v%d", s->value_count++ % 1000);
    v->expected = expected;
    return v;
}

const value *build_input(net_builder *s, conv_type type, const int64_t size[4], unsigned layout)
{
    const guarded image = s->inputs[s->input_count] = layout_create(&s->data, type, size, layout);
    s->input_views[s->input_count++] = image.view;
    tensor_fill(&image.view, &s->data, type == CONV_F32 ? -1 : 0, type == CONV_F32 ? 1 : 3);
    const value *v =
        add_value(s, array_like((array){4, .size = {size[0], size[1], size[2], size[3]}}));
    double *to = v->expected.at;
    FOR_EACH_ROW (image.view, n, c, y)
        for (int64_t x = 0; x < size[3]; x++)
            *to++ = reference_load(&image.view, n, c, y, x);
    REQUIRE_OK(conv_net_add_input(s->net, v->name, CONV_NET_ANY, NULL));
    return v;
}

const value *build_constant(net_builder *s, array shape, double low, double high)
{
    const value *v = add_value(s, array_like(shape));
    float *floats = calloc((size_t)array_count(&shape), sizeof *floats);
    REQUIRE(floats);
    for (int64_t i = 0; i < array_count(&shape); i++)
        v->expected.at[i] = floats[i] = (float)random_real(&s->weights, low, high);
    const conv_tensor tensor = conv_tensor_dense(floats, CONV_F32, shape.rank, shape.size);
    REQUIRE_OK(conv_net_add_constant(s->net, v->name, &tensor));
    free(floats);
    return v;
}

static const char *add_list(net_builder *s, conv_type type, const void *items, int64_t count)
{
    const value *v = add_value(s, (array){0});
    const conv_tensor tensor = conv_tensor_dense(items, type, 1, &count);
    REQUIRE_OK(conv_net_add_constant(s->net, v->name, &tensor));
    return v->name;
}

void build_output(net_builder *s, const value *x)
{
    REQUIRE(s->output_count < MAX_NET_PORTS);
    s->outputs[s->output_count++] = x;
    REQUIRE_OK(conv_net_add_output(s->net, x->name));
}

const value *build_node(net_builder *s, array expected, const char *format, ...)
{
    const value *v = add_value(s, expected);
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    snprintf(line + length, sizeof line - length, " > %s", v->name);
    REQUIRE_OK(add_node_from_text(s->net, line));
    const size_t used = strlen(s->description);
    snprintf(s->description + used, sizeof s->description - used, "%s; ", line);
    return v;
}

/* clang-format off */
static double add(double a, double b) { return a + b; }
static double subtract(double a, double b) { return a - b; }
static double multiply(double a, double b) { return a * b; }
static double divide(double a, double b) { return a / b; }
static double prelu(double a, double b) { return a < 0 ? a * b : a; }
static double clamp(double a, double low, double high) { return a < low ? low : a > high ? high : a; }
/* clang-format on */

static double evaluate(const char *op, double a)
{
    const struct {
        const char *op;
        double result;
    } results[] = {{"Relu", clamp(a, 0, INFINITY)},
                   {"Clip", clamp(a, -0.5, 0.75)},
                   {"LeakyRelu", prelu(a, 0.01f)},
                   {"HardSigmoid", clamp(0.2f * a + 0.5, 0, 1)},
                   {"HardSwish", a * clamp(a / 6 + 0.5, 0, 1)}};
    for (int i = 0; i < COUNT_OF(results); i++)
        if (strcmp(results[i].op, op) == 0)
            return results[i].result;
    return *op == 'S' ? 1 / (1 + exp(-a)) : *op == 'T' ? tanh(a) : *op == 'E' ? exp(a) : a;
}

const value *build_unary(net_builder *s, const char *op, const value *x)
{
    const array out = array_like(x->expected);
    for (int64_t i = 0; i < array_count(&out); i++)
        out.at[i] = evaluate(op, x->expected.at[i]);
    return build_node(s, out, "%s %s%s", op, x->name, *op == 'C' ? " min=-0.5 max=0.75" : "");
}

const value *build_binary(net_builder *s, const char *op, const value *x, const value *y)
{
    double (*const function)(double, double) = *op == 'A'   ? add
                                               : *op == 'S' ? subtract
                                               : *op == 'M' ? multiply
                                               : *op == 'D' ? divide
                                                            : prelu;
    return build_node(s, reference_elementwise(function, &x->expected, &y->expected), "%s %s %s",
                      op, x->name, y->name);
}

#define WINDOW "kernel_shape=%d,%d strides=%d,%d pads=%d,%d,%d,%d"
#define WINDOW_OF(w)                                                                               \
    (w).taps, (w).taps, (w).stride, (w).stride, (w).before, (w).before, (w).after, (w).after

const value *build_conv(net_builder *s, const value *x, int64_t filters, int64_t groups,
                        square_window w)
{
    const int64_t channels = x->expected.size[1] / groups;
    const double bound = 2 / sqrt((double)(channels * w.taps * w.taps));
    const value *weights =
        build_constant(s, (array){4, .size = {filters, channels, w.taps, w.taps}}, -bound, bound);
    const value *bias = build_constant(s, (array){1, .size = {filters}}, -0.5, 0.5);
    return build_node(s, reference_conv(&x->expected, &weights->expected, &bias->expected, w),
                      "Conv %s %s %s group=%" PRId64 " " WINDOW, x->name, weights->name, bias->name,
                      groups, WINDOW_OF(w));
}

const value *build_pool(net_builder *s, const value *x, bool maximum, square_window w)
{
    return build_node(s, reference_pool(&x->expected, maximum, w), "%sPool %s " WINDOW,
                      maximum ? "Max" : "Average", x->name, WINDOW_OF(w));
}

const value *build_batch_norm(net_builder *s, const value *x)
{
    enum { SCALE, BIAS, MEAN, VARIANCE, INPUTS };
    const value *in[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        in[i] = build_constant(s, (array){1, .size = {x->expected.size[1]}},
                               i == VARIANCE ? 0.5 : -1, 1);
    const array out = array_like(x->expected);
    for (int64_t i = 0; i < array_count(&out); i++) {
        const int64_t c = i / (out.size[2] * out.size[3]) % out.size[1];
        const double standard = (x->expected.at[i] - in[MEAN]->expected.at[c]) /
                                sqrt(in[VARIANCE]->expected.at[c] + 0.125);
        out.at[i] = standard * in[SCALE]->expected.at[c] + in[BIAS]->expected.at[c];
    }
    return build_node(s, out, "BatchNormalization %s %s %s %s %s epsilon=0.125", x->name,
                      in[SCALE]->name, in[BIAS]->name, in[MEAN]->name, in[VARIANCE]->name);
}

const value *build_concat(net_builder *s, const value *x, const value *y, int axis)
{
    return build_node(s, reference_concat(&x->expected, &y->expected, axis), "Concat %s %s axis=%d",
                      x->name, y->name, axis);
}

const value *build_transpose(net_builder *s, const value *x, const int *order)
{
    char list[2 * CONV_MAX_RANK + 1] = "";
    for (int axis = 0; axis < x->expected.rank; axis++)
        snprintf(list + 2 * axis, 3, "%c,", '0' + order[axis]);
    return build_node(s, reference_transpose(&x->expected, order), "Transpose %s perm=%s", x->name,
                      list);
}

const value *build_reshape(net_builder *s, const value *x, array shape)
{
    const char *sizes = add_list(s, CONV_I64, shape.size, shape.rank);
    shape = array_like(shape);
    memcpy(shape.at, x->expected.at, (size_t)array_count(&shape) * sizeof *shape.at);
    return build_node(s, shape, "Reshape %s %s", x->name, sizes);
}

/* Samples an axis at first + i * step, optionally rounded down and clamped to the axis. */
static array sampled(const array *x, int axis, int64_t count, double first, double step,
                     bool rounds, bool clamps)
{
    const array from = array_like((array){1, .size = {count}});
    for (int64_t i = 0; i < count; i++) {
        const double at = rounds ? floor(first + (double)i * step) : first + (double)i * step;
        from.at[i] = clamps ? clamp(at, 0, (double)(x->size[axis] - 1)) : at;
    }
    const array out = reference_resample(x, axis, from.at, count);
    free(from.at);
    return out;
}

const value *build_slice(net_builder *s, const value *x, int axis, int64_t first, int64_t count,
                         int64_t step)
{
    const int64_t end = first + count * step;
    const int64_t given[] = {first, end < 0 ? INT64_MIN : end, axis, step};
    const char *names[COUNT_OF(given)];
    for (int i = 0; i < COUNT_OF(given); i++)
        names[i] = add_list(s, CONV_I64, &given[i], 1);
    return build_node(s,
                      sampled(&x->expected, axis, count, (double)first, (double)step, false, false),
                      "Slice %s %s %s %s %s", x->name, names[0], names[1], names[2], names[3]);
}

const value *build_pad(net_builder *s, const value *x, bool repeats_edge, int before, int after)
{
    const int64_t pads[] = {0, 0, before, before, 0, 0, after, after}, *size = x->expected.size;
    const array tall =
        sampled(&x->expected, 2, before + size[2] + after, -before, 1, false, repeats_edge);
    const array out = sampled(&tall, 3, before + size[3] + after, -before, 1, false, repeats_edge);
    free(tall.at);
    return build_node(s, out, "Pad %s %s mode=%s", x->name, add_list(s, CONV_I64, pads, 8),
                      repeats_edge ? "edge" : "constant");
}

const value *build_resize(net_builder *s, const value *x, bool linear, double scale)
{
    const float scales[] = {1, 1, (float)scale, (float)scale};
    const double first = linear ? 0.5 / scale - 0.5 : 0;
    const int64_t height = (int64_t)((double)x->expected.size[2] * scale);
    const int64_t width = (int64_t)((double)x->expected.size[3] * scale);
    const array tall = sampled(&x->expected, 2, height, first, 1 / scale, !linear, true);
    const array out = sampled(&tall, 3, width, first, 1 / scale, !linear, true);
    free(tall.at);
    return build_node(s, out, "Resize %s - %s %s", x->name, add_list(s, CONV_F32, scales, 4),
                      linear ? "mode=linear"
                             : "nearest_mode=floor coordinate_transformation_mode=asymmetric");
}
