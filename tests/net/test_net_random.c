/* Seeded random graphs against the reference. */
#include "random_net.h"

TEST(net_random_graphs)
{
    conv_context *ctx = test_context(0);
    check_random_nets(ctx, test_scaled(400));
    conv_context_destroy(ctx);
}

TEST(net_random_chains_agree_on_any_threads)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU has chains");
        return;
    }
    const int count = test_scaled(100);
    conv_context *one = test_context(1), *five = test_context(5);
    CHECK(check_random_chains(one, count) == check_random_chains(five, count));
    conv_context_destroy(one);
    conv_context_destroy(five);
}

TEST(net_results_do_not_depend_on_threads)
{
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    for (int chains = 0; chains <= !test_backend_is_gpu(); chains++) {
        uint64_t hashes[2];
        options.algorithm = chains ? "chain" : NULL;
        for (int i = 0; i < COUNT_OF(hashes); i++) {
            conv_context *ctx = test_context(1 + 2 * i);
            sketch *s = detector_net(ctx, &options, 136, 200);
            hashes[i] = sketch_check(s, s->net, 0);
            CHECK(hashes[i] == hashes[0]);
            sketch_destroy(s);
            conv_context_destroy(ctx);
        }
    }
}
