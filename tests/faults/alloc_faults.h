/*
 * Allocation fault injection. It hooks a context's host and device allocations, page locks, queues
 * and events, counts them, and fails chosen ones.
 */
#ifndef CONV_TESTS_ALLOC_FAULTS_H
#define CONV_TESTS_ALLOC_FAULTS_H

#include <conv/context.h>

#include <stdbool.h>

/* What has been allocated since alloc_faults_begin() and not freed. */
typedef struct live_allocations {
    long count;
    size_t bytes;
} live_allocations;

/*
 * Hooks one context at a time, on one thread. What is allocated in between must be freed in
 * between.
 */
void alloc_faults_begin(conv_context *ctx);
void alloc_faults_end(conv_context *ctx);

live_allocations alloc_faults_live(void);

/* For a mock driver: counts one of its calls as a request, and returns whether it must fail. */
bool alloc_faults_fail_device_call(void);

/* Stops injecting faults, and returns whether one had been injected. */
bool alloc_faults_recover(void);

#endif
