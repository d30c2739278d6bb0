/* Generates random graphs from a list of patterns, and a fixed small detector. */
#include "random_net.h"

#include <math.h>
#include <string.h>

/* One random number per statement: C leaves open the order of those within an expression. */

enum { MAX_IMAGES = 40, MAX_ELEMENTS = 12000 };

typedef struct generator {
    net_builder *s;
    rng random;
    const value *images[MAX_IMAGES];
    int count;
} generator;

#define ONE_OF(m, choices) ((choices)[random_int(&(m)->random, 0, COUNT_OF(choices) - 1)])

static const square_window POINT = {1, 1, 0, 0}, SAME = {3, 1, 1, 1};
static const int64_t CHANNELS[] = {1, 2, 3, 4, 6, 8, 16, 16, 20, 32, 48};

static int draw(generator *m, int64_t low, int64_t high)
{
    return (int)random_int(&m->random, low, high);
}

static int64_t size_of(const value *x, int axis)
{
    return x->expected.size[axis];
}

static square_window draw_window(generator *m, const value *x)
{
    square_window w = {.taps = draw(m, 2, 3)};
    w.stride = draw(m, 1, 2);
    w.before = draw(m, 0, 1);
    w.after = draw(m, 0, 1);
    return size_of(x, 2) < w.taps || size_of(x, 3) < w.taps ? SAME : w;
}

/* An earlier image whose sizes are those of `x`, except along one axis or, for -1, none. */
static const value *partner_of(generator *m, const value *x, int free_axis)
{
    for (int i = 0, first = draw(m, 0, m->count); i < m->count; i++) {
        const value *y = m->images[(first + i) % m->count];
        bool fits = y != x;
        for (int axis = 0; axis < 4; axis++)
            fits &= axis == free_axis || size_of(x, axis) == size_of(y, axis);
        if (fits)
            return y;
    }
    return x;
}

static const value *dense(generator *m, const value *x)
{
    const int64_t filters = draw(m, 0, 1) ? size_of(x, 1) : ONE_OF(m, CHANNELS);
    const square_window w = draw(m, 0, 3) ? POINT : draw(m, 0, 1) ? SAME : draw_window(m, x);
    return build_conv(m->s, x, filters, 1, w);
}

static const value *depthwise(generator *m, const value *x)
{
    const square_window w = draw(m, 0, 2) ? SAME : draw_window(m, x);
    return build_conv(m->s, x, size_of(x, 1), size_of(x, 1), w);
}

static const value *pooling(generator *m, const value *x)
{
    const square_window w = draw_window(m, x);
    return build_pool(m->s, x, draw(m, 0, 2), w);
}

static const value *activation(generator *m, const value *x)
{
    static const char *const OPS[] = {"Relu", "Relu",      "Clip",        "Sigmoid",  "Identity",
                                      "Tanh", "LeakyRelu", "HardSigmoid", "HardSwish"};
    return build_unary(m->s, ONE_OF(m, OPS), x);
}

static const value *batch_norm(generator *m, const value *x)
{
    return build_batch_norm(m->s, x);
}

static const value *with_constant(generator *m, const value *x)
{
    static const char *const OPS[] = {"Add", "Sub", "Mul", "Div", "PRelu"};
    const char *op = ONE_OF(m, OPS);
    const int axes = draw(m, 0, 1) ? 1 << 1 : draw(m, 0, 15);
    array shape = {.rank = 4};
    for (int axis = 0; axis < 4; axis++)
        shape.size[axis] = axes >> axis & 1 ? size_of(x, axis) : 1;
    const value *y = build_constant(m->s, shape, 0.5, 1.5);
    if (draw(m, 0, 4) == 0)
        y = build_unary(m->s, "Exp", y);
    return *op != 'D' && *op != 'P' && draw(m, 0, 1) ? build_binary(m->s, op, y, x)
                                                     : build_binary(m->s, op, x, y);
}

static const value *with_partner(generator *m, const value *x)
{
    static const char *const OPS[] = {"Add", "Add", "Add", "Sub", "Mul"};
    const char *op = ONE_OF(m, OPS);
    const value *y = partner_of(m, x, -1);
    if (*op == 'M')
        y = build_unary(m->s, "Tanh", y);
    return draw(m, 0, 1) ? build_binary(m->s, op, x, y) : build_binary(m->s, op, y, x);
}

static const value *concatenation(generator *m, const value *x)
{
    const int axis = draw(m, 0, 1) ? 1 : draw(m, 0, 3);
    return build_concat(m->s, x, partner_of(m, x, axis), axis);
}

static const value *heads(generator *m, const value *x)
{
    const bool have_tails = draw(m, 0, 1);
    const value *all = NULL;
    for (int i = draw(m, 2, 3); i > 0; i--) {
        const value *head = build_conv(m->s, x, draw(m, 1, 10), 1, POINT);
        head = have_tails ? depthwise(m, head) : head;
        head = draw(m, 0, 3) ? head : activation(m, head);
        const bool fits =
            all && size_of(all, 2) == size_of(head, 2) && size_of(all, 3) == size_of(head, 3);
        if (all && !fits && m->s->output_count < MAX_NET_PORTS / 2)
            build_output(m->s, all);
        all = fits ? build_concat(m->s, all, head, 1) : head;
    }
    return all;
}

