/* The survey times each row briefly: conv's choice beside its other algorithms and the peers. */
#ifndef BENCH_SURVEY_H
#define BENCH_SURVEY_H

#include "settings.h"
#include "workload.h"

/* Prints a line for each row. Fails if conv's result was missing or wrong in any. */
bool survey_run(const workload_list *list, const settings *s);

#endif
