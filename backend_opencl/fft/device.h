/* What OpenCL's FFT and matching files share. */
#ifndef CONVI_CL_FFT_DEVICE_H
#define CONVI_CL_FFT_DEVICE_H

#include "backend_opencl/runtime/runtime.h"
#include "gpu/fft/repair.h"

/* A new kernel that the owner releases. NULL on failure. */
const convi_cl_kernel *convi_cl_own_kernel(convi_resources *owner, const convi_cl_build *build,
                                           const char *name);

/* Two functions of convi_cl_fft. */
convi_repair_plan *convi_cl_prepare_repair(convi_resources *owner, const convi_problem *problem,
                                           const convi_fft_tiling *tiling);
conv_status convi_cl_repair(const convi_repair_plan *plan, const convi_repair_args *args,
                            const convi_operands *operands);

#endif
