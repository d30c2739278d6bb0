/* Standard error: lines for the user, and on a terminal a line of progress that gives way. */
#include "command.h"

#include <ctype.h>
#include <stdarg.h>
#include <unistd.h>

static int progress_width;

void progress_hide(void)
{
    if (progress_width > 0)
        fprintf(stderr, "\r%*s\r", progress_width, "");
    progress_width = 0;
}

void progress_show(const char *format, ...)
{
    va_list values;

    if (!isatty(STDERR_FILENO))
        return;
    progress_hide();
    va_start(values, format);
    progress_width = vfprintf(stderr, format, values);
    va_end(values);
}

/* Messages quote names and bytes from files, which must not steer the terminal. */
void notify(const char *format, ...)
{
    char message[16384];
    va_list values;

    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    for (char *at = message; *at; at++)
        if (iscntrl((unsigned char)*at) && *at != '\n' && *at != '\t')
            *at = '?';
    progress_hide();
    fprintf(stderr, "conv: %s\n", message);
}

void notify_of_warning(const char *path, const image *picture)
{
    if (*picture->warning)
        notify("%s: %s", path, picture->warning);
}
