/* Poolings as problems, which take the same run configurations as convolutions. */
#ifndef CONV_TESTS_POOLING_H
#define CONV_TESTS_POOLING_H

#include "harness.h"
#include "run_config.h"

/* A square window, with the same stride and padding all round. */
conv_pool_desc pooling_square(conv_pooling pooling, int64_t side, int64_t stride, int64_t pad);

/*
 * Makes a problem with random data. It uses only the image's sizes, types and layouts of `shape`.
 */
problem pooling_create(rng *random, problem_shape shape, const conv_pool_desc *desc);

/* Checks a problem on every run configuration, and destroys it. */
void pooling_check(conv_context *ctx, problem *p);

/* Checks a problem on a mock GPU that stages it in strips of random size. Returns their number. */
int check_in_strips(rng *random, const problem *p);

#endif
