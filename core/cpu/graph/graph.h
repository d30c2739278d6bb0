/* The CPU's implementation of backend/graph.h. Constant folding uses it with any context. */
#ifndef CONVI_CPU_GRAPH_GRAPH_H
#define CONVI_CPU_GRAPH_GRAPH_H

#include "backend/graph.h"

extern const convi_net_device convi_cpu_net;

int convi_cpu_fusable_layers(const convi_problem *const *layers, int count, bool is_forced);
conv_status convi_cpu_depth_first(const conv_context *ctx, const convi_problem *const *layers,
                                  int count, convi_op **op);

#endif
