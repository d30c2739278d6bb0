/* Stands between any context and its memory, queues and events: counts them, and refuses them. */
#ifndef CONV_TESTS_ALLOC_FAULTS_H
#define CONV_TESTS_ALLOC_FAULTS_H

#include <conv/context.h>

#include <stdbool.h>

/* Since alloc_faults_begin(). */
typedef struct live_allocations {
    long count;
    size_t bytes;
} live_allocations;

/* One context at a time, on one thread. What is taken in between must be freed in between. */
void alloc_faults_begin(conv_context *ctx);
void alloc_faults_end(conv_context *ctx);

live_allocations alloc_faults_live(void);

/* For a driver that takes part: counts a request of its own, and says whether that fails. */
bool alloc_faults_fail_device_call(void);

/* Ends the refusals if they have begun, and says so. */
bool alloc_faults_recover(void);

#endif
