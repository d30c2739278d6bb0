/* Writes ResNet-50 and MobileNetV2 as ONNX models. */
#include "net_models.h"

#include "lcg.h"

#include <math.h>
#include <stdio.h>

/* Value number n is named "vn", and its weights and bias "wn" and "bn". */
typedef struct classifier {
    writer *w;
    uint64_t seed;
    int count;
} classifier;

typedef struct value {
    int number, channels;
} value;

typedef enum activation { LINEAR, RELU, RELU6 } activation;

static void add_random(classifier *c, char letter, const char *sizes, double limit)
{
    char name[16];
    size_t count;
    snprintf(name, sizeof name, "%c%d", letter, c->count);
    float *values = writer_weights(c->w, name, sizes, &count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)limit * lcg_signed(&c->seed);
}

static value activate(classifier *c, value x, activation after)
{
    if (after == LINEAR)
        return x;
    writer_node(c->w, after == RELU ? "v%d = Relu(v%d)" : "v%d = Clip(v%d,zero,six)", ++c->count,
                x.number);
    return (value){c->count, x.channels};
}

/*
 * The weights are scaled as in He initialisation, so activations keep their size from layer to
 * layer.
 */
static value convolve(classifier *c, value x, int channels, int side, int stride, int groups,
                      activation after)
{
    char sizes[64];
    const int n = ++c->count, pad = side / 2, depth = x.channels / groups;
    snprintf(sizes, sizeof sizes, "%d %d %d %d", channels, depth, side, side);
    add_random(c, 'w', sizes, sqrt((after == LINEAR ? 1.5 : 6) / (depth * side * side)));
    snprintf(sizes, sizeof sizes, "%d", channels);
    add_random(c, 'b', sizes, 0.1);
    writer_node(c->w,
                "v%d = Conv(v%d,w%d,b%d) kernel_shape=[%d,%d] strides=[%d,%d] pads=[%d,%d,%d,%d] "
                "group=%d",
                n, x.number, n, n, side, side, stride, stride, pad, pad, pad, pad, groups);
    return activate(c, (value){n, channels}, after);
}

static value add(classifier *c, value a, value b)
{
    writer_node(c->w, "v%d = Add(v%d,v%d)", ++c->count, a.number, b.number);
    return (value){c->count, a.channels};
}

static value begin(classifier *c, bool any_batch)
{
    *c = (classifier){writer_create(13), 1, 0};
    writer_input(c->w, "v0", any_batch ? "? 3 224 224" : "1 3 224 224");
    return (value){0, 3};
}

static writer *end(classifier *c, value x)
{
    char sizes[32];
    const int n = ++c->count;
    snprintf(sizes, sizeof sizes, "1000 %d", x.channels);
    add_random(c, 'w', sizes, sqrt(3.0 / x.channels));
    add_random(c, 'b', "1000", 0.1);
    writer_node(c->w, "pooled = GlobalAveragePool(v%d)", x.number);
    writer_node(c->w, "features = Flatten(pooled)");
    writer_node(c->w, "logits = Gemm(features,w%d,b%d) transB=1", n, n);
    writer_output(c->w, "logits");
    return c->w;
}

/* With the strides on the 3x3 layers, as torchvision has them. */
writer *write_resnet50(bool any_batch)
{
    static const int block_counts[] = {3, 4, 6, 3};
    classifier c;
    value x = begin(&c, any_batch);
    x = convolve(&c, x, 64, 7, 2, 1, RELU);
    writer_node(c.w, "v%d = MaxPool(v%d) kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1]",
                ++c.count, x.number);
    x.number = c.count;
    for (int stage = 0; stage < 4; stage++) {
        for (int block = 0; block < block_counts[stage]; block++) {
            const int width = 64 << stage, stride = block == 0 && stage > 0 ? 2 : 1;
            value y = convolve(&c, x, width, 1, 1, 1, RELU);
            y = convolve(&c, y, width, 3, stride, 1, RELU);
            y = convolve(&c, y, 4 * width, 1, 1, 1, LINEAR);
            if (block == 0)
                x = convolve(&c, x, 4 * width, 1, stride, 1, LINEAR);
            x = activate(&c, add(&c, y, x), RELU);
        }
    }
    return end(&c, x);
}

writer *write_mobilenetv2(bool any_batch)
{
    static const struct {
        int expansion, channels, blocks, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    classifier c;
    value x = begin(&c, any_batch);
    writer_values(c.w, "zero", CONVI__ELEMENT__FLOAT, "", "0");
    writer_values(c.w, "six", CONVI__ELEMENT__FLOAT, "", "6");
    x = convolve(&c, x, 32, 3, 2, 1, RELU6);
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        for (int block = 0; block < stages[i].blocks; block++) {
            const int wide = x.channels * stages[i].expansion;
            value y = wide > x.channels ? convolve(&c, x, wide, 1, 1, 1, RELU6) : x;
            y = convolve(&c, y, wide, 3, block == 0 ? stages[i].stride : 1, wide, RELU6);
            y = convolve(&c, y, stages[i].channels, 1, 1, 1, LINEAR);
            x = block == 0 ? y : add(&c, x, y);
        }
    }
    return end(&c, convolve(&c, x, 1280, 1, 1, 1, RELU6));
}
