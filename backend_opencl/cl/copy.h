/* The arguments of copy.cl. */
#ifndef CONVI_CL_ARGS_COPY_H
#define CONVI_CL_ARGS_COPY_H

#include "loops.h"

/* Strides are in bytes. */
typedef struct copy_args {
    loop_nest loops;
    int unit; /* 1, 2 or 4 bytes. */
} copy_args;

typedef struct stretch_args {
    wide row_stride;
    int h, w;
} stretch_args;

#endif
