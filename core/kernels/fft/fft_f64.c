/* Instantiates the FFT passes for f64. */
#define REAL_IS_DOUBLE
#include "kernels/fft/passes.h"

const convi_fft_kernels ISA_NAME(fft_f64) = {DOUBLE_LANES, sizeof(double), forward, inverse};
