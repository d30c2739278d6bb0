/* Autotuning: finds a driver's fastest candidate among those that give the right answer. */
#ifndef BENCH_AUTOTUNE_H
#define BENCH_AUTOTUNE_H

#include "driver.h"

typedef enum trial_status { TRIAL_READY, TRIAL_FAILED, TRIAL_WRONG } trial_status;

/*
 * `best` comes with its problem, back end and threads. After TRIAL_READY the caller releases it
 * with trial_release(); otherwise failure_reason() says why the last candidate failed.
 */
trial_status autotune(const driver *d, trial *best);

/* Runs `count` times back to back, and waits once. */
bool trial_repeat(const driver *d, trial *a, int64_t count);

/* The minimum time of one run over a few short batches; infinite if a run fails. */
double trial_seconds(const driver *d, trial *a);

/* Also accepts a trial that holds nothing. */
void trial_release(const driver *d, trial *a);

#endif
