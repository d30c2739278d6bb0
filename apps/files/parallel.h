/* Runs the command's own work, such as codecs and pointwise passes, on the library's threads. */
#ifndef CONV_APPS_PARALLEL_H
#define CONV_APPS_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

enum { PARALLEL_MAX_THREADS = 64 };

/* The minimum bytes of work for a task. */
enum { PARALLEL_BYTES = 1 << 20 };

/*
 * Sets the thread count of the whole process, which starts at 1; 0 is the library's default. A
 * count that the library refuses means 1, and is reported when the real back end is opened.
 */
void parallel_set_threads(int threads);

/* The number of tasks that parallel_for() may make; 1 inside another parallel loop. */
int parallel_threads(void);

/* Processes the items from `first` up to `end`. */
typedef bool parallel_task(void *work, int64_t first, int64_t end);

/*
 * Partitions `count` items, of `bytes` in all, into a task for each thread. If several tasks fail,
 * the message is that of the first in order.
 */
bool parallel_for(int64_t count, int64_t bytes, parallel_task *run, void *work);

/* One global lock, under which tasks merge their results. */
void parallel_lock(void);
void parallel_unlock(void);

#endif
