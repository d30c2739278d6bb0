/* Runs tasks on OpenMP's threads. */
#include "base/platform.h"
#include "device/backend.h"

#include <omp.h>

/*
 * OpenMP's runtime ends the process if it is refused a thread, so the threads of a larger team than
 * this caller has had are tried first. Where some are refused, half of the rest are left to the
 * program, and the next try comes many calls later.
 */
static int safe_team(int wanted)
{
    enum { CALLS_BETWEEN_TRIES = 10000 };
    static _Thread_local int helpers, calls_to_wait;
    const int missing = wanted - 1 - helpers;
    if (missing > 0 && --calls_to_wait < 0) {
        const int allowed = convi_system_try_threads(missing);
        helpers += allowed == missing ? allowed : allowed / 2;
        calls_to_wait = allowed == missing ? 0 : CALLS_BETWEEN_TRIES;
    }
    return wanted <= helpers ? wanted : helpers + 1;
}

static void run(void *user, int count, void (*task)(void *argument, int index), void *argument)
{
    (void)user;
    /* A nested team would multiply the caller's threads; a forked child's pool has none. */
    if (omp_in_parallel() || convi_system_forks() > 0) {
        for (int i = 0; i < count; i++)
            task(argument, i);
        return;
    }
    convi_system_watch_forks();
#pragma omp parallel for num_threads(safe_team(count)) schedule(static, 1)
    for (int i = 0; i < count; i++)
        task(argument, i);
}

static const conv_executor executor = {.run = run};

const convi_backend convi_backend_openmp = {.executor = &executor};
