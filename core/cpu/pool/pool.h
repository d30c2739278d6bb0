/* The operation struct and the layout tests that the CPU's pooling algorithms share. */
#ifndef CONVI_CPU_POOL_H
#define CONVI_CPU_POOL_H

#include "backend/accuracy.h"
#include "backend/pooling.h"
#include "cpu/cpu.h"
#include "cpu/partition.h"

/* The first member of each algorithm's own struct, which owns no other memory. */
typedef struct convi_pool_op {
    convi_op op;
    size_t bytes; /* Of the algorithm's struct. */
    const conv_context *ctx;
    convi_reducer reducer;
    const convi_reducer_kernels *kernels;
    convi_layout in, out;
    convi_pool_axis y, x;
    float overflow_scale; /* If it is not 1, a run in which a sum overflows is repeated with it. */
    convi_task *task;     /* Its argument is a convi_pool_run. */
    convi_partition partition;
} convi_pool_op;

typedef struct convi_pool_run {
    const void *op;
    const convi_operands *operands;
    float scale; /* An average multiplies its samples and its divisor by this. */
} convi_pool_run;

/*
 * An algorithm's `configure` builds the whole operation in its configuration. It starts with
 * convi_pool_op_of(), and ends with convi_pool_schedule(). convi_pool_prepare() then copies it.
 */
convi_pool_op convi_pool_op_of(const conv_context *ctx, const convi_problem *problem,
                               convi_task *task, size_t bytes);
convi_estimate convi_pool_schedule(convi_pool_op *op, const convi_problem *problem,
                                   convi_work work);
conv_status convi_pool_prepare(const conv_context *ctx, const convi_problem *problem,
                               const void *config, convi_op **made);

/*
 * Returns the samples that count as one pixel: all channels if both tensors interleave them, or 1.
 */
static inline ptrdiff_t convi_pixel_samples(const convi_problem *p)
{
    return convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) ? p->in.c : 1;
}

static inline bool convi_pool_has_packed_rows(const convi_layout *layout, ptrdiff_t pixel)
{
    return layout->w_stride == pixel || layout->w == 1;
}

static inline bool convi_pool_has_packed_floats(const convi_layout *layout, ptrdiff_t pixel)
{
    return layout->type == CONV_F32 && convi_pool_has_packed_rows(layout, pixel);
}

/* Whether the window is undilated, and has these taps and this stride along both axes. */
static inline bool convi_has_square_window(const convi_problem *p, int taps, int stride)
{
    return p->y.taps == taps && p->x.taps == taps && p->y.stride == stride &&
           p->x.stride == stride && p->y.dilation == 1 && p->x.dilation == 1;
}

/* Returns the number of inputs, padding included, that `outputs` adjacent outputs read. */
static inline ptrdiff_t convi_input_span(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride + convi_window_span(x);
}

#endif
