/* The sizes of gpu/fft/stockham.h, for code that does not include it. */
#ifndef CONVI_GPU_FFT_LINE_POINTS_H
#define CONVI_GPU_FFT_LINE_POINTS_H

enum { POINTS = 8 }; /* The points of a line that each work-item holds. */

/* The points of local memory that a work-group's lines take, padded against bank conflicts. */
#define EXCHANGE (GROUP * POINTS / 16 * 17)

#endif
