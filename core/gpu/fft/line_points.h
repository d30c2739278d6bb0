/* The sizes of gpu/fft/stockham.h, for code that does not include it. */
#ifndef CONVI_GPU_FFT_LINE_POINTS_H
#define CONVI_GPU_FFT_LINE_POINTS_H

enum { POINTS = 8 }; /* Of a line, in each work-item. */

/* The points of a work-group's lines, with a gap after every 16 against bank conflicts. */
#define EXCHANGE (GROUP * POINTS / 16 * 17)

#endif
