/* Transposed convolution on any device, made of that device's ordinary convolutions. */
#ifndef CONVI_TRANSPOSED_H
#define CONVI_TRANSPOSED_H

#include "backend/algorithm.h"

/* As convi_op_create(). A named algorithm must apply to each of those convolutions. */
conv_status convi_transposed_create(const conv_context *ctx, const convi_problem *problem,
                                    const char *algorithm, convi_op **op);

#endif
