/* Runs workloads concurrently on one context, and in a forked child. */
#define _POSIX_C_SOURCE 200809L

#include "workload.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLERS = 4, MAX_TASKS = 8, MAX_VARIANTS = 64, HANG_SECONDS = 120 };

typedef struct thread_task {
    pthread_t thread;
    void (*task)(void *argument, int index);
    void *argument;
    int index;
} thread_task;

static void *run_task(void *argument)
{
    const thread_task *self = argument;
    self->task(self->argument, self->index);
    return NULL;
}

void run_on_new_threads(void *user, int count, void (*task)(void *argument, int index),
                        void *argument)
{
    thread_task tasks[MAX_TASKS];
    (void)user;
    REQUIRE(count <= MAX_TASKS);
    for (int i = 0; i < count; i++) {
        tasks[i] = (thread_task){.task = task, .argument = argument, .index = i};
        REQUIRE(pthread_create(&tasks[i].thread, NULL, run_task, &tasks[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(tasks[i].thread, NULL);
}

typedef struct concurrent_run {
    conv_context *ctx;
    workload *run;
    int variants;
    uint64_t hashes[MAX_VARIANTS];
} concurrent_run;

static void run_every_fourth_variant(void *argument, int index)
{
    concurrent_run *all = argument;
    for (int variant = index; variant < all->variants; variant += CALLERS)
        all->hashes[variant] = all->run(all->ctx, variant);
}

void check_on_four_threads(workload *run, int variants)
{
    conv_context_options options = CONV_CONTEXT_OPTIONS_INIT;
    concurrent_run all = {.run = run, .variants = variants};
    options.backend = test_backend();
    options.threads = 3;
    options.executor.run = run_on_new_threads;
    REQUIRE(variants >= CALLERS && variants <= MAX_VARIANTS);
    REQUIRE_OK(conv_context_create(&options, &all.ctx));
    run_on_new_threads(NULL, CALLERS, run_every_fourth_variant, &all);
    conv_context_destroy(all.ctx);

    conv_context *alone = test_context(1);
    for (int variant = 0; variant < variants; variant++) {
        test_note("variant %d", variant);
        CHECK(all.hashes[variant] == run(alone, variant));
    }
    conv_context_destroy(alone);
}

void check_in_child(workload *run, int variant)
{
    if (!test_can_fork())
        return;
    conv_context *ctx = test_context(4);
    const uint64_t expected = run(ctx, variant);
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        alarm(HANG_SECONDS);
        _exit(run(ctx, variant) != expected || test_failed());
    }
    int child_status;
    REQUIRE(waitpid(child, &child_status, 0) == child);
    CHECK_EQUAL(child_status, 0);
    conv_context_destroy(ctx);
}
