/* The planes and pool-planes algorithms: one pass of a small window over planar f32. */
#include "kernels/filter/planes.h"

#include "cpu/pool/pool.h"

#include <string.h>

enum {
    BLOCK_BYTES = 8 << 10,
    MIN_ROWS = 12,
    ALIASING_STRIDE = 512, /* Rows that lie a multiple of this apart map to few cache sets. */
    MAX_FAST_WIDTH = 1024
};

typedef struct planes_op {
    convi_pool_op pool;
    const convi_plane_kernel *kernel;
    convi_plane_pass pass;                  /* The fields that all blocks share. */
    ptrdiff_t band, bands, bundle, bundles; /* A block is `band` rows of `bundle` planes. */
    ptrdiff_t filter_floats;
    const float *weights;
} planes_op;
CONVI_ASSERT_CONFIG_FITS(planes_op);

/* A block prefetches the next: the band below, or else the top of the next planes. */
static void run_block(const planes_op *op, const convi_cpu_task *task, ptrdiff_t index)
{
    const convi_layout *in = &op->pool.in, *out = &op->pool.out;
    const ptrdiff_t y = convi_take_index(&index, op->bands) * op->band;
    const ptrdiff_t c = convi_take_index(&index, op->bundles) * op->bundle;
    convi_plane_pass pass = op->pass;
    pass.in = convi_element_at(task->operands->in, in, index, c, 0, 0);
    pass.out = convi_element_at(task->operands->out, out, index, c, 0, 0);
    pass.weights = op->weights ? op->weights + c * op->filter_floats : NULL;
    pass.planes = convi_min(op->bundle, out->c - c);
    pass.scale = task->scale;
    pass.first_row = y;
    pass.end_row = convi_min(y + op->band, out->h);
    const ptrdiff_t planes = pass.end_row < out->h ? 0 : pass.planes;
    const ptrdiff_t rows = pass.end_row < out->h ? op->band : -y;
    pass.in_ahead = planes * in->c_stride + rows * op->kernel->stride * in->h_stride;
    pass.out_ahead = planes * out->c_stride + rows * out->h_stride;
    op->kernel->run(&pass);
}

/* The rows of the partition are blocks. */
static void run_task(const void *self, convi_cpu_task task)
{
    for (ptrdiff_t block = task.first_row; block < task.end_row; block++)
        run_block(self, &task, block);
}

static conv_status pack_weights(void *self, const convi_problem *p)
{
    planes_op *op = self;
    const ptrdiff_t floats = op->filter_floats = 1 + p->y.taps * p->x.taps;
    float *to = convi_zone_allocate(&op->pool.base.zone, p->out.c, floats * sizeof(float));
    op->weights = to;
    if (!to)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t c = 0; c < p->out.c; c++, to += floats) {
        to[0] = p->epilogue.bias[c];
        memcpy(to + 1, p->weights + c * p->filter_stride, (floats - 1) * sizeof(float));
    }
    return CONV_OK;
}

/* The slowdown from walking down columns rather than along rows, as measured on Zen 5. */
static double cache_penalty(const conv_context *ctx, const convi_problem *p)
{
    const double aliasing_rows = 2.5, filter_in_narrow_vectors = 2.2, wide_rows = 1.6;
    if (p->in.h_stride % (ALIASING_STRIDE * p->x.stride) == 0)
        return aliasing_rows;
    if (p->x.stride > 1)
        return 1;
    const bool writes_cache_lines = ctx->kernels->lanes >= CONVI_LINE_FLOATS;
    if (!writes_cache_lines && p->kind == CONVI_CONVOLUTION)
        return filter_in_narrow_vectors;
    const bool writes_fast = writes_cache_lines && !convi_cpu_tuning()->has_slow_outer_caches;
    return p->out.w > (writes_fast ? MAX_FAST_WIDTH : MAX_FAST_WIDTH / 4) ? wide_rows : 1;
}

static double estimate_seconds(const conv_context *ctx, const convi_problem *p)
{
    const double per_row = CONVI_CYCLES(3.5), per_tap = CONVI_CYCLES(1.1);
    const ptrdiff_t strips = p->out.n * p->out.c * convi_div_up(p->out.w, ctx->kernels->lanes);
    const double rows = (double)(p->out.h * p->y.stride + p->y.taps);
    return (double)strips * rows * (per_row + per_tap * (double)p->x.taps) * cache_penalty(ctx, p);
}

static void choose_blocks(planes_op *op, const convi_problem *p)
{
    const ptrdiff_t fitting = BLOCK_BYTES / (ptrdiff_t)sizeof(float) / p->in.w;
    const ptrdiff_t rows = convi_max(fitting / op->kernel->stride, MIN_ROWS);
    op->band = convi_div_up(p->out.h, convi_max(p->out.h / rows, 1));
    op->bands = convi_div_up(p->out.h, op->band);
    op->bundle = convi_clamp(rows / p->out.h, 1, p->out.c);
    op->bundles = convi_div_up(p->out.c, op->bundle);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (!convi_has_float_rows(&p->in) || !convi_has_float_rows(&p->out))
        return convi_decline("it needs planar tensors");
    const convi_plane_kernel *k = ctx->kernels->planes;
    while (k->run && !(k->kind == p->kind && k->reducer == p->pooling.reducer &&
                       convi_has_square_window(p, k->taps, k->stride)))
        k++;
    if (!k->run)
        return convi_decline("it needs vectors, and an undilated 3x3, or 2x2 or 5x5 to pool, with "
                             "a stride of 1 or 2");
    if (p->in.w < k->min_width)
        return convi_decline("its rows must fill a vector");

    planes_op *op = config;
    *op = (planes_op){.pool = convi_pool_op_of(ctx, p, sizeof *op, run_task),
                      .kernel = k,
                      .pass = {.in_plane_stride = p->in.c_stride,
                               .out_plane_stride = p->out.c_stride,
                               .in_stride = p->in.h_stride,
                               .out_stride = p->out.h_stride,
                               .width = p->out.w,
                               .y = convi_pool_y(p),
                               .x = convi_pool_x(p),
                               .has_activation = convi_has_activation(p),
                               .activation = p->epilogue.activation}};
    op->pool.base.finish = convi_has_weights(p) ? pack_weights : NULL;
    op->pool.base.saturates = p->is_blur;
    choose_blocks(op, p);
    const convi_work work = {estimate_seconds(ctx, p), 1, p->out.n * op->bundles * op->bands};
    return convi_cpu_schedule(&op->pool.base, p, work);
}

static convi_estimate configure_filter(const conv_context *ctx, const convi_problem *p,
                                       void *config)
{
    if (!p->weights || p->in.c != p->groups || p->out.c != p->groups || p->epilogue.has_residual ||
        p->border != CONV_BORDER_CONSTANT || p->border_value != 0)
        return convi_decline(
            "it needs one filter for each channel, a border of zeros, and no residual");
    return configure(ctx, p, config);
}

const convi_algorithm convi_cpu_planes = {"planes", CONVI_TYPES_F32, configure_filter,
                                          convi_cpu_prepare,
                                          .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};
const convi_algorithm convi_cpu_pool_planes = {"pool-planes", CONVI_TYPES_F32, configure,
                                               convi_cpu_prepare};
