/* Copies between views with any strides. */
#ifndef CONVI_RUNTIME_STRIDED_H
#define CONVI_RUNTIME_STRIDED_H

#include "backend/context.h"

/* Sorts and merges axes that come in any order, with strides of any sign. */
convi_copy convi_copy_simplified(const convi_copy *given);

/* The copy between two views of the same type and sizes, with as few axes as it can have. */
convi_copy convi_copy_between(const convi_layout *from, convi_address from_at,
                              const convi_layout *to, convi_address to_at);

/* From host to host, on the context's threads. */
void convi_copy_on_host(const conv_context *ctx, const convi_copy *copy);

/* Whether a GPU's copy engine can do a copy to or from the host efficiently: in few enough 2-D
 * transfers, of long enough rows. */
bool convi_copy_is_direct(const convi_copy *copy);

/* Queues a copy within a GPU, or a direct one to or from it. */
conv_status convi_copy_queue(const conv_context *ctx, const convi_copy *copy, void *queue);

#endif
