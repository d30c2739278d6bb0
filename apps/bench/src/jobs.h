/* Whole matching jobs, from a frame on the host to a list of hits there. */
#ifndef BENCH_JOBS_H
#define BENCH_JOBS_H

#include "settings.h"

void jobs_add(const settings *s);

/* Frees the jobs after the run, and fails if conv's hits were wrong in any. */
bool jobs_finish(void);

#endif
