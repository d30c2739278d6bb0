/*
 * A GPU made of host memory and the CPU's general algorithm, to test core's use of the device seam.
 * The host cannot reach its memory, and its queues do nothing until they are waited for, so a
 * missing wait or copy shows. A misuse fails the running test.
 */
#ifndef CONV_TESTS_MOCK_GPU_H
#define CONV_TESTS_MOCK_GPU_H

#include "base/layout.h"

#include <conv/context.h>

typedef struct mock_state {
    /* What has happened. */
    size_t allocated[2]; /* Live bytes, by conv_buffer_kind. */
    size_t locked_bytes; /* Transferred to or from memory that conv_buffer_lock() was given. */
    int transfers;       /* Copies to or from the host. */
    int kernels;         /* Runs of an operation. */
    int max_busy_queues; /* That had work at one time. */

    /* What the test asks for. */
    int fail_in;    /* If positive, that call from now fails, of those that can. */
    bool capturing; /* The work still goes to its queue, where a wait stands for a launch. */
    int graph,
        first_live_graph; /* The number of the capture; lower ones than this are destroyed. */
} mock_state;

conv_context *mock_gpu_create(size_t strip_bytes);
mock_state *mock_gpu_state(const conv_context *ctx);

/* For a test to add operations: the tables, a way onto a queue, and one into device memory. */
typedef void mock_call(void *argument);
struct convi_gpu;
struct convi_device *mock_gpu_device(const conv_context *ctx, struct convi_gpu **gpu);
conv_status mock_gpu_enqueue(const conv_context *ctx, void *queue, mock_call *call, void *argument);
convi_address mock_gpu_host_address(const conv_context *ctx, convi_address at);

/* Also checks that no work, memory, queue or event is left. */
void mock_gpu_destroy(conv_context *ctx);

#endif
