/* Every kernel on a few tiles, few enough for a simulator that watches each access. */
#include "../match/way.h"
#include "../net/random_net.h"
#include "../pool/pooling.h"

/* Only in buffers that end where the views do. */
static void check_algorithms(conv_context *ctx, problem *p, const char *const *algorithms)
{
    expected e = expected_everywhere(p);
    route r = route_default(ctx);
    r.no_canaries = true;
    for (; (r.options.algorithm = *algorithms); algorithms++)
        CHECK(route_check(&r, p, &e));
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
                                               .height = 19,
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

TEST(opencl_sample_of_matching)
{
    conv_context *ctx = test_context(1);
    rng random = {test_seed()};
    scene s = scene_of(noise_image(&random, CONV_U8, 1, 14, 17, LAYOUT_PLANAR, 0, 255));
    scene_cut(&s, 1, 2, 9, 8);
    scene_mask(&s, scene_cut(&s, 3, 5, 10, 11), &random, 0);
    s.map.stretch = 1;
    check_maps(ctx, &s, &random);
    s.options.method = CONV_SSD;
    CHECK_THAT(check_hits(ctx, &s), >, 0);
    scene_destroy(&s);
    conv_context_destroy(ctx);
}

TEST(opencl_sample_of_networks)
{
    conv_context *ctx = test_context(1);
    check_random_nets(ctx, 3);
    conv_context_destroy(ctx);
}
