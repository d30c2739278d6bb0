/*
 * Runs pool-lines: the vertical pass on a band, and then the horizontal pass on each chunk of it.
 */
#include "cpu/pool/lines.h"
#include "cpu/rows.h"
#include "kernels/layer/layer.h"

#include <string.h>

typedef struct task {
    const convi_pool_lines *op;
    char *lines;
    float *row_counts;
    convi_pool_divisors divisors;
    ptrdiff_t x, count;     /* Output columns. */
    ptrdiff_t left, pixels; /* Input columns, with the padding. */
    float scale;
} task;

/* The band's lines are followed by one chunk for each level, and two scratch chunks. */
static char *chunk_at(const task *t, int index)
{
    return t->lines + (t->op->band + index * t->op->chunk) * t->op->line_bytes;
}

static void pool_levels(const task *t, char *const *levels, ptrdiff_t rows)
{
    const convi_pool_lines *op = t->op;
    const char *terms[CONVI_MAX_RADIX];
    convi_pool_horizontal pass = {terms,
                                  op->decomposition.radix,
                                  op->line_bytes,
                                  1,
                                  rows,
                                  .out_stride_bytes = op->line_bytes,
                                  .type = op->type};
    const ptrdiff_t vector = op->pool.ctx->kernels->lanes * (ptrdiff_t)sizeof(float) / op->bytes;
    ptrdiff_t stride = op->pool.x.axis.dilation * op->pixel, count = t->pixels * op->pixel;
    for (int level = 0; level < op->decomposition.levels;
         level++, stride *= op->decomposition.radix) {
        for (int i = 0; i < op->decomposition.radix; i++)
            terms[i] = levels[level] + i * stride * op->bytes;
        count -= (op->decomposition.radix - 1) * stride;
        pass.count = (count + vector - 1) & -vector;
        pass.out = levels[level + 1];
        op->kernels->horizontal(&pass);
    }
}

/* Fills level 1 with running sums, and returns the address of the first. */
static char *running_sums(const task *t, char *const *levels, ptrdiff_t rows)
{
    const convi_pool_op *p = &t->op->pool;
    for (ptrdiff_t at = 0; at < rows * t->op->line_bytes; at += t->op->line_bytes)
        p->ctx->kernels->pool->running_sums((const float *)(levels[0] + at), p->x.axis.taps,
                                            t->pixels - p->x.axis.taps + 1,
                                            (float *)(levels[1] + at));
    return levels[1] + (p->ctx->kernels->lanes - 1) * sizeof(float);
}

/* Pools with a stride of 1, and returns lines that hold every stride-th pixel of the result. */
static const char *pool_and_subsample(const task *t, convi_pool_horizontal pass)
{
    const convi_pool_lines *op = t->op;
    const ptrdiff_t stride = op->pool.x.axis.stride, pixel_bytes = op->pixel * op->bytes;
    char *subsampled = chunk_at(t, op->decomposition.levels + 1);
    pass.count = ((t->count - 1) * stride + 1) * op->pixel;
    pass.out = chunk_at(t, op->decomposition.levels);
    pass.out_stride_bytes = op->line_bytes;
    pass.type = op->type;
    op->kernels->horizontal(&pass);
    for (ptrdiff_t y = 0; y < pass.rows; y++)
        convi_pack_pixels(pass.out + y * op->line_bytes, stride * pixel_bytes, t->count,
                          pixel_bytes, subsampled + y * op->line_bytes);
    return subsampled;
}

/* Turns `rows` lines from `line` on into outputs. */
static void pool_chunk(task *t, ptrdiff_t line, ptrdiff_t rows, char *out)
{
    const convi_pool_lines *op = t->op;
    const convi_pool_op *p = &op->pool;
    char *levels[CONVI_MAX_LEVELS + 1] = {t->lines + line * op->line_bytes};
    for (int level = 0; level < op->decomposition.levels; level++)
        levels[level + 1] = chunk_at(t, level);
    if (op->decomposition.is_running_sum)
        levels[1] = running_sums(t, levels, rows);
    else
        pool_levels(t, levels, rows);

    const char *terms[CONVI_MAX_TERMS];
    for (int i = 0; i < op->decomposition.count; i++)
        terms[i] = levels[op->decomposition.terms[i].level] +
                   op->decomposition.terms[i].tap * p->x.axis.dilation * op->pixel * op->bytes;
    convi_pool_horizontal pass = {terms, op->decomposition.count, op->line_bytes, 1, rows};
    if (op->subsamples) {
        terms[0] = pool_and_subsample(t, pass);
        pass.term_count = 1;
    } else {
        pass.stride = p->x.axis.stride;
    }
    t->divisors.rows = t->row_counts + line;
    pass.divisors = p->reducer == CONVI_REDUCE_MEAN ? &t->divisors : NULL;
    pass.count = t->count * op->pixel;
    pass.out = out;
    pass.out_stride_bytes = convi_byte_offset(&p->out, 0, 0, 1, 0);
    pass.type = p->out.type;
    pass.stream = op->stream;
    pass.prefetch = op->prefetch && !op->stream;
    op->kernels->horizontal(&pass);
}

