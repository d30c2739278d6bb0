/* Pools or filters planes with a small window, in one pass. Their rows may be short. */
#include "kernels/filter/planes.h"

#include "backend/context.h"
#include "base/arith.h"
#include "cpu/pool/pool.h"

#include <assert.h>
#include <string.h>

enum { BLOCK_BYTES = 8 << 10, MIN_ROWS = 12, ALIASING_STRIDE = 512, TASKS_PER_WORKER = 4 };

typedef struct planes_op {
    convi_op op;
    const conv_context *ctx;
    const convi_plane_kernel *kernel;
    convi_layout in, out;
    convi_plane_pass pass;                  /* What all blocks have in common. */
    ptrdiff_t band, bands, bundle, bundles; /* A block has so many rows, of so many planes. */
    ptrdiff_t task_blocks, filter_floats;
    float overflow_scale;
    bool is_blur;
    int workers;
    float weights[];
} planes_op;

/* A block prefetches the next: the band below, or else the top of the next planes. */
static void run_block(const convi_pool_run *run, ptrdiff_t index)
{
    const planes_op *op = run->op;
    const convi_operands *operands = run->operands;
    const convi_layout *in = &op->in, *out = &op->out;
    const ptrdiff_t y = convi_take_index(&index, op->bands) * op->band;
    const ptrdiff_t c = convi_take_index(&index, op->bundles) * op->bundle;
    convi_plane_pass pass = op->pass;
    pass.in = (const float *)(convi_pointer(operands->in) + convi_byte_offset(in, index, c, 0, 0));
    pass.out = (float *)(convi_pointer(operands->out) + convi_byte_offset(out, index, c, 0, 0));
    pass.weights = op->weights + c * op->filter_floats;
    pass.planes = convi_min(op->bundle, out->c - c);
    pass.scale = run->scale;
    pass.first_row = y;
    pass.end_row = convi_min(y + op->band, out->h);
    const ptrdiff_t planes = pass.end_row < out->h ? 0 : pass.planes;
    const ptrdiff_t rows = pass.end_row < out->h ? op->band : -y;
    pass.in_ahead = planes * in->c_stride + rows * op->kernel->stride * in->h_stride;
    pass.out_ahead = planes * out->c_stride + rows * out->h_stride;
    op->kernel->run(&pass);
}

static ptrdiff_t block_count(const planes_op *op)
{
    return op->out.n * op->bundles * op->bands;
}

static void run_task(const void *argument, ptrdiff_t task, int worker)
{
    const planes_op *op = ((const convi_pool_run *)argument)->op;
    const ptrdiff_t end = convi_min((task + 1) * op->task_blocks, block_count(op));
    (void)worker;
    for (ptrdiff_t block = task * op->task_blocks; block < end; block++)
        run_block(argument, block);
}

static conv_status run(const convi_op *base, const convi_operands *operands)
{
    const planes_op *op = (const planes_op *)base;
    const ptrdiff_t tasks = convi_div_up(block_count(op), op->task_blocks);
    const convi_pool_run argument = {op, operands, op->overflow_scale};
    if (op->is_blur)
        convi_parallel_saturating(op->ctx, op->workers, tasks, run_task, &argument);
    else
        convi_pool_run_tasks(op->ctx, op->workers, tasks, run_task, argument);
    return CONV_OK;
}

static void destroy(convi_op *op)
{
    convi_free(((planes_op *)op)->ctx, op);
}

/* NULL if there is none. */
static const convi_plane_kernel *kernel_for(const conv_context *ctx, const convi_problem *p)
{
    const convi_plane_job job = p->kind != CONVI_POOLING  ? CONVI_PLANE_FILTER
                                : convi_is_max_pooling(p) ? CONVI_PLANE_MAXIMUM
                                                          : CONVI_PLANE_AVERAGE;
    for (const convi_plane_kernel *k = ctx->kernels->planes; k->run; k++)
        if (k->job == job && convi_has_square_window(p, k->taps, k->stride))
            return k;
    return NULL;
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const convi_plane_kernel *kernel = kernel_for(ctx, p);
    *why = "it needs planar f32 tensors";
    if (!convi_has_float_rows(&p->in) || !convi_has_float_rows(&p->out))
        return false;
    *why = "it needs vectors, and an undilated 3x3, or 2x2 or 5x5 to pool, with a stride of 1 or 2";
    if (!kernel)
        return false;
    *why = "its rows must fill a vector";
    return p->in.w >= kernel->min_width;
}

