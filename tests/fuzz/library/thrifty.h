/* A CPU context for one input: its memory is capped and counted, and its tasks run in turn. */
#ifndef CONV_TESTS_THRIFTY_H
#define CONV_TESTS_THRIFTY_H

#include <conv/context.h>

/* Only one may be open at a time. */
conv_context *thrifty_open(const char *backend, int threads);

/* Aborts if any of the context's memory is still held. */
void thrifty_close(conv_context *ctx);

/* Whether a call succeeded. Aborts if it failed without a message, and clears the message. */
int went_well(conv_status status);

#endif
