/* Gathers one instruction set's microkernels into the table that its back end exports. */
#include "backend/backend.h"
#include "kernels/graph/elementwise.h"
#include "kernels/isa.h"
#include "kernels/layer/epilogue.h"

static const convi_kernels kernels = {
    .needs = VEC_NEEDS,
    .lanes = LANES,
    .line = &ISA_NAME(line),
    .compare = &ISA_NAME(compare),
    .direct = ISA_NAME(direct),
    .pool = &ISA_NAME(pool),
    .pool_lines = ISA_NAME(pool_lines),
    .pool_pixels = ISA_NAME(pool_pixels),
    .planes = ISA_NAME(planes),
    .row = ISA_NAME(row),
    .fft = &ISA_NAME(fft),
    .fft_f64 = &ISA_NAME(fft_f64),
    .bands = &ISA_NAME(bands),
    .score = &ISA_NAME(score),
    .resample = &ISA_NAME(resample),
    .resize = &ISA_NAME(resize),
    .missing = &ISA_NAME(missing),
    .layer = &ISA_NAME(layer),
    .elementwise = &ISA_NAME(elementwise),
    .fence = stream_fence,
};

const convi_backend ISA_NAME(backend) = {.kernels = &kernels};
