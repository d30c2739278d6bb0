/*
 * `PROGRAM unload|fork|leave PLUGIN` is a host program that uses conv only through plugin.c. When
 * it is built with OpenMP, it has threads of its own.
 */
#define _POSIX_C_SOURCE 200809L

#include "thread_count.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { HANG_SECONDS = 120, ROUNDS = 20 };

static void require(bool holds, const char *failure)
{
    if (holds)
        return;
    fprintf(stderr, "FAILED: %s\n", failure);
    _exit(1);
}

static void *load(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        require(false, dlerror());
    return plugin;
}

static void call(void *plugin)
{
    bool (*filter_is_right)(void);
    *(void **)&filter_is_right = dlsym(plugin, "filter_is_right");
    require(filter_is_right && filter_is_right(), "the filter's result is wrong");
}

static void unload_repeatedly(const char *path)
{
    long first_count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        void *plugin = load(path);
        call(plugin);
        first_count = round == 0 ? count_threads() : first_count;
        require(dlclose(plugin) == 0, "dlclose() failed");
    }
    /* The kernel counts a thread for a moment after it has been joined. */
    for (int tries = 0; tries < 1000 && count_threads() > first_count; tries++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    require(first_count > 1, "the filter started no thread");
    require(count_threads() <= first_count, "each round leaves threads behind");
}

/* The child ends with exit(), which must not wait for the parent's threads. */
static void call_in_child(const char *path)
{
    const pid_t child = fork();
    require(child >= 0, "fork() failed");
    if (child == 0) {
        alarm(HANG_SECONDS);
        call(load(path));
        exit(0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the child failed or hung");
}

static void fork_at_each_stage(const char *path)
{
    int threads = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(3) reduction(+ : threads)
#endif
    threads++;
    require(threads == 3, "OpenMP started no threads");

    call_in_child(path);
    void *plugin = load(path);
    call_in_child(path);
    call(plugin);
    call_in_child(path);
    call(plugin);
}

int main(int argc, char **argv)
{
    require(argc == 3, "give a scenario and a plugin");
    alarm(2 * HANG_SECONDS);
    if (strcmp(argv[1], "unload") == 0) {
        unload_repeatedly(argv[2]);
    } else if (strcmp(argv[1], "fork") == 0) {
        fork_at_each_stage(argv[2]);
    } else {
        call(load(argv[2]));
        pthread_exit(NULL); /* The process ends with its last thread. */
    }
    return 0;
}
