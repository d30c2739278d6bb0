/* What the CPU's pooling algorithms share. */
#ifndef CONVI_CPU_POOL_H
#define CONVI_CPU_POOL_H

#include "backend/accuracy.h"
#include "backend/context.h"
#include "backend/pooling.h"
#include "base/arith.h"
#include "cpu/cpu.h"

/* The first member of each algorithm's own struct, which owns no other memory. */
typedef struct convi_pool_op {
    convi_op op;
    const conv_context *ctx;
    const convi_reducer_kernels *reducer;
    convi_layout in, out;
    convi_pool_axis y, x;
    bool maximum;
    float overflow_scale; /* For convi_pool_run_tasks(). */
    convi_task *task;     /* Its argument is a convi_pool_run. */
    ptrdiff_t tasks;
    int workers;
} convi_pool_op;

typedef struct convi_pool_run {
    const void *op;
    const convi_operands *operands;
    float scale; /* By which an average multiplies its samples, and its divisor. */
} convi_pool_run;

/*
 * Runs tasks, whose argument is a convi_pool_run, with a scale of 1. If a sum overflowed, it runs
 * them all again with `run.scale`. Scaling every time would flush the smallest samples to zero.
 */
void convi_pool_run_tasks(const conv_context *ctx, int workers, ptrdiff_t tasks, convi_task *task,
                          convi_pool_run run);

/* All but the task, their number and the workers. */
convi_pool_op convi_pool_op_of(const conv_context *ctx, const convi_problem *problem);

/* Makes the operation from a copy of the `bytes` of an algorithm's struct. */
conv_status convi_pool_op_keep(const convi_pool_op *op, size_t bytes, convi_op **made);

/* The channels that are taken together: all of them if both images are interleaved, or else 1. */
static inline ptrdiff_t convi_pixel_samples(const convi_problem *p)
{
    return convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) ? p->in.c : 1;
}

static inline bool convi_pool_has_packed_rows(const convi_layout *layout, ptrdiff_t pixel)
{
    return layout->w_stride == pixel || layout->w == 1;
}

/* Whether rows of such pixels are packed floats. */
static inline bool convi_pool_has_packed_floats(const convi_layout *layout, ptrdiff_t pixel)
{
    return layout->type == CONV_F32 && convi_pool_has_packed_rows(layout, pixel);
}

/* One image of interleaved channels, without gaps. */
static inline convi_layout convi_packed_pixels(conv_type type, ptrdiff_t channels, ptrdiff_t h,
                                               ptrdiff_t w)
{
    return (convi_layout){type,
                          CONV_HOST,
                          1,
                          channels,
                          h,
                          w,
                          .c_stride = channels > 1,
                          .h_stride = h > 1 ? w * channels : 0,
                          .w_stride = w > 1 ? channels : 0};
}

enum { CONVI_MAX_BATCHED_SAMPLES = 4096 }; /* Of an image that `batched` takes. */

/* Whether `batched` takes the problem's weights and layouts, whatever its sizes are. */
bool convi_cpu_can_batch(const convi_problem *problem, const char **why);

/* Whether the window has so many taps and this stride along both axes, and no dilation. */
static inline bool convi_has_square_window(const convi_problem *p, int taps, int stride)
{
    return p->y.taps == taps && p->x.taps == taps && p->y.stride == stride &&
           p->x.stride == stride && p->y.dilation == 1 && p->x.dilation == 1;
}

/* The inputs along an axis, padding included, under so many outputs. */
static inline ptrdiff_t convi_input_span(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride + convi_window_span(x);
}

static inline double convi_pool_seconds(double cycles)
{
    return cycles / 3e9;
}

#endif