static const value *transposition(generator *m, const value *x)
{
    static const int ORDERS[][4] = {{0, 2, 3, 1}, {0, 3, 1, 2}, {0, 1, 3, 2}, {1, 0, 2, 3}};
    return build_transpose(m->s, x, ONE_OF(m, ORDERS));
}

static const value *reshaping(generator *m, const value *x)
{
    const int64_t *size = x->expected.size;
    if (size[1] % 2 == 0 && draw(m, 0, 1)) { /* As ShuffleNet does. */
        const array split = {5, .size = {size[0], 2, size[1] / 2, size[2], size[3]}};
        const value *y = build_reshape(m->s, x, split);
        return build_reshape(m->s, build_transpose(m->s, y, (int[]){0, 2, 1, 3, 4}), x->expected);
    }
    array shape = x->expected;
    const int axis = draw(m, 0, 2);
    shape.size[axis] = size[axis + 1];
    shape.size[axis + 1] = size[axis];
    return build_reshape(m->s, x, shape);
}

static const value *slicing(generator *m, const value *x)
{
    static const int STEPS[] = {1, 1, 1, 2, -1, -2};
    const int axis = draw(m, 1, 3), step = ONE_OF(m, STEPS), stride = step < 0 ? -step : step;
    const int64_t last = size_of(x, axis) - 1, skipped = draw(m, 0, last / 2);
    const int64_t max = (last - skipped) / stride + 1, count = draw(m, (max + 1) / 2, max);
    return build_slice(m->s, x, axis, step < 0 ? last - skipped : skipped, count, step);
}

static const value *padding(generator *m, const value *x)
{
    const int before = draw(m, 0, 2), after = draw(m, 0, 2);
    return build_pad(m->s, x, draw(m, 0, 2) == 0, before, after);
}

static const value *resizing(generator *m, const value *x)
{
    const bool linear = draw(m, 0, 1);
    const bool halves = size_of(x, 2) > 1 && size_of(x, 3) > 1 && draw(m, 0, 2) == 0;
    return build_resize(m->s, x, linear, halves ? 0.5 : linear && draw(m, 0, 1) ? 1.5 : 2);
}

static const value *reduction(generator *m, const value *x)
{
    const int axis = draw(m, 0, 3);
    if (draw(m, 0, 1))
        return build_node(m->s, reference_softmax(&x->expected, axis), "Softmax %s axis=%d",
                          x->name, axis);
    const value *mean = build_node(m->s, reference_mean(&x->expected, axis),
                                   "ReduceMean %s axes=%d", x->name, axis);
    return build_binary(m->s, "Sub", x, mean);
}

static const value *product(generator *m, const value *x)
{
    const double max = 1 / sqrt((double)size_of(x, 3));
    const array shape = {2, .size = {size_of(x, 3), draw(m, 1, 20)}};
    const value *y = draw(m, 0, 1) ? build_constant(m->s, shape, -max, max)
                                   : build_transpose(m->s, x, (int[]){0, 1, 3, 2});
    const value *z = build_node(m->s, reference_matmul(&x->expected, &y->expected), "MatMul %s %s",
                                x->name, y->name);
    return y->expected.rank == 2 ? z : build_unary(m->s, "Sigmoid", z);
}

static const value *draw_input(generator *m)
{
    int64_t size[4] = {draw(m, 0, 3) ? 1 : 2};
    size[1] = ONE_OF(m, CHANNELS);
    size[2] = draw(m, 1, 12);
    size[3] = draw(m, 1, 20);
    static const conv_type integers[] = {CONV_U8, CONV_U16, CONV_I16};
    const conv_type type = draw(m, 0, 3) ? CONV_F32 : integers[draw(m, 0, 2)];
    unsigned layout = draw(m, 0, 1) ? layout_any(&m->random) : (unsigned)draw(m, 0, 1);
    layout |= draw(m, 0, 9) ? 0 : LAYOUT_BROADCAST;
    return build_input(m->s, type, size, layout & ~LAYOUT_LOW_RANK);
}

