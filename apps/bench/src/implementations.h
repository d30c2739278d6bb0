/* An implementation is a driver on a back end, under the name that its cases show. */
#ifndef BENCH_IMPLEMENTATIONS_H
#define BENCH_IMPLEMENTATIONS_H

#include "driver.h"

typedef struct implementation {
    const char *name;
    const driver *driver;
    const char *backend;
    bool on_gpu;
} implementation;

extern const implementation implementations[];
extern const int implementation_count;

/* Whether any of the driver's candidates applies to the row. */
bool implementation_applies(const implementation *impl, const workload *w, int threads);

enum { CPU_BACKEND_COUNT = 5, MAX_THREAD_COUNTS = 3 };

/* The names of conv's CPU back ends. The first is the one that conv picks. */
extern const char *const cpu_backends[CPU_BACKEND_COUNT];

/*
 * Lists the thread counts at which a CPU back end is timed: one, two and all. Returns how many
 * there are, which is 0 if the back end is not available.
 */
int cpu_thread_counts(const char *backend, int threads[MAX_THREAD_COUNTS]);

#endif
