/* The argument of the kernels that check and repair an FFT. See gpu/fft/repair_args.h. */
#ifndef CONVI_CL_JOB_REPAIR_H
#define CONVI_CL_JOB_REPAIR_H

#include "common.h"
#include "gpu/fft/repair_args.h"

typedef struct repair_arguments {
    traits traits;
    views views;
    convi_repair_args repair;
    int launch;  /* Counts those of repair(), from 0. */
    int is_last; /* Then a work-group takes a slot to its end. Before, teams take one step. */
} repair_arguments;

#endif
