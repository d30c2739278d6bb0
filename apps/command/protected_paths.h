/* The files that this run has read or written, which no output may replace under any name. */
#ifndef CONV_APPS_PROTECTED_PATHS_H
#define CONV_APPS_PROTECTED_PATHS_H

#include <stdbool.h>

/* `role` is a literal for the message, such as "a mask". These two fail only without memory. */
bool protect_path(const char *path, const char *role);
bool protect_output(const char *path);

/* Fails if the path names a protected file. */
bool protected_check_output(const char *path);

/* Fails if this run has written the file, because it then is not the input that the user meant. */
bool protected_check_input(const char *path);

#endif
