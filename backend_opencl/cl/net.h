/* The jobs of a network's small operations, which backend/graph.h defines. */
#ifndef CONVI_CL_JOB_NET_H
#define CONVI_CL_JOB_NET_H

#include "loops.h"

typedef struct elementwise_job {
    loop_nest loops;
    wide a_stride, b_stride, out_stride; /* Within a work-item's run. */
    int run, function, type;
    float low, high;
} elementwise_job;

typedef struct reduce_job {
    loop_nest kept, reduced;
    int reduction;
    int team; /* The work-items of one output: a power of two. */
} reduce_job;

/* The weights are a convi_blend for each position. */
typedef struct resample_job {
    loop_nest loops;
    wide along_stride;
} resample_job;

typedef struct select_job {
    int rows, columns;
    float threshold;
} select_job;

#endif
