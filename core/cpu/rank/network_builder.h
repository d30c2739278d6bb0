/* Builds the selection network of a median's window. */
#ifndef CONVI_CPU_NETWORK_BUILDER_H
#define CONVI_CPU_NETWORK_BUILDER_H

#include "cpu/rank/median.h"

/* Sets `network->rows` to the best number, and returns the cycles for one vector of one row. */
double convi_configure_network(const convi_median_op *op, const uint8_t *footprint,
                               convi_network *network);

/* Puts the steps in the operation's zone. Their operands assume its tile's strides. */
conv_status convi_build_network(convi_median_op *op, const uint8_t *footprint, bool may_hold_nan,
                                convi_network *network);

#endif
