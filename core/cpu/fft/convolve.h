/* Convolution by overlap-save: each tile of the input is transformed once for all its filters. */
#ifndef CONVI_FFT_CONVOLVE_H
#define CONVI_FFT_CONVOLVE_H

#include "cpu/fft/transform.h"
#include "cpu/rows.h"

/* With samples and summed weights below these, no transform overflows. */
#define CONVI_FFT_SAMPLE_LIMIT 1e15f
#define CONVI_FFT_WEIGHT_LIMIT 1e12

typedef struct convi_fft_op {
    convi_op op;
    const conv_context *ctx;
    convi_problem problem;
    convi_tiling tiling;
    convi_fft fft;
    ptrdiff_t channels, filters; /* Of a group. */
    /* Output channels written together, to make whole pixels; then a task has all groups. */
    ptrdiff_t bundle;
    bool checks_samples, stores_directly, streams;
    int workers;
    ptrdiff_t worker_floats; /* `bundle` planes, `channels` spectra and a line. */
    float *weights, *tables;
    float *spectra; /* [out.c, or 1 if the filters are the same][channels] */
} convi_fft_op;

ptrdiff_t convi_fft_task_count(const convi_fft_op *op);
conv_status convi_fft_run(const convi_op *base, const convi_operands *operands);

#endif
