/* Puts the work around the library on the library's threads: codecs, and passes over samples. */
#ifndef CONV_APPS_PARALLEL_H
#define CONV_APPS_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

enum { PARALLEL_MAX_THREADS = 64 };

/* The bytes that are worth a thread. */
enum { PARALLEL_BYTES = 1 << 20 };

/*
 * For the whole process, which starts with 1; 0 is the library's default. A count that the library
 * refuses means 1, and is reported when the work's own back end is opened.
 */
void parallel_set_threads(int threads);

/* How many parts parallel_for() may make here; 1 within a part that has others beside it. */
int parallel_threads(void);

/* Does the items from `first` up to `end`. */
typedef bool parallel_part(void *work, int64_t first, int64_t end);

/*
 * Cuts `count` items, of `bytes` in all, into a part for each thread. If parts fail, the reason is
 * that of the first in order.
 */
bool parallel_for(int64_t count, int64_t bytes, parallel_part *run, void *work);

/* One lock for all parts, under which they add up their results. */
void parallel_lock(void);
void parallel_unlock(void);

#endif
