/*
 * A mock GPU, made of host memory and the CPU's general algorithms, to test how core uses the
 * device interface. Its memory faults when the host touches it, and its queues run only when they
 * are waited for, so a missing wait or copy shows. A misuse fails the running test.
 */
#ifndef CONV_TESTS_MOCK_GPU_H
#define CONV_TESTS_MOCK_GPU_H

#include "base/layout.h"

#include <conv/context.h>

typedef struct mock_state {
    /* Statistics. */
    size_t allocated[2]; /* Live bytes, by conv_buffer_kind. */
    size_t locked_bytes; /* Transferred to or from memory that conv_buffer_lock() was given. */
    int transfers;       /* Copies to or from the host. */
    int kernels;         /* Runs of an operation. */
    int max_busy_queues; /* The most queues that had pending work at one time. */

    /* Controls, which the test sets. */
    int fail_in;          /* If positive, counts down the fallible calls to one that fails. */
    bool capturing;       /* Work is still queued; a wait stands for the graph's launch. */
    int graph;            /* The number of the graph that is being captured. */
    int first_live_graph; /* Graphs with lower numbers count as destroyed. */
} mock_state;

conv_context *mock_gpu_create(size_t strip_bytes);
mock_state *mock_gpu_state(const conv_context *ctx);

/*
 * For mocks of further operations: the device's tables to extend, a function that queues a call,
 * and one that translates a device address.
 */
typedef void mock_call(void *argument);
struct convi_gpu;
struct convi_device *mock_gpu_device(const conv_context *ctx, struct convi_gpu **gpu);
conv_status mock_gpu_enqueue(const conv_context *ctx, void *queue, mock_call *call, void *argument);
convi_address mock_gpu_host_address(const conv_context *ctx, convi_address at);

/* Also checks that no work, memory, queue or event is left. */
void mock_gpu_destroy(conv_context *ctx);

#endif
