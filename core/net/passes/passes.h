/* The passes, which validate a graph and compile it into a program. */
#ifndef CONVI_NET_PASSES_PASSES_H
#define CONVI_NET_PASSES_PASSES_H

#include "net/graph/program.h"

#define CONVI_DEPTH_FIRST_NAME "chain" /* The name of the algorithm of a chain of layers. */

conv_status convi_graph_declare_element(convi_graph *graph, const char *name, conv_element element);

/* Finds the operators, an order and the types, and marks what is needed. */
conv_status convi_graph_validate(convi_graph *graph);

/* Runs the passes below for one tensor per input. Destroy the program even after a failure. */
conv_status convi_compile(const convi_graph *graph, const conv_tensor *inputs,
                          const conv_net_options *options, convi_program **program);
void convi_program_destroy(convi_program *program);

/* Whether the program was made for inputs like these. */
bool convi_program_matches(const convi_program *program, const conv_tensor *inputs);

conv_status convi_lower(convi_program *program, const conv_tensor *inputs);
conv_status convi_optimize(convi_program *program);
conv_status convi_prepare_steps(convi_program *program);
conv_status convi_plan_memory(convi_program *program);

/* The part of rewriting that joins narrow layers on one input. Needs a survey, and spoils it. */
conv_status convi_fuse_horizontally(convi_program *program);

/*
 * Whether a rewrite that only saves time or memory may look at so many more steps. No usual net
 * comes near the limit; without it, a vast one would take time in the square of its size.
 */
static inline bool convi_may_scan(convi_program *program, ptrdiff_t steps)
{
    enum { MAX_SCANNED = 1 << 23 };
    const bool may = steps <= MAX_SCANNED - program->scanned;
    program->scanned += may ? steps : 0;
    return may;
}

#endif
