/* Lets a program and the library disagree on the size of a struct that has grown at its end. */
#include "base/error.h"

#include <string.h>

enum { LARGEST_STRUCT = 1 << 16 };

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
