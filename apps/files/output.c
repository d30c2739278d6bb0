/* Writes files atomically: to a temporary file, which is synced and then renamed. */
#define _GNU_SOURCE
#include "files/output.h"

#include "files/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd/"

enum { MAX_LINKS = 40, WRITEBACK_BYTES = 4 << 20 };

typedef struct target {
    char path[PATH_MAX]; /* With links followed, even one to a file that is yet to be made. */
    char folder[PATH_MAX];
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
    const int length = folder_length(to->path);
    snprintf(to->folder, sizeof to->folder, "%.*s", length ? length : 1, length ? to->path : ".");
    return access(to->folder, W_OK | X_OK) == 0 ||
           FAIL("cannot write in the folder %s: %s", to->folder, strerror(errno));
}

bool output_check(const char *path)
{
    target to;
    return find_target(path, &to);
}

bool output_is_stream(const char *path)
{
    target to;
    return find_target(path, &to) && is_stream(&to);
}

/* Some file systems report no sizes, and pass. */
bool output_check_space(FILE *file, size_t bytes)
{
    struct statvfs disk;

    return fstatvfs(fileno(file), &disk) != 0 || disk.f_blocks == 0 ||
           (double)disk.f_bfree * (double)disk.f_frsize >= (double)bytes ||
           FAIL("its disk has no room for %zu bytes", bytes);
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
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,   SIGALRM, SIGUSR1,
                                SIGUSR2, SIGXCPU, SIGABRT, SIGVTALRM, SIGPWR};
    struct sigaction action = {.sa_handler = on_signal}, before;

    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
}

/*
 * The signal handler gets the name before the file exists, so no signal can leave the file behind.
 */
static void name_temporary(const target *to)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(temporary, sizeof temporary, "%.*s.conv-%ld-%ld.tmp", folder_length(to->path),
             to->path, (long)getpid(), (long)now.tv_nsec);
    temporary_in_use = 1;
}

/* An O_TMPFILE file vanishes even after SIGKILL. Some file systems cannot make one. */
static int open_unnamed(const target *to, mode_t mode)
{
    return access(DESCRIPTORS, X_OK) == 0 ? open(to->folder, O_RDWR | O_TMPFILE, mode) : -1;
}

static bool link_unnamed(FILE *file)
{
    char path[sizeof DESCRIPTORS + 16];

    snprintf(path, sizeof path, DESCRIPTORS "%d", fileno(file));
    return linkat(AT_FDCWD, path, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0 || system_failure();
}

static bool create_temporary(const target *to, FILE **file, bool *is_unnamed)
{
    const mode_t mode = to->exists ? 0600 : 0666;
    int descriptor = open_unnamed(to, mode);

    *is_unnamed = descriptor >= 0;
    if (descriptor < 0)
        descriptor = open(temporary, O_RDWR | O_CREAT | O_EXCL, mode);
    if (descriptor < 0)
        return system_failure();
    *file = fdopen(descriptor, "w+b");
    if (*file)
        return true;
    close(descriptor);
    return FAIL("no memory for a stream");
}

/*
 * With an access control list, the mode's group bits are its mask, so they must not be kept without
 * it. A list that the new file inherited from its folder is removed.
 */
static bool copy_access_list(const target *to, int descriptor)
{
    static const char name[] = "system.posix_acl_access";
    char list[XATTR_SIZE_MAX];
    const ssize_t size = getxattr(to->path, name, list, sizeof list);

    if (size < 0 && (errno == ENODATA || errno == ENOTSUP)) {
        fremovexattr(descriptor, name);
        return true;
    }
    return (size >= 0 && fsetxattr(descriptor, name, list, (size_t)size, 0) == 0) ||
           FAIL("cannot keep the file's access control list: %s", strerror(errno));
}

/* Only root can keep another's ownership, and some file systems have no permissions. */
static bool copy_permissions(const target *to, int descriptor)
{
    if (fchown(descriptor, to->status.st_uid, to->status.st_gid) != 0)
        (void)!fchown(descriptor, (uid_t)-1, to->status.st_gid);
    if (!copy_access_list(to, descriptor))
        return false;
    fchmod(descriptor, to->status.st_mode & 0777);
    return true;
}

static bool flush(FILE *file)
{
    return (fflush(file) == 0 && !ferror(file)) || system_failure();
}

/* Keeps the reason of an earlier failure. */
static bool close_file(FILE *file, bool ok)
{
    return fclose(file) == 0 ? ok : ok && system_failure();
}

static bool fill_temporary(const target *to, output_filler *fill, const void *content)
{
    FILE *file;
    bool is_unnamed;

    if (!create_temporary(to, &file, &is_unnamed))
        return false;
    const bool ok = fill(file, content) && flush(file) &&
                    (fsync(fileno(file)) == 0 || errno == EINVAL || system_failure()) &&
                    (!is_unnamed || link_unnamed(file)) &&
                    (!to->exists || copy_permissions(to, fileno(file)));
    return close_file(file, ok);
}

bool output_write(const char *path, output_filler *fill, const void *content)
{
    target to;

    if (!find_target(path, &to))
        return false;
    if (is_stream(&to)) {
        FILE *stream = fopen(path, "wb");
        return stream ? close_file(stream, fill(stream, content) && flush(stream))
                      : system_failure();
    }

    catch_signals();
    name_temporary(&to);
    const bool ok =
        fill_temporary(&to, fill, content) && (rename(temporary, to.path) == 0 || system_failure());
    if (!ok)
        unlink(temporary);
    temporary_in_use = 0;
    return ok;
}

/*
 * Starts writeback after every WRITEBACK_BYTES, so that the final fsync() has little to wait for.
 */
bool output_bytes(FILE *file, const void *data, size_t size)
{
    static size_t unsent;

    for (size_t done = 0, count; done < size; done += count) {
        count = size - done < WRITEBACK_BYTES ? size - done : WRITEBACK_BYTES;
        if (fwrite((const char *)data + done, 1, count, file) != count)
            return system_failure();
        unsent += count;
        if (unsent >= WRITEBACK_BYTES) {
            sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
            unsent = 0;
        }
    }
    return true;
}
