/* Instantiates the minimum and the maximum for keys of 8 bits. */
#define KEY_BITS 8
#include "kernels/rank/extremum_pipeline.h"

const convi_extremum_kernels ISA_NAME(extremum_8) = {vertical, combine, emit, pipeline};
