/* Files that appear whole or not at all. The reasons for failures do not name the path. */
#ifndef CONV_APPS_OUTPUT_H
#define CONV_APPS_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/* Says early whether output_write() stands a chance. Creates nothing. */
bool output_check(const char *path);

/* Whether the path is a pipe or a device. */
bool output_is_stream(const char *path);

/* Fails at once if the file's disk has no room for so many bytes. */
bool output_check_room(FILE *file, size_t bytes);

typedef bool output_filler(FILE *file, const void *content);

/*
 * Has `fill` write a temporary file, which then takes the path's place. On a failure, or a signal
 * that ends the process, it is removed instead. A symbolic link is followed, an existing file's
 * permissions and ACL are kept, and a pipe or a device is written directly. One call at a time.
 */
bool output_write(const char *path, output_filler *fill, const void *content);

/* fwrite(), with a reason on failure. */
bool output_bytes(FILE *file, const void *data, size_t size);

#endif
