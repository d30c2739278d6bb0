/* Pools channels-last floats with a small square window, in one pass. */
#include "cpu/pool/pool.h"

#include <assert.h>

enum {
    MAX_RUN = 24, /* Columns. What the vectors of a run share stays in the first-level cache. */
    TASKS_PER_WORKER = 4
};

typedef struct pixels_op {
    convi_pool_op pool;
    const convi_pixel_kernel *kernel;
    ptrdiff_t run, band, bands; /* A task has a band of one image's rows, in whole passes. */
} pixels_op;

/* What the padding does to the rows of outputs from `y` on. */
static void describe_rows(const convi_pool_axis *a, ptrdiff_t y, convi_pixel_pass *pass)
{
    const ptrdiff_t top = y * a->axis.stride - a->axis.pad;
    const ptrdiff_t inputs = convi_input_span(&a->axis, CONVI_PIXEL_ROWS);
    pass->valid_rows = (1U << convi_min(a->size - top, inputs)) - (1U << convi_max(-top, 0));
    pass->has_full_rows = top >= a->counted_begin && top + inputs <= a->counted_end;
    for (int i = 0; i < CONVI_PIXEL_ROWS; i++) /* A row past the last may count none. */
        pass->row_counts[i] = (float)convi_max(convi_pool_count(a, y + i), 1);
}

/* The last vector of channels overlaps the one before it, unless the kernel takes a part. */
static void pool_rows(const pixels_op *op, const convi_pixel_pass *pass)
{
    const ptrdiff_t width = op->pool.out.w, lanes = op->pool.ctx->kernels->lanes;
    const ptrdiff_t last = pass->channels - op->kernel->min_channels;
    for (ptrdiff_t x = 0; x < width; x += op->run)
        for (ptrdiff_t c = 0; c < pass->channels; c += lanes)
            op->kernel->run(pass, convi_min(c, last), x, convi_min(x + op->run, width));
}

static void pool_band(const void *argument, ptrdiff_t task, int worker)
{
    const convi_pool_run *run = argument;
    const pixels_op *op = run->op;
    const convi_pool_op *p = &op->pool;
    const ptrdiff_t first = convi_take_index(&task, op->bands) * op->band;
    const char *in = convi_pointer(run->operands->in) + convi_byte_offset(&p->in, task, 0, 0, 0);
    convi_pixel_pass pass = {.in_stride_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0),
                             .out_stride_bytes = convi_byte_offset(&p->out, 0, 0, 1, 0),
                             .channels = p->out.c,
                             .x = p->x,
                             .scale = run->scale};
    assert(op->band % CONVI_PIXEL_ROWS == 0);
    (void)worker;
    for (ptrdiff_t y = first; y < convi_min(first + op->band, p->out.h); y += CONVI_PIXEL_ROWS) {
        pass.in = (uintptr_t)in +
                  (uintptr_t)(y * p->y.axis.stride - p->y.axis.pad) * pass.in_stride_bytes;
        pass.out = convi_pointer(run->operands->out) + convi_byte_offset(&p->out, task, 0, y, 0);
        pass.is_single_row = y + 1 == p->out.h;
        describe_rows(&p->y, y, &pass);
        pool_rows(op, &pass);
    }
}

/* NULL if there is none. */
static const convi_pixel_kernel *kernel_for(const conv_context *ctx, const convi_problem *p)
{
    for (const convi_pixel_kernel *k = ctx->kernels->pool_pixels; k->run; k++)
        if (k->maximum == convi_is_max_pooling(p) && convi_has_square_window(p, k->taps, k->stride))
            return k;
    return NULL;
}

static bool has_float_pixels(const convi_layout *layout)
{
    return layout->type == CONV_F32 && convi_is_interleaved(layout);
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const convi_pixel_kernel *kernel = kernel_for(ctx, p);
    *why = "it needs interleaved f32 tensors";
    if (!has_float_pixels(&p->in) || !has_float_pixels(&p->out))
        return false;
    *why = "it needs an undilated 3x3 or 5x5, with a stride that this back end has a kernel for";
    if (!kernel)
        return false;
    *why = "its channels must fill a vector";
    return p->in.c >= kernel->min_channels;
}

static ptrdiff_t run_count(const conv_context *ctx, const convi_problem *p)
{
    return p->in.c <= ctx->kernels->lanes ? 1 : convi_div_up(p->out.w, MAX_RUN);
}

/* What a vector's way from pixel to pixel costs beside reading in order, as measured on Zen 5. */
static double cache_penalty(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t lanes = ctx->kernels->lanes;
    const bool reads_lines = lanes * sizeof(float) >= CONVI_CACHE_LINE;
    const double cached = reads_lines && !convi_cpu_tuning()->has_slow_outer_caches ? 16e6 : 2e6;
    if (convi_packed_bytes(&p->in) + convi_packed_bytes(&p->out) > cached)
        return 4;
    /* Such pixels crowd into few of the cache's sets. */
    if (p->in.c % (16 * lanes) == 0)
        return reads_lines ? 2 : 4;
    return 2 * p->in.c < lanes ? 2 : 1;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const double bands = (double)(p->out.n * convi_div_up(p->out.h, CONVI_PIXEL_ROWS));
    const double vectors = (double)convi_div_up(p->out.c, ctx->kernels->lanes);
    const double loads = (double)(p->x.stride * convi_input_span(&p->y, CONVI_PIXEL_ROWS));
    const double row = 20 * (double)run_count(ctx, p) + (double)p->out.w * (3 + 0.7 * loads);
    return convi_pool_seconds(bands * (60 + vectors * row) * cache_penalty(ctx, p));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    pixels_op op = {.pool = convi_pool_op_of(ctx, p), .kernel = kernel_for(ctx, p)};
    assert(op.kernel); /* applies() saw to it. */
    op.run = convi_div_up(p->out.w, run_count(ctx, p));
    op.pool.workers = convi_workers_for(ctx, cost(ctx, p), 0, 0);
    const ptrdiff_t wanted = convi_div_up(TASKS_PER_WORKER * op.pool.workers, p->out.n);
    op.band = convi_round_up(convi_div_up(p->out.h, wanted), CONVI_PIXEL_ROWS);
    op.bands = convi_div_up(p->out.h, op.band);
    op.pool.task = pool_band;
    op.pool.tasks = p->out.n * op.bands;
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

CONVI_ADAPT(convi_cpu_pool_pixels, "pool-pixels", applies, cost, prepare, false);
