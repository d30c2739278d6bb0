/* Shows a progress line on a terminal, and erases it before any message or result. */
#include "command.h"
#include "explain.h"

#include <pthread.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_wanted, has_timer;
    char label[64];
    int width;   /* The characters now on the terminal. */
    int percent; /* Or 0 if it is not known. */
    double start, last_hidden;
} line;

static void erase(void)
{
    if (line.width > 0)
        fprintf(stderr, "\r%*s\r", line.width, "");
    line.width = 0;
}

/* Draws nothing while the process is a background job. */
static void draw_time(void)
{
    const double now = clock_seconds();
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);

    if (now - line.last_hidden < 1 || (foreground > 0 && foreground != getpgrp()))
        return;
    erase();
    line.width =
        fprintf(stderr, "%s, %d s", *line.label ? line.label : "working", (int)(now - line.start));
    if (line.percent > 0)
        line.width += fprintf(stderr, ", %d%%", line.percent);
}

static void *run_timer(void *unused)
{
    const struct timespec interval = {.tv_nsec = 250000000};

    for (bool goes_on = true; goes_on;) {
        nanosleep(&interval, NULL);
        pthread_mutex_lock(&lock);
        goes_on = line.has_timer;
        if (goes_on)
            draw_time();
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

void progress_begin(bool with_timer)
{
    pthread_t thread;

    line.is_wanted = isatty(STDERR_FILENO);
    line.has_timer = line.is_wanted && with_timer;
    line.start = line.last_hidden = clock_seconds();
    if (line.has_timer && pthread_create(&thread, NULL, run_timer, NULL) == 0)
        pthread_detach(thread);
}

void progress_show(const char *format, ...)
{
    va_list values;

    if (!line.is_wanted)
        return;
    pthread_mutex_lock(&lock);
    va_start(values, format);
    vsnprintf(line.label, sizeof line.label, format, values);
    va_end(values);
    erase();
    line.percent = 0;
    line.width = fprintf(stderr, "%s", line.label);
    pthread_mutex_unlock(&lock);
}

void progress_set_fraction(double done)
{
    pthread_mutex_lock(&lock);
    line.percent = (int)(100 * done);
    pthread_mutex_unlock(&lock);
}

void progress_hide(void)
{
    if (!line.is_wanted)
        return;
    pthread_mutex_lock(&lock);
    erase();
    line.last_hidden = clock_seconds();
    pthread_mutex_unlock(&lock);
}

void progress_end(void)
{
    pthread_mutex_lock(&lock);
    erase();
    line.has_timer = false;
    pthread_mutex_unlock(&lock);
}
