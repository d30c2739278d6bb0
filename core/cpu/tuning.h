/*
 * What the CPU's algorithms need to know about the core that they run on: one row of constants for
 * each microarchitecture, and the size of its cache.
 */
#ifndef CONVI_CPU_TUNING_H
#define CONVI_CPU_TUNING_H

#include "base/arith.h"
#include "kernels/kernels.h"

typedef struct convi_tuning {
    /* An output of at least this size is written faster with non-temporal (streaming) stores. */
    double min_streamed_bytes;
    /* Above this size, an input is slow to read many rows at a time. 0 if none was measured. */
    double max_multirow_input_bytes;
    /* Up to this size, an image is fastest filtered in place, in bands of rows. */
    double max_stencil_bytes;
    /* Whether rows that are streamed side by side stall each other when whole pages apart. */
    bool has_4k_aliasing;
    /* Whether L2 and L3 are slow beside the core's arithmetic, as those of a Xeon are. */
    bool has_slow_outer_caches;
    /* Whether vector additions have execution units beside those of multiply-adds. */
    bool has_separate_adders;
    /* The time to load and broadcast one float, in vector multiply-adds. At least 1. */
    double broadcast_cost;
    /*
     * The size of a core's L2 cache, from the system. It differs between CPUs of one row, so it may
     * steer only tiling that changes neither the order of a sum nor an estimate of time.
     */
    ptrdiff_t l2_bytes;
    /* The time of an integer vector instruction, in multiply-adds. Zen issues four in a cycle. */
    double integer_cost;
} convi_tuning;

/* This CPU's row. Only the first call asks the system. */
const convi_tuning *convi_cpu_tuning(void);

/* Whether two streamed rows at this distance lie within two cache lines of whole pages apart. */
static inline bool convi_streams_alias(const convi_tuning *tuning, uintptr_t distance_bytes)
{
    enum { PAGE = 4096, NEAR = 2 * CONVI_CACHE_LINE - 1 };
    return tuning->has_4k_aliasing && (distance_bytes + NEAR) % PAGE <= 2 * NEAR;
}

/* Estimates only rank algorithms and size parallel jobs, so one typical core stands for all. */
#define CONVI_CPU_BYTES_PER_SECOND 20e9
#define CONVI_CPU_VECTOR_FMAS_PER_SECOND 5e9
#define CONVI_CYCLES(count) ((count) / 3e9) /* In seconds. */

/* The time for a number of scalar multiply-adds that fill whole vectors. */
static inline double convi_cpu_seconds(const convi_kernels *kernels, double multiply_adds)
{
    return multiply_adds / (kernels->lanes * CONVI_CPU_VECTOR_FMAS_PER_SECOND);
}

#endif
