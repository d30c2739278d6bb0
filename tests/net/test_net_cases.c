/* What planning promises: fusion, folding, a small arena, new sizes, and no allocation in a run. */
#include "counting_allocator.h"
#include "random_net.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const square_window POINT = {1, 1, 0, 0}, SAME = {3, 1, 1, 1};

static const value *begin(net_builder **s, int64_t channels, int64_t height, int64_t width)
{
    *s = net_builder_create(test_context(0), NULL, test_seed());
    return build_input(*s, CONV_F32, (int64_t[]){1, channels, height, width}, LAYOUT_INTERLEAVED);
}

static void finish(net_builder *s, const value *output)
{
    build_output(s, output);
    REQUIRE_OK(conv_net_finish(s->net));
    check_net(s, s->net, 0);
}

static void end(net_builder *s)
{
    conv_context *ctx = s->ctx;
    net_builder_destroy(s);
    conv_context_destroy(ctx);
}

TEST(net_fuses_batch_norm_residual_and_relu)
{
    net_builder *s;
    const value *x = begin(&s, 32, 9, 11);
    const value *y = build_batch_norm(s, build_conv(s, x, 32, 1, SAME));
    finish(s, build_unary(s, "Relu", build_binary(s, "Add", x, y)));
    CHECK_EQUAL(count_nodes(s->net, "fused"), 3);
    end(s);
}

TEST(net_computes_constants_while_planning_and_nothing_unused)
{
    net_builder *s;
    const value *x = begin(&s, 4, 5, 6), *c = build_constant(s, (array){1, .size = {6}}, 0, 1);
    c = build_binary(s, "Div", build_unary(s, "Tanh", c), build_unary(s, "Exp", c));
    build_conv(s, x, 8, 1, SAME);
    finish(s, build_binary(s, "Sub", build_unary(s, "Identity", x), c));
    CHECK_EQUAL(count_nodes(s->net, "constant"), 3);
    CHECK_EQUAL(count_nodes(s->net, "unused"), 1);
    CHECK_EQUAL(count_nodes(s->net, "view"), 1);
    end(s);
}

TEST(net_layers_write_straight_into_a_concatenation)
{
    net_builder *s;
    const value *x = begin(&s, 8, 7, 9), *left = build_conv(s, x, 16, 1, POINT);
    const value *both = build_concat(s, left, build_conv(s, x, 32, 1, SAME), 1);
    finish(s, build_conv(s, both, 16, 1, POINT));
    conv_node_info info = CONV_NODE_INFO_INIT;
    CHECK_OK(conv_net_node_info(s->net, 2, &info));
    CHECK_TEXT(info.op, "Concat");
    CHECK_TEXT(info.algorithm, "fused");
    end(s);
}

TEST(net_arena_does_not_grow_with_depth)
{
    enum { VALUE_BYTES = 8 * 32 * 32 * 4 };
    net_builder *s;
    const value *x = begin(&s, 8, 32, 32);
    for (int i = 0; i < 30; i++)
        x = build_unary(s, i % 2 ? "Tanh" : "HardSwish", x);
    finish(s, x);
    CHECK_THAT(conv_net_arena_size(s->net), <, 3 * VALUE_BYTES);
    end(s);
}

TEST(net_depth_first_fusion_keeps_large_values_out_of_the_arena)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU fuses layers depth-first");
        return;
    }
    net_builder *s;
    const value *x = begin(&s, 1, 128, 128);
    tensor_store(s->input_views, 0, 0, 71, 9, NAN);
    x->expected.at[71 * 128 + 9] = NAN;
    x = build_unary(s, "Relu", build_conv(s, x, 32, 1, POINT));
    finish(s, build_pool(s, x, true, (square_window){3, 4, 1, 1}));
    CHECK_THAT(conv_net_arena_size(s->net), <, 0.25 * 32 * 128 * 128 * sizeof(float));
    end(s);
}

TEST(net_plans_again_for_each_size)
{
    static const int64_t sizes[][2] = {{24, 40}, {63, 16}, {8, 8}, {24, 40}};
    conv_context *ctx = test_context(0);
    net_builder *first = detector_net(ctx, NULL, 16, 16);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        net_builder *s = detector_net(ctx, NULL, sizes[i][0], sizes[i][1]);
        check_net(s, first->net, i % 2 ? INPUTS_IN_BUFFERS | OUTPUTS_IN_BUFFERS : 0);
        net_builder_destroy(s);
    }
    end(first);
}

TEST(net_takes_a_forced_algorithm_where_it_applies)
{
    conv_context *ctx = test_context(0);
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    for (int i = 0; (options.algorithm = conv_context_algorithm(ctx, i)); i++) {
        net_builder *s = detector_net(ctx, &options, 24, 32);
        check_net(s, s->net, 0);
        CHECK_EQUAL(count_nodes(s->net, "chain"), 0);
        if (strcmp(options.algorithm, "pool-general") == 0)
            CHECK_EQUAL(count_nodes(s->net, options.algorithm), 2);
        net_builder_destroy(s);
    }
    conv_context_destroy(ctx);
}

