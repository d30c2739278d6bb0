/* Standard error: lines for the user, and on a terminal a line of progress that gives way. */
#include "command.h"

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

void notify(const char *format, ...)
{
    va_list values;

    progress_hide();
    va_start(values, format);
    fputs("conv: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
}
