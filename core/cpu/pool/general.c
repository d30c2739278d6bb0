/* Every valid pooling, in no workspace, a window at a time. It suits global windows too. */
#include "cpu/pool/pool.h"

enum {
    CHUNK = 1024, /* Samples that pass through the stack at a time. */
    TASK_TAPS = 1 << 14
};

typedef struct general_op {
    convi_pool_op pool;
    ptrdiff_t task_outputs;
} general_op;

static double reduce_row(const convi_pool_op *op, double partial, const char *row, ptrdiff_t stride,
                         ptrdiff_t count)
{
    if (op->in.type == CONV_F32 && stride == 1)
        return op->reducer->reduce_line(partial, (const float *)row, count);
    float line[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t samples = convi_min(CHUNK, count - x);
        op->ctx->kernels->line->load(op->in.type, row + x * stride * convi_element_bytes(&op->in),
                                     stride, samples, line);
        partial = op->reducer->reduce_line(partial, line, samples);
    }
    return partial;
}

static float pool_window(const convi_pool_op *op, const char *plane, ptrdiff_t y, ptrdiff_t x)
{
    convi_taps rows = convi_pool_taps(&op->y, y), columns = convi_pool_taps(&op->x, x);
    const ptrdiff_t stride = columns.count > 1 ? op->x.axis.dilation * op->in.w_stride : 1;
    if (op->y.axis.dilation == 1 && stride == 1 && op->in.h_stride == columns.count) {
        columns.count *= rows.count; /* The rows adjoin. */
        rows.count = 1;
    }
    double result = op->maximum ? -INFINITY : 0;
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = rows.first + i * op->y.axis.dilation;
        result =
            reduce_row(op, result, plane + convi_byte_offset(&op->in, 0, 0, row, columns.first),
                       stride, columns.count);
    }
    if (!op->maximum)
        result /= (double)convi_pool_count(&op->y, y) * (double)convi_pool_count(&op->x, x);
    return (float)result;
}

static void pool_outputs(const void *argument, ptrdiff_t task, int worker)
{
    const convi_pool_run *run = argument;
    const convi_pool_op *op = run->op;
    const convi_layout *out = &op->out;
    const ptrdiff_t count = ((const general_op *)op)->task_outputs;
    (void)worker;

    ptrdiff_t n = task * count;
    ptrdiff_t x = convi_take_index(&n, out->w), y = convi_take_index(&n, out->h);
    ptrdiff_t c = convi_take_index(&n, out->c);
    for (ptrdiff_t i = 0; i < count && n < out->n; i++) {
        const char *plane =
            convi_pointer(run->operands->in) + convi_byte_offset(&op->in, n, c, 0, 0);
        char *to = convi_pointer(run->operands->out) + convi_byte_offset(out, n, c, y, x);
        const float result = pool_window(op, plane, y, x);
        if (out->type == CONV_F32)
            *(float *)to = result;
        else
            op->ctx->kernels->line->store(&result, 1, out->type, to, 1);

        x = x + 1 < out->w ? x + 1 : 0;
        if (x == 0 && ++y == out->h) {
            y = 0;
            c = c + 1 < out->c ? c + 1 : 0;
            n += c == 0;
        }
    }
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    (void)ctx, (void)p, (void)why;
    return true;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const double rows = (double)convi_min(p->y.taps, p->in.h);
    const double columns = (double)convi_min(p->x.taps, p->in.w);
    const bool packed = p->in.w_stride == 1 && p->x.dilation == 1;
    const double calls = packed && p->in.h_stride == p->x.taps ? 1 : rows;
    const double sample = packed                          ? 1.0 / ctx->kernels->lanes
                          : convi_abs(p->in.w_stride) > 4 ? 3
                                                          : 1;
    return convi_pool_seconds((double)convi_element_count(&p->out) *
                              (30 + 40 * calls + sample * rows * columns));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    general_op op = {convi_pool_op_of(ctx, p), convi_max(TASK_TAPS / p->y.taps / p->x.taps, 1)};
    op.pool.overflow_scale = 1; /* Its sums are f64 wherever they have to be. */
    op.pool.task = pool_outputs;
    op.pool.tasks = convi_div_up(convi_element_count(&p->out), op.task_outputs);
    op.pool.workers = convi_workers_for(ctx, cost(ctx, p), 0, 0);
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

CONVI_ADAPT(convi_cpu_pool_general, "pool-general", applies, cost, prepare, false);
