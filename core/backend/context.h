/* The fields of a context, and the host memory and threads that core provides through it. */
#ifndef CONVI_BACKEND_CONTEXT_H
#define CONVI_BACKEND_CONTEXT_H

#include "backend/device.h"

enum { CONVI_ALIGNMENT = 64 }; /* A cache line, and the widest vector. */

/* Constant after creation. A GPU's context has kernels and threads too, for the work that stays on
 * the host. */
struct conv_context {
    const char *backend;
    const convi_device *device;
    void *device_state;
    void *native;      /* The driver's own context, where it has such a thing. */
    void *setup_queue; /* A GPU's queue for preparing, which does not wait for the caller's work. */
    const struct convi_kernels *kernels;
    int threads;
    conv_executor executor;
    conv_allocator allocator;
};

/* Uninitialised memory for `count` items, aligned; or NULL, with the message set. */
void *convi_allocate(const conv_context *ctx, size_t count, size_t item_bytes);

/* Likewise, but zeroed. */
void *convi_allocate_zeroed(const conv_context *ctx, size_t count, size_t item_bytes);

/* Accepts NULL. */
void convi_free(const conv_context *ctx, const void *memory);

/* The aligned start of a workspace. The algorithm must have asked for CONVI_ALIGNMENT extra bytes.
 */
static inline char *convi_aligned_workspace(const convi_operands *operands)
{
    char *start = convi_pointer(operands->workspace);
    return start + (-(uintptr_t)start & (CONVI_ALIGNMENT - 1));
}

/*
 * Calls task(argument, index, worker) for each index below `count`, on at most `workers` threads.
 * Calls that overlap have different workers, each below `workers`. Tasks run in the
 * floating-point mode of base/float_mode.h.
 */
typedef void convi_task(const void *argument, ptrdiff_t index, int worker);
void convi_parallel_for(const conv_context *ctx, int workers, ptrdiff_t count, convi_task *task,
                        const void *argument);

/* As convi_parallel_for(). Returns whether a floating-point operation overflowed in some task. */
bool convi_parallel_overflows(const conv_context *ctx, int workers, ptrdiff_t count,
                              convi_task *task, const void *argument);

/*
 * As convi_parallel_for(), for the short sums of a blur. After an overflow all tasks run again,
 * rounding toward zero: sums then stop at the largest float, and true infinities stay.
 */
void convi_parallel_saturating(const conv_context *ctx, int workers, ptrdiff_t count,
                               convi_task *task, const void *argument);

/* How many workers to use for a job that takes about `seconds` on one thread, if each needs
 * `bytes_each` of the workspace. */
int convi_workers_for(const conv_context *ctx, double seconds, size_t bytes_each,
                      size_t workspace_limit);

#endif
