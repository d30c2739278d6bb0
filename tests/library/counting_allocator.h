/* An allocator that counts, and fails on request. */
#ifndef CONV_TESTS_COUNTING_ALLOCATOR_H
#define CONV_TESTS_COUNTING_ALLOCATOR_H

#include <conv/context.h>

typedef struct counting_allocator {
    int calls, live;
    int fail_at; /* The number of the call that returns NULL, counted from 1; or 0 for none. */
    size_t total_bytes;
} counting_allocator;

/* Creates a context on the back end under test, which allocates through `counts`. */
conv_status create_counting_context(counting_allocator *counts, int threads, conv_context **ctx);

#endif
