/* The first check that fails ends the program. */
#ifndef CONV_COMPAT_CHECK_H
#define CONV_COMPAT_CHECK_H

#include <conv/conv.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == CONV_OK)
#define CHECK_TEXT(actual, expected) CHECK(is_text(actual, expected))
#define CHECK_NEAR(actual, expected) CHECK(fabs((double)(actual) - (expected)) < 1e-3)
#define CHECK_FLOATS(actual, ...)                                                                  \
    CHECK(are_near(actual, (const float[]){__VA_ARGS__},                                           \
                   sizeof((const float[]){__VA_ARGS__}) / sizeof(float)))

static inline _Noreturn void fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: FAILED: %s\nThe last error: %s\n", file, line, what, conv_last_error());
    exit(1);
}

static inline int is_text(const char *actual, const char *expected)
{
    return actual && strcmp(actual, expected) == 0;
}

static inline int are_near(const float *actual, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(actual[i] - expected[i]) < 1e-3F))
            return 0;
    return 1;
}

#endif
