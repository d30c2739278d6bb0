/* Google Benchmark, for C. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct harness_report {
    const char *label;
    double flops, bytes; /* Of one run. */
} harness_report;

/* Not timed, and called again before every repetition. A failure skips the case. */
typedef bool harness_prepare(void *argument, harness_report *report);

/* Timed: returns when `count` runs are complete. */
typedef bool harness_run(void *argument, int64_t count);

/* Takes Google Benchmark's flags out of the arguments. --help calls `usage` and exits. */
void harness_start(int *argc, char **argv, void (*usage)(void));

void harness_add(const char *name, harness_prepare *prepare, harness_run *run, void *argument);

/* Runs the selected cases, and says whether there were any. */
bool harness_finish(void);

/* A steady clock. */
double harness_seconds(void);

#endif
