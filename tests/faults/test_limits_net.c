/* The documented limits of nets, and very large graphs within them. */
#include "../net/net_builder.h"
#include "counting_allocator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEGABYTE = 1000000, CHANNELS = 2, MAX_NODES = 100000 };

typedef struct fixture {
    counting_allocator counts;
    conv_context *ctx;
    conv_net *net;
} fixture;

/* The input x is one pixel of two channels, and the weights w exchange them. */
static void set_up(fixture *s)
{
    static const float exchange[] = {0, 1, 1, 0};
    const conv_tensor weights = conv_tensor_planar(exchange, CONV_F32, CHANNELS, CHANNELS, 1, 1);
    s->counts = (counting_allocator){0};
    REQUIRE_OK(create_counting_context(&s->counts, 1, &s->ctx));
    REQUIRE_OK(conv_net_create(s->ctx, NULL, &s->net));
    REQUIRE_OK(conv_net_add_input(s->net, "x", CONV_NET_ANY, NULL));
    REQUIRE_OK(conv_net_add_constant(s->net, "w", &weights));
}

static void tear_down(fixture *s)
{
    conv_net_destroy(s->net);
    conv_context_destroy(s->ctx);
    CHECK_EQUAL(s->counts.live, 0);
}

TEST_PRINTF(2) static conv_status add(const fixture *s, const char *format, ...)
{
    char text[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return add_node_from_text(s->net, text);
}

/* For an x of 1 and 2. */
static conv_status finish_and_run(const fixture *s, float y[CHANNELS])
{
    static const float x[] = {1, 2};
    const conv_tensor input = conv_tensor_planar(x, CONV_F32, 1, CHANNELS, 1, 1);
    const conv_tensor output = conv_tensor_planar(y, CONV_F32, 1, CHANNELS, 1, 1);
    REQUIRE_OK(conv_net_add_output(s->net, "y"));
    REQUIRE_OK(conv_net_finish(s->net));
    return conv_net_run(s->net, &input, 1, &output, 1, NULL);
}

TEST(limits_of_nodes_names_and_attributes)
{
    enum { MAX_NAMES = 500000, MAX_ATTRIBUTES = 256 };
    fixture s;
    set_up(&s);
    conv_node node = CONV_NODE_INIT;
    node.op = "Relu";
    node.attribute_count = MAX_ATTRIBUTES + 1;
    node.attributes = &(conv_attribute){0};
    CHECK_ERROR(conv_net_add_node(s.net, &node), CONV_ERR_ARGUMENT, "257 attributes 256");

    node.attribute_count = 0;
    conv_status status = CONV_OK;
    while (status == CONV_OK && conv_net_node_count(s.net) <= MAX_NODES)
        status = conv_net_add_node(s.net, &node);
    CHECK_ERROR(status, CONV_ERR_ARGUMENT, "nodes limit 100000");
    CHECK_EQUAL(conv_net_node_count(s.net), MAX_NODES);

    int names = 2;
    while (names <= MAX_NAMES && (status = conv_net_add_output(s.net, "x")) == CONV_OK)
        names++;
    CHECK_ERROR(status, CONV_ERR_ARGUMENT, "names limit 500000");
    CHECK_EQUAL(names, MAX_NAMES);
    tear_down(&s);
}

/* More values than the memory planner packs tightly. Every tenth stays live to the end. */
TEST(limits_allow_a_huge_net)
{
    const int blocks = 2500 + test_scaled(1000), kept = blocks / 10;
    fixture s;
    float y[CHANNELS] = {0};
    set_up(&s);
    REQUIRE_OK(add(&s, "Identity x > v0"));
    /* Each block swaps the channels, by two horizontally fused convolutions. */
    for (int i = 0; i < blocks; i++) {
        REQUIRE_OK(add(&s, "Conv v%d w > a%d", i, i));
        REQUIRE_OK(add(&s, "Conv v%d w > b%d", i, i));
        REQUIRE_OK(add(&s, "Add a%d b%d > c%d", i, i, i));
        REQUIRE_OK(add(&s, "Sub c%d a%d > v%d", i, i, i + 1));
    }
    REQUIRE_OK(add(&s, "Sub v%d v%d > s0", blocks, blocks));
    for (int i = 0; i < kept; i++)
        REQUIRE_OK(add(&s, "Add s%d v%d > s%d", i, 10 * i + 1, i + 1));
    REQUIRE_OK(add(&s, "Identity s%d > y", kept));
    if (CHECK_OK(finish_and_run(&s, y))) {
        CHECK_EQUAL(y[0], 2 * kept);
        CHECK_EQUAL(y[1], kept);
        CHECK_THAT(conv_net_arena_size(s.net), <, 256 * kept + 100000);
    }
    tear_down(&s);
}

static void check_exceeds_limit(const char *words, const char *const *nodes)
{
    fixture s;
    float y[CHANNELS];
    test_note("%s", words);
    set_up(&s);
    for (; *nodes; nodes++)
        REQUIRE_OK(add_node_from_text(s.net, *nodes));
    CHECK_ERROR(finish_and_run(&s, y), CONV_ERR_ARGUMENT, words);
    CHECK_THAT(s.counts.total_bytes, <, MEGABYTE);
    tear_down(&s);
}

#define CHECK_EXCEEDS_LIMIT(op, ...)                                                               \
    check_exceeds_limit(op " planning limit", (const char *const[]){__VA_ARGS__, NULL})

TEST(limits_of_planning)
{
    const char *const square = "Constant > sizes value_ints=5000,5000";
    const char *const zeros = "ConstantOfShape sizes > zeros";
    if (sizeof(size_t) < 8) {
        test_skip("on 32 bits, such sizes overflow first");
        return;
    }
    CHECK_EXCEEDS_LIMIT("Exp", "Constant > sizes value_ints=30000,30000", zeros, "Exp zeros > y");
    CHECK_EXCEEDS_LIMIT("MatMul", square, zeros, "MatMul zeros zeros > y");
    CHECK_EXCEEDS_LIMIT("ReduceMean", "Constant > sizes value_ints=1000000,1000000,1000", zeros,
                        "ReduceMean zeros > y");
    CHECK_EXCEEDS_LIMIT("Range", "Constant > one value_int=1", "Constant > far value_int=100000000",
                        "Range one far one > y");
    CHECK_EXCEEDS_LIMIT("Conv", "Constant > sizes value_ints=100000000,2,1,1", zeros,
                        "Conv x zeros > y");
    CHECK_EXCEEDS_LIMIT("Add", "Constant > sizes value_ints=10,10,10,10,10,10,4",
                        "Constant > one value_int=1", "Expand one sizes > ones",
                        "Add ones ones > y");
    CHECK_EXCEEDS_LIMIT("Resize", "Constant > sizes value_ints=1,2,1,10000000",
                        "Resize x - - sizes > y");
}

TEST(limits_of_declared_types)
{
    static const int64_t whole[] = {7};
    static const uint8_t bytes[] = {7};
    const conv_tensor integers = conv_tensor_dense(whole, CONV_I64, 0, NULL);
    const conv_tensor pixels = conv_tensor_dense(bytes, CONV_U8, 0, NULL);
    for (int i = 0; i < 2; i++) {
        fixture s;
        conv_tensor shape;
        set_up(&s);
        CHECK_ERROR(conv_net_declare_type(s.net, "w", CONV_F32), CONV_ERR_ARGUMENT, "no input 'w'");
        CHECK_ERROR(conv_net_declare_type(s.net, "x", CONV_U8), CONV_ERR_ARGUMENT, "f32 i64");
        REQUIRE_OK(conv_net_declare_type(s.net, "x", i ? CONV_I64 : CONV_F32));
        REQUIRE_OK(add(&s, "Div x x > y"));
        REQUIRE_OK(conv_net_add_output(s.net, "y"));
        REQUIRE_OK(conv_net_finish(s.net));
        REQUIRE_OK(conv_net_input_shape(s.net, 0, &shape));
        CHECK_EQUAL(shape.type, i ? CONV_I64 : CONV_F32);
        CHECK_OK(conv_net_plan(s.net, i ? &integers : &pixels, 1));
        CHECK_ERROR(conv_net_plan(s.net, i ? &pixels : &integers, 1), CONV_ERR_ARGUMENT,
                    "'x' i64 takes");
        tear_down(&s);
    }
}
