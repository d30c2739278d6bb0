#define _GNU_SOURCE
#include "files/input.h"

#include "files/failure.h"
#include "files/huge_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_STREAM_BYTES = 1 << 30 };

/* The mapped file between input_begin() and input_finish(), which hold the lock. */
static pthread_mutex_t mapping_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int descriptor;
    struct stat status;
    uint8_t *data;
    struct sigaction earlier_action;
    atomic_int has_faulted;
} mapping;

static bool replace_mapping_with_zeros(int access)
{
    return mmap(mapping.data, (size_t)mapping.status.st_size, access,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

/*
 * A mapping faults when a camera rewrites the file, or its disk fails. The parser's threads then go
 * on with zeros. A fault that had another cause comes again, and meets the earlier action.
 */
static void on_bus_error(int number, siginfo_t *fault, void *context)
{
    const uintptr_t offset = (uintptr_t)fault->si_addr - (uintptr_t)mapping.data;

    (void)context;
    mapping.has_faulted = 1;
    if (offset >= (uintptr_t)mapping.status.st_size || !replace_mapping_with_zeros(PROT_READ))
        sigaction(number, &mapping.earlier_action, NULL);
}

/* Keeps the descriptor if it succeeds. */
static bool map_all(int descriptor, const struct stat *status, input *file)
{
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    const intmax_t size = status->st_size;

    if ((uintmax_t)size > PTRDIFF_MAX)
        return FAIL("%jd bytes are more than this machine can address", size);
    void *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL("cannot map its %jd bytes: %s", size, strerror(errno));
    *file = (input){.data = data, .size = (size_t)size, .mapped = true};
    pthread_mutex_lock(&mapping_lock);
    mapping.descriptor = descriptor;
    mapping.status = *status;
    mapping.data = data;
    mapping.has_faulted = 0;
    sigaction(SIGBUS, &action, &mapping.earlier_action);
    return true;
}

/* Puts a copy in the mapping's place. Falling short is left for mapping_is_intact() to find. */
static bool copy_mapping(const input *file)
{
    if (!replace_mapping_with_zeros(PROT_READ | PROT_WRITE))
        return FAIL("no memory for %zu bytes", file->size);
    for (size_t done = 0; done < file->size && !mapping.has_faulted;) {
        const ssize_t got = read(mapping.descriptor, file->data + done, file->size - done);
        if (got < 0 && errno != EINTR)
            return FAIL("%s", strerror(errno));
        mapping.has_faulted = got == 0;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool fail_as_changed(void)
{
    return FAIL("the file changed, or its disk failed, while it was being read");
}

bool input_is_unchanged(int descriptor, const struct stat *before)
{
    struct stat now;

    return (fstat(descriptor, &now) == 0 && now.st_size == before->st_size &&
            now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
            now.st_mtim.tv_nsec == before->st_mtim.tv_nsec) ||
           fail_as_changed();
}

static bool mapping_is_intact(void)
{
    return mapping.has_faulted ? fail_as_changed()
                               : input_is_unchanged(mapping.descriptor, &mapping.status);
}

bool input_read_at(int descriptor, void *to, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(descriptor, (char *)to + done, size - done, offset + (off_t)done);
        if (got == 0)
            return fail_as_changed();
        if (got < 0 && errno != EINTR)
            return FAIL("%s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

typedef struct cursor {
    int descriptor;
    int64_t size, position;
} cursor;

static ssize_t cursor_read(void *cookie, char *to, size_t size)
{
    cursor *at = cookie;
    ssize_t got;

    do
        got = pread(at->descriptor, to, size, at->position);
    while (got < 0 && errno == EINTR);
    at->position += got > 0 ? got : 0;
    return got;
}

static int cursor_seek(void *cookie, off_t *offset, int whence)
{
    cursor *at = cookie;
    const int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? at->position : at->size;

    if (*offset < -origin || *offset > at->size - origin)
        return -1;
    *offset = at->position = origin + *offset;
    return 0;
}

static int cursor_close(void *cookie)
{
    free(cookie);
    return 0;
}

FILE *input_open_stream(int descriptor, int64_t size)
{
    const cookie_io_functions_t functions = {cursor_read, NULL, cursor_seek, cursor_close};
    cursor *at = malloc(sizeof *at);

    if (!at)
        return NULL;
    *at = (cursor){descriptor, size, 0};
    FILE *stream = fopencookie(at, "rb", functions);
    if (!stream)
        free(at);
    return stream;
}

static bool read_all(int descriptor, size_t expected, input *file)
{
    size_t capacity = 0;

    for (;;) {
        if (file->size == capacity) {
            if (capacity > MAX_STREAM_BYTES)
                return FAIL("the stream goes on past %d bytes; save it as a file",
                            MAX_STREAM_BYTES);
            capacity = capacity ? 2 * capacity : expected + 4096;
            capacity = capacity < MAX_STREAM_BYTES ? capacity : MAX_STREAM_BYTES + 1;
            uint8_t *grown =
                file->data ? realloc(file->data, capacity) : malloc_in_huge_pages(capacity);
            if (!grown)
                return FAIL("no memory for %zu bytes", capacity);
            file->data = grown;
        }
        const ssize_t got = read(descriptor, file->data + file->size, capacity - file->size);
        if (got == 0)
            return true;
        if (got > 0)
            file->size += (size_t)got;
        else if (errno != EINTR)
            return FAIL("%s", strerror(errno));
    }
}

bool input_begin(const char *path, input *file)
{
    struct stat status;
    bool ok;

    *file = (input){0};
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0)
        return FAIL("%s", strerror(errno));
    if (fstat(descriptor, &status) != 0)
        ok = FAIL("%s", strerror(errno));
    else if (S_ISREG(status.st_mode) && status.st_size >= INPUT_MAPPED_BYTES)
        ok = map_all(descriptor, &status, file);
    else
        ok = read_all(descriptor, S_ISREG(status.st_mode) ? (size_t)status.st_size : 0, file);
    if (!file->mapped)
        close(descriptor);
    return ok;
}

bool input_finish(input *file, bool parsed, bool keep)
{
    bool ok = parsed;

    if (file->mapped) {
        ok = ok && (!keep || copy_mapping(file));
        ok = mapping_is_intact() && ok;
        sigaction(SIGBUS, &mapping.earlier_action, NULL);
        close(mapping.descriptor);
        pthread_mutex_unlock(&mapping_lock);
    }
    if (!ok || !keep)
        input_free(file);
    return ok;
}

bool input_read(const char *path, input *file)
{
    return input_finish(file, input_begin(path, file), true);
}

void input_free(input *file)
{
    if (file->mapped)
        munmap(file->data, file->size);
    else
        free(file->data);
    *file = (input){0};
}
