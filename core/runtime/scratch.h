/* A workspace on the context's device, lent to one run at a time. */
#ifndef CONVI_RUNTIME_SCRATCH_H
#define CONVI_RUNTIME_SCRATCH_H

#include "base/layout.h"

#include <conv/context.h>

#include <stdbool.h>

typedef struct convi_scratch convi_scratch;

/* For 0 bytes it stores NULL, which the other functions take as nothing to lend or wait for. */
conv_status convi_scratch_create(const conv_context *ctx, size_t bytes, convi_scratch **scratch);

/*
 * The work that is queued between these two calls follows that of the previous borrower. Captured
 * work gets other memory instead, as capture.h says. Release only after a successful acquire. It
 * takes the status of that work, and returns the first failure.
 */
conv_status convi_scratch_acquire(convi_scratch *scratch, void *queue, convi_address *at);
conv_status convi_scratch_release(convi_scratch *scratch, void *queue, conv_status status);

/* Returns when the last borrower's work is complete. */
conv_status convi_scratch_wait(const conv_context *ctx, convi_scratch *scratch);

/* The next three take no NULL. */

/* Registers a captured run that uses the caller's workspace, for convi_scratch_serves_graphs(). */
conv_status convi_scratch_note_capture(convi_scratch *scratch, void *queue);

/* Whether a graph that has captured a run can still be launched. */
bool convi_scratch_serves_graphs(const convi_scratch *scratch);

/* Frees all memory but that of graphs. Nothing may borrow it afterwards. */
void convi_scratch_retire(convi_scratch *scratch);

void convi_scratch_destroy(convi_scratch *scratch);

#endif
