/*
 * A CPU context for one fuzz input. Its memory is capped and counted, and its tasks run serially.
 */
#ifndef CONV_TESTS_CAPPED_CONTEXT_H
#define CONV_TESTS_CAPPED_CONTEXT_H

#include <conv/context.h>

/* Only one may exist at a time. */
conv_context *capped_context_create(const char *backend, int threads);

/* Aborts if any of the context's memory is still held. */
void capped_context_destroy(conv_context *ctx);

/* Whether a call succeeded. Aborts if it failed without a message, and clears the message. */
int succeeded(conv_status status);

#endif
