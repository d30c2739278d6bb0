/* All that the library asks of the operating system. A port replaces platform_linux.c. */
#ifndef CONVI_PLATFORM_H
#define CONVI_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for the system's mutex. */
typedef union convi_mutex {
    char storage[64];
    int64_t alignment;
} convi_mutex;

void convi_mutex_init(convi_mutex *mutex);
void convi_mutex_destroy(convi_mutex *mutex);
void convi_mutex_lock(convi_mutex *mutex);
void convi_mutex_unlock(convi_mutex *mutex);

/* As pthread_once(). A convi_once starts as 0. */
typedef int convi_once;
void convi_system_once(convi_once *once, void (*function)(void));

/* The default conv_allocator. */
void *convi_system_allocate(void *user, size_t bytes, size_t alignment);
void convi_system_release(void *user, void *memory);

/* The CPUs of the machine, and those in the calling thread's affinity mask. At least 1. */
int convi_system_online_cpus(void);
int convi_system_allowed_cpus(void);

/* The CPUs that the container's quota amounts to, or INT_MAX. The quota is read once. */
int convi_system_quota_cpus(void);

/* Reads that quota from the system's files below `root`, which is "" but in tests. */
int convi_system_cpu_quota(const char *root);

/* A hash of the calling thread's affinity mask. */
unsigned convi_system_affinity_hash(void);

typedef uintptr_t convi_thread;

/* False if the system refuses. The thread blocks the signals that are sent to the process. */
bool convi_thread_start(convi_thread *thread, void *(*function)(void *), void *argument);
void convi_thread_join(convi_thread thread);

/* Gives `thread` the calling thread's affinity mask, if the system allows that. */
void convi_thread_inherit_affinity(convi_thread thread);

/* A futex, on an atomic_int. A sleep may also end for no reason. A wake reaches all sleepers. */
void convi_system_sleep_while(void *word, int value, int max_seconds);
void convi_system_wake(void *word);

/* A monotonic clock. */
int64_t convi_system_nanoseconds(void);

int64_t convi_system_memory_bytes(void);

/* The size of the first CPU's L2 cache, or 0 if the system does not say. */
ptrdiff_t convi_system_l2_bytes(void);

/* Leaves `name` alone if the system does not know the CPU's. */
void convi_system_cpu_name(char *name, size_t size);

/* Whether the system lets an ARM program use NEON with fused multiply-add. */
bool convi_system_has_neon(void);

/* A shared library, which stays loaded; or NULL, and a `reason` that lasts until the next call. */
void *convi_system_open_library(const char *name, const char **reason);

/* Keeps the shared library that holds `function` loaded until the process ends. */
void convi_system_keep_loaded(void (*function)(void));

/* The environment's value, or NULL if it is empty, or if the program is setuid or the like. */
const char *convi_system_trusted_setting(const char *name);

/* NULL if the library has none of that name. */
void *convi_system_find_function(void *library, const char *name);

/*
 * Thread pools and GPU drivers do not survive fork(). Whoever starts one calls the first function;
 * the second then counts the forks that lie between that process and this one.
 */
void convi_system_watch_forks(void);
int convi_system_forks(void);

/* Whether this process was made by fork() with no exec since, even before conv was loaded. */
bool convi_system_is_forked(void);

/* Has every later child call `function` as it starts. False if there is no memory for that. */
bool convi_system_on_fork(void (*function)(void));

#endif
