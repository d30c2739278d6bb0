/* The float64 reference's outputs for a problem, and the check of an output against them. */
#ifndef CONV_TESTS_EXPECTED_H
#define CONV_TESTS_EXPECTED_H

#include "problem.h"

typedef struct expected {
    int64_t segments, width; /* The number of row segments, and the outputs in each. */
    struct segment *segment;
    double *value, *magnitude;
    struct reference_window *window; /* For a convolution. */
    double largest_magnitude;
    bool is_sample; /* Only some outputs are listed; the others must be finite. */
} expected;

expected expected_everywhere(const problem *p);

/*
 * A sample of `segments` row segments of at most `width` outputs: the first, the last and random
 * ones.
 */
expected expected_sample(const problem *p, rng *random, int64_t segments, int64_t width);

void expected_destroy(expected *e);

/* Checks each output, and the L2 error of them all. `algorithm` is the one that ran. */
bool expected_check(const expected *e, const problem *p, const char *algorithm);

/* Whether an algorithm is FFT or Winograd, whose results are inexact even on small integers. */
bool is_transform(const char *algorithm);

/* Whether an algorithm is for pooling, and so declines every convolution. */
bool is_pooling(const char *algorithm);
bool is_rank_filter(const char *algorithm);
bool is_resize(const char *algorithm);

/* Whether an algorithm has microkernels only for AVX2 and AVX-512. */
bool needs_x86(const char *algorithm);

#endif