TEST(net_selects_the_rows_that_reach_a_threshold)
{
    net_builder *s = detector_net(test_context(0), NULL, 40, 56);
    const array *table = &s->outputs[0]->expected;
    const int64_t rows = table->size[0], columns = table->size[1];
    conv_selection kept = CONV_SELECTION_INIT;
    REQUIRE_OK(conv_net_select(s->net, s->input_views, 1, 0, NULL, &kept));
    REQUIRE(kept.count == (size_t)rows && kept.columns == (size_t)columns);
    check_near(kept.values, table);

    const float threshold = kept.values[rows / 3 * columns];
    float *all = malloc((size_t)(rows * columns) * sizeof *all);
    REQUIRE(all);
    memcpy(all, kept.values, (size_t)(rows * columns) * sizeof *all);
    REQUIRE_OK(conv_net_select(s->net, s->input_views, 1, threshold, NULL, &kept));
    size_t count = 0;
    for (int64_t row = 0; row < rows; row++)
        if (all[row * columns] >= threshold && CHECK_THAT(count, <, kept.count)) {
            CHECK_EQUAL(kept.rows[count], row);
            CHECK_EQUAL(kept.values[++count * columns - 1], all[(row + 1) * columns - 1]);
        }
    CHECK_EQUAL(kept.count, count);
    free(all);
    end(s);
}

TEST(net_profile_times_the_nodes_that_run)
{
    net_builder *s = detector_net(test_context(0), NULL, 64, 64);
    REQUIRE_OK(conv_net_profile(s->net, s->input_views, 1));
    conv_node_info first = CONV_NODE_INFO_INIT, relu = CONV_NODE_INFO_INIT;
    CHECK_OK(conv_net_node_info(s->net, 0, &first));
    CHECK_OK(conv_net_node_info(s->net, 1, &relu));
    CHECK(first.seconds > 0 && isfinite(first.seconds));
    CHECK_EQUAL(relu.seconds, 0);
    check_net(s, s->net, 0);
    end(s);
}

/* Each within a few units in the last place, and exact where the answer is not finite. */
TEST(net_functions_hold_over_the_whole_range)
{
    static const char *const OPS[] = {"Sigmoid", "Tanh", "Exp", "Relu", "Clip", "LeakyRelu"};
    static const float VALUES[] = {0,     1e-20f, 1e-4f, 0.2f,  0.26f,    1,  9.5f,
                                   30.3f, 80,     200,   3e38f, INFINITY, NAN};
    enum { COUNT = 2 * COUNT_OF(VALUES) };
    for (int op = 0; op < COUNT_OF(OPS); op++) {
        net_builder *s;
        const value *x = begin(&s, 1, 1, COUNT);
        for (int i = 0; i < COUNT; i++) {
            x->expected.at[i] = i % 2 ? -VALUES[i / 2] : VALUES[i / 2];
            tensor_store(s->input_views, 0, 0, 0, i, x->expected.at[i]);
        }
        const value *y = build_unary(s, OPS[op], x);
        build_output(s, y);
        float actual[COUNT];
        const conv_tensor out = conv_tensor_planar(actual, CONV_F32, 1, 1, 1, COUNT);
        REQUIRE_OK(conv_net_finish(s->net));
        REQUIRE_OK(conv_net_run(s->net, s->input_views, 1, &out, 1, NULL));
        for (int i = 0; i < COUNT; i++) {
            const float expected = (float)y->expected.at[i];
            test_note("%s of %g", OPS[op], x->expected.at[i]);
            if (isfinite(expected))
                CHECK_THAT(fabsf(actual[i] - expected), <=, 1e-6 * fabsf(expected));
            else
                CHECK(isnan(expected) ? isnan(actual[i]) : actual[i] == expected);
        }
        end(s);
    }
}

TEST(net_survives_each_failed_allocation_and_runs_without_any)
{
    counting_allocator counts = {0};
    conv_context *ctx;
    REQUIRE_OK(create_counting_context(&counts, 1, &ctx));
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    options.algorithm = test_backend_is_gpu() ? NULL : "chain";
    net_builder *s = detector_net(ctx, &options, 16, 16);
    conv_status status = CONV_ERR_MEMORY;
    const int live = counts.live, step = test_backend_is_gpu() ? 7 : 1;
    int failures = 0;
    for (; status != CONV_OK && !test_failed(); failures += step) {
        counts.fail_at = counts.calls + failures + 1;
        status = conv_net_plan(s->net, s->input_views, 1);
        CHECK(status == CONV_OK || (status == CONV_ERR_MEMORY && counts.live == live));
    }
    CHECK_THAT(failures, >, 50);
    counts.fail_at = 0;
    check_net(s, s->net, 0);
    const int calls = counts.calls;
    check_net(s, s->net, 0);
    CHECK_EQUAL(counts.calls, calls);
    end(s);
    CHECK_EQUAL(counts.live, 0);
}
