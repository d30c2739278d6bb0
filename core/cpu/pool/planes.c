/* Halves planes with small windows, in one pass. Their rows may be only a few vectors long. */
#include "cpu/pool/pool.h"
#include "kernels/pool_planes.h"

enum { MOST_TAP_ROWS = 8, BLOCK_BYTES = 16 << 10, LEAST_ROWS = 4, MOST_PLANES = 16 };
enum { TASKS_PER_WORKER = 4 };

typedef struct planes_op {
    convi_pool_op pool;
    ptrdiff_t band, bands, bundle, bundles; /* A block has so many rows, of so many planes. */
    ptrdiff_t task_blocks;
} planes_op;

static void pool_block(const planes_op *op, const convi_operands *operands, ptrdiff_t index)
{
    const convi_layout *in = &op->pool.in, *out = &op->pool.out;
    const ptrdiff_t y = convi_take_index(&index, op->bands) * op->band;
    const ptrdiff_t c = convi_take_index(&index, op->bundles) * op->bundle;
    const ptrdiff_t planes = convi_min(op->bundle, out->c - c);
    const ptrdiff_t row_step = convi_min(op->pool.y.axis.stride, in->h) * in->h_step;
    op->pool.ctx->kernels->pool_planes(&(convi_pool_planes){
        .in = (const float *)(convi_pointer(operands->in) + convi_byte_offset(in, index, c, 0, 0)),
        .out = (float *)(convi_pointer(operands->out) + convi_byte_offset(out, index, c, 0, 0)),
        .planes = planes,
        .in_plane_step = in->c_step,
        .out_plane_step = out->c_step,
        .first_row = y,
        .end_row = convi_min(y + op->band, out->h),
        .in_step = in->h_step,
        .out_step = out->h_step,
        .width = out->w,
        .ahead = y + op->band < out->h ? op->band * row_step : planes * in->c_step - y * row_step,
        .y = &op->pool.y,
        .x = &op->pool.x,
        .maximum = op->pool.maximum});
}

static ptrdiff_t block_count(const planes_op *op)
{
    return op->pool.out.n * op->bundles * op->bands;
}

static void pool_task(const void *argument, ptrdiff_t task, int worker)
{
    const convi_pool_run *run = argument;
    const planes_op *op = (const planes_op *)run->op;
    const ptrdiff_t end = convi_min((task + 1) * op->task_blocks, block_count(op));
    (void)worker;
    for (ptrdiff_t block = task * op->task_blocks; block < end; block++)
        pool_block(op, run->operands, block);
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    *why = "it needs vectors, and planar f32 whose rows fill one";
    if (!ctx->kernels->pool_planes || p->in.w < ctx->kernels->lanes ||
        !convi_pool_is_packed(&p->in, 1) || !convi_pool_is_packed(&p->out, 1))
        return false;
    *why = "it takes undilated windows of 2 to 5 columns and up to 8 rows, two columns apart";
    return p->x.stride == 2 && p->x.taps >= 2 && p->x.taps <= CONVI_MAX_PLANE_TAPS &&
           p->y.taps <= MOST_TAP_ROWS && p->x.dilation == 1 && p->y.dilation == 1;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const double rows = (double)(p->out.n * p->out.c * p->out.h);
    const double vectors = (double)convi_div_up(p->out.w, ctx->kernels->lanes);
    const double down = (double)p->y.taps * (p->x.taps > 2 ? 4 : 2), along = 2 * (double)p->x.taps;
    const double setting_up = 14 / fmin((double)p->out.c, MOST_PLANES);
    return convi_pool_seconds(100 + rows * vectors * (down + along + setting_up));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    planes_op op = {.pool = convi_pool_op_of(ctx, p)};
    const ptrdiff_t fitting = BLOCK_BYTES / (ptrdiff_t)sizeof(float) / p->in.w;
    const ptrdiff_t rows = convi_max(fitting / convi_min(p->y.stride, p->y.taps), LEAST_ROWS);
    op.bundle = convi_min(convi_min(p->out.c, MOST_PLANES), rows);
    op.band = convi_min(rows / op.bundle, p->out.h);
    op.bands = convi_div_up(p->out.h, op.band);
    op.bundles = convi_div_up(p->out.c, op.bundle);

    op.pool.workers = convi_workers_for(ctx, cost(ctx, p), 0, 0);
    op.task_blocks = convi_div_up(block_count(&op), TASKS_PER_WORKER * op.pool.workers);
    op.pool.task = pool_task;
    op.pool.tasks = convi_div_up(block_count(&op), op.task_blocks);
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

const convi_algorithm convi_cpu_pool_planes = {"pool-planes", applies, cost, prepare,
                                               CONVI_POOLING};
