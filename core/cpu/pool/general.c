/* pool-general takes any pooling, a window at a time, with no workspace. It suits global ones. */
#include "cpu/pool/pool.h"

enum { CHUNK = 1024 }; /* Samples that pass through the stack at a time. */
CONVI_ASSERT_CONFIG_FITS(convi_pool_op);

static double reduce_row(const convi_pool_op *op, double partial, const char *row, ptrdiff_t stride,
                         ptrdiff_t count)
{
    if (op->in.type == CONV_F32 && stride == 1)
        return op->kernels->reduce_line(partial, (const float *)row, count);
    float line[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += CHUNK) {
        const ptrdiff_t samples = convi_min(CHUNK, count - x);
        op->base.kernels->line->load(op->in.type, row + x * stride * convi_element_bytes(&op->in),
                                     stride, samples, line);
        partial = op->kernels->reduce_line(partial, line, samples);
    }
    return partial;
}

static float pool_window(const convi_pool_op *op, const char *plane, ptrdiff_t y, ptrdiff_t x)
{
    convi_taps rows = convi_pool_taps(&op->y, y), columns = convi_pool_taps(&op->x, x);
    const ptrdiff_t stride = columns.count > 1 ? op->x.axis.dilation * op->in.w_stride : 1;
    if (op->y.axis.dilation == 1 && stride == 1 && op->in.h_stride == columns.count) {
        columns.count *= rows.count; /* The rows are contiguous. */
        rows.count = 1;
    }
    double result = convi_reducer_identity(op->reducer);
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = rows.first + i * op->y.axis.dilation;
        result =
            reduce_row(op, result, plane + convi_byte_offset(&op->in, 0, 0, row, columns.first),
                       stride, columns.count);
    }
    if (op->reducer == CONVI_REDUCE_MEAN)
        result /= (double)convi_pool_count(&op->y, y) * (double)convi_pool_count(&op->x, x);
    return (float)result;
}

/* The rows of the partition are single outputs. */
static void pool_outputs(const void *self, convi_cpu_task task)
{
    const convi_pool_op *op = self;
    const convi_layout *out = &op->out;
    ptrdiff_t n = task.first_row;
    ptrdiff_t x = convi_take_index(&n, out->w), y = convi_take_index(&n, out->h);
    ptrdiff_t c = convi_take_index(&n, out->c);
    for (ptrdiff_t i = task.first_row; i < task.end_row; i++) {
        const char *plane = convi_element_at(task.operands->in, &op->in, n, c, 0, 0);
        char *to = convi_element_at(task.operands->out, out, n, c, y, x);
        const float result = pool_window(op, plane, y, x);
        if (out->type == CONV_F32)
            *(float *)to = result;
        else
            op->base.kernels->line->store(&result, 1, out->type, to, 1);

        x = x + 1 < out->w ? x + 1 : 0;
        if (x == 0 && ++y == out->h) {
            y = 0;
            c = c + 1 < out->c ? c + 1 : 0;
            n += c == 0;
        }
    }
}

static double estimate_seconds(const conv_context *ctx, const convi_problem *p)
{
    const double per_output = CONVI_CYCLES(30), per_call = CONVI_CYCLES(40);
    const double per_load = CONVI_CYCLES(1), per_scattered_load = CONVI_CYCLES(3);

    const double rows = (double)convi_min(p->y.taps, p->in.h);
    const double columns = (double)convi_min(p->x.taps, p->in.w);
    const bool packed = p->in.w_stride == 1 && p->x.dilation == 1;
    const double calls = packed && p->in.h_stride == p->x.taps ? 1 : rows;
    const double sample = packed ? per_load / ctx->kernels->lanes
                          : convi_abs(p->in.w_stride) > CONVI_MAX_INTERLEAVE ? per_scattered_load
                                                                             : per_load;
    return (double)convi_element_count(&p->out) *
           (per_output + per_call * calls + sample * rows * columns);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    convi_pool_op *op = config;
    *op = convi_pool_op_of(ctx, p, sizeof *op, pool_outputs);
    op->base.overflow_scale = 1; /* It sums in f64 wherever f32 could overflow. */
    const convi_work work = {estimate_seconds(ctx, p), 1, convi_element_count(&p->out)};
    return convi_cpu_schedule(&op->base, p, work);
}

const convi_algorithm convi_cpu_pool_general = {"pool-general", CONVI_TYPES_WITHIN_F32, configure,
                                                convi_cpu_prepare};
