/* A case is one workload, one implementation and one thread count. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "settings.h"
#include "workload.h"

/* Runs the selected cases. Fails if there are none, or if conv's own result was wrong in any. */
bool cases_run(const workload_list *list, const settings *s);

#endif
