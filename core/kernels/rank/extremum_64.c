/* Instantiates the minimum and the maximum for keys of 64 bits. */
#define KEY_BITS 64
#include "kernels/rank/extremum_pipeline.h"

const convi_extremum_kernels ISA_NAME(extremum_64) = {vertical, combine, emit, pipeline};
