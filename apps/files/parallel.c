/* A parallel for loop on the executor of a CPU context. */
#include "files/parallel.h"

#include "files/failure.h"

#include <conv/context.h>

#include <pthread.h>
#include <stdio.h>

typedef struct loop {
    parallel_task *run;
    void *work;
    int64_t count;
    int tasks;
    int failed_task; /* The lowest that failed, or `tasks`. The lock guards it and `reason`. */
    char reason[512];
} loop;

static conv_context *context;
static _Thread_local bool is_in_task;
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
    const int threads = is_in_task || !context ? 1 : conv_context_threads(context);
    return threads < PARALLEL_MAX_THREADS ? threads : PARALLEL_MAX_THREADS;
}

static void run_task(void *argument, int task)
{
    loop *all = argument;

    is_in_task = true;
    const bool succeeded =
        all->run(all->work, all->count * task / all->tasks, all->count * (task + 1) / all->tasks);
    is_in_task = false;
    parallel_lock();
    if (!succeeded && task < all->failed_task) {
        all->failed_task = task;
        snprintf(all->reason, sizeof all->reason, "%s", failure_reason());
    }
    parallel_unlock();
}

bool parallel_for(int64_t count, int64_t bytes, parallel_task *run, void *work)
{
    const int64_t worthwhile = count < bytes / PARALLEL_BYTES ? count : bytes / PARALLEL_BYTES;
    const int tasks = worthwhile < parallel_threads() ? (int)worthwhile : parallel_threads();

    if (tasks <= 1)
        return run(work, 0, count);
    loop all = {.run = run, .work = work, .count = count, .tasks = tasks, .failed_task = tasks};
    const conv_executor *executor = conv_context_executor(context);
    executor->run(executor->user, tasks, run_task, &all);
    return all.failed_task == tasks || FAIL("%s", all.reason);
}

void parallel_lock(void)
{
    pthread_mutex_lock(&lock);
}

void parallel_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
