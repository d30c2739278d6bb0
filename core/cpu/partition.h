/* How algorithms lay out a worker's arrays, and divide their rows among threads. */
#ifndef CONVI_CPU_PARTITION_H
#define CONVI_CPU_PARTITION_H

#include "backend/context.h"
#include "cpu/tuning.h"

/* The bytes of workspace that a worker should need at most, and that it can have. */
enum { CONVI_WORKER_BUDGET = 7 << 20, CONVI_MAX_WORKER_BYTES = 256 << 20 };
enum { CONVI_TASKS_PER_WORKER = 4 };

/* Rounds up to an odd number of cache lines, so that adjacent lines map to different cache sets. */
static inline ptrdiff_t convi_padded_stride(ptrdiff_t count, ptrdiff_t item_bytes)
{
    const ptrdiff_t items = CONVI_CACHE_LINE / item_bytes;
    return convi_round_up(count, items) | items;
}

/*
 * Appends an aligned array of `rows` by `count` items to a worker's `*size_bytes`, and returns its
 * offset in bytes. Its size saturates at CONVI_MAX_WORKER_BYTES, which the caller must decline.
 */
ptrdiff_t convi_reserve(ptrdiff_t *size_bytes, ptrdiff_t rows, ptrdiff_t count, size_t item_bytes);

/* Whether an output is written faster with non-temporal stores, which only reals have. */
static inline bool convi_should_stream(const convi_layout *out)
{
    return out->type == REAL_TYPE &&
           convi_packed_bytes(out) >= convi_cpu_tuning()->min_streamed_bytes;
}

/* Independent strips, such as tiles or planes, each of which may be cut into bands of rows. */
typedef struct convi_work {
    double seconds; /* On one thread. */
    ptrdiff_t strips, rows;
    ptrdiff_t halo;         /* What it costs to start a band, in rows. */
    ptrdiff_t row_multiple; /* Of a band; 0 for any. */
    ptrdiff_t worker_bytes;
    ptrdiff_t adjacent_strips; /* Consecutive tasks take the same band of this many; 0 for 1. */
    int tasks_per_worker;      /* 0 for CONVI_TASKS_PER_WORKER. */
} convi_work;

/* A task is one band of one strip. */
typedef struct convi_partition {
    ptrdiff_t rows, adjacent_strips, worker_bytes; /* As in convi_work. */
    ptrdiff_t band, bands, tasks;
    int workers;
} convi_partition;

convi_partition convi_partition_work(const conv_context *ctx, const convi_work *work,
                                     size_t workspace_limit);

#endif
