/* The microkernel that multiplies a band matrix of weights by a panel of samples. */
#ifndef CONVI_KERNELS_FILTER_BAND_H
#define CONVI_KERNELS_FILTER_BAND_H

#include <stdbool.h>
#include <stddef.h>

enum { CONVI_PRODUCT_ROWS = 4 }; /* Of the register tile. */

/*
 * out[r] = sum over j of weights[r * weight_stride + j] * in[j], where in[j] and out[r] are `width`
 * floats, in whole vectors. Row r has only the terms from first + r up to end + r, and neither
 * reads nor multiplies anything else. Unless all rows have all terms, they are a multiple of the
 * tile's.
 */
typedef struct convi_band_product {
    const float *weights, *in;
    float *out;
    ptrdiff_t rows, terms, width;    /* There are at least 2 rows. */
    ptrdiff_t weight_stride, stride; /* The second is that of `in` and `out`. */
    ptrdiff_t first, end;
    bool accumulates; /* The sums are added to `out`. */
} convi_band_product;

typedef void convi_band_kernel(const convi_band_product *product);

#endif
