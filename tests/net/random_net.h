/* Seeded random graphs, made of the patterns that the optimiser rewrites and of near misses. */
#ifndef CONV_TESTS_RANDOM_NET_H
#define CONV_TESTS_RANDOM_NET_H

#include "net_builder.h"

/* Runs each twice, with the tensors in random places. */
void check_random_nets(conv_context *ctx, int count);

/* Runs sequences of layers with depth-first fusion forced. Returns a hash of the outputs. */
uint64_t check_random_fused_layers(conv_context *ctx, int count);

/* A small detector on a u8 image: separable layers, a pyramid and heads, which end in one table. */
net_builder *detector_net(conv_context *ctx, const conv_net_options *options, int64_t height,
                          int64_t width);

#endif
