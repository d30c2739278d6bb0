#include "files/input.h"

#include "files/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Huge files are mapped, so that they are not copied and a bad header is refused at once. Others
 * are read, because a mapping faults if a camera rewrites the file meanwhile.
 */
enum { MAP_FROM_BYTES = 64 << 20, MAX_STREAM_BYTES = 1 << 30 };

static bool map_all(int descriptor, off_t size, input *file)
{
    if ((uintmax_t)size > PTRDIFF_MAX)
        return FAIL("%jd bytes are more than this machine can address", (intmax_t)size);
    void *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL("cannot map its %jd bytes: %s", (intmax_t)size, strerror(errno));
    *file = (input){.data = data, .size = (size_t)size, .mapped = true};
    return true;
}

static bool read_all(int descriptor, size_t expected, input *file)
{
    size_t capacity = 0;

    for (;;) {
        if (file->size == capacity) {
            if (capacity >= MAX_STREAM_BYTES)
                return FAIL("the stream goes on past %zu bytes; save it as a file", capacity);
            capacity = capacity ? 2 * capacity : expected + 4096;
            uint8_t *grown = realloc(file->data, capacity);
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

bool input_read(const char *path, input *file)
{
    struct stat status;
    bool ok;

    *file = (input){0};
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0)
        return FAIL("%s", strerror(errno));
    if (fstat(descriptor, &status) != 0)
        ok = FAIL("%s", strerror(errno));
    else if (S_ISREG(status.st_mode) && status.st_size >= MAP_FROM_BYTES)
        ok = map_all(descriptor, status.st_size, file);
    else
        ok = read_all(descriptor, S_ISREG(status.st_mode) ? (size_t)status.st_size : 0, file);
    close(descriptor);
    if (!ok)
        input_free(file);
    return ok;
}

void input_free(input *file)
{
    if (file->mapped)
        munmap(file->data, file->size);
    else
        free(file->data);
    *file = (input){0};
}
