/*
 * 2-D FFTs of real tiles, for correlation by overlap-save.
 *
 * The vertical transform is that of a right-angle convolution: the top half of a tile is the real
 * part of a complex tile, and the bottom half is its imaginary part. As a polynomial in y, that is
 * the tile modulo y^(height / 2) - i, which determines it modulo y^height + 1. The convolution is
 * thus negacyclic vertically, which is harmless because overlap-save discards what wraps around.
 * Unlike the usual real FFT, this needs no pass to separate the halves.
 */
#ifndef CONVI_KERNELS_FFT_FFT_H
#define CONVI_KERNELS_FFT_FFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONVI_FFT_MAX_PASSES = 8 };

/* Splits each residue modulo z^(radix * gap) - c into `radix` residues of `gap` points. */
typedef struct convi_fft_pass {
    int radix; /* 3, 4, 5 or 8; the last pass of an axis has 4 or 8. */
    ptrdiff_t gap;
    const void *twiddles; /* [blocks][radix - 1][2]: powers of a root of c. NULL for c = 1. */
} convi_fft_pass;

typedef struct convi_fft_axis {
    ptrdiff_t points; /* A multiple of the lanes. */
    int passes;
    convi_fft_pass pass[CONVI_FFT_MAX_PASSES];
} convi_fft_axis;

/*
 * A plane has 2 * y.points rows of x.points elements, `stride` apart. A spectrum has as many,
 * packed: [y.points / lanes][x.points][real, imaginary][lanes], in no useful order of frequencies.
 */
typedef struct convi_fft {
    const struct convi_fft_kernels *kernels;
    convi_fft_axis y, x;
    ptrdiff_t stride;
    ptrdiff_t plane_elements, spectrum_elements, line_elements; /* Whole cache lines. */
} convi_fft;

/* Rows that will be needed soon, to be prefetched between the passes. Sizes are in bytes. */
typedef struct convi_fft_ahead {
    uintptr_t at;
    ptrdiff_t stride_bytes, length, rows;
} convi_fft_ahead;

/* The sum over channels of a tile's correlation with a kernel. */
typedef struct convi_fft_product {
    const void *tiles, *kernels; /* [channels] spectra. The result is not divided by the points. */
    ptrdiff_t channels;
    ptrdiff_t columns; /* The columns of the result that are needed. */
    void *line;        /* Scratch. */
    convi_fft_ahead ahead;
} convi_fft_product;

/* The transforms of one precision. Planes, spectra, lines and twiddles all have its elements. */
typedef struct convi_fft_kernels {
    int lanes, element_bytes;
    /* `work` is a plane that is overwritten, and may be `plane`. `ahead` may be NULL. */
    void (*forward)(const convi_fft *fft, const void *plane, void *work, void *spectrum,
                    const convi_fft_ahead *ahead);
    void (*inverse)(const convi_fft *fft, const convi_fft_product *product, void *plane);
} convi_fft_kernels;

#endif
