/* How an algorithm or a scorer answers when it is offered a problem. */
#ifndef CONVI_BACKEND_ESTIMATE_H
#define CONVI_BACKEND_ESTIMATE_H

#include <assert.h>
#include <stddef.h>

typedef struct convi_estimate {
    /* The time of one run on one thread. The thread count plays no part in it or in the choice of
     * kernels, so that it cannot change a result. */
    double seconds;
    const char *why_not; /* NULL, or a static clause such as "it needs a stride of 1". */
} convi_estimate;

static inline convi_estimate convi_takes(double seconds)
{
    const convi_estimate estimate = {seconds, NULL};
    return estimate;
}

static inline convi_estimate convi_decline(const char *why_not)
{
    const convi_estimate estimate = {0, why_not};
    return estimate;
}

/* Uninitialised room for an algorithm's own struct, which `configure` fills for `prepare`. */
typedef union convi_config {
    max_align_t alignment;
    unsigned char bytes[2048];
} convi_config;

#define CONVI_ASSERT_CONFIG_FITS(type)                                                             \
    static_assert(sizeof(type) <= sizeof(convi_config), "the configuration is too large")

#endif
