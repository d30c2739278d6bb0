/* The check and the repair that follow an FFT. See gpu/fft/repair_job.h. */
#ifndef CONVI_CL_FFT_REPAIR_H
#define CONVI_CL_FFT_REPAIR_H

#include "backend_opencl/cl/repair.h"
#include "backend_opencl/fft/layout.h"
#include "backend_opencl/runtime/runtime.h"
#include "gpu/fft/repair.h"

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_repair {
    const conv_context *ctx;
    convi_repair_plan plan;
    repair_arguments arguments;
    int work_groups, team_launches;
    convi_cl_kernel check, repair;
    void *constants, *spectra;
} convi_cl_repair;

conv_status convi_cl_repair_prepare(const conv_context *ctx, const convi_problem *problem,
                                    const convi_cl_tiling *main_tiling, convi_cl_repair *self);
void convi_cl_repair_release(convi_cl_repair *self);

/* Follows the main pass. The workspace is aligned. */
conv_status convi_cl_repair_run(const convi_cl_repair *self, const convi_repair_job *job,
                                const convi_operands *operands);

#endif
