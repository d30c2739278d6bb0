/* An allocator that counts, and fails on request. */
#ifndef CONV_TESTS_LEDGER_H
#define CONV_TESTS_LEDGER_H

#include <conv/context.h>

typedef struct ledger {
    int calls, live;
    int fail_at; /* The call that returns NULL, from 1. */
    size_t total_bytes;
} ledger;

/* A context on the back end under test. */
conv_status open_with_ledger(ledger *book, int threads, conv_context **ctx);

#endif
