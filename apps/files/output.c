#include "files/output.h"

#include "files/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

typedef struct target {
    char path[PATH_MAX]; /* With links followed, even one to a file that is yet to be made. */
    bool exists;
    struct stat status;
} target;

static char temporary[PATH_MAX + 64];
static atomic_int temporary_in_use;

static bool system_failure(void)
{
    return FAIL("%s", strerror(errno));
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static bool follow_links(const char *path, char resolved[PATH_MAX])
{
    char link[PATH_MAX];
    size_t kept = 0;

    for (int links = 0; links <= MAX_LINKS; links++) {
        if (kept + strlen(path) >= PATH_MAX)
            return FAIL("%s", strerror(ENAMETOOLONG));
        memcpy(resolved + kept, path, strlen(path) + 1);
        const ssize_t length = readlink(resolved, link, sizeof link - 1);
        if (length < 0)
            return true;
        link[length] = '\0';
        path = link;
        kept = *link == '/' ? 0 : (size_t)folder_length(resolved);
    }
    return FAIL("%s", strerror(ELOOP));
}

static bool is_stream(const target *to)
{
    return to->exists && !S_ISREG(to->status.st_mode);
}

static bool find_target(const char *path, target *to)
{
    char folder[PATH_MAX] = ".";

    to->exists = stat(path, &to->status) == 0;
    if (!to->exists && errno != ENOENT)
        return system_failure();
    if (to->exists && S_ISDIR(to->status.st_mode))
        return FAIL("%s", strerror(EISDIR));
    if (to->exists && access(path, W_OK) != 0)
        return system_failure();
    if (is_stream(to))
        return true;
    if (!follow_links(path, to->path))
        return false;
    if (folder_length(to->path) > 0)
        snprintf(folder, sizeof folder, "%.*s", folder_length(to->path), to->path);
    return access(folder, W_OK | X_OK) == 0 ||
           FAIL("cannot write in the folder %s: %s", folder, strerror(errno));
}

bool output_check(const char *path)
{
    target to;
    return find_target(path, &to);
}

static void on_signal(int number)
{
    if (temporary_in_use)
        unlink(temporary);
    signal(number, SIG_DFL);
    raise(number);
}

/* A signal that is already handled, or ignored as under nohup, is left alone. */
static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};
    struct sigaction action = {.sa_handler = on_signal}, before;

    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* The write then fails, with a reason. */
}

/* The name is armed before the file exists, so that no signal can fall between the two. */
static FILE *create_temporary(const target *to)
{
    const mode_t mode = to->exists ? to->status.st_mode & 0777 : 0666;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(temporary, sizeof temporary, "%.*s.conv-%ld-%ld.tmp", folder_length(to->path),
             to->path, (long)getpid(), now.tv_nsec);
    temporary_in_use = 1;
    const int descriptor = open(temporary, O_RDWR | O_CREAT | O_EXCL, mode);
    if (descriptor < 0)
        return NULL;

    /* Only root can keep another's ownership, and some file systems have no permissions. */
    if (to->exists) {
        if (fchown(descriptor, to->status.st_uid, to->status.st_gid) != 0)
            (void)!fchown(descriptor, (uid_t)-1, to->status.st_gid);
        fchmod(descriptor, mode);
    }
    FILE *file = fdopen(descriptor, "w+b");
    if (!file) {
        close(descriptor);
        unlink(temporary);
    }
    return file;
}

/* Closes the file whether or not it was filled. */
static bool finish(FILE *file, bool filled, bool durable)
{
    bool ok = filled;

    if (ok && (fflush(file) != 0 || ferror(file)))
        ok = system_failure();
    if (ok && durable && fsync(fileno(file)) != 0 && errno != EINVAL)
        ok = system_failure();
    if (fclose(file) != 0 && ok)
        ok = system_failure();
    return ok;
}

bool output_write(const char *path, bool (*fill)(FILE *file, const void *content),
                  const void *content)
{
    target to;

    if (!find_target(path, &to))
        return false;
    if (is_stream(&to)) {
        FILE *stream = fopen(path, "wb");
        return stream ? finish(stream, fill(stream, content), false) : system_failure();
    }

    catch_signals();
    FILE *file = create_temporary(&to);
    bool ok = file ? finish(file, fill(file, content), true) : system_failure();
    if (ok && rename(temporary, to.path) != 0)
        ok = system_failure();
    if (file && !ok)
        unlink(temporary);
    temporary_in_use = 0;
    return ok;
}

bool output_bytes(FILE *file, const void *data, size_t size)
{
    return fwrite(data, 1, size, file) == size || system_failure();
}
