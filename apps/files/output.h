/* Atomic output: a file appears whole or not at all. Error messages do not name the path. */
#ifndef CONV_APPS_OUTPUT_H
#define CONV_APPS_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/* Checks that the path can be written, before the work. Creates nothing. */
bool output_check(const char *path);

/* Whether the path is a pipe or a device. */
bool output_is_stream(const char *path);

/* Fails at once if the file's disk has no room for so many bytes. */
bool output_check_space(FILE *file, size_t bytes);

typedef bool output_filler(FILE *file, const void *content);

/*
 * Calls `fill` on a temporary file, and renames that to the path. On a failure, or a signal that
 * ends the process, it is removed instead. A symbolic link is followed, an existing file's
 * permissions and ACL are kept, and a pipe or a device is written directly. It is not reentrant.
 */
bool output_write(const char *path, output_filler *fill, const void *content);

/* fwrite(), with a reason on failure. */
bool output_bytes(FILE *file, const void *data, size_t size);

#endif
