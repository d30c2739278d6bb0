/*
 * The interface between core and a kind of device. A callback that fails sets the message, and
 * stores no handle.
 */
#ifndef CONVI_BACKEND_DEVICE_H
#define CONVI_BACKEND_DEVICE_H

#include "backend/algorithm.h"
#include "backend/scorer.h"

#include <conv/buffer.h>

typedef struct convi_copy_axis {
    ptrdiff_t count, from_stride, to_stride; /* In bytes. */
} convi_copy_axis;

/* A strided copy: runs of contiguous bytes, repeated along some axes. The two sides do not overlap.
 */
typedef struct convi_copy {
    convi_address from, to;
    conv_memory from_memory, to_memory;
    ptrdiff_t run_bytes;
    int rank;
    convi_copy_axis axis[CONV_MAX_RANK]; /* In ascending order of `to_stride`, which is positive. */
} convi_copy;

/* The state of a caller's CUDA graph that has captured some of conv's work. */
typedef enum convi_graph_state {
    CONVI_GRAPH_RECORDING, /* The queue that is asked about is still being captured into it. */
    CONVI_GRAPH_ALIVE,
    CONVI_GRAPH_DESTROYED /* With all its copies, and no launch of it is under way. */
} convi_graph_state;

/* What a kernel does with a tensor. A tensor that is only copied needs neither. */
typedef enum convi_access {
    CONVI_COPIES = 0,
    CONVI_READS = 1,
    CONVI_WRITES = 2,
    CONVI_READS_AND_WRITES = CONVI_READS | CONVI_WRITES
} convi_access;

/*
 * What a device with memory of its own adds. Queues and events are the device's own handles; the
 * NULL queue is its default one. Work on different queues is ordered by events alone.
 */
typedef struct convi_gpu {
    /* The size of the strips that host tensors are staged in, input and output together. */
    size_t strip_bytes;

    /*
     * Only for a device whose memory has handles instead of pointers. Fails unless the handle is
     * this context's, allows the access, and holds the bytes from `begin` to `end`, relative to the
     * address. It resolves sub-buffers, so that two addresses that can overlap have the same base.
     */
    conv_status (*locate)(const conv_context *ctx, const char *name, convi_access access,
                          ptrdiff_t begin, ptrdiff_t end, convi_address *address);

    conv_status (*lock)(const conv_context *ctx, void *memory, size_t bytes);
    void (*unlock)(const conv_context *ctx, void *memory);
    bool (*is_locked)(const conv_context *ctx, const void *memory, size_t bytes);

    /*
     * Queues a copy. Within the device it may be any copy. To or from the host it has at most one
     * axis, and both strides are at least `run_bytes`.
     */
    conv_status (*copy)(const conv_context *ctx, const convi_copy *copy, void *queue);

    conv_status (*queue_create)(const conv_context *ctx, void **queue);
    /* Optional. Fails if a queue of the caller's cannot serve this context. */
    conv_status (*queue_check)(const conv_context *ctx, void *queue);
    void (*queue_destroy)(const conv_context *ctx, void *queue); /* Its work still runs. */
    conv_status (*queue_wait)(const conv_context *ctx, void *queue);
    /* Whether the queue's work is being captured into a graph, instead of run. */
    bool (*is_capturing)(const conv_context *ctx, void *queue);
    /* Only for a device that can capture. A watch tracks the lifetime of the graph that the queue
     * is being captured into. */
    conv_status (*graph_watch)(const conv_context *ctx, void *queue, void **watch);
    convi_graph_state (*graph_state)(const conv_context *ctx, void *watch, void *queue);
    void (*graph_unwatch)(const conv_context *ctx, void *watch);

    conv_status (*event_create)(const conv_context *ctx, void **event);
    void (*event_destroy)(const conv_context *ctx, void *event);
    /* As cudaEventRecord(): the event completes with the work that is now on the queue. */
    conv_status (*event_record)(const conv_context *ctx, void *event, void *queue);
    /* As cudaStreamWaitEvent(): the queue's later work waits for the event, if that was recorded.
     */
    conv_status (*event_await)(const conv_context *ctx, void *event, void *queue);

    /*
     * Queues convi_stretched() over a map, between its lowest and highest finite scores. `scratch`
     * is CONVI_STRETCH_BYTES of device memory.
     */
    conv_status (*stretch)(const conv_context *ctx, convi_map map, ptrdiff_t h, ptrdiff_t w,
                           convi_address scratch, void *queue);
} convi_gpu;

typedef struct convi_device {
    /* Succeeds only with at least one device. */
    conv_status (*count)(int *count);
    conv_status (*describe)(int index, conv_device_info *info);
    /* Optional. Fails with CONV_ERR_UNAVAILABLE past the last. */
    conv_status (*describe_platform)(int index, conv_platform_info *info);
    /*
     * Sets ctx->device_state. An index of -1 leaves the choice to the back end. A device that
     * `has_native` works in ctx->native if the caller gave one, and else sets it.
     */
    conv_status (*open)(conv_context *ctx, int index);
    void (*close)(conv_context *ctx);
    bool has_native;

    conv_status (*allocate)(const conv_context *ctx, conv_buffer_kind kind, size_t bytes,
                            void **memory);
    void (*release)(const conv_context *ctx, conv_buffer_kind kind, void *memory);
    ptrdiff_t pitch_alignment; /* In bytes, for CONV_ROWS_PITCHED. */

    /* NULL for the CPU, whose memory is the host's and whose calls return complete. */
    const convi_gpu *gpu;

    /* Where the tensors that algorithms see lie. */
    conv_memory memory;
    /*
     * A table for each kind that core does not lower. It ends with NULL, and its last row takes
     * every problem and needs no workspace.
     */
    const convi_algorithm *const *algorithms[CONVI_KINDS];
    /* Optional: a table for the volumes that it convolves itself. Core lowers those it declines. */
    const convi_algorithm *const *volume_algorithms;
    const convi_score_algorithm *const *scorers; /* Ends with NULL. */
    const struct convi_net_device *net;          /* See backend/graph.h. */
    /* For a GPU whose tables list the algorithms that core/gpu makes of its kernels. */
    const struct convi_fft_device *fft;
    const struct convi_match_device *match;
    const struct convi_rank_device *rank;
    /* For problems with missing data, in f32 and in f64. See backend/missing.h. */
    convi_op_factory *missing, *missing_f64;
    /* Whether every such GPU has tiled kernels for f64. If not, jobs in f64 prefer the CPU. */
    bool has_tiled_f64;
} convi_device;

#endif
