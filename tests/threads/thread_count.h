/* Counts the threads of this process. */
#ifndef CONV_TESTS_THREAD_COUNT_H
#define CONV_TESTS_THREAD_COUNT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline long count_threads(void)
{
    char line[256];
    long count = 0;
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        abort();
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Threads:", 8) == 0)
            count = strtol(line + 8, NULL, 10);
    fclose(status);
    return count;
}

#endif
