/* Every kernel on a few tiles, few enough for a simulator that watches each access. */
#include "../match/match_config.h"
#include "../net/net_builder.h"
#include "../pool/pooling.h"

#include <stdlib.h>

/* Only in buffers that end where the views do. */
static void check_algorithms(conv_context *ctx, problem *p, const char *const *algorithms)
{
    expected e = expected_everywhere(p);
    run_config r = run_config_default(ctx);
    r.no_canaries = true;
    for (; (r.options.algorithm = *algorithms); algorithms++)
        CHECK(run_config_check(&r, p, &e));
    expected_destroy(&e);
    problem_destroy(p);
}

#define CHECK_ALGORITHMS(ctx, p, ...) check_algorithms(ctx, p, (const char *[]){__VA_ARGS__, NULL})

TEST(opencl_sample_of_filters)
{
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    problem p = problem_create(&random,
                               (problem_shape){.channels = 3,
                                               .height = 10,
                                               .width = 47,
                                               .kernel_height = 3,
                                               .kernel_width = 5,
                                               .form = WEIGHTS_SEPARABLE,
                                               .border = CONV_BORDER_REFLECT101,
                                               .in_type = CONV_U8,
                                               .out_type = CONV_U8,
                                               .in_layout = LAYOUT_INTERLEAVED,
                                               .out_layout = LAYOUT_INTERLEAVED},
                               NULL);
    CHECK_ALGORITHMS(ctx, &p, "direct", "separable");
    p = problem_create(&random,
                       (problem_shape){.channels = 2,
                                       .filters = 2,
                                       .height = 5,
                                       .width = 70,
                                       .kernel_height = 2,
                                       .kernel_width = 3,
                                       .form = WEIGHTS_FULL},
                       NULL);
    problem_add_residual_in_place(&p, &random);
    CHECK_ALGORITHMS(ctx, &p, "direct", "fft", "strips", "general");
    p = problem_create(
        &random, (problem_shape){.height = 9, .width = 40, .kernel_height = 3, .kernel_width = 4},
        NULL);
    tensor_store(&p.input.view, 0, 0, 2, 3, 1e20);
    tensor_store(&p.input.view, 0, 0, 5, 20, INFINITY);
    tensor_store(&p.input.view, 0, 0, 7, 33, NAN);
    CHECK_ALGORITHMS(ctx, &p, "fft");
    conv_context_destroy(ctx);
}

TEST(opencl_sample_of_layers_and_pooling)
{
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    problem_shape shape = {.channels = 16,
                           .filters = 20,
                           .height = 4,
                           .width = 5,
                           .kernel_height = 3,
                           .kernel_width = 3,
                           .form = WEIGHTS_FULL,
                           .in_layout = LAYOUT_INTERLEAVED,
                           .out_layout = LAYOUT_INTERLEAVED};
    problem p = problem_create(&random, shape, NULL);
    CHECK_ALGORITHMS(ctx, &p, "gemm");
    shape.filters = shape.groups = shape.channels;
    p = problem_create(&random, shape, NULL);
    CHECK_ALGORITHMS(ctx, &p, "strips");
    shape.channels = 4;
    const conv_pool_desc pool = pooling_square(CONV_POOL_AVERAGE, 3, 2, 1);
    p = pooling_create(&random, shape, &pool);
    CHECK_ALGORITHMS(ctx, &p, "pool-tiles", "pool-strips", "pool-general");
    conv_context_destroy(ctx);
}

static void check_search(const match_config *w, const scene *s)
{
    hit_list expected_hits = scene_hits(s), hits;
    if (CHECK(search_with(w, s, conv_matcher_find, &hits)) && CHECK_THAT(hits.count, >, 0))
        check_same_hits(&hits, &expected_hits);
    free(hits.at);
    free(expected_hits.at);
}

TEST(opencl_sample_of_matching)
{
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 12, 13, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 1, 2, 9, 8);
    scene_mask(&s, scene_cut(&s, 1, 1, 10, 11), &random, 0);
    check_search(&(match_config){ctx, "fft", ON_DEVICE, 0}, &s);

    hit_list read;
    if (CHECK(search_with(&(match_config){ctx, "direct", ON_DEVICE, 0}, &s, conv_matcher_read,
                          &read)))
        CHECK_THAT(read.count, >, 0);
    free(read.at);
    s.options.method = CONV_SSD;
    check_search(&(match_config){ctx, "direct", ON_DEVICE, 0}, &s);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

/* A map of two scores, which stretching makes 1 and 0. */
TEST(opencl_sample_of_a_map)
{
    const float samples[] = {1, 2, 4, 3}, part[] = {1, 2, 4};
    float scores[2] = {NAN, NAN};
    const conv_tensor frame = conv_tensor_matrix(samples, 1, 4),
                      map = conv_tensor_matrix(scores, 1, 2);
    conv_template rising = CONV_TEMPLATE_INIT;
    conv_map_options options = CONV_MAP_OPTIONS_INIT;
    conv_context *ctx = test_context(1);
    conv_matcher *matcher;
    rising.image = conv_tensor_matrix(part, 1, 3);
    options.stretch = 1;
    REQUIRE_OK(conv_matcher_create(ctx, &rising, 1, NULL, &matcher));
    CHECK_OK(conv_matcher_maps(matcher, &frame, &map, &options));
    CHECK(scores[0] == 1 && scores[1] == 0);
    conv_matcher_destroy(matcher);
    conv_context_destroy(ctx);
}

TEST(opencl_sample_of_networks)
{
    static const int order[] = {0, 2, 3, 1};
    conv_context *ctx = test_context(1);
    net_builder *s = net_builder_create(ctx, NULL, test_seed());
    const value *x = build_input(s, CONV_U8, (int64_t[]){1, 2, 3, 4}, LAYOUT_PLANAR);
    x = build_resize(s, build_unary(s, "Sigmoid", x), true, 2);
    x = build_node(s, reference_softmax(&x->expected, 1), "Softmax %s axis=1", x->name);
    build_output(s, build_transpose(s, build_binary(s, "Mul", x, x), order));
    REQUIRE_OK(conv_net_finish(s->net));
    check_net(s, s->net, INPUTS_IN_BUFFERS | OUTPUTS_IN_BUFFERS);
    conv_selection kept = CONV_SELECTION_INIT;
    if (CHECK_OK(conv_net_select(s->net, s->input_views, 1, 0, NULL, &kept)) &&
        CHECK_EQUAL(kept.count, 6 * 8))
        check_near(kept.values, &s->outputs[0]->expected);
    net_builder_destroy(s);
    conv_context_destroy(ctx);
}
