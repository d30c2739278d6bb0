/*
 * A workload makes some objects on a context, uses them, destroys them, and returns a hash of its
 * results. An ordeal runs a workload in hard conditions, and expects the same hash. Workloads do no
 * floating-point arithmetic of their own, and several threads may run one at once.
 */
#ifndef CONV_TESTS_WORKLOAD_H
#define CONV_TESTS_WORKLOAD_H

#include "harness.h"

typedef uint64_t workload(conv_context *ctx, int variant);

/* For each call that a workload makes. One that a famine has struck is made again. */
#define STEP(call) STEP_OR(call, CONV_OK)
#define STEP_OR(call, tolerated)                                                                   \
    do {                                                                                           \
        conv_set_last_error("%s", "");                                                             \
    } while (workload_retries(__FILE__, __LINE__, #call, call, tolerated))

bool workload_retries(const char *file, int line, const char *source, conv_status status,
                      conv_status tolerated);

/* Has this thread call `check` after each step, or with NULL no longer. */
void workload_set_hook(void (*check)(void));

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);

/* Gives a packed view small whole numbers, in memory to free. */
conv_tensor workload_noise(conv_tensor view, uint64_t seed);

/* Makes three elements of a packed f32 view NaN, infinite and denormal. */
void workload_add_special_values(const conv_tensor *view);

size_t packed_bytes(const conv_tensor *view);

/* Moves a view to a new device buffer, if it is to be there. */
conv_buffer *workload_upload(conv_context *ctx, bool on_device, conv_tensor *view);

/* The workloads. In an odd variant the tensors lie on the device. */

enum { PLAN_PROBLEMS = 18, MATCH_VARIANTS = 16, NET_VARIANTS = 4 };

/* Gives 0 if the algorithm declines the problem. An algorithm of -1 is the default. */
workload plan_workload;
static inline int plan_variant(int problem, int algorithm, bool on_device)
{
    return ((algorithm + 1) * PLAN_PROBLEMS + problem) * 2 + on_device;
}

workload match_workload, net_workload;

/* The ordeals */

/* Fails each allocation in turn, on the host and the device; or `most` of them, evenly spread. */
void check_with_alloc_faults(conv_context *ctx, workload *run, int variant, int most);

/* For `most`: each trial repeats a whole workload, so slow builds make far fewer. */
static inline int test_scaled_twice(int count)
{
    return test_scaled(test_scaled(count));
}

/* Prints how many allocations have been failed since the last call. */
void report_alloc_faults(void);

/* With traps, other rounding and no flushing, on the caller's thread and on its executor's. */
void check_in_other_float_modes(workload *run, int variant);

/* The first `variants` on four threads, which share a new context. */
void check_on_four_threads(workload *run, int variants);

/* Before and after fork(). Only for the CPU. */
void check_in_child(workload *run, int variant);

/* An executor that runs each of up to four tasks on a new thread. */
void run_on_new_threads(void *user, int count, void (*task)(void *argument, int index),
                        void *argument);

/* Gives one object a grey picture, and returns how many things it found. */
typedef size_t frame_search(void *object, const conv_tensor *picture);

/* Searches so many parts of `picture`, whose sides are from `least` on, and checks for growth. */
void check_flat_memory(frame_search *search, void *object, const conv_tensor *picture,
                       int64_t least, int frames);

#endif
