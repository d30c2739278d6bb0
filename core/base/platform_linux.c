/* base/platform.h on Linux. */
#define _GNU_SOURCE
#include "base/platform.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(convi_mutex), "convi_mutex is too small");
_Static_assert(sizeof(pthread_t) <= sizeof(convi_thread), "convi_thread is too small");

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

/* AddressSanitizer sees an overrun only if a block has no margins. */
#if defined(__SANITIZE_ADDRESS__)
#define HAS_EXACT_BLOCKS 1
#elif defined(__has_feature)
#define HAS_EXACT_BLOCKS __has_feature(address_sanitizer)
#else
#define HAS_EXACT_BLOCKS 0
#endif

/*
 * Large blocks are aligned to huge pages here, and not by posix_memalign(): glibc maps such a
 * block afresh every time, so each plan would wait for the system to clear new pages.
 * The word before the memory holds the address to free.
 */
void *convi_system_allocate(void *user, size_t bytes, size_t alignment)
{
    enum { HUGE_PAGE = 2 << 20 };
    const bool huge = bytes >= HUGE_PAGE;
    const size_t lead = huge ? HUGE_PAGE : alignment;
    void *block;
    (void)user;
    if (HAS_EXACT_BLOCKS)
        return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
    if (bytes > SIZE_MAX - lead || posix_memalign(&block, alignment, lead + bytes) != 0)
        return NULL;
    void **memory = (void **)((char *)block + lead - (uintptr_t)block % lead);
    memory[-1] = block;
    if (huge) /* Fewer page faults and TLB misses. Only a hint, so failure is no error. */
        madvise((void *)memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return (void *)memory;
}

void convi_system_release(void *user, void *memory)
{
    (void)user;
    free(memory && !HAS_EXACT_BLOCKS ? ((void **)memory)[-1] : memory);
}

void *convi_system_open_library(const char *name, const char **reason)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    *reason = library ? NULL : dlerror();
    return library;
}

void convi_system_keep_loaded(void (*function)(void))
{
    Dl_info info;
    if (dladdr((void *)(uintptr_t)function, &info) &&
        !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror(); /* The function is in the program itself. This clears the error. */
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

int convi_system_quota_cpus(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_quota);
    return quota_cpus;
}

int convi_system_online_cpus(void)
{
    const long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    return cpus < 1 ? 1 : (int)cpus;
}

int convi_system_allowed_cpus(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                               : convi_system_online_cpus();
}

/* FNV-1a, over 32-bit words. */
unsigned convi_system_affinity_hash(void)
{
    union {
        cpu_set_t set;
        uint32_t words[sizeof(cpu_set_t) / sizeof(uint32_t)];
    } allowed;
    if (sched_getaffinity(0, sizeof allowed.set, &allowed.set) != 0)
        return 0;
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < sizeof allowed.words / sizeof *allowed.words; i++)
        hash = (hash ^ allowed.words[i]) * 0x100000001b3;
    return (unsigned)(hash ^ hash >> 32);
}

bool convi_thread_start(convi_thread *thread, void *(*function)(void *), void *argument)
{
    /* A blocked fault kills the process without calling its handler. Profilers need SIGPROF. */
    static const int unblocked[] = {SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t blocked, callers;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof unblocked / sizeof *unblocked; i++)
        sigdelset(&blocked, unblocked[i]);

    pthread_t started;
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    const bool ok = pthread_create(&started, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (ok)
        *thread = (convi_thread)started;
    return ok;
}

void convi_thread_join(convi_thread thread)
{
    pthread_join((pthread_t)thread, NULL);
}

void convi_thread_inherit_affinity(convi_thread thread)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        pthread_setaffinity_np((pthread_t)thread, sizeof allowed, &allowed);
}

void convi_system_sleep_while(void *word, int value, int max_seconds)
{
    const long timeout[2] = {max_seconds, 0}; /* The kernel's timespec, whatever time_t is. */
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout, NULL, 0);
}

void convi_system_wake(void *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

int64_t convi_system_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t convi_system_memory_bytes(void)
{
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : 0;
}

ptrdiff_t convi_system_l2_bytes(void)
{
#ifdef _SC_LEVEL2_CACHE_SIZE /* Only glibc has it, and on ARM it answers 0. */
    const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0)
        return bytes;
#endif
    char kilobytes[SETTING_BYTES] = "0"; /* Such as "512K". Indices 0 and 1 are the L1 caches. */
    find_line("/sys/devices/system/cpu/cpu0/cache/index2/size", "", kilobytes, sizeof kilobytes);
    return strtol(kilobytes, NULL, 10) * 1024;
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

bool convi_system_on_fork(void (*function)(void))
{
    return pthread_atfork(NULL, NULL, function) == 0;
}

static int forks; /* Written only in a new child, while it has one thread. */

static void note_fork(void)
{
    forks++;
}

static void register_fork_handler(void)
{
    convi_system_on_fork(note_fork);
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

static bool has_fork_flag;

/* The kernel's PF_FORKNOEXEC is in the seventh field after the name, which may hold spaces. */
static void read_fork_flag(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_AFTER_NAME = 7 };
    char line[256];
    const char *at =
        find_line("/proc/self/stat", "", line, sizeof line) ? strrchr(line, ')') : NULL;
    for (int field = 0; at && field < FIELDS_AFTER_NAME; field++)
        at = strchr(at + 1, ' ');
    has_fork_flag = at && (strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC);
    convi_system_watch_forks();
}

bool convi_system_is_forked(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_fork_flag);
    return has_fork_flag || forks > 0;
}
