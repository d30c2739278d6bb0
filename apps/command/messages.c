/* Standard error: lines for the user, and on a terminal a line of progress that gives way. */
#include "command.h"

#include <ctype.h>
#include <stdarg.h>
#include <unistd.h>

static int progress_width;
static bool is_quiet;

void messages_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

void progress_hide(void)
{
    if (progress_width > 0)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
}

void progress_show(const char *format, ...)
{
    va_list values;

    if (is_quiet || !isatty(STDERR_FILENO))
        return;
    progress_hide();
    va_start(values, format);
    progress_width = vfprintf(stderr, format, values);
    va_end(values);
}

/* Messages quote names and bytes from files, which must not steer the terminal. */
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

void notify_of_warning(const char *path, const image *picture)
{
    if (*picture->warning)
        notify("%s: %s", path, picture->warning);
}
