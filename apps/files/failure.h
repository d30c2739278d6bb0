/* A function of the apps that can fail returns false, and leaves its reason here. */
#ifndef CONV_APPS_FAILURE_H
#define CONV_APPS_FAILURE_H

#include <stdbool.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* Records the reason, which may quote failure_reason(). */
PRINTF_LIKE(1, 2) void failure_set(const char *format, ...);

/* The reason for this thread's latest failure. */
const char *failure_reason(void);

/* For `return FAIL(...)`. Macros, so that static analysis sees the false. */
#define FAIL(...) (failure_set(__VA_ARGS__), false)
#define FAIL_IN(name) FAIL("%s: %s", name, failure_reason())

#endif
