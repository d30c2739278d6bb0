/* A workspace on the context's device, lent to one run at a time. */
#ifndef CONVI_SCRATCH_H
#define CONVI_SCRATCH_H

#include "base/layout.h"

#include <conv/context.h>

typedef struct convi_scratch convi_scratch;

/* For 0 bytes it stores NULL, which the other functions take as nothing to lend or wait for. */
conv_status convi_scratch_create(const conv_context *ctx, size_t bytes, convi_scratch **scratch);

/*
 * The work that is queued between these two calls follows that of the previous borrower. Captured
 * work is the exception: whoever replays it orders it. Release only after a successful acquire.
 */
conv_status convi_scratch_acquire(convi_scratch *scratch, void *queue, convi_address *at);
conv_status convi_scratch_release(convi_scratch *scratch, void *queue);

/* Returns when the last borrower's work is complete. */
conv_status convi_scratch_wait(const conv_context *ctx, convi_scratch *scratch);

void convi_scratch_destroy(convi_scratch *scratch);

#endif
