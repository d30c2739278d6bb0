/* Seeded random graphs against the reference. */
#include "random_net.h"

TEST(net_random_graphs)
{
    conv_context *ctx = test_context(0);
    check_random_nets(ctx, test_scaled(400));
    conv_context_destroy(ctx);
}

TEST(net_results_do_not_depend_on_threads)
{
    uint64_t hashes[2];
    for (int i = 0; i < COUNT_OF(hashes); i++) {
        conv_context *ctx = test_context(1 + 2 * i);
        sketch *s = detector_net(ctx, NULL, 200, 264);
        hashes[i] = sketch_check(s, s->net, 0);
        CHECK(hashes[i] == hashes[0]);
        sketch_destroy(s);
        conv_context_destroy(ctx);
    }
}
