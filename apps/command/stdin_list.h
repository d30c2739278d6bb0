/* The paths on standard input, one to a line, which may come slowly and never end. */
#ifndef CONV_APPS_STDIN_LIST_H
#define CONV_APPS_STDIN_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct stdin_list {
    /* If set, all available input is read ahead, and this is called for each path at once. */
    bool (*preview)(const char *path);

    /*
     * From `next` to `split` are zero-terminated lines. From there to `size` is an incomplete one.
     */
    char *bytes;
    size_t next, split, size, capacity;
    bool has_ended;
} stdin_list;

/*
 * Waits for a path, and returns it with any others that have arrived, up to `capacity` in all. They
 * stay valid until the next call. The count is 0 at the end of the list.
 */
bool stdin_list_next(stdin_list *paths, const char **next, int capacity, int *count);

void stdin_list_free(stdin_list *paths);

#endif
