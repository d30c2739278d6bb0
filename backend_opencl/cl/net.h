/* The arguments of the kernels in net.cl. backend/graph.h defines the operations. */
#ifndef CONVI_CL_ARGS_NET_H
#define CONVI_CL_ARGS_NET_H

#include "backend/activation.h"
#include "loops.h"

typedef struct elementwise_args {
    loop_nest loops;
    loop per_item; /* The outputs that each work-item computes. */
    int function, arity, type;
    convi_activation activation;
} elementwise_args;

typedef struct reduce_args {
    loop_nest kept, reduced;
    int reduction;
    int items_per_output; /* A power of two. */
} reduce_args;

/* The kernel's `weights` are the table: an int for each index of the table's loop. */
typedef struct resample_args {
    loop_nest loops;
    wide index_stride;
} resample_args;

typedef struct select_args {
    int rows, columns;
    float threshold;
} select_args;

#endif
