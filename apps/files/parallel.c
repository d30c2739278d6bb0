#include "files/parallel.h"

#include "files/failure.h"

#include <conv/context.h>

#include <pthread.h>
#include <stdio.h>

typedef struct loop {
    parallel_part *run;
    void *work;
    int64_t count;
    int parts;
    int failed_part; /* The first in order, or `parts`. The lock guards it and its reason. */
    char reason[512];
} loop;

static conv_context *context;
static _Thread_local bool is_in_part;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void parallel_set_threads(int threads)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;

    conv_context_destroy(context);
    options.backend = "cpu";
    options.threads = threads;
    conv_context_create(&options, &context);
}

int parallel_threads(void)
{
    const int threads = is_in_part || !context ? 1 : conv_context_threads(context);
    return threads < PARALLEL_MAX_THREADS ? threads : PARALLEL_MAX_THREADS;
}

static void run_part(void *argument, int part)
{
    loop *all = argument;

    is_in_part = true;
    const bool succeeded =
        all->run(all->work, all->count * part / all->parts, all->count * (part + 1) / all->parts);
    is_in_part = false;
    parallel_lock();
    if (!succeeded && part < all->failed_part) {
        all->failed_part = part;
        snprintf(all->reason, sizeof all->reason, "%s", failure_reason());
    }
    parallel_unlock();
}

bool parallel_for(int64_t count, int64_t bytes, parallel_part *run, void *work)
{
    const int64_t worthwhile = count < bytes / PARALLEL_BYTES ? count : bytes / PARALLEL_BYTES;
    const int parts = worthwhile < parallel_threads() ? (int)worthwhile : parallel_threads();

    if (parts <= 1)
        return run(work, 0, count);
    loop all = {.run = run, .work = work, .count = count, .parts = parts, .failed_part = parts};
    const conv_executor *executor = conv_context_executor(context);
    executor->run(executor->user, parts, run_part, &all);
    return all.failed_part == parts || FAIL("%s", all.reason);
}

void parallel_lock(void)
{
    pthread_mutex_lock(&lock);
}

void parallel_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
