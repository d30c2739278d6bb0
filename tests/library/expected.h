/* The reference's answer to a problem, and how near an output has to be. */
#ifndef CONV_TESTS_EXPECTED_H
#define CONV_TESTS_EXPECTED_H

#include "problem.h"

typedef struct expected {
    int64_t pieces, width; /* So many pieces of rows, each of so many outputs. */
    struct piece *piece;
    double *value, *magnitude;
    struct reference_window *window; /* For a convolution. */
    double largest_magnitude;
    bool is_sample; /* Then all the other outputs have to be finite. */
} expected;

expected expected_everywhere(const problem *p);

/* The very first and the very last outputs, and random ones, in `pieces` of at most `width`. */
expected expected_sample(const problem *p, rng *random, int64_t pieces, int64_t width);

void expected_destroy(expected *e);

/* Checks each output, and the L2 error of them all. `algorithm` is the one that ran. */
bool expected_check(const expected *e, const problem *p, const char *algorithm);

/* Whether an algorithm works on transformed tiles, so that whole numbers are not exact. */
bool is_transform(const char *algorithm);

/* Whether an algorithm is for pooling, and so declines every convolution. */
bool is_pooling(const char *algorithm);

#endif
