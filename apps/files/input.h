/* A whole file in memory. No parser opens a file itself. */
#ifndef CONV_APPS_INPUT_H
#define CONV_APPS_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

/* A file of this size or more is mapped while it is parsed, and another such must wait. */
enum { INPUT_MAPPED_BYTES = 64 << 20 };

typedef struct input {
    uint8_t *data; /* Not to be written. */
    size_t size;
    bool mapped;
} input;

/* Reads a file, or up to 1 GiB from a pipe. The reason for a failure does not name the path. */
bool input_read(const char *path, input *file);

/*
 * The same in two steps, with a parser between them, which can then refuse a huge file without
 * waiting for its bytes. input_finish() follows even a failure. It gives `parsed`, unless the file
 * has changed meanwhile. After a success with `keep` the bytes stay where they are, whatever
 * becomes of the file; otherwise they are freed.
 */
bool input_begin(const char *path, input *file);
bool input_finish(input *file, bool parsed, bool keep);

/* pread() of exactly `size` bytes. */
bool input_read_at(int descriptor, void *to, size_t size, int64_t offset);

/* A stream with a position of its own in a file of `size` bytes, or NULL. It closes no file. */
FILE *input_open_stream(int descriptor, int64_t size);

/* Fails if the file's size or time is no longer what it was. */
bool input_is_unchanged(int descriptor, const struct stat *before);

/* Accepts a zeroed input, and leaves one. */
void input_free(input *file);

#endif
