/* Error reporting for the apps: a function that fails returns false, and records a message here. */
#ifndef CONV_APPS_FAILURE_H
#define CONV_APPS_FAILURE_H

#include <stdbool.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* Records the message. The arguments may include failure_reason(). */
PRINTF_LIKE(1, 2) void failure_set(const char *format, ...);

/* The message of this thread's latest failure. */
const char *failure_reason(void);

/* For `return FAIL(...)`. Macros, so that static analysis sees the false. */
#define FAIL(...) (failure_set(__VA_ARGS__), false)
#define FAIL_IN(name) FAIL("%s: %s", name, failure_reason())

#endif
