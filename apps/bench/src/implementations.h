/* What can be timed: a driver on a device. */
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

/* Whether any of its candidates takes the row. */
bool implementation_applies(const implementation *how, const workload *w, int threads);

#endif
