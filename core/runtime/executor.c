#include "runtime/executor.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/platform.h"

#include <stdlib.h>

/* The threading runtime that is built, or NULL. */
static const convi_threading *find_runtime(void)
{
    for (const convi_backend_entry *entry = convi_backends; entry->name; entry++)
        if (entry->backend && entry->backend->threading)
            return entry->backend->threading;
    return NULL;
}

/* The CPUs that the runtime binds its threads to; 0 if it binds none, or cannot be used. */
static int bound_cpus(void)
{
    const convi_threading *runtime = find_runtime();
    const int cpus = runtime ? runtime->bound_cpus() : 0;
    return cpus > 0 && !convi_system_is_forked() ? cpus : 0;
}

static void run_serially(int count, void (*task)(void *argument, int index), void *argument)
{
    for (int i = 0; i < count; i++)
        task(argument, i);
}

/* Inside a parallel region, the program's own threads already occupy the CPUs. */
static void run_on_pool(void *user, int count, void (*task)(void *argument, int index),
                        void *argument)
{
    const convi_threading *runtime = find_runtime();
    (void)user;
    if (count <= 1 || (runtime && runtime->in_parallel_region()))
        run_serially(count, task, argument);
    else
        convi_thread_pool_run(count, task, argument);
}

/*
 * In a forked child, libgomp waits for ever for its parent's threads. The pool takes its place,
 * unless the calling thread is bound, since workers would then share its one CPU.
 */
static void run_on_runtime(void *user, int count, void (*task)(void *argument, int index),
                           void *argument)
{
    const convi_threading *runtime = find_runtime();
    const bool is_forked = convi_system_is_forked();
    if (count <= 1 || runtime->in_parallel_region() || (is_forked && runtime->bound_cpus() > 0))
        run_serially(count, task, argument);
    else if (is_forked)
        run_on_pool(user, count, task, argument);
    else
        runtime->run(count, task, argument);
}

/* A runtime that binds threads has bound the caller too, and the pool would inherit its one CPU. */
conv_executor convi_default_executor(const convi_backend *backend)
{
    return (conv_executor){.run =
                               backend->threading || bound_cpus() ? run_on_runtime : run_on_pool};
}

static int default_threads(void)
{
    /* OMP_NUM_THREADS may be a list, whose first number is for the outermost level. */
    static const char *const caps[] = {"OMP_NUM_THREADS", "OMP_THREAD_LIMIT"};
    const int bound = bound_cpus();
    ptrdiff_t threads =
        convi_min(bound ? bound : convi_system_allowed_cpus(), convi_system_quota_cpus());
    for (int i = 0; i < CONVI_COUNT(caps); i++) {
        const char *text = getenv(caps[i]);
        const long cap = text ? strtol(text, NULL, 10) : 0;
        threads = cap > 0 ? convi_min(threads, cap) : threads;
    }
    return (int)convi_min(threads, CONV_MAX_THREADS);
}

conv_status convi_threads_from_environment(int *threads)
{
    const char *text = getenv("CONV_THREADS");
    char *end = NULL;
    const long value = text ? strtol(text, &end, 10) : 0;
    if (text && (*end || value < 0 || value > CONV_MAX_THREADS))
        return convi_fail(CONV_ERR_ARGUMENT, "CONV_THREADS is '%s'; it must be 0 to %d", text,
                          CONV_MAX_THREADS);
    *threads = (int)value;
    return CONV_OK;
}

conv_status convi_resolve_threads(int requested, int *threads)
{
    if (requested < 0 || requested > CONV_MAX_THREADS)
        return convi_fail(CONV_ERR_ARGUMENT, "the thread count is %d; it must be 0 to %d",
                          requested, CONV_MAX_THREADS);
    const conv_status status = requested > 0 ? CONV_OK : convi_threads_from_environment(&requested);
    if (status == CONV_OK)
        *threads = requested > 0 ? requested : default_threads();
    return status;
}
