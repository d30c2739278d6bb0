/* What the sources of the median's microkernels share. */
#ifndef CONVI_KERNELS_MEDIAN_ISA_H
#define CONVI_KERNELS_MEDIAN_ISA_H

#include "kernels/int_vec.h"

/* The scalar back end has only the ordinal method, which takes everything, with rolled loops. */
#define IF_VECTOR(kernel) (LANES > 1 ? (kernel) : NULL)
#if LANES == 1
#undef UNROLLED_FOR
#define UNROLLED_FOR ROLLED_FOR
#endif

extern const convi_key_kernels ISA_NAME(keys_8), ISA_NAME(keys_16), ISA_NAME(keys_32),
    ISA_NAME(keys_64);
void ISA_NAME(median_histogram)(const convi_median_tile *tile, void *memory);
void ISA_NAME(median_ordinal)(const convi_median_tile *tile, const convi_ordinal_tile *ordinal);

#endif
