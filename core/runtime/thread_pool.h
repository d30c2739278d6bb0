/* The process's worker threads, which all contexts share. */
#ifndef CONVI_THREAD_POOL_H
#define CONVI_THREAD_POOL_H

/*
 * Calls task(argument, i) once for each i below `count`, which is 1 to CONV_MAX_THREADS, on the
 * calling thread and up to count - 1 workers. Calls may overlap and nest. It cannot fail: the
 * caller runs every task that no worker has started.
 */
void convi_thread_pool_run(int count, void (*task)(void *argument, int index), void *argument);

#endif
