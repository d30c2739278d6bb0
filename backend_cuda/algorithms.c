#include "algorithms.h"

#include "runtime.h"

const convi_algorithm *const convi_cuda_algorithms[] = {
    &convi_cuda_direct,
    &convi_cuda_separable,
    &convi_cuda_bytes,
    &convi_cuda_general,
    NULL,
};
