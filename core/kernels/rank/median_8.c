/* Instantiates the median's networks for keys of 8 bits. */
#define KEY_BITS 8
#include "kernels/rank/band.h"
#include "kernels/rank/networks.h"

const convi_key_kernels ISA_NAME(keys_8) = {
    encode,
    decode,
    IF_VECTOR(interpret),
    {{IF_VECTOR(square3), IF_VECTOR(square3_missing)}, {IF_VECTOR(square5), NULL}},
    {IF_VECTOR(band_unsigned)}};
