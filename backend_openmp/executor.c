/* Runs tasks on OpenMP's threads. */
#include "base/platform.h"
#include "device/backend.h"

#include <omp.h>

static void run(void *user, int count, void (*task)(void *argument, int index), void *argument)
{
    (void)user;
    /* A nested team would multiply the caller's threads; a forked child's pool has none. */
    if (omp_in_parallel() || convi_system_forked()) {
        for (int i = 0; i < count; i++)
            task(argument, i);
        return;
    }
    convi_system_watch_forks();
#pragma omp parallel for num_threads(count) schedule(static, 1)
    for (int i = 0; i < count; i++)
        task(argument, i);
}

static const conv_executor executor = {.run = run};

const convi_backend convi_backend_openmp = {.executor = &executor};
