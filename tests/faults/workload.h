/*
 * Stress tests. A workload creates objects on a context, uses and destroys them, and returns a hash
 * of its results. A stress test runs a workload under adverse conditions, and expects the same
 * hash. Workloads do no floating-point arithmetic of their own, and several threads may run one at
 * once.
 */
#ifndef CONV_TESTS_WORKLOAD_H
#define CONV_TESTS_WORKLOAD_H

#include "harness.h"

typedef uint64_t workload(conv_context *ctx, int variant);

/*
 * Wraps each call that a workload makes: checks its status, and retries it after an injected fault.
 */
#define TRY(call) TRY_OR(call, CONV_OK)
#define TRY_OR(call, tolerated)                                                                    \
    do {                                                                                           \
        conv_set_last_error("%s", "");                                                             \
    } while (workload_retries(__FILE__, __LINE__, #call, call, tolerated))

bool workload_retries(const char *file, int line, const char *source, conv_status status,
                      conv_status tolerated);

/* Sets a function that this thread calls after each TRY(); NULL removes it. */
void workload_set_hook(void (*check)(void));

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);

/* Allocates a packed view's data, which the caller frees, and fills it with random integers. */
conv_tensor workload_noise(conv_tensor view, uint64_t seed);

/* Makes three elements of a packed f32 view NaN, infinite and denormal. */
void workload_add_special_values(const conv_tensor *view);

size_t packed_bytes(const conv_tensor *view);

/* If `on_device`, moves a view to a new device buffer and returns that; else returns NULL. */
conv_buffer *workload_upload(conv_context *ctx, bool on_device, conv_tensor *view);

/* The workloads. In an odd variant the tensors lie on the device. */

enum { PLAN_PROBLEMS = 26, MATCH_VARIANTS = 16, NET_VARIANTS = 4 };

/* Returns 0 if the algorithm declines the problem. An algorithm of -1 is the default. */
workload plan_workload;
static inline int plan_variant(int problem_index, int algorithm, bool on_device)
{
    return ((algorithm + 1) * PLAN_PROBLEMS + problem_index) * 2 + on_device;
}

workload match_workload, net_workload;

/* The stress tests */

/* Fails each host and device allocation in turn, or `max_trials` of them, evenly spread. */
void check_with_alloc_faults(conv_context *ctx, workload *run, int variant, int max_trials);

/* For `max_trials`: each trial repeats a whole workload, so slow builds make far fewer. */
static inline int test_scaled_twice(int count)
{
    return test_scaled(test_scaled(count));
}

/* Prints how many allocations have been failed since the last call. */
void report_alloc_faults(void);

/*
 * Runs with traps on, directed rounding and no flush-to-zero, on the caller's and the executor's
 * threads.
 */
void check_in_other_float_modes(workload *run, int variant);

/* Runs the first `variants` variants on four threads, which share a new context. */
void check_on_four_threads(workload *run, int variants);

/* Runs before fork() and in the child. Only for the CPU. */
void check_in_child(workload *run, int variant);

/* An executor that runs each of up to eight tasks on a new thread. */
void run_on_new_threads(void *user, int count, void (*task)(void *argument, int index),
                        void *argument);

/* Runs a matcher or a detector on a grey image, and returns how many things it found. */
typedef size_t frame_search(void *object, const conv_tensor *image);

/*
 * A soak test: searches `frames` random crops of `image`, with sides of at least `min_side`, and
 * checks that memory does not grow. Call it between alloc_faults_begin() and alloc_faults_end().
 */
void check_flat_memory(frame_search *search, void *object, const conv_tensor *image,
                       int64_t min_side, int frames);

#endif
