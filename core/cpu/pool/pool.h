/* What the CPU's poolings share, also with the filters that serve as poolings. */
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

/* Returns the samples of one pixel: all the channels if both tensors interleave them, or 1. */
static inline ptrdiff_t convi_pixel_samples(const convi_problem *p)
{
    return convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) ? p->in.c : 1;
}

static inline bool convi_row_is_packed(const convi_layout *layout, ptrdiff_t pixel)
{
    return layout->w_stride == pixel || layout->w == 1;
}

/* Whether the rows of both tensors are contiguous, and both planar or both interleaved. */
static inline bool convi_has_packed_rows(const convi_problem *p)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    return convi_row_is_packed(&p->in, pixel) && convi_row_is_packed(&p->out, pixel);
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

enum { CONVI_MAX_BATCHED_SAMPLES = 4096 }; /* Of an image that `batched` takes. */

/* Returns NULL if `batched` takes the problem's weights and layouts, or else the reason why not. */
const char *convi_why_not_batched(const convi_problem *problem);

/* The layout of one image of interleaved channels, without gaps. */
static inline convi_layout convi_packed_pixels(conv_type type, ptrdiff_t channels, ptrdiff_t h,
                                               ptrdiff_t w)
{
    convi_layout layout = {type, CONV_HOST, 1, channels, h, w, .c_stride = channels > 1};
    layout.h_stride = h > 1 ? w * channels : 0;
    layout.w_stride = w > 1 ? channels : 0;
    return layout;
}

#endif
