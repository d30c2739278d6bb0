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

#endif
