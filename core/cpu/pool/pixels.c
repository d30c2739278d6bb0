/* pool-pixels: one pass of a small square window over channels-last f32. */
#include "cpu/pool/pool.h"

enum { MAX_RUN = 24 }; /* Columns. The cache lines that a run's vectors share then stay in L1. */

typedef struct pixels_op {
    convi_pool_op pool;
    const convi_pixel_kernel *kernel;
    ptrdiff_t run; /* Columns of one microkernel call. */
} pixels_op;
CONVI_ASSERT_CONFIG_FITS(pixels_op);

/* Fills in which rows are padding, and the divisors, for the output rows from `y` on. */
static void describe_rows(const convi_pool_axis *a, ptrdiff_t y, convi_pixel_pass *pass)
{
    const ptrdiff_t top = y * a->axis.stride - a->axis.pad;
    const ptrdiff_t inputs = convi_input_span(&a->axis, CONVI_PIXEL_ROWS);
    pass->valid_rows = (1U << convi_min(a->size - top, inputs)) - (1U << convi_max(-top, 0));
    pass->has_full_rows = top >= a->counted_begin && top + inputs <= a->counted_end;
    for (int i = 0; i < CONVI_PIXEL_ROWS; i++) /* A row past the last may count none. */
        pass->row_counts[i] = (float)convi_max(convi_pool_count(a, y + i), 1);
}

static void pool_band(const void *self, convi_cpu_task task)
{
    const pixels_op *op = self;
    const convi_pool_op *p = &op->pool;
    const char *in = convi_element_at(task.operands->in, &p->in, task.strip, 0, 0, 0);
    convi_pixel_pass pass = {.in_stride_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0),
                             .out_stride_bytes = convi_byte_offset(&p->out, 0, 0, 1, 0),
                             .channels = p->out.c,
                             .x = p->x,
                             .scale = task.scale};
    for (ptrdiff_t y = task.first_row; y < task.end_row; y += CONVI_PIXEL_ROWS) {
        pass.in = (uintptr_t)in +
                  (uintptr_t)(y * p->y.axis.stride - p->y.axis.pad) * pass.in_stride_bytes;
        pass.out = convi_element_at(task.operands->out, &p->out, task.strip, 0, y, 0);
        pass.is_single_row = y + 1 == p->out.h;
        describe_rows(&p->y, y, &pass);
        /* The last vector of channels overlaps the one before it, unless the kernel has masks. */
        const ptrdiff_t last = p->out.c - op->kernel->min_channels;
        for (ptrdiff_t x = 0; x < p->out.w; x += op->run)
            for (ptrdiff_t c = 0; c < p->out.c; c += p->base.kernels->lanes)
                op->kernel->run(&pass, convi_min(c, last), x, convi_min(x + op->run, p->out.w));
    }
}

/* The slowdown from striding over pixels rather than reading in order, as measured on Zen 5. */
static double cache_penalty(const conv_context *ctx, const convi_problem *p)
{
    const double l2_sized = 2e6, l3_sized = 16e6, mild = 2, severe = 4;
    const ptrdiff_t lanes = ctx->kernels->lanes;
    const bool reads_cache_lines = lanes >= CONVI_LINE_FLOATS;
    const bool l3_serves = reads_cache_lines && !convi_cpu_tuning()->has_slow_outer_caches;
    if (convi_problem_bytes(p) > (l3_serves ? l3_sized : l2_sized))
        return severe;
    if (p->in.c % (16 * lanes) == 0) /* Such pixels map to few of the cache's sets. */
        return reads_cache_lines ? mild : severe;
    return 2 * p->in.c < lanes ? mild : 1;
}

static double estimate_seconds(const conv_context *ctx, const convi_problem *p, ptrdiff_t runs)
{
    const double per_pass = CONVI_CYCLES(60), per_run = CONVI_CYCLES(20);
    const double per_column = CONVI_CYCLES(3), per_load = CONVI_CYCLES(0.7);

    const double passes = (double)(p->out.n * convi_div_up(p->out.h, CONVI_PIXEL_ROWS));
    const double vectors = (double)convi_div_up(p->out.c, ctx->kernels->lanes);
    const double loads = (double)(p->x.stride * convi_input_span(&p->y, CONVI_PIXEL_ROWS));
    const double row = per_run * (double)runs + (double)p->out.w * (per_column + per_load * loads);
    return passes * (per_pass + vectors * row) * cache_penalty(ctx, p);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (!convi_is_interleaved(&p->in) || !convi_is_interleaved(&p->out))
        return convi_decline("it needs interleaved tensors");
    const convi_pixel_kernel *k = ctx->kernels->pool_pixels;
    while (k->run &&
           !(k->reducer == p->pooling.reducer && convi_has_square_window(p, k->taps, k->stride)))
        k++;
    if (!k->run)
        return convi_decline(
            "it needs an undilated 3x3 or 5x5, with a stride that this back end has a kernel for");
    if (p->in.c < k->min_channels)
        return convi_decline("its channels must fill a vector");

    const ptrdiff_t runs = p->in.c <= ctx->kernels->lanes ? 1 : convi_div_up(p->out.w, MAX_RUN);
    pixels_op *op = config;
    *op = (pixels_op){convi_pool_op_of(ctx, p, sizeof *op, pool_band), k,
                      convi_div_up(p->out.w, runs)};
    const convi_work work = {estimate_seconds(ctx, p, runs), p->out.n, p->out.h,
                             .row_multiple = CONVI_PIXEL_ROWS};
    return convi_cpu_schedule(&op->pool.base, p, work);
}

const convi_algorithm convi_cpu_pool_pixels = {"pool-pixels", CONVI_TYPES_F32, configure,
                                               convi_cpu_prepare};
