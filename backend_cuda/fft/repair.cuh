/* The check and the repair that follow an FFT. See gpu/fft/repair_job.h. */
#ifndef CONVI_CUDA_FFT_REPAIR_CUH
#define CONVI_CUDA_FFT_REPAIR_CUH

#include "backend_cuda/fft/layout.cuh"
#include "gpu/fft/repair.h"

namespace convi::fft
{

/* Starts as zeros, and may be released after prepare() has failed. */
struct repairer {
    const conv_context *ctx;
    convi_repair_plan plan;
    int blocks; /* That the GPU runs at once. */
    unsigned char *constants, *spectra;

    conv_status prepare(const conv_context *context, const convi_problem &problem,
                        const layout &main_layout);
    void release();

    /* Follows the main pass, whose job gives the images. The workspace is aligned. */
    void run(launch_sequence &work, const convi_repair_job &repair, const job &task,
             unsigned char *workspace) const;
};

} // namespace convi::fft

#endif
