/* The files that this run has read or written, which no output may replace under any name. */
#ifndef CONV_APPS_SPARED_H
#define CONV_APPS_SPARED_H

#include <stdbool.h>

/* `role` is a literal for the message, such as "a mask". These two fail only without memory. */
bool spared_add(const char *path, const char *role);
bool spared_add_output(const char *path);

/* Refuses to replace a spared file. */
bool spared_check_output(const char *path);

/* Refuses an image that this run has written: whatever the path was meant to name is not there. */
bool spared_check_input(const char *path);

#endif
