/* Small windows on packed floats, read where they lie, with vectors along channels or rows. */
#include "cpu/pool/pool.h"

enum {
    TASKS_PER_WORKER = 4,
    STREAMED_ROWS = 4 /* On Zen 4, 3x3 on a large frame is a third slower a row at a time. */
};

typedef struct direct_op {
    convi_pool_op pool;
    ptrdiff_t pixel, planes;
    ptrdiff_t inside_begin, inside_end; /* The columns whose windows need no padding. */
    ptrdiff_t task_rows;
    bool stream, interleaves_rows;
} direct_op;

/*
 * `row` has the windows' rows, and a run for each row of outputs: one, if there is a stride. The
 * windows of the `count` pixels from `x` on must be of one shape.
 */
static void pool_pixels(const direct_op *op, const convi_pool_windows *row, ptrdiff_t x,
                        ptrdiff_t count)
{
    const convi_taps columns = convi_pool_taps(&op->pool.x, x);
    convi_pool_windows w = *row;
    w.in += columns.first * op->pixel;
    w.out += x * op->pixel;
    w.columns = columns.count;
    w.divisor *= (float)convi_pool_count(&op->pool.x, x);
    if (op->pool.x.axis.stride > 1 && count > 1) {
        w.runs = count;
        w.in_stride = op->pool.x.axis.stride * op->pixel;
        w.out_stride = op->pixel;
    } else {
        w.length *= count;
    }
    op->pool.reducer->windows(&w);
}

/* Pools at least one and at most `most` rows from `y` on, and says how many. */
static ptrdiff_t pool_band(const convi_pool_run *run, ptrdiff_t n, ptrdiff_t c, ptrdiff_t y,
                           ptrdiff_t max_rows)
{
    const direct_op *op = run->op;
    const convi_operands *operands = run->operands;
    const convi_pool_op *p = &op->pool;
    const convi_taps rows = convi_pool_taps(&p->y, y);
    const bool interleaves = op->interleaves_rows && max_rows >= STREAMED_ROWS &&
                             rows.count == p->y.axis.taps &&
                             convi_pool_taps(&p->y, y + STREAMED_ROWS - 1).count == rows.count;
    const convi_pool_windows row = {
        .in = (const float *)(convi_pointer(operands->in) +
                              convi_byte_offset(&p->in, n, c, rows.first, 0)),
        .out = (float *)(convi_pointer(operands->out) + convi_byte_offset(&p->out, n, c, y, 0)),
        .length = op->pixel,
        .runs = interleaves ? STREAMED_ROWS : 1,
        .in_stride = convi_min(p->y.axis.stride, p->in.h) * p->in.h_stride,
        .out_stride = p->out.h_stride,
        .rows = rows.count,
        .row_stride = rows.count > 1 ? p->y.axis.dilation * p->in.h_stride : 0,
        .column_stride = convi_min(p->x.axis.dilation, p->in.w) * op->pixel,
        .divisor = (float)convi_pool_count(&p->y, y) * run->scale,
        .scale = run->scale,
        .stream = op->stream};
    for (ptrdiff_t x = 0, count; x < p->out.w; x += count) {
        count = x == op->inside_begin ? convi_max(op->inside_end - x, 1) : 1;
        pool_pixels(op, &row, x, count);
    }
    return row.runs;
}

static void pool_rows(const void *argument, ptrdiff_t task, int worker)
{
    const convi_pool_run *run = argument;
    const direct_op *op = run->op;
    const convi_layout *out = &op->pool.out;
    (void)worker;

    const ptrdiff_t end = convi_min((task + 1) * op->task_rows, out->n * op->planes * out->h);
    for (ptrdiff_t row = task * op->task_rows; row < end;) {
        const ptrdiff_t plane = row / out->h, n = plane / op->planes, c = plane % op->planes;
        const ptrdiff_t top = plane * out->h, bottom = convi_min(top + out->h, end);
        while (row < bottom)
            row += pool_band(run, n, c, row - top, bottom - row);
    }
    if (op->stream)
        op->pool.ctx->kernels->fence();
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    (void)ctx;
    *why = "it needs packed rows of f32, planar or interleaved alike, in and out";
    if (!convi_pool_has_packed_floats(&p->in, pixel) ||
        !convi_pool_has_packed_floats(&p->out, pixel))
        return false;
    *why = "its sums would be too long for f32";
    return convi_separable_sums_suffice(p);
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const double lanes = ctx->kernels->lanes, pixel = (double)convi_pixel_samples(p);
    const double taps = (double)p->y.taps * (double)p->x.taps, width = (double)p->out.w;
    const double edges =
        fmin(width, (double)(p->x.pad + p->pooling.pad_right) / (double)p->x.stride);
    const double runs = pixel >= lanes || p->x.stride > 1 ? width : 1, run = pixel * width / runs;
    const double inside = runs * ceil(run / lanes);
    /* Loads along a row straddle cache lines, but 3x3 shares them. Short parts are slow. */
    const bool shares = p->y.taps == 3 && p->x.taps == 3 && run > lanes && pixel == 1;
    const double tap = pixel >= lanes || shares ? 0.5 : run < lanes && run <= 4 ? 2 : 1;
    const bool waits = taps > 9 && run >= lanes && run < 4 * lanes; /* One vector at a time. */
    const double edge = 40 + (pixel >= lanes ? 0 : 2 * taps);
    const double rows = (double)convi_element_count(&p->out) / (width * pixel);
    return convi_pool_seconds(rows *
                              (60 + inside * (2 + (waits ? 1.6 : tap) * taps) + edges * edge));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    const ptrdiff_t pixel = convi_pixel_samples(p), rows = p->out.n * (p->out.c / pixel) * p->out.h;
    const ptrdiff_t last_start = p->in.w + p->x.pad - convi_window_span(&p->x);
    direct_op op = {.pool = convi_pool_op_of(ctx, p),
                    .pixel = pixel,
                    .planes = p->out.c / pixel,
                    .inside_begin = convi_div_up(p->x.pad, p->x.stride),
                    .inside_end =
                        last_start < 0 ? 0 : convi_min(last_start / p->x.stride + 1, p->out.w),
                    .stream = p->x.stride == 1 && convi_packed_bytes(&p->out) >=
                                                      convi_cpu_tuning()->min_streamed_bytes};
    op.interleaves_rows = op.stream;
    for (uintptr_t apart = 1; apart < STREAMED_ROWS; apart++)
        op.interleaves_rows &=
            !convi_streams_alias(convi_cpu_tuning(), apart * p->out.h_stride * sizeof(float));
    op.pool.workers = convi_workers_for(ctx, cost(ctx, p), 0, 0);
    op.task_rows = convi_div_up(rows, TASKS_PER_WORKER * op.pool.workers);
    op.pool.task = pool_rows;
    op.pool.tasks = convi_div_up(rows, op.task_rows);
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

CONVI_ADAPT(convi_cpu_pool_direct, "pool-direct", applies, cost, prepare, false);
