/* The passes that compile a graph, which conv_net_finish() has validated, into a program. */
#ifndef CONVI_NET_PASSES_PASSES_H
#define CONVI_NET_PASSES_PASSES_H

#include "net/graph/program.h"

#define CONVI_DEPTH_FIRST_NAME "chain" /* The public name of depth-first fusion. */

/* Runs the passes below for one tensor per input. Destroy the program even after a failure. */
conv_status convi_compile(const convi_graph *graph, const conv_tensor *inputs,
                          const conv_net_options *options, convi_program **program);
void convi_program_destroy(convi_program *program);

/* Whether the program was compiled for inputs of these types, shapes, strides and static values. */
bool convi_program_matches(const convi_program *program, const conv_tensor *inputs);

/* The passes, in the order in which they run. */
conv_status convi_lower(convi_program *program, const conv_tensor *inputs);
conv_status convi_optimize(convi_program *program);
conv_status convi_prepare_steps(convi_program *program);
conv_status convi_plan_memory(convi_program *program);

/* A part of convi_optimize(). It needs liveness, and keeps that up to date. */
conv_status convi_fuse_horizontally(convi_program *program);

/*
 * Charges a scan of so many steps to a budget, and returns whether an optional optimisation may
 * make it. No ordinary net comes near the limit. Without it, a huge net would take quadratic time.
 */
static inline bool convi_may_scan(convi_program *program, ptrdiff_t steps)
{
    enum { MAX_SCANNED = 1 << 23 };
    const bool may = steps <= MAX_SCANNED - program->scanned;
    program->scanned += may ? steps : 0;
    return may;
}

#endif
