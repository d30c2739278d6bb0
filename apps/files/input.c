/* Opens and reads input files, and detects a file that changes meanwhile. */
#include "files/input.h"

#include "files/failure.h"
#include "files/huge_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_PIPE_BYTES = 4096, MAX_PIPE_BYTES = 1 << 30 };

static bool fail_as_changed(void)
{
    return FAIL("the file changed while it was being read");
}

static bool load_pipe(input *file)
{
    size_t capacity = 0;

    for (;;) {
        if (file->size == capacity) {
            if (capacity > MAX_PIPE_BYTES)
                return FAIL("the stream goes on past %d bytes; save it as a file", MAX_PIPE_BYTES);
            capacity = capacity ? 2 * capacity : FIRST_PIPE_BYTES;
            capacity = capacity < MAX_PIPE_BYTES ? capacity : MAX_PIPE_BYTES + 1;
            uint8_t *grown = realloc(file->data, capacity);
            if (!grown)
                return FAIL("no memory for %zu bytes", capacity);
            file->data = grown;
        }
        const ssize_t got = read(file->descriptor, file->data + file->size, capacity - file->size);
        if (got == 0)
            return true;
        if (got > 0)
            file->size += (size_t)got;
        else if (errno != EINTR)
            return FAIL("%s", strerror(errno));
    }
}

bool input_open(const char *path, input *file)
{
    *file = (input){.descriptor = open(path, O_RDONLY)};
    file->is_open = file->descriptor >= 0;
    if (!file->is_open || fstat(file->descriptor, &file->status) != 0)
        return FAIL("%s", strerror(errno));

    /* Files in /proc and on some FUSE mounts have content but report a size of 0. */
    const intmax_t size = file->status.st_size;
    if (!S_ISREG(file->status.st_mode) || size == 0) {
        const bool ok = load_pipe(file);
        close(file->descriptor);
        file->is_open = false;
        return ok;
    }
    file->size = (size_t)size;
    return (uintmax_t)size <= PTRDIFF_MAX ||
           FAIL("%jd bytes are more than this machine can address", size);
}

static bool pread_all(int descriptor, char *to, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(descriptor, to + done, size - done, offset + (off_t)done);
        if (got == 0)
            return fail_as_changed();
        if (got < 0 && errno != EINTR)
            return FAIL("%s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool input_load(input *file)
{
    if (file->data)
        return true;
    file->data = malloc_in_huge_pages(file->size);
    return file->data ? pread_all(file->descriptor, (char *)file->data, file->size, 0)
                      : FAIL("no memory for %zu bytes", file->size);
}

bool input_read(const char *path, input *file)
{
    const bool ok = input_close(file, input_open(path, file) && input_load(file));

    if (!ok)
        input_free(file);
    return ok;
}

bool input_read_at(const input *file, void *to, size_t size, uint64_t offset)
{
    if (offset > file->size || size > file->size - offset)
        return FAIL("truncated: the file ends after %zu bytes", file->size);
    if (!file->data)
        return pread_all(file->descriptor, to, size, (off_t)offset);
    if (size > 0)
        memcpy(to, file->data + offset, size);
    return true;
}

bool input_is_unchanged(const input *file)
{
    const struct stat *before = &file->status;
    struct stat now;

    return !file->is_open ||
           (fstat(file->descriptor, &now) == 0 && now.st_size == before->st_size &&
            now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
            now.st_mtim.tv_nsec == before->st_mtim.tv_nsec) ||
           fail_as_changed();
}

bool input_close(input *file, bool ok)
{
    ok = input_is_unchanged(file) && ok;
    if (file->is_open)
        close(file->descriptor);
    file->is_open = false;
    return ok;
}

void input_free(input *file)
{
    if (file->is_open)
        close(file->descriptor);
    free(file->data);
    *file = (input){0};
}
