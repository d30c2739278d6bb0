/* The correctness check that every case passes before it is timed. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "problem.h"

/* Compares a seeded sample of `host_output`, edges and corners included, with the reference. */
bool check_output(const problem *p, conv_border border, bool is_peer);

#endif