static bool applies_to_filter(const conv_context *ctx, const convi_problem *p, const char **why)
{
    *why = "it needs one filter for each channel, a border of zeros, and no residual";
    return p->weights && p->in.c == p->groups && p->out.c == p->groups &&
           !p->epilogue.has_residual && p->border == CONV_BORDER_CONSTANT && p->border_value == 0 &&
           applies(ctx, p, why);
}

/* What walking down costs beside going along the rows, as measured on Zen 5. */
static double cache_penalty(const conv_context *ctx, const convi_problem *p)
{
    /* Such rows crowd into few of the cache's sets. */
    if (p->in.h_stride % (ALIASING_STRIDE * p->x.stride) == 0)
        return 2.5;
    if (p->x.stride > 1)
        return 1;
    const bool writes_lines = ctx->kernels->lanes * sizeof(float) >= CONVI_CACHE_LINE;
    if (!writes_lines && p->kind != CONVI_POOLING)
        return 2.2;
    return p->out.w > (writes_lines && !convi_cpu_tuning()->has_slow_outer_caches ? 1024 : 256)
               ? 1.6
               : 1;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t strips = p->out.n * p->out.c * convi_div_up(p->out.w, ctx->kernels->lanes);
    const double rows = (double)(p->out.h * p->y.stride + p->y.taps);
    return convi_pool_seconds((double)strips * rows * (3.5 + 1.1 * (double)p->x.taps) *
                              cache_penalty(ctx, p));
}

static void cut_into_blocks(planes_op *op, double seconds)
{
    const ptrdiff_t fitting = BLOCK_BYTES / (ptrdiff_t)sizeof(float) / op->in.w;
    const ptrdiff_t rows = convi_max(fitting / op->kernel->stride, MIN_ROWS);
    op->bands = convi_max(op->out.h / rows, 1);
    op->band = convi_div_up(op->out.h, op->bands);
    op->bands = convi_div_up(op->out.h, op->band);
    op->bundle = convi_clamp(rows / op->out.h, 1, op->out.c);
    op->bundles = convi_div_up(op->out.c, op->bundle);
    op->workers = convi_workers_for(op->ctx, seconds, 0, 0);
    op->task_blocks = convi_div_up(block_count(op), TASKS_PER_WORKER * op->workers);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    const ptrdiff_t floats = p->kind == CONVI_POOLING ? 0 : 1 + p->y.taps * p->x.taps;
    planes_op *op = convi_allocate(ctx, 1, sizeof *op + p->out.c * floats * sizeof(float));
    if (!op)
        return CONV_ERR_MEMORY;
    *op = (planes_op){.op = {.run = run, .destroy = destroy},
                      .ctx = ctx,
                      .kernel = kernel_for(ctx, p),
                      .in = p->in,
                      .out = p->out,
                      .pass = {.in_plane_stride = p->in.c_stride,
                               .out_plane_stride = p->out.c_stride,
                               .in_stride = p->in.h_stride,
                               .out_stride = p->out.h_stride,
                               .width = p->out.w,
                               .y = convi_pool_y(p),
                               .x = convi_pool_x(p),
                               .clamp = convi_has_activation(p),
                               .low = p->epilogue.activation.min,
                               .high = p->epilogue.activation.max},
                      .filter_floats = floats,
                      .overflow_scale = convi_pool_scale(p),
                      .is_blur = p->is_blur};
    assert(op->kernel); /* applies() saw to it. */
    for (ptrdiff_t c = 0; floats > 0 && c < p->out.c; c++) {
        op->weights[c * floats] = p->epilogue.bias[c];
        memcpy(op->weights + c * floats + 1, p->weights + c * p->filter_stride,
               (floats - 1) * sizeof(float));
    }
    cut_into_blocks(op, cost(ctx, p));
    *made = &op->op;
    return CONV_OK;
}

CONVI_ADAPT(convi_cpu_planes, "planes", applies_to_filter, cost, prepare, false);
CONVI_ADAPT(convi_cpu_pool_planes, "pool-planes", applies, cost, prepare, false);
