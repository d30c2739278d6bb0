/* The argument of the kernels that check and repair an FFT. See gpu/fft/repair_args.h. */
#ifndef CONVI_CL_ARGS_REPAIR_H
#define CONVI_CL_ARGS_REPAIR_H

#include "common.h"
#include "gpu/fft/repair_args.h"

typedef struct repair_kernel_args {
    traits traits;
    views views;
    convi_repair_args repair;
    int launch;  /* Counts those of repair(), from 0. */
    int is_last; /* The last runs a slot to its end in one work-group. */
} repair_kernel_args;

#endif
