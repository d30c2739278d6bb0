/* The jobs of the grid of everyday filters, and conv's calls for them. */
#ifndef BENCH_EVERYDAY_JOBS_H
#define BENCH_EVERYDAY_JOBS_H

#include "everyday_case.h"

/* Ends with a NULL name. Those whose names begin with "more/" lie outside the main grid. */
extern const everyday_job everyday_jobs[];

/* For a case that has its job and its input's layout, fills all but the images' data. */
void everyday_describe(everyday_case *c, uint64_t *seed);

/* The case as one call, and as a plan. */
conv_status everyday_call(const everyday_case *c);
conv_status everyday_plan(conv_context *ctx, const everyday_case *c, const char *algorithm,
                          conv_plan **plan);

#endif
