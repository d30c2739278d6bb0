/* Error messages, which are kept for each thread, and the reading of structs that begin with their
 * size. */
#ifndef CONVI_ERROR_H
#define CONVI_ERROR_H

#include <conv/status.h>

#include <stddef.h>

#define convi_set_message conv_set_last_error

/* Sets the message and has the value `status`; a macro, so that analysers can see that. */
#define convi_fail(status, ...) (convi_set_message(__VA_ARGS__), (status))

#define convi_fail_null(name) convi_fail(CONV_ERR_ARGUMENT, "%s is NULL", name)

/* Checks the two pointers that every creating function takes, and sets `*result` to NULL. */
#define convi_begin_creation(ctx, result, name)                                                    \
    (!(result) ? convi_fail_null("the pointer to the " name)                                       \
               : (*(result) = NULL, (ctx) ? CONV_OK : convi_fail_null("the context")))

/*
 * Copies a caller's struct that begins with `struct_size` over `known`, which holds the defaults.
 * NULL keeps the defaults.
 */
conv_status convi_struct_read(const char *name, const void *given, void *known, size_t known_size);

/* Fills as much of a caller's struct as both sides know, and keeps its `struct_size`. */
conv_status convi_struct_write(const char *name, void *given, const void *known, size_t known_size);

#endif
