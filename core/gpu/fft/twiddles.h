/* The twiddle factors of gpu/fft/stockham.h. */
#ifndef CONVI_GPU_FFT_TWIDDLES_H
#define CONVI_GPU_FFT_TWIDDLES_H

#include <stddef.h>

/* Writes fewer than `size` complex numbers, of floats or doubles as `element_bytes` says. */
void convi_fill_twiddles(int size, size_t element_bytes, void *twiddles);

#endif
