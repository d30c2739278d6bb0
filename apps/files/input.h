/* A whole file in memory. Every parser works on bytes, and none opens a file. */
#ifndef CONV_APPS_INPUT_H
#define CONV_APPS_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

/* Accepts a zeroed input, and leaves one. */
void input_free(input *file);

#endif
