/* Chooses the threads of a context: the pool's or a threading runtime's, and how many. */
#ifndef CONVI_RUNTIME_EXECUTOR_H
#define CONVI_RUNTIME_EXECUTOR_H

#include "backend/backend.h"

/* The executor of a context on `backend` whose creator gave none. */
conv_executor convi_default_executor(const convi_backend *backend);

/* The thread count that a request comes to; 0 asks for the default. */
conv_status convi_resolve_threads(int requested, int *threads);

/*
 * Calls task(argument, i) once for each i below `count`, which is 1 to CONV_MAX_THREADS, on the
 * calling thread and up to count - 1 workers of the pool that all contexts share. Calls may overlap
 * and nest. It cannot fail: the caller runs every task that no worker has started.
 */
void convi_thread_pool_run(int count, void (*task)(void *argument, int index), void *argument);

/* Reads CONV_THREADS, which is 0 if it is not set. */
conv_status convi_threads_from_environment(int *threads);

#endif
