/* pool-general takes any pooling, a window at a time, with no workspace. It suits global ones. */
#include "cpu/pool/pool.h"

enum { CHUNK = 1024 }; /* Samples that pass through the stack at a time. */
CONVI_ASSERT_CONFIG_FITS(convi_pool_op);

/* The state of one window. In f64, a sum is compensated, and scaled if it has overflowed. */
typedef struct reduction {
    double partial, carried;
    real scale;
} reduction;

static void reduce_row(const convi_pool_op *op, reduction *r, const char *row, ptrdiff_t stride,
                       ptrdiff_t count)
{
    const bool compensates = REAL_IS_F64 && op->reducer == CONVI_REDUCE_MEAN;
    const bool in_place = op->in.type == REAL_TYPE && stride == 1 && r->scale == 1;
    const ptrdiff_t chunk = in_place && !compensates ? count : CHUNK;
    real line[CHUNK];
    for (ptrdiff_t x = 0; x < count; x += chunk) {
        const ptrdiff_t samples = convi_min(chunk, count - x);
        const char *from = row + x * stride * convi_element_bytes(&op->in);
        if (!in_place)
            op->base.kernels->line->load(op->in.type, from, stride, samples, line);
        for (ptrdiff_t i = 0; REAL_IS_F64 && r->scale != 1 && i < samples; i++)
            line[i] *= r->scale;
        r->partial =
            op->kernels->reduce_line(r->partial, in_place ? (const real *)from : line, samples);
        if (compensates)
            r->partial = convi_carry(&r->carried, r->partial);
    }
}

static real pool_window(const convi_pool_op *op, const char *plane, ptrdiff_t y, ptrdiff_t x,
                        real scale)
{
    convi_taps rows = convi_pool_taps(&op->y, y), columns = convi_pool_taps(&op->x, x);
    const ptrdiff_t stride = columns.count > 1 ? op->x.axis.dilation * op->in.w_stride : 1;
    if (op->y.axis.dilation == 1 && stride == 1 && op->in.h_stride == columns.count) {
        columns.count *= rows.count; /* The rows are contiguous. */
        rows.count = 1;
    }
    reduction r = {convi_reducer_identity(op->reducer), 0, scale};
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = rows.first + i * op->y.axis.dilation;
        reduce_row(op, &r, plane + convi_byte_offset(&op->in, 0, 0, row, columns.first), stride,
                   columns.count);
    }
    if (op->reducer != CONVI_REDUCE_MEAN)
        return (real)r.partial;
    const double sum = REAL_IS_F64 ? r.partial + r.carried : r.partial;
    const double mean =
        sum / ((double)convi_pool_count(&op->y, y) * (double)convi_pool_count(&op->x, x) * scale);
    /* Rounding may take the mean of finite samples just past the largest. */
    return REAL_IS_F64 && isinf(mean) && isfinite(sum) ? (real)copysign(REAL_MAX, sum) : (real)mean;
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
        const real result = pool_window(op, plane, y, x, REAL_IS_F64 ? task.scale : 1);
        if (out->type == REAL_TYPE)
            *(real *)to = result;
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
    const double sample = packed ? per_load / convi_real_kernels(ctx->kernels)->lanes
                          : convi_abs(p->in.w_stride) > CONVI_MAX_INTERLEAVE ? per_scattered_load
                                                                             : per_load;
    return (double)convi_element_count(&p->out) *
           (per_output + per_call * calls + sample * rows * columns);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    convi_pool_op *op = config;
    *op = convi_pool_op_of(ctx, p, sizeof *op, pool_outputs);
    if (!REAL_IS_F64)
        op->base.overflow_scale = 1; /* It sums in f64 wherever f32 could overflow. */
    const convi_work work = {estimate_seconds(ctx, p), 1, convi_element_count(&p->out)};
    return convi_cpu_schedule(&op->base, p, work);
}

const convi_algorithm REAL_NAME(convi_cpu_pool_general) = {"pool-general", CONVI_REAL_TYPES,
                                                           configure, convi_cpu_prepare,
                                                           .f64 = &convi_cpu_pool_general_f64};
