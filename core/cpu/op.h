/*
 * What the operations of all the CPU's algorithms share: how they are prepared, run and destroyed.
 *
 * An algorithm's `configure` builds its whole struct in the configuration, and convi_cpu_prepare()
 * copies that, so it must hold no pointer into itself. A run calls `compute` for each task of the
 * partition, on the context's threads.
 */
#ifndef CONVI_CPU_OP_H
#define CONVI_CPU_OP_H

#include "base/float_mode.h"
#include "base/zone.h"
#include "cpu/partition.h"

/* Rows [first_row, end_row) of one strip of a convi_work. */
typedef struct convi_cpu_task {
    ptrdiff_t strip, first_row, end_row;
    const convi_operands *operands;
    char *memory; /* The worker's aligned share of the workspace, or NULL if it has none. */
    float scale;  /* An average multiplies its samples and its divisor by this. */
} convi_cpu_task;

/* In these two, `self` is the algorithm's struct. */
typedef void convi_cpu_compute(const void *self, convi_cpu_task task);
typedef conv_status convi_cpu_finish(void *self, const convi_problem *problem);

/* For `may_overflow` of an algorithm whose vector sums saturate by rounding toward zero. */
#define CONVI_SATURATING_MAY_OVERFLOW (!CONVI_VECTORS_ROUND_TOWARD_ZERO)

/* The first member of each algorithm's struct. */
typedef struct convi_cpu_op {
    convi_op op;
    const conv_context *ctx;
    const convi_kernels *kernels;
    size_t bytes; /* Of the algorithm's struct. */
    convi_cpu_compute *compute;
    convi_cpu_finish *finish; /* Or NULL. It does what needs memory, such as packing weights. */
    convi_partition partition;
    bool streams;         /* Tasks make non-temporal stores, so each is followed by a fence. */
    bool saturates;       /* It runs by convi_parallel_saturating(). */
    float overflow_scale; /* If it is not 1, a run in which a sum overflows is repeated with it. */
    /* These are freed with the operation, also after `finish` has failed. */
    convi_zone zone;
    convi_op *inner[2];
} convi_cpu_op;

convi_cpu_op convi_cpu_op_with(const conv_context *ctx, const convi_kernels *kernels, size_t bytes,
                               convi_cpu_compute *compute, convi_cpu_finish *finish);

/* The same, with the microkernels for this source's reals. */
static inline convi_cpu_op convi_cpu_op_of(const conv_context *ctx, size_t bytes,
                                           convi_cpu_compute *compute, convi_cpu_finish *finish)
{
    return convi_cpu_op_with(ctx, convi_real_kernels(ctx->kernels), bytes, compute, finish);
}

/* Sets the partition, and returns the work's time as an estimate. */
convi_estimate convi_cpu_schedule(convi_cpu_op *op, const convi_problem *problem, convi_work work);

/* `problem` only goes to `finish`, and is NULL for the operations of backend/graph.h. */
conv_status convi_cpu_prepare(const conv_context *ctx, const convi_problem *problem,
                              const void *config, convi_op **made);

void convi_cpu_destroy(convi_op *op);

/* Points a problem at copies of its arrays, to run on them unpacked. Returns the zone's status. */
conv_status convi_cpu_keep_weights(convi_cpu_op *op, convi_problem *problem);

#endif
