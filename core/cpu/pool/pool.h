/* What the CPU's poolings share, also with the filters that serve as poolings. */
#ifndef CONVI_CPU_POOL_H
#define CONVI_CPU_POOL_H

#include "backend/accuracy.h"
#include "backend/pooling.h"
#include "cpu/cpu.h"
#include "cpu/op.h"

/* The first member of each algorithm's own struct. */
typedef struct convi_pool_op {
    convi_cpu_op base;
    convi_reducer reducer;
    const convi_reducer_kernels *kernels;
    convi_layout in, out;
    convi_pool_axis y, x;
} convi_pool_op;

static inline convi_pool_op convi_pool_op_of(const conv_context *ctx, const convi_problem *p,
                                             size_t bytes, convi_cpu_compute *compute)
{
    convi_pool_op op = {.base = convi_cpu_op_of(ctx, bytes, compute, NULL),
                        .reducer = p->pooling.reducer,
                        .kernels =
                            convi_real_kernels(ctx->kernels)->pool->reducers + p->pooling.reducer,
                        .in = p->in,
                        .out = p->out,
                        .y = convi_pool_y(p),
                        .x = convi_pool_x(p)};
    op.base.overflow_scale = convi_pool_scale(p);
    return op;
}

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
