/* The OpenMP back end: an executor that runs tasks on OpenMP's threads. */
#include "backend/backend.h"
#include "base/arith.h"
#include "base/platform.h"

#include <fenv.h>
#include <omp.h>

/*
 * OpenMP's threads outlive a dlclose() of conv, so its runtime must stay loaded. They do not
 * survive a fork, so forks are counted.
 */
__attribute__((constructor)) static void prepare_runtime(void)
{
    convi_system_keep_loaded((void (*)(void))omp_get_num_places);
    convi_system_watch_forks();
}

static void run(int count, void (*task)(void *argument, int index), void *argument)
{
    /* New threads inherit the floating-point mode, and they serve the program's own regions too. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
#pragma omp parallel for num_threads(count) schedule(static, 1)
    for (int i = 0; i < count; i++)
        task(argument, i);
    fesetenv(&callers);
}

static bool in_parallel_region(void)
{
    return omp_in_parallel();
}

static int bound_cpus(void)
{
    enum { BIND_PRIMARY = 2 }; /* All on one place. OpenMP 5.1 deprecates its older name. */
    const omp_proc_bind_t policy = omp_get_proc_bind();
    if (policy == omp_proc_bind_false)
        return 0;
    const int places = (int)policy == BIND_PRIMARY ? 1 : omp_get_num_places();
    int cpus = 0;
    for (int place = 0; place < places; place++)
        cpus += omp_get_place_num_procs(place);
    return (int)convi_min(cpus, omp_get_num_procs()); /* Places may overlap. */
}

static const convi_threading threading = {
    .run = run, .in_parallel_region = in_parallel_region, .bound_cpus = bound_cpus};

const convi_backend convi_backend_openmp = {.threading = &threading};
