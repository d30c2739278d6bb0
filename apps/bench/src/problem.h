/* A workload with its data, which all the implementations on one device share. */
#ifndef BENCH_PROBLEM_H
#define BENCH_PROBLEM_H

#include "settings.h"
#include "workload.h"

typedef struct problem {
    const workload *work;
    const struct settings *settings;
    int64_t batch;
    double flops, weight_bytes;

    conv_desc desc;
    conv_pool_desc pool;
    float *weights; /* What `desc` points to; a separable filter's column, then its row. */

    /* Dense, and where the implementations run. On the CPU they are the host's pair. */
    conv_tensor input, output;
    conv_tensor host_input, host_output;

    /* NULL on the CPU. All GPU work, the peers' too, goes on this stream. */
    conv_context *gpu;
    conv_stream *stream;
    conv_buffer *gpu_input, *gpu_output;
} problem;

/* `gpu_backend` is NULL for the CPU. Returns NULL on failure. */
problem *problem_create(const workload *w, const char *gpu_backend, const settings *s);
void problem_destroy(problem *p);

/* Returns when the GPU's work, if there is any, is complete. */
bool problem_wait(const problem *p);

/* Overwrites the output with values that no check accepts. */
bool problem_poison_output(const problem *p);

/* Brings `host_output` up to date. */
bool problem_fetch_output(const problem *p);

/* Host memory of the kind that the settings ask for, or NULL on failure. Release it with free(). */
void *problem_allocate(const problem *p, size_t bytes);

/* GPU memory, filled from `contents` unless that is NULL. */
bool problem_gpu_buffer(const problem *p, const void *contents, size_t bytes, conv_buffer **buffer);

/* True for CONV_OK; otherwise fails with the library's message. */
bool conv_ok(conv_status status);

/* The size of a dense tensor. */
size_t tensor_bytes(const conv_tensor *tensor);

/* The first `count` bytes at a tensor's address, as one row. */
conv_tensor tensor_as_bytes(const conv_tensor *tensor, size_t count);

/* The first element of a channel of an image. */
void *tensor_plane(const conv_tensor *tensor, int64_t image, int64_t channel);

#endif
