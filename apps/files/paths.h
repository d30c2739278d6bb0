/* Path utilities, and lists of image files. */
#ifndef CONV_APPS_PATHS_H
#define CONV_APPS_PATHS_H

#include <stdbool.h>
#include <stddef.h>

/* What follows the last slash. */
const char *path_base(const char *path);

/* From the base's last dot, unless that is its first character; else the empty end of the path. */
const char *path_extension(const char *path);

bool path_is_folder(const char *path);
bool paths_name_one_file(const char *first, const char *second);

/* Makes the folder if it is missing. The reason for a failure does not name it. */
bool path_make_folder(const char *path);

typedef struct path_list {
    size_t count;
    char **paths;
} path_list;

/* Adds a copy of the path, whatever it names. */
bool path_list_add(path_list *list, const char *path);

/*
 * Adds a file, or a folder's images in the order of their names' bytes. These go by extension,
 * and hidden ones are left out. A folder without any is a failure.
 */
bool path_list_add_images(path_list *list, const char *path);

/* Accepts a zeroed list. */
void path_list_free(path_list *list);

#endif