/* If it `continues`, the lines still hold the band above. */
static void pool_band(task *t, const char *in, char *out, ptrdiff_t y, ptrdiff_t rows,
                      bool continues)
{
    const convi_pool_lines *op = t->op;
    const convi_pool_op *p = &op->pool;
    const convi_axis *axis = &p->y.axis;
    const ptrdiff_t first = convi_max(t->left, 0), end = convi_min(t->left + t->pixels, p->in.w);
    convi_pool_vertical vertical = {.in = in + convi_byte_offset(&p->in, 0, 0, 0, first),
                                    .in_stride_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0),
                                    .height = p->in.h,
                                    .top = y * axis->stride - axis->pad,
                                    .stride = axis->stride,
                                    .dilation = axis->dilation,
                                    .taps = axis->taps,
                                    .rows = rows,
                                    .count = (end - first) * op->pixel,
                                    .shared_rows = op->shared_rows,
                                    .lines = t->lines + (first - t->left) * op->pixel * op->bytes,
                                    .line_bytes = op->line_bytes,
                                    .scale = t->scale};
    vertical.prefetch_bytes = op->prefetch ? op->band * axis->stride * vertical.in_stride_bytes : 0;
    if (op->running_columns && continues)
        vertical.above =
            memcpy(chunk_at(t, op->decomposition.levels),
                   vertical.lines + (op->band - 1) * op->line_bytes, vertical.count * op->bytes);
    op->kernels->vertical(&vertical);
    for (ptrdiff_t i = 0; i < rows; i += op->chunk)
        pool_chunk(t, i, convi_min(op->chunk, rows - i),
                   out + convi_byte_offset(&p->out, 0, 0, y + i, t->x));
}

/* The vertical pass never writes the lines' padding, so that is filled once. */
static void pad_lines(const task *t)
{
    const convi_pool_lines *op = t->op;
    const ptrdiff_t before = convi_max(-t->left, 0) * op->pixel;
    const ptrdiff_t after = convi_min(op->pool.in.w - t->left, t->pixels) * op->pixel;
    const float identity = convi_line_identity(op->pool.reducer, op->type);
    const ptrdiff_t ranges[2][2] = {{0, before}, {after, op->line_bytes / op->bytes}};
    for (char *line = t->lines; line < chunk_at(t, 0); line += op->line_bytes)
        for (int side = 0; side < 2; side++) {
            const ptrdiff_t begin = ranges[side][0], end = ranges[side][1];
            if (identity != 0)
                for (ptrdiff_t i = begin; i < end; i++)
                    ((float *)line)[i] = identity;
            else
                memset(line + begin * op->bytes, 0, (end - begin) * op->bytes);
        }
}

static void count_columns(task *t, float *counts)
{
    const convi_pool_lines *op = t->op;
    const convi_pool_axis *x = &op->pool.x;
    const ptrdiff_t last_start = x->counted_end + x->axis.pad - convi_window_span(&x->axis);
    const ptrdiff_t begin = convi_div_up(x->counted_begin + x->axis.pad, x->axis.stride) - t->x;
    const ptrdiff_t end = (last_start < 0 ? 0 : last_start / x->axis.stride + 1) - t->x;
    /* The usual count of rows, also where the image is shorter than the window. */
    const ptrdiff_t rows = convi_pool_count(&op->pool.y, op->pool.out.h / 2);
    t->divisors = (convi_pool_divisors){counts,
                                        NULL,
                                        begin * op->pixel,
                                        end * op->pixel,
                                        (float)rows,
                                        convi_inverse_of((double)(rows * x->axis.taps)),
                                        convi_short_inverse_of(rows * x->axis.taps)};
    const convi_kernels *kernels = op->pool.ctx->kernels;
    const float taps = (float)x->axis.taps;
    kernels->layer->gather(&taps, 0, 0,
                           &(convi_lines){counts, 1, t->count * op->pixel + 2 * kernels->lanes});
    for (ptrdiff_t i = 0; i < t->count; i = i >= begin && i < end ? end : i + 1)
        for (ptrdiff_t c = 0; c < op->pixel; c++)
            counts[i * op->pixel + c] = (float)convi_pool_count(x, t->x + i);
}

void convi_pool_lines_task(const void *argument, ptrdiff_t index, int worker)
{
    const convi_pool_run *run = argument;
    const convi_pool_lines *op = run->op;
    const convi_pool_op *p = &op->pool;
    task t = {op, (char *)convi_aligned_workspace(run->operands) + worker * op->worker_bytes};
    t.scale = run->scale;
    t.row_counts = (float *)(t.lines + op->counts_offset);
    t.x = convi_take_index(&index, op->tiles) * op->tile;
    t.count = convi_min(op->tile, p->out.w - t.x);
    t.left = t.x * p->x.axis.stride - p->x.axis.pad;
    t.pixels = convi_input_span(&p->x.axis, t.count);
    const bool averages = p->reducer == CONVI_REDUCE_MEAN;
    pad_lines(&t);
    if (averages)
        count_columns(&t, t.row_counts + op->band);

    ptrdiff_t n = index * p->partition.band, counted = -1;
    ptrdiff_t y = convi_take_index(&n, op->bands) * op->band;
    ptrdiff_t c = convi_take_index(&n, p->out.c / op->pixel);
    for (ptrdiff_t band = 0; band < p->partition.band && n < p->out.n; band++) {
        const ptrdiff_t rows = convi_min(op->band, p->out.h - y);
        for (ptrdiff_t i = 0; averages && y != counted && i < rows; i++)
            t.row_counts[i] = (float)convi_pool_count(&p->y, y + i) * t.scale;
        counted = y;
        pool_band(&t, convi_pointer(run->operands->in) + convi_byte_offset(&p->in, n, c, 0, 0),
                  convi_pointer(run->operands->out) + convi_byte_offset(&p->out, n, c, 0, 0), y,
                  rows, band > 0 && y > 0);
        y = y + rows < p->out.h ? y + rows : 0;
        if (y == 0 && (c += op->pixel) == p->out.c) {
            c = 0;
            n++;
        }
    }
    if (op->stream)
        p->ctx->kernels->fence();
}
