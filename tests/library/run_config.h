/*
 * A run configuration is one way to run a problem on a context: an algorithm, the memory that each
 * tensor lies in, a workspace and a stream.
 */
#ifndef CONV_TESTS_RUN_CONFIG_H
#define CONV_TESTS_RUN_CONFIG_H

#include "expected.h"

enum { INPUT_IN_BUFFER = 1, OUTPUT_IN_BUFFER = 2, RESIDUAL_IN_BUFFER = 4, ALL_IN_BUFFERS = 7 };

typedef struct run_config {
    conv_context *ctx;
    conv_plan_options options;
    unsigned buffers;   /* Which tensors go through device buffers; the rest stay on the host. */
    bool no_canaries;   /* Buffers end where the view does, for a memory checker to watch. */
    bool own_workspace; /* The run is given a workspace, at an odd address. */
    conv_stream *stream;
    int index;
} run_config;

/* The default algorithm, on device buffers on a GPU and on the host tensors on a CPU. */
run_config run_config_default(conv_context *ctx);

/*
 * Advances to the next forced algorithm, and sets `ctx` to NULL after the last. On a GPU, each
 * algorithm comes twice: on device buffers and on host tensors.
 */
void run_config_next(run_config *r);

/* Randomises the settings that must not change a result. */
run_config run_config_vary(run_config r, rng *random, conv_stream *stream);

#define FOR_EACH_RUN_CONFIG(r, context)                                                            \
    for (run_config r = run_config_default(context); (r).ctx; run_config_next(&(r)))

/*
 * Plans and runs a problem into its poisoned output. Returns the name of the algorithm that ran, or
 * NULL after a failure or if a forced algorithm declined.
 */
const char *run_config_run(const run_config *r, const problem *p);

/* As run_config_run(), and checks the output and the bytes around it. */
const char *run_config_check(const run_config *r, const problem *p, const expected *e);

/* As run_config_run(), and checks that the context `other` gives the same bits. */
const char *run_config_compare(const run_config *r, conv_context *other, const problem *p);

/* Checks a problem in every configuration against `e`, or for NULL against the whole reference. */
void check_every_config(conv_context *ctx, const problem *p, const expected *e);

/* Checks that the output is exactly the reference, rounded, for all but forced transforms. */
void check_exactly(conv_context *ctx, const problem *p);

/* Checks that every output of the last run lies within `tolerance` of one value. */
void check_all_outputs(const problem *p, double value, double tolerance);

/* Plan and run on the problem's own host tensors. */
conv_status plan_problem(conv_context *ctx, const problem *p, const conv_plan_options *options,
                         conv_plan **plan);
conv_status run_problem(conv_plan *plan, const problem *p, const conv_run_options *options);

#endif
