/* An input file. It is read with pread(), on demand or all at once, and never mapped. */
#ifndef CONV_APPS_INPUT_H
#define CONV_APPS_INPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* A file of this size or more is not loaded if its decoder can read on demand. */
enum { INPUT_LARGE_BYTES = 64 << 20 };

typedef struct input {
    uint8_t *data; /* The whole file, read-only; NULL until it is loaded. */
    size_t size;
    bool is_open;
    int descriptor;
    struct stat status; /* When the file was opened. */
} input;

/* Describes bytes in memory as a loaded file. input_free() would free them. */
static inline input input_from_memory(const uint8_t *data, size_t size)
{
    return (input){.data = (uint8_t *)(uintptr_t)data, .size = size};
}

/*
 * Opens a regular file without reading it, or loads up to 1 GiB from a pipe. Call input_free() even
 * after a failure. No error message of this module names the path.
 */
bool input_open(const char *path, input *file);

/* Reads the whole file into `data`, unless it is there already. */
bool input_load(input *file);

/* Opens, loads and closes a file. After a failure there is nothing to free. */
bool input_read(const char *path, input *file);

/* Reads exactly `size` bytes. Several threads may call this at once. */
bool input_read_at(const input *file, void *to, size_t size, uint64_t offset);

/* Fails if the size or modification time of an open file has changed since input_open(). */
bool input_is_unchanged(const input *file);

/* Closes the descriptor and keeps `data`. Returns `ok`, or fails if the file has changed. */
bool input_close(input *file, bool ok);

/* Accepts a zeroed input, and leaves one. */
void input_free(input *file);

#endif
