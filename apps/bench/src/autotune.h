/* Finds a driver's fastest candidate among those that give the right answer. */
#ifndef BENCH_AUTOTUNE_H
#define BENCH_AUTOTUNE_H

#include "driver.h"

typedef enum verdict { VERDICT_READY, VERDICT_FAILED, VERDICT_WRONG } verdict;

/*
 * `best` comes with its problem, back end and threads. If it is ready on return, the caller ends
 * it with attempt_release(); if not, failure_reason() tells of the last candidate.
 */
verdict contest_hold(const driver *d, attempt *best);

/* Runs back to back, and waits once. */
bool attempt_repeat(const driver *d, attempt *a, int64_t count);

/* The least time of a run in a few short trials; infinite if one fails. */
double attempt_seconds(const driver *d, attempt *a);

/* Accepts an attempt that holds nothing. */
void attempt_release(const driver *d, attempt *a);

#endif
