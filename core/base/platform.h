/* All that the library asks of the operating system. A port replaces platform_linux.c. */
#ifndef CONVI_PLATFORM_H
#define CONVI_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Room for the system's mutex. */
typedef union convi_mutex {
    char storage[64];
    int64_t alignment;
} convi_mutex;

void convi_mutex_init(convi_mutex *mutex);
void convi_mutex_destroy(convi_mutex *mutex);
void convi_mutex_lock(convi_mutex *mutex);
void convi_mutex_unlock(convi_mutex *mutex);

/* Zeroed, it has not been used. Calls return once the first one's function has. */
typedef int convi_once;
void convi_system_once(convi_once *once, void (*function)(void));

/* The default conv_allocator. */
void *convi_system_allocate(void *user, size_t bytes, size_t alignment);
void convi_system_release(void *user, void *memory);

/* The CPUs that this process may keep busy, given its affinity and its container's quota. */
int convi_system_cpu_count(void);

/* That quota, or INT_MAX. The system's files are read below `root`, which is "" but in tests. */
int convi_system_cpu_quota(const char *root);

/* How many of `count` more threads, at most CONV_MAX_THREADS, the system would now allow. */
int convi_system_try_threads(int count);

int64_t convi_system_memory_bytes(void);

/* Leaves `name` alone if the system does not know the CPU's. */
void convi_system_cpu_name(char *name, size_t size);

/* Whether the system lets an ARM program use NEON with fused multiply-add. */
bool convi_system_has_neon(void);

/* A shared library, which stays loaded; or NULL, and a `reason` that lasts until the next call. */
void *convi_system_open_library(const char *name, const char **reason);

/* The environment's value, or NULL if it is empty, or if the program has rights that its user
 * lacks. */
const char *convi_system_trusted_setting(const char *name);

/* NULL if the library has none of that name. */
void *convi_system_find_function(void *library, const char *name);

/*
 * Thread pools and GPU drivers do not survive fork(). Whoever starts one calls the first function;
 * the second then counts the forks that lie between that process and this one.
 */
void convi_system_watch_forks(void);
int convi_system_forks(void);

#ifdef __cplusplus
}
#endif

#endif
