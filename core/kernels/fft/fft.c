/* Instantiates the FFT passes. */
#include "kernels/fft/passes.h"

const convi_fft_kernels ISA_NAME(fft) = {LANES, sizeof(real), forward, inverse};