static net_builder *random_net(conv_context *ctx, uint64_t seed)
{
    static const value *(*const STEPS[])(generator *, const value *) = {
        dense,        dense,      dense,         dense,         depthwise,     depthwise,
        pooling,      activation, activation,    batch_norm,    with_constant, with_partner,
        with_partner, heads,      concatenation, concatenation, transposition, reshaping,
        slicing,      padding,    resizing,      reduction,     product};
    generator m = {net_builder_create(ctx, NULL, seed), .random = {seed * 3}};
    m.images[m.count++] = draw_input(&m);
    for (int steps = draw(&m, 1, 14); steps > 0; steps--) {
        const value *x = m.images[draw(&m, 0, 5) ? m.count - 1 : draw(&m, 0, m.count - 1)];
        const value *y = ONE_OF(&m, STEPS)(&m, x);
        if (array_count(&y->expected) <= MAX_ELEMENTS && size_of(y, 2) * size_of(y, 3) < 1000)
            m.images[m.count++] = y;
    }
    build_output(m.s, m.images[m.count - 1]);
    while (draw(&m, 0, 2) == 0 && m.s->output_count < MAX_NET_PORTS)
        build_output(m.s, m.images[draw(&m, 0, m.count - 1)]);
    REQUIRE_OK(conv_net_finish(m.s->net));
    return m.s;
}

void check_random_nets(conv_context *ctx, int count)
{
    rng random = {test_seed()};
    for (int i = 0; i < count && !test_failed(); i++) {
        net_builder *s = random_net(ctx, random_bits(&random));
        const unsigned where = (unsigned)random_int(&random, 0, 7);
        const uint64_t first = check_net(s, s->net, where);
        CHECK(check_net(s, s->net, where ^ OUTPUTS_IN_BUFFERS) == first);
        net_builder_destroy(s);
    }
}

static const value *wide_depthwise(generator *m, const value *x)
{
    const int reach = draw(m, 2, 3);
    const square_window w = {2 * reach + 1, draw(m, 1, 2), reach, reach};
    return build_conv(m->s, x, size_of(x, 1), size_of(x, 1), w);
}

static const value *skipping(generator *m, const value *x)
{
    return build_conv(m->s, x, ONE_OF(m, CHANNELS), 1, (square_window){1, 2, 0, 0});
}

uint64_t check_random_fused_layers(conv_context *ctx, int count)
{
    static const value *(*const LAYERS[])(generator *, const value *) = {
        dense, dense, dense, depthwise, depthwise, pooling, pooling, wide_depthwise, skipping};
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    options.algorithm = "chain";
    uint64_t hash = 0;
    int fused = 0;
    for (int i = 0; i < count && !test_failed(); i++) {
        generator m = {net_builder_create(ctx, &options, test_seed() + i),
                       .random = {test_seed() * 3 + i}};
        const value *x = m.images[m.count++] = draw_input(&m);
        for (int layers = draw(&m, 2, 6); layers > 0; layers--) {
            x = ONE_OF(&m, LAYERS)(&m, x);
            x = draw(&m, 0, 7) ? x : build_binary(m.s, "Add", x, partner_of(&m, x, -1));
            x = m.images[m.count++] = draw(&m, 0, 2) ? x : build_unary(m.s, "Relu", x);
        }
        build_output(m.s, x);
        REQUIRE_OK(conv_net_finish(m.s->net));
        hash = hash * 31 + check_net(m.s, m.s->net, i % 2 ? OWN_WORKSPACE : 0);
        fused += count_nodes(m.s->net, "chain");
        net_builder_destroy(m.s);
    }
    CHECK_THAT(fused, >=, floor(0.5 * count));
    return hash;
}

static const value *separable(net_builder *s, const value *x, int64_t filters)
{
    return build_conv(s, build_conv(s, x, filters, 1, POINT), filters, filters, SAME);
}

static const value *table_of(net_builder *s, const value *x)
{
    const value *parts[2];
    for (int i = 0; i < 2; i++) {
        const value *head = build_transpose(s, separable(s, x, i ? 4 : 1), (int[]){0, 2, 3, 1});
        array rows = {2, .size = {size_of(x, 2) * size_of(x, 3), i ? 4 : 1}};
        rows = array_like(rows);
        memcpy(rows.at, head->expected.at, (size_t)array_count(&rows) * sizeof *rows.at);
        parts[i] = build_node(s, rows, "Flatten %s axis=3", head->name);
    }
    return build_concat(s, build_unary(s, "Sigmoid", parts[0]), parts[1], 1);
}

net_builder *detector_net(conv_context *ctx, const conv_net_options *options, int64_t height,
                          int64_t width)
{
    const square_window halving = {2, 2, 0, 0};
    net_builder *s = net_builder_create(ctx, options, test_seed());
    const value *x = build_input(s, CONV_U8, (int64_t[]){1, 3, height, width}, LAYOUT_INTERLEAVED);
    x = build_unary(s, "Relu", build_conv(s, x, 16, 1, (square_window){3, 2, 1, 1}));
    x = build_pool(s, build_unary(s, "Relu", separable(s, x, 16)), true, halving);
    const value *fine = build_unary(s, "Relu", build_batch_norm(s, separable(s, x, 32)));
    const value *coarse = separable(s, build_pool(s, fine, true, halving), 32);
    fine = build_binary(s, "Add", fine, build_resize(s, coarse, false, 2));
    const value *first = table_of(s, fine);
    build_output(s, build_concat(s, first, table_of(s, coarse), 0));
    REQUIRE_OK(conv_net_finish(s->net));
    return s;
}
