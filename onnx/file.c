/* Reads a model's files, and confines external data to the model's folder. */
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64

#include "file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static conv_status fail_with(int error)
{
    char text[128] = "";
    strerror_r(error, text, sizeof text);
    return convi_fail(error == ENOMEM ? CONV_ERR_MEMORY : CONV_ERR_ARGUMENT, "%s", text);
}

conv_status convi_file_open(const char *path, convi_file *file)
{
    struct stat status;
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    *file = (convi_file){open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), 0};
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return fail_with(errno);
    if (S_ISDIR(status.st_mode))
        return fail_with(EISDIR);
    if (!S_ISREG(status.st_mode))
        return convi_fail(CONV_ERR_ARGUMENT, "not a regular file");
    file->size = (uint64_t)status.st_size;
    return CONV_OK;
}

/* A purely lexical check, so that the answer reveals nothing about files outside the folder. */
static bool escapes_folder(const char *path)
{
    for (const char *at = path; (at = strstr(at, "..")); at += 2)
        if ((at == path || at[-1] == '/') && (at[2] == '/' || at[2] == '\0'))
            return true;
    return *path == '/';
}

static bool lies_within(const char *folder, const char *path)
{
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

conv_status convi_file_open_within(const char *folder, const char *path, convi_file *file)
{
    char real_folder[PATH_MAX], joined[PATH_MAX], real_path[PATH_MAX];
    *file = (convi_file){-1, 0};
    if (escapes_folder(path))
        return convi_fail(CONV_ERR_ARGUMENT, "the path must stay inside the model's folder");
    if (snprintf(joined, sizeof joined, "%s/%s", folder, path) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    if (!realpath(folder, real_folder) || !realpath(joined, real_path))
        return fail_with(errno);
    if (!lies_within(real_folder, real_path))
        return convi_fail(CONV_ERR_ARGUMENT, "a link leads outside the model's folder");
    return convi_file_open(real_path, file);
}

conv_status convi_file_read(const convi_file *file, uint64_t offset, size_t bytes, void *to)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t count =
            pread(file->descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (count == 0)
            return convi_fail(CONV_ERR_ARGUMENT, "the file shrank while it was read");
        if (count < 0 && errno != EINTR)
            return fail_with(errno);
        done += count > 0 ? (size_t)count : 0;
    }
    return CONV_OK;
}

void convi_file_close(const convi_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
}
