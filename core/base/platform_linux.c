#define _GNU_SOURCE
#include "base/platform.h"

#include <conv/context.h>

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(convi_mutex), "convi_mutex is too small");

void convi_mutex_init(convi_mutex *mutex)
{
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}

void convi_mutex_destroy(convi_mutex *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

void convi_mutex_lock(convi_mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

void convi_mutex_unlock(convi_mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void convi_system_once(convi_once *once, void (*function)(void))
{
    pthread_once(once, function);
}

void *convi_system_allocate(void *user, size_t bytes, size_t alignment)
{
    enum { HUGE_PAGE = 2 << 20 };
    const bool huge = bytes >= HUGE_PAGE;
    void *memory;
    (void)user;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : alignment, bytes) != 0)
        return NULL;
    if (huge) /* Fewer page faults and TLB misses. Only a hint, so failure is no error. */
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void convi_system_release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

void *convi_system_open_library(const char *name, const char **reason)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    *reason = library ? NULL : dlerror();
    return library;
}

const char *convi_system_trusted_setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

void *convi_system_find_function(void *library, const char *name)
{
    return dlsym(library, name);
}

/* Copies the rest of the file's first line that begins with `prefix`. */
static bool find_line(const char *path, const char *prefix, char *rest, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(file);
    if (found) {
        const char *text = line + strlen(prefix);
        text += strspn(text, " \t:");
        snprintf(rest, size, "%.*s", (int)strcspn(text, "\n"), text);
    }
    return found;
}

/* Lowers `cpus` to a quota of CPU time per period. "max" and -1 mean that there is none. */
static int apply_quota(int cpus, const char *quota_text, const char *period_text)
{
    const long long quota = strtoll(quota_text, NULL, 10), period = strtoll(period_text, NULL, 10);
    if (quota <= 0 || period <= 0 || quota / period >= cpus)
        return cpus;
    return (int)((quota - 1) / period + 1);
}

enum { SETTING_BYTES = 64 };

static bool read_setting(const char *root, const char *mount, const char *group, const char *name,
                         char setting[SETTING_BYTES])
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/sys/fs/cgroup%s%s/%s", root, mount, group, name) <
               PATH_MAX &&
           find_line(path, "", setting, SETTING_BYTES);
}

/* Each ancestor of a group may have a quota too. A container sees its own group as the top one. */
static int apply_group(int cpus, const char *root, char *group, bool is_version_2)
{
    char quota[SETTING_BYTES], period[SETTING_BYTES];
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        if (is_version_2 && read_setting(root, "", group, "cpu.max", quota))
            cpus = apply_quota(cpus, quota, quota + strcspn(quota, " "));
        if (!is_version_2 && read_setting(root, "/cpu", group, "cpu.cfs_quota_us", quota) &&
            read_setting(root, "/cpu", group, "cpu.cfs_period_us", period))
            cpus = apply_quota(cpus, quota, period);
    }
    return cpus;
}

int convi_system_cpu_quota(const char *root)
{
    char line[PATH_MAX] = "";
    int cpus = apply_group(apply_group(INT_MAX, root, line, true), root, line, false);
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    while (groups && fgets(line, sizeof line, groups)) { /* Such as "4:cpu,cpuacct:/a/b". */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'), *group = strstr(line, ":/");
        if (!group)
            continue;
        *controllers = *group++ = '\0';
        const bool is_version_2 = !controllers[1];
        bool applies = is_version_2;
        for (char *rest = controllers + 1, *name; (name = strsep(&rest, ","));)
            applies |= strcmp(name, "cpu") == 0;
        cpus = applies ? apply_group(cpus, root, group, is_version_2) : cpus;
    }
    if (groups)
        fclose(groups);
    return cpus;
}

static int quota_cpus;

static void read_quota(void)
{
    quota_cpus = convi_system_cpu_quota("");
}

int convi_system_cpu_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);

    cpu_set_t allowed;
    const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                         ? CPU_COUNT(&allowed)
                         : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return cpus < 1 ? 1 : cpus < quota_cpus ? cpus : quota_cpus;
}

static void *pass_gate(void *gate)
{
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

int convi_system_try_threads(int count)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[CONV_MAX_THREADS];
    int started = 0;
    pthread_mutex_lock(&gate);
    while (started < count && pthread_create(&threads[started], NULL, pass_gate, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    pthread_mutex_destroy(&gate);
    return started;
}

int64_t convi_system_memory_bytes(void)
{
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : 0;
}

void convi_system_cpu_name(char *name, size_t size)
{
    find_line("/proc/cpuinfo", "model name", name, size);
}

bool convi_system_has_neon(void)
{
#if defined(__aarch64__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMD) != 0;
#elif defined(__arm__)
    enum { NEON_AND_VFPV4 = 1 << 12 | 1 << 16 }; /* C libraries spell the names differently. */
    return (getauxval(AT_HWCAP) & NEON_AND_VFPV4) == NEON_AND_VFPV4;
#else
    return false;
#endif
}

static int forks; /* Written only in a new child, while it has one thread. */

static void note_fork(void)
{
    forks++;
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

void convi_system_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}

int convi_system_forks(void)
{
    return forks;
}
