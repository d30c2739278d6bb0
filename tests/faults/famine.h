/* Stands between any context and its memory, queues and events: counts them, and refuses them. */
#ifndef CONV_TESTS_FAMINE_H
#define CONV_TESTS_FAMINE_H

#include <conv/context.h>

#include <stdbool.h>

/* Since famine_begin(). */
typedef struct holdings {
    long count;
    size_t bytes;
} holdings;

/* One context at a time, on one thread. What is taken in between must be freed in between. */
void famine_begin(conv_context *ctx);
void famine_end(conv_context *ctx);

holdings famine_holdings(void);

/* For a driver that takes part: counts a request of its own, and says whether that fails. */
bool famine_refuses_device(void);

/* Ends the refusals if they have begun, and says so. */
bool famine_relent(void);

#endif
