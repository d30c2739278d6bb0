/* Filters as spectra, and the launches that correlate images with them. */
#ifndef CONVI_CL_FFT_CORRELATOR_H
#define CONVI_CL_FFT_CORRELATOR_H

#include "backend_opencl/cl/fft.h"
#include "backend_opencl/fft/layout.h"
#include "backend_opencl/runtime/runtime.h"

/* Starts as zeros, and may be released in any state. */
typedef struct convi_cl_correlator {
    const conv_context *ctx;
    convi_cl_tiling tiling;
    fft_job whole;
    convi_cl_kernel rows_forward, columns_forward, columns_back, rows_back;
    void *roots, *spectra;
} convi_cl_correlator;

/* See `has_peaks`, `has_near_zero` and `is_relative` in cl/fft.h. */
typedef enum convi_cl_peaks {
    CONVI_CL_NO_PEAKS,
    CONVI_CL_PEAKS,
    CONVI_CL_PEAKS_AND_NEAR_ZERO,
    CONVI_CL_RELATIVE_PEAKS
} convi_cl_peaks;

conv_status convi_cl_correlator_prepare(const conv_context *ctx, const convi_problem *problem,
                                        const convi_cl_tiling *tiling, convi_cl_peaks peaks,
                                        convi_cl_correlator *self);
void convi_cl_correlator_release(convi_cl_correlator *self);

/* A new buffer with a float for each filter: the most that it amplifies a wave. */
conv_status convi_cl_correlator_gains(const convi_cl_correlator *self, int filters, void **gains);

typedef struct convi_cl_correlation {
    fft_job job; /* The correlator's, or one for a part of its outputs and filters. */
    ptrdiff_t images, first_spectrum;
    convi_operands operands; /* The workspace is aligned. */
    convi_address filters;   /* A convi_output_terms for each, unless the tiles are relative. */
    convi_address peaks, near_zero; /* A zero for each pair. See gpu/fft/repair_job.h. */
} convi_cl_correlation;

conv_status convi_cl_correlate(const convi_cl_correlator *self, convi_cl_correlation work);

#endif
