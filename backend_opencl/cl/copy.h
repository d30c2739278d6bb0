#ifndef CONVI_CL_JOB_COPY_H
#define CONVI_CL_JOB_COPY_H

#include "loops.h"

/* Steps are in bytes. */
typedef struct copy_job {
    loop_nest loops;
    int unit; /* 1, 2 or 4 bytes. */
} copy_job;

typedef struct stretch_job {
    wide pitch;
    int h, w;
} stretch_job;

#endif
