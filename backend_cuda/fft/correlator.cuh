/* A bank of filters with their spectra on the device, which convolution and matching both run. */
#ifndef CONVI_CUDA_FFT_CORRELATOR_CUH
#define CONVI_CUDA_FFT_CORRELATOR_CUH

#include "backend_cuda/fft/layout.cuh"

namespace convi::fft
{

/* Starts as zeros, and may be released in any state. */
struct correlator {
    const conv_context *ctx;
    layout plan;
    job whole;     /* The problem, but for its addresses and its weights. */
    float2 *roots; /* For y, then for x. */

    conv_status prepare(const conv_context *context, const convi_problem &problem,
                        const layout &chosen);
    void release();

    /* `task` is `whole`, or a part of its outputs and filters. */
    void run(launch_sequence &work, job task, int images, float2 *workspace) const;

    /* Stores for each filter the most that it amplifies any frequency, summed over its terms. */
    void measure_gains(launch_sequence &work, int filters, float *gains) const;
};

} // namespace convi::fft

#endif
