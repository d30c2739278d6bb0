/* Test problems on volumes, and their check against the float64 reference. */
#ifndef CONV_TESTS_VOLUME_H
#define CONV_TESTS_VOLUME_H

#include "../library/layouts.h"

#include <conv/conv.h>

/* A view of rank 5, and the same memory as images, which the harness can fill and guard. */
typedef struct volume {
    conv_tensor view;
    guarded slices;
} volume;

/* `layout` has the flags of layouts.h. */
volume volume_create(rng *random, conv_type type, const int64_t size[5], unsigned layout);

enum { VOLUME_CONSTANTS = 4 };

/* It uses `pool` if `pools`, and else `desc`. */
typedef struct volume_problem {
    bool pools;
    conv_desc desc;
    conv_pool_desc pool;
    volume input, output, residual;
    volume constants[VOLUME_CONSTANTS]; /* The memory of the weights or factors, and the bias. */
} volume_problem;

volume_problem volume_problem_init(bool pools);
void volume_problem_destroy(volume_problem *p);

/* Adds a constant of uniform values, with the last `rank` of five sizes. Returns its view. */
conv_tensor volume_add_constant(volume_problem *p, rng *random, int rank, const int64_t size[5],
                                double low, double high);

/* Creates the output. Returns false if the reference finds that the windows do not fit. */
bool volume_add_output(volume_problem *p, rng *random, conv_type type, unsigned layout);

/* Plans and runs into the poisoned output, through device buffers if `uses_buffers`. */
conv_status volume_run(conv_context *ctx, const volume_problem *p, size_t workspace_limit,
                       bool uses_buffers);

/* Checks about `count` outputs of the last run, or all if there are fewer, and the bytes around. */
void volume_check(const volume_problem *p, rng *random, int64_t count);

#endif
