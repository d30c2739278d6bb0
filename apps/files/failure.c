/* Stores each thread's latest error message. */
#include "files/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Room for the longest path and a sentence about it. */
static _Thread_local char reason[4096 + 1024];

void failure_set(const char *format, ...)
{
    char text[sizeof reason];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(reason, text, strlen(text) + 1);
}

const char *failure_reason(void)
{
    return reason;
}
