/* Instantiates the median's networks for keys of 64 bits. */
#define KEY_BITS 64
#include "kernels/rank/networks.h"

const convi_key_kernels ISA_NAME(keys_64) = {encode, decode, IF_VECTOR(interpret)};
