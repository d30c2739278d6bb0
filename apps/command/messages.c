/* Prints notes and errors on standard error. */
#include "command.h"

#include <ctype.h>
#include <stdarg.h>

static bool is_quiet;

void messages_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

/* Control characters become '?', so that text from a file cannot send terminal escapes. */
PRINTF_LIKE(1, 0) static void print_message(const char *format, va_list values)
{
    char message[16384];

    vsnprintf(message, sizeof message, format, values);
    for (char *at = message; *at; at++)
        if (iscntrl((unsigned char)*at) && *at != '\n' && *at != '\t')
            *at = '?';
    progress_hide();
    fprintf(stderr, "conv: %s\n", message);
}

void notify(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    if (!is_quiet)
        print_message(format, values);
    va_end(values);
}

void notify_of_failure(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print_message(format, values);
    va_end(values);
}

void notify_of_warning(const char *path, const image *img)
{
    if (*img->warning)
        notify("%s: %s", path, img->warning);
}
