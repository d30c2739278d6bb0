/* Instantiates the minimum and the maximum for keys of 32 bits. */
#define KEY_BITS 32
#include "kernels/rank/extremum_pipeline.h"

const convi_extremum_kernels ISA_NAME(extremum_32) = {vertical, combine, emit, pipeline};
