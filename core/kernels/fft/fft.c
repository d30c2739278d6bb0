/* Instantiates the FFT passes for f32. */
#include "kernels/fft/passes.h"

const convi_fft_kernels ISA_NAME(fft) = {LANES, sizeof(float), forward, inverse};
