/* Gathers the median's microkernels. */
#include "kernels/rank/median_isa.h"

const convi_median_kernels ISA_NAME(median) = {
    VEC_BYTES,
    {&ISA_NAME(keys_8), &ISA_NAME(keys_16), &ISA_NAME(keys_32), &ISA_NAME(keys_64)},

#if LANES > 1
    ISA_NAME(median_histogram),
#else
    NULL,
#endif
    ISA_NAME(median_ordinal)};
