/* A quick look at many rows: conv beside its best peer, and beside its own other algorithms. */
#ifndef BENCH_SURVEY_H
#define BENCH_SURVEY_H

#include "settings.h"
#include "workload.h"

/* Prints a line for each row. Fails if conv's result was missing or wrong in any. */
bool survey_run(const workload_list *list, const settings *s);

#endif
