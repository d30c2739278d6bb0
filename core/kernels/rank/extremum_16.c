/* Instantiates the minimum and the maximum for keys of 16 bits. */
#define KEY_BITS 16
#include "kernels/rank/extremum_pipeline.h"

const convi_extremum_kernels ISA_NAME(extremum_16) = {vertical, combine, emit, pipeline};
