/* resize-general takes any resize. It sums in f64, down the columns and then along the row. */
#include "cpu/resize/resize.h"

#include <float.h>

enum { CHUNK = 512 }; /* Samples that pass through the stack at a time. */

typedef struct general_op {
    convi_resize_op resize;
    bool is_transposed; /* The layouts and the tables have their axes exchanged. */
} general_op;

CONVI_ASSERT_CONFIG_FITS(general_op);

/* Sums `count` columns, from `top` on, with the weights of output row `y`. */
static void sum_columns(const convi_resize_op *op, const char *top, ptrdiff_t y, double scale,
                        ptrdiff_t count, double *restrict sums)
{
    const convi_line_kernels *kernels = op->base.kernels->line;
    const ptrdiff_t stride = op->in.w_stride;
    float line[CHUNK];
    memset(sums, 0, count * sizeof *sums);
    for (ptrdiff_t t = 0; t < op->y.taps; t++) {
        const double weight = scale * op->y.weights[y * op->y.taps + t];
        const void *row = top + convi_byte_offset(&op->in, 0, 0, op->y.first[y] + t, 0);
        if (weight == 0)
            continue;
        if (op->in.type == CONV_F64) {
            for (ptrdiff_t x = 0; x < count; x++)
                sums[x] += weight * ((const double *)row)[x * stride];
        } else {
            kernels->load(op->in.type, row, stride, count, line);
            kernels->accumulate(line, weight, count, sums);
        }
    }
}

/* Adds the terms of output `x` that lie in columns [begin, end) to `sum`. */
static double add_terms(const convi_resize_table *table, ptrdiff_t x, const double *columns,
                        ptrdiff_t begin, ptrdiff_t end, double sum)
{
    const ptrdiff_t first = table->first[x], last = convi_min(end - first, table->taps);
    const double *weights = table->weights + x * table->taps;
    for (ptrdiff_t t = convi_max(begin - first, 0); t < last; t++)
        sum += weights[t] != 0 ? weights[t] * columns[first + t - begin] : 0;
    return sum;
}

/* Undoes the scale, but saturates a sum that only rounding has taken past the largest double. */
static double unscaled(double sum, double scale)
{
    const double largest = DBL_MAX * scale;
    return fabs(sum) > largest && fabs(sum) < largest * (1 + 1e-12) ? copysign(DBL_MAX, sum)
                                                                    : sum / scale;
}

static void resize_row(const convi_resize_op *op, const char *plane, const convi_resize_region *r,
                       ptrdiff_t y, char *row)
{
    const ptrdiff_t left = r->left, right = r->right;
    const int32_t *first = op->x.first;
    const ptrdiff_t taps = op->x.taps, limit = first[right - 1] + taps;
    const ptrdiff_t stride_bytes = convi_byte_offset(&op->out, 0, 0, 0, 1);
    double columns[CHUNK], sum = 0;
    ptrdiff_t begin = 0, end = 0, next = first[left]; /* `next` is the next term's column. */
    for (ptrdiff_t x = left; x < right;) {
        if (next < begin || next >= end || (taps <= CHUNK && next + taps > end)) {
            begin = next;
            end = convi_min(begin + CHUNK, limit);
            sum_columns(op, plane + convi_byte_offset(&op->in, 0, 0, 0, begin), y, r->scale,
                        end - begin, columns);
        }
        sum = add_terms(&op->x, x, columns, begin, end, sum);
        next = end;
        if (first[x] + taps > end)
            continue;
        convi_store_sample(op->out.type, row + x * stride_bytes,
                           r->scale == 1 ? sum : unscaled(sum, r->scale));
        sum = 0;
        next = ++x < right ? first[x] : 0;
    }
}

void convi_resize_in_f64(const convi_resize_op *op, const convi_operands *operands,
                         convi_resize_region r)
{
    const char *plane = convi_element_at(operands->in, &op->in, r.n, r.c, 0, 0);
    for (ptrdiff_t y = r.top; y < r.bottom; y++)
        resize_row(op, plane, &r, y, convi_element_at(operands->out, &op->out, r.n, r.c, y, 0));
}

/* A strip is an image. Its channels take turns, so that interleaved ones stay in the cache. */
static void resize_rows(const void *self, convi_cpu_task task)
{
    const convi_resize_op *op = self;
    for (ptrdiff_t i = task.first_row; i < task.end_row; i++) {
        const ptrdiff_t y = i / op->out.c;
        convi_resize_in_f64(
            op, task.operands,
            (convi_resize_region){task.strip, i % op->out.c, y, y + 1, 0, op->out.w, task.scale});
    }
}

static conv_status tabulate(void *self, const convi_problem *p)
{
    general_op *op = self;
    convi_resize_op *r = &op->resize;
    return convi_resize_tabulate(&r->base.zone, &p->resize, op->is_transposed ? &r->x : &r->y,
                                 op->is_transposed ? &r->y : &r->x);
}

/* For one plane whose axis `down` is summed first. Its rows have this stride between samples. */
static double estimate_seconds(const convi_resize_axis *down, const convi_resize_axis *along,
                               ptrdiff_t stride)
{
    const double per_output = CONVI_CYCLES(12), per_term = CONVI_CYCLES(3);
    const double per_row = CONVI_CYCLES(40);
    const double per_sample = CONVI_CYCLES(convi_abs(stride) > CONVI_MAX_INTERLEAVE ? 6 : 1);
    return (double)down->count *
           ((double)convi_resize_taps(down) * (per_row + per_sample * (double)along->size) +
            (double)along->count * (per_output + per_term * (double)convi_resize_taps(along)));
}

static convi_layout transposed(const convi_layout *layout)
{
    convi_layout result = *layout;
    result.h = layout->w;
    result.w = layout->h;
    result.h_stride = layout->w_stride;
    result.w_stride = layout->h_stride;
    return result;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const double upright = estimate_seconds(&p->resize.y, &p->resize.x, p->in.w_stride);
    const double sideways = estimate_seconds(&p->resize.x, &p->resize.y, p->in.h_stride);
    general_op *op = config;
    convi_resize_op *r = &op->resize;
    op->is_transposed = sideways < upright;
    r->base = convi_cpu_op_of(ctx, sizeof *op, resize_rows, tabulate);
    r->base.overflow_scale = p->in.type == CONV_F64 ? 0x1p-4f : 1;
    r->in = op->is_transposed ? transposed(&p->in) : p->in;
    r->out = op->is_transposed ? transposed(&p->out) : p->out;
    const double seconds = (op->is_transposed ? sideways : upright) * (double)(p->in.n * p->in.c);
    return convi_cpu_schedule(&r->base, p, (convi_work){seconds, p->in.n, r->out.h * r->out.c});
}

const convi_algorithm convi_cpu_resize_general = {"resize-general", CONVI_SAMPLE_TYPES, configure,
                                                  convi_cpu_prepare};
