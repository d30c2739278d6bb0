/* The thread's last error message, and the names of statuses. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 4096 };

static _Thread_local char message[MESSAGE_BYTES];

void conv_set_last_error(const char *format, ...)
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
