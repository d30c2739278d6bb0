/* The paths on standard input, one to a line, which may come slowly and never end. */
#ifndef CONV_APPS_LIST_H
#define CONV_APPS_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct list {
    /* If set, the list is read ahead as far as it has come, and this sees each path at once. */
    bool (*preview)(const char *path);

    /* Lines from `next` to `split` are strings. The bytes from there to `size` are no line yet. */
    char *bytes;
    size_t next, split, size, capacity;
    bool has_ended;
} list;

/*
 * Waits for a path, and gives it with those that have come already, up to `room` in all. They last
 * until the next call. The count is 0 at the end of the list.
 */
bool list_next(list *paths, const char **next, int room, int *count);

void list_free(list *paths);

#endif
