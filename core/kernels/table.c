/* Gathers one instruction set's microkernels into the table that its back end exports. */
#include "backend/backend.h"
#include "kernels/isa.h"

#ifndef REAL_IS_DOUBLE
#include "kernels/graph/elementwise.h"
#include "kernels/layer/epilogue.h"
#endif

extern const convi_kernels ISA_F64_NAME(kernels);
extern const convi_fft_kernels ISA_F64_NAME(fft);

const convi_kernels ISA_NAME(kernels) = {
    .needs = VEC_NEEDS,
    .lanes = LANES,
    .line = &ISA_NAME(line),
    .direct = ISA_NAME(direct),
    .pool = &ISA_NAME(pool),
    .row = ISA_NAME(row),
    .box = &ISA_NAME(box),
    .fft = &ISA_NAME(fft),
    .fft_f64 = &ISA_F64_NAME(fft),
    .bands = &ISA_NAME(bands),
    .missing = &ISA_NAME(missing),
    .fence = stream_fence,
#ifndef REAL_IS_DOUBLE
    .compare = &ISA_NAME(compare),
    .pool_lines = ISA_NAME(pool_lines),
    .pool_pixels = ISA_NAME(pool_pixels),
    .planes = ISA_NAME(planes),
    .stencil = ISA_NAME(stencil),
    .symmetric = &ISA_NAME(symmetric),
    .band_product = ISA_NAME(band_product),
    .integer = &ISA_NAME(integer),
    .extremum = {&ISA_NAME(extremum_8), &ISA_NAME(extremum_16), &ISA_NAME(extremum_32),
                 &ISA_NAME(extremum_64)},
    .score = &ISA_NAME(score),
    .resample = &ISA_NAME(resample),
    .resize = &ISA_NAME(resize),
    .median = &ISA_NAME(median),
    .layer = &ISA_NAME(layer),
    .elementwise = &ISA_NAME(elementwise),
    .f64 = &ISA_F64_NAME(kernels),
#endif
};

#ifndef REAL_IS_DOUBLE
const convi_backend ISA_NAME(backend) = {.kernels = &ISA_NAME(kernels)};
#endif
