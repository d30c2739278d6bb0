#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 1024, LARGEST_STRUCT = 1 << 16 };

static _Thread_local char message[MESSAGE_BYTES];

void convi_set_message(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

const char *conv_last_error(void)
{
    return message;
}

const char *conv_status_name(conv_status status)
{
    switch (status) {
    case CONV_OK:
        return "CONV_OK";
    case CONV_ERR_ARGUMENT:
        return "CONV_ERR_ARGUMENT";
    case CONV_ERR_UNSUPPORTED:
        return "CONV_ERR_UNSUPPORTED";
    case CONV_ERR_UNAVAILABLE:
        return "CONV_ERR_UNAVAILABLE";
    case CONV_ERR_MEMORY:
        return "CONV_ERR_MEMORY";
    case CONV_ERR_DEVICE:
        return "CONV_ERR_DEVICE";
    case CONV_ERR_LIMIT:
        return "CONV_ERR_LIMIT";
    }
    return "an unknown status";
}

static conv_status read_struct_size(const char *name, const void *given, size_t *size)
{
    memcpy(size, given, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT)
        return convi_fail(CONV_ERR_ARGUMENT,
                          "%s has a struct_size of %zu; start from its CONV_*_INIT macro", name,
                          *size);
    return CONV_OK;
}

/* Copies the fields that both sides have, other than `struct_size`. */
static void copy_fields(char *to, size_t to_size, const char *from, size_t from_size)
{
    const size_t shared = to_size < from_size ? to_size : from_size;
    memcpy(to + sizeof(size_t), from + sizeof(size_t), shared - sizeof(size_t));
}

conv_status convi_struct_read(const char *name, const void *given, void *known, size_t known_size)
{
    if (!given)
        return CONV_OK;
    size_t size;
    const conv_status status = read_struct_size(name, given, &size);
    if (status != CONV_OK)
        return status;
    for (size_t i = known_size; i < size; i++)
        if (((const char *)given)[i] != 0)
            return convi_fail(CONV_ERR_UNSUPPORTED,
                              "%s sets a field at byte %zu of %zu, but this version of conv knows "
                              "only the first %zu",
                              name, i, size, known_size);
    copy_fields(known, known_size, given, size);
    return CONV_OK;
}

conv_status convi_struct_write(const char *name, void *given, const void *known, size_t known_size)
{
    if (!given)
        return convi_fail_null(name);
    size_t size;
    const conv_status status = read_struct_size(name, given, &size);
    if (status == CONV_OK)
        copy_fields(given, size, known, known_size);
    return status;
}
