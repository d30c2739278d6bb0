#include "files/parallel.h"

#include "files/failure.h"

#include <pthread.h>
#include <stdio.h>

typedef struct part {
    parallel_part *run;
    void *work;
    int64_t first, end;
    pthread_t thread;
    bool has_thread, succeeded;
    char reason[512];
} part;

static int process_threads = 1;
static _Thread_local bool is_in_part;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void parallel_set_threads(int threads)
{
    process_threads = threads < PARALLEL_MAX_THREADS ? threads : PARALLEL_MAX_THREADS;
}

int parallel_threads(void)
{
    return is_in_part ? 1 : process_threads;
}

static void *run_part(void *argument)
{
    part *own = argument;

    is_in_part = true;
    own->succeeded = own->run(own->work, own->first, own->end);
    is_in_part = false;
    if (!own->succeeded)
        snprintf(own->reason, sizeof own->reason, "%s", failure_reason());
    return NULL;
}

/* Not OpenMP, which exits if it is refused a thread: here the caller does that part. */
bool parallel_for(int64_t count, int64_t bytes, parallel_part *run, void *work)
{
    const int64_t worthwhile = count < bytes / PARALLEL_BYTES ? count : bytes / PARALLEL_BYTES;
    const int used = worthwhile < parallel_threads() ? (int)worthwhile : parallel_threads();
    part parts[PARALLEL_MAX_THREADS];

    if (used <= 1)
        return run(work, 0, count);
    for (int i = 0; i < used; i++) {
        parts[i] = (part){
            .run = run, .work = work, .first = count * i / used, .end = count * (i + 1) / used};
        if (i > 0)
            parts[i].has_thread = pthread_create(&parts[i].thread, NULL, run_part, &parts[i]) == 0;
    }
    for (int i = 0; i < used; i++) {
        if (parts[i].has_thread)
            pthread_join(parts[i].thread, NULL);
        else
            run_part(&parts[i]);
    }
    for (int i = 0; i < used; i++)
        if (!parts[i].succeeded)
            return FAIL("%s", parts[i].reason);
    return true;
}

void parallel_lock(void)
{
    pthread_mutex_lock(&lock);
}

void parallel_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
