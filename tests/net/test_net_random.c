/* Seeded random graphs against the reference. */
#include "random_net.h"

TEST(net_random_graphs)
{
    conv_context *ctx = test_context(0);
    check_random_nets(ctx, test_scaled(400));
    conv_context_destroy(ctx);
}

TEST(net_depth_first_fusion_agrees_on_any_threads)
{
    if (test_backend_is_gpu()) {
        test_skip("only the CPU fuses layers depth-first");
        return;
    }
    const int count = test_scaled(100);
    conv_context *one = test_context(1), *five = test_context(5);
    CHECK(check_random_fused_layers(one, count) == check_random_fused_layers(five, count));
    conv_context_destroy(one);
    conv_context_destroy(five);
}

TEST(net_results_do_not_depend_on_threads)
{
    conv_context *contexts[] = {test_context(1), test_context(3)};
    net_builder *large = detector_net(contexts[0], NULL, 104, 152);
    conv_net_options options = CONV_NET_OPTIONS_INIT;
    for (int fused = 0; fused <= !test_backend_is_gpu(); fused++) {
        uint64_t hashes[2];
        options.algorithm = fused ? "chain" : NULL;
        for (int i = 0; i < 2; i++) {
            net_builder *s = detector_net(contexts[i], &options, 8, 8);
            hashes[i] = check_net(large, s->net, 0);
            net_builder_destroy(s);
        }
        CHECK(hashes[0] == hashes[1]);
    }
    net_builder_destroy(large);
    conv_context_destroy(contexts[0]);
    conv_context_destroy(contexts[1]);
}
