/* pool-direct: reduces each window tap by tap, with vectors along the channels or the rows. */
#include "cpu/pool/pool.h"

enum { STREAMED_ROWS = 4 }; /* On Zen 4, 3x3 on a large frame is a third slower a row at a time. */

typedef struct direct_op {
    convi_pool_op pool;
    ptrdiff_t pixel, planes;
    ptrdiff_t inside_begin, inside_end; /* The columns whose windows need no padding. */
    bool interleaves_rows;
} direct_op;
CONVI_ASSERT_CONFIG_FITS(direct_op);

/*
 * Pools `count` pixels from `x` on, whose windows must have one shape. `row` describes the vertical
 * taps, and has one run per output row. With a horizontal stride it must have only one.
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
    op->pool.kernels->windows(&w);
}

/* Pools between 1 and `max_rows` rows from `y` on, and returns their number. */
static ptrdiff_t pool_band(const direct_op *op, const convi_cpu_task *task, ptrdiff_t n,
                           ptrdiff_t c, ptrdiff_t y, ptrdiff_t max_rows)
{
    const convi_pool_op *p = &op->pool;
    const convi_taps rows = convi_pool_taps(&p->y, y);
    const bool interleaves = op->interleaves_rows && max_rows >= STREAMED_ROWS &&
                             rows.count == p->y.axis.taps &&
                             convi_pool_taps(&p->y, y + STREAMED_ROWS - 1).count == rows.count;
    const convi_pool_windows row = {
        .in = convi_element_at(task->operands->in, &p->in, n, c, rows.first, 0),
        .out = convi_element_at(task->operands->out, &p->out, n, c, y, 0),
        .length = op->pixel,
        .runs = interleaves ? STREAMED_ROWS : 1,
        .in_stride = convi_min(p->y.axis.stride, p->in.h) * p->in.h_stride,
        .out_stride = p->out.h_stride,
        .rows = rows.count,
        .row_stride = rows.count > 1 ? p->y.axis.dilation * p->in.h_stride : 0,
        .column_stride = convi_min(p->x.axis.dilation, p->in.w) * op->pixel,
        .divisor = (float)convi_pool_count(&p->y, y) * task->scale,
        .scale = task->scale,
        .stream = p->base.streams};
    for (ptrdiff_t x = 0, count; x < p->out.w; x += count) {
        count = x == op->inside_begin ? convi_max(op->inside_end - x, 1) : 1;
        pool_pixels(op, &row, x, count);
    }
    return row.runs;
}

/* The rows of the partition are counted through all planes. */
static void pool_rows(const void *self, convi_cpu_task task)
{
    const direct_op *op = self;
    const convi_layout *out = &op->pool.out;
    for (ptrdiff_t row = task.first_row; row < task.end_row;) {
        const ptrdiff_t plane = row / out->h, n = plane / op->planes, c = plane % op->planes;
        const ptrdiff_t top = plane * out->h, bottom = convi_min(top + out->h, task.end_row);
        while (row < bottom)
            row += pool_band(op, &task, n, c, row - top, bottom - row);
    }
}

static double estimate_seconds(const conv_context *ctx, const convi_problem *p)
{
    const double per_row = CONVI_CYCLES(60), per_vector = CONVI_CYCLES(2),
                 per_edge = CONVI_CYCLES(40);
    /* One tap of one vector. A serial tap has no other vector in flight to hide its latency. */
    const double aligned_tap = CONVI_CYCLES(0.5), unaligned_tap = CONVI_CYCLES(1);
    const double serial_tap = CONVI_CYCLES(1.6), partial_tap = CONVI_CYCLES(2);

    const double lanes = ctx->kernels->lanes, pixel = (double)convi_pixel_samples(p);
    const double taps = (double)p->y.taps * (double)p->x.taps, width = (double)p->out.w;
    const double edges =
        fmin(width, (double)(p->x.pad + p->pooling.pad_right) / (double)p->x.stride);
    const double runs = pixel >= lanes || p->x.stride > 1 ? width : 1, run = pixel * width / runs;
    const bool shares_loads = p->y.taps == 3 && p->x.taps == 3 && run > lanes && pixel == 1;
    const double tap = taps > 9 && run >= lanes && run < 4 * lanes ? serial_tap
                       : pixel >= lanes || shares_loads            ? aligned_tap
                       : run < lanes && run <= 4                   ? partial_tap
                                                                   : unaligned_tap;
    const double edge = per_edge + (pixel >= lanes ? 0 : partial_tap * taps);
    const double rows = (double)convi_element_count(&p->out) / (width * pixel);
    return rows * (per_row + runs * ceil(run / lanes) * (per_vector + tap * taps) + edges * edge);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    if (!convi_has_packed_rows(p))
        return convi_decline("it needs packed rows, planar or interleaved alike, in and out");
    if (!convi_separable_sums_suffice(p))
        return convi_decline("its sums would be too long for f32");

    const ptrdiff_t last_start = p->in.w + p->x.pad - convi_window_span(&p->x);
    direct_op *op = config;
    *op = (direct_op){.pool = convi_pool_op_of(ctx, p, sizeof *op, pool_rows),
                      .pixel = pixel,
                      .planes = p->out.c / pixel,
                      .inside_begin = convi_div_up(p->x.pad, p->x.stride),
                      .inside_end =
                          last_start < 0 ? 0 : convi_min(last_start / p->x.stride + 1, p->out.w)};
    op->interleaves_rows = op->pool.base.streams = p->x.stride == 1 && convi_should_stream(&p->out);
    for (uintptr_t rows = 1; op->interleaves_rows && rows < STREAMED_ROWS; rows++)
        op->interleaves_rows =
            !convi_streams_alias(convi_cpu_tuning(), rows * p->out.h_stride * sizeof(float));
    const convi_work work = {estimate_seconds(ctx, p), 1, p->out.n * op->planes * p->out.h};
    return convi_cpu_schedule(&op->pool.base, p, work);
}

const convi_algorithm convi_cpu_pool_direct = {"pool-direct", CONVI_TYPES_F32, configure,
                                               convi_cpu_prepare};
