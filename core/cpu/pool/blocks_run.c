/*
 * Runs pool-blocks: fills the line buffer with horizontally pooled rows, and pools it vertically.
 */
#include "cpu/pool/blocks.h"

#include <string.h>

enum { MAX_LANES = 16 };

typedef struct task {
    const convi_pool_blocks *op;
    const char *in; /* The task's first plane, as is `out`. */
    char *out;
    char *memory;
    ptrdiff_t phase, x, count; /* Output columns. */
    ptrdiff_t channels;
    ptrdiff_t floats; /* The length of a line, rounded up to whole vectors. */
    float scale;
} task;

static float *array_at(const task *t, ptrdiff_t offset_bytes)
{
    return (float *)(t->memory + offset_bytes);
}

static float *line_at(const task *t, ptrdiff_t line)
{
    return array_at(t, t->op->memory.ring) + line % t->op->depth * t->op->line_stride;
}

/* Transposes samples `begin` to `end` of the input rows from `y` on, converted and padded. */
static void load_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, float *columns)
{
    const convi_pool_blocks *op = t->op;
    float *loaded = array_at(t, op->memory.loaded);
    if (begin == end)
        return;
    for (ptrdiff_t i = 0; i < op->lanes; i++, y += op->pool.y.axis.dilation) {
        const bool inside = y >= 0 && y < op->pool.in.h;
        convi_read_row(&op->reader,
                       inside ? t->in + convi_byte_offset(&op->pool.in, 0, 0, y, 0) : NULL, begin,
                       1, end - begin, loaded + i * op->in_stride);
    }
    op->pool.ctx->kernels->pool->transpose_in(loaded, op->in_stride, end - begin, columns);
}

/* As load_columns(), but transposes straight from the input where it needs no conversion. */
static void read_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, float *columns)
{
    const convi_pool_blocks *op = t->op;
    const ptrdiff_t lanes = op->lanes, dilation = op->pool.y.axis.dilation;
    const ptrdiff_t first = begin + convi_round_up(convi_max(-begin, 0), lanes);
    const ptrdiff_t count = (convi_min(end, op->reader.width) - first) / lanes * lanes;
    if (!op->reads_in_place || y < 0 || y + (lanes - 1) * dilation >= op->pool.in.h || count <= 0) {
        load_columns(t, y, begin, end, columns);
        return;
    }
    const ptrdiff_t line_stride = lanes > 1 ? dilation * op->pool.in.h_stride : 0;
    load_columns(t, y, begin, first, columns);
    op->pool.ctx->kernels->pool->transpose_in(
        (const float *)t->in + y * op->pool.in.h_stride + first, line_stride, count,
        columns + (first - begin) * lanes);
    load_columns(t, y, first + count, end, columns + (first + count - begin) * lanes);
}

/* Lists the next input rows, from row `y` and sample `begin` on. */
static convi_prefetch rows_to_prefetch(const task *t, ptrdiff_t y, ptrdiff_t begin,
                                       const char **rows)
{
    const convi_pool_blocks *op = t->op;
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t bytes = convi_element_bytes(&op->pool.in);
    convi_prefetch ahead = {rows, 0, begin * bytes, x->taps * x->dilation * op->pixel * bytes};
    for (ptrdiff_t i = 0; op->reader.stride == 1 && i < op->lanes;
         i++, y += op->pool.y.axis.dilation)
        if (y >= 0 && y < op->pool.in.h)
            rows[ahead.count++] = t->in + convi_byte_offset(&op->pool.in, 0, 0, y, 0);
    return ahead;
}

/*
 * Pools along `columns`, whose items are `size` floats. The last blocks are cleared past the
 * inputs, or their stale sums would grow from row to row and overflow.
 */
static void pool_columns(const task *t, float *columns, ptrdiff_t size, const convi_prefetch *ahead)
{
    const convi_pool_op *p = &t->op->pool;
    const convi_pool_kernels *kernels = p->ctx->kernels->pool;
    const convi_axis *x = &p->x.axis;
    const ptrdiff_t blocks = convi_count_blocks(x, t->count);
    const ptrdiff_t floats = convi_input_span(x, t->count) * size;
    if (p->overflow_scale != 1)
        memset(columns + floats, 0,
               ((blocks + 1) * x->taps * x->dilation * size - floats) * sizeof(float));
    if (t->scale != 1)
        kernels->scale(columns, floats, t->scale);
    p->kernels->van_herk(columns, x->dilation * size, x->taps, blocks, ahead);
    if (x->stride > 1)
        kernels->gather(columns, size, x->stride * size, t->count);
}

/* Fills one line of the ring for each vector lane. */
static void pool_along_rows(const task *t, ptrdiff_t line)
{
    const convi_pool_blocks *op = t->op;
    const convi_pool_kernels *kernels = op->pool.ctx->kernels->pool;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t begin = (t->x * x->stride - x->pad) * op->pixel, item = op->pixel * op->lanes;
    float *columns = array_at(t, op->memory.columns);

    const ptrdiff_t top = t->phase * y->stride - y->pad + line * y->dilation;
    read_columns(t, top, begin,
                 begin + convi_round_up(convi_input_span(x, t->count) * op->pixel, op->lanes),
                 columns);
    const char *rows[MAX_LANES];
    const convi_prefetch ahead = rows_to_prefetch(t, top + op->lanes * y->dilation, begin, rows);
    pool_columns(t, columns, item, &ahead);
    kernels->transpose_out(columns, t->floats, line_at(t, line), op->line_stride);
}

/* Fills one line of the ring. */
static void pool_along_sliced_row(const task *t, ptrdiff_t line)
{
    const convi_pool_blocks *op = t->op;
    const convi_kernels *kernels = op->pool.ctx->kernels;
    const convi_layout *in = &op->pool.in;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t row = t->phase * y->stride - y->pad + line * y->dilation;
    const ptrdiff_t left = t->x * x->stride - x->pad, pixels = convi_input_span(x, t->count);
    float *columns = array_at(t, op->memory.columns);

    for (ptrdiff_t i = 0; i < pixels; i++) {
        const bool inside = row >= 0 && row < in->h && left + i >= 0 && left + i < in->w;
        float *to = columns + i * op->pixel;
        if (!inside || t->channels < op->pixel)
            memcpy(to, array_at(t, op->memory.identity), op->pixel * sizeof *to);
        if (inside)
            kernels->line->load(in->type, t->in + convi_byte_offset(in, 0, 0, row, left + i), 1,
                                t->channels, to);
    }
    pool_columns(t, columns, op->pixel, &(convi_prefetch){0});
    memcpy(line_at(t, line), columns, t->floats * sizeof *columns);
}

static void write_row(const task *t, ptrdiff_t row, convi_pool_join join)
{
    const convi_pool_blocks *op = t->op;
    const convi_layout *out = &op->pool.out;
    const ptrdiff_t y = t->phase + row * op->phases;
    char *to = t->out + convi_byte_offset(out, 0, 0, y, t->x);
    join.counts = array_at(t, op->memory.counts);
    join.rows = (float)convi_pool_count(&op->pool.y, y) * t->scale;
    join.carried = array_at(t, op->memory.carried);
    join.count = t->count * op->pixel;
    join.out = op->stores_directly ? (float *)to : array_at(t, op->memory.result);
    join.prefetch_bytes = op->stores_directly ? convi_byte_offset(out, 0, 0, op->phases, 0) : 0;
    join.stream = op->stream;
    op->pool.kernels->join(&join);
    const convi_line_kernels *line = op->pool.ctx->kernels->line;
    if (op->sliced)
        for (ptrdiff_t x = 0; x < t->count; x++)
            line->store(join.out + x * op->pixel, t->channels, out->type,
                        to + convi_byte_offset(out, 0, 0, 0, x), 1);
    else if (!op->stores_directly)
        line->store(join.out, join.count, out->type, to, op->pixel > 1 ? 1 : out->w_stride);
}

/* Replaces each line i from `top` to `last` by reduce(lines[i..last]). */
static void scan_suffixes(const task *t, ptrdiff_t top, ptrdiff_t last)
{
    while (last > top) {
        const ptrdiff_t rows = convi_min(last - top, (last - 1) % t->op->depth + 1);
        t->op->pool.kernels->scan(line_at(t, last), line_at(t, last - 1), t->floats, rows,
                                  -t->op->line_stride);
        last -= rows;
    }
}

/* Rows count within the task's phase. The window of row r starts at line r * row_stride. */
static void pool_band(const task *t, ptrdiff_t row, ptrdiff_t end_row)
{
    const convi_pool_blocks *op = t->op;
    const ptrdiff_t taps = op->pool.y.axis.taps, first = row * op->row_stride;
    const float *identity = array_at(t, op->memory.identity);
    float *prefix_line = array_at(t, op->memory.prefixes[0]),
          *spare = array_at(t, op->memory.prefixes[1]);
    float *carried = array_at(t, op->memory.carried);

    ptrdiff_t filled = first - first % op->rows_at_once, block_end = (first / taps + 1) * taps - 1;
    for (ptrdiff_t line = first; row < end_row; line++) {
        if (line >= filled) {
            (op->sliced ? pool_along_sliced_row : pool_along_rows)(t, filled);
            filled += op->rows_at_once;
        }
        const ptrdiff_t top = row * op->row_stride;
        const bool straddles = top <= block_end - taps;
        const float *prefix = straddles && line > block_end - taps + 1 ? prefix_line : identity;
        if (op->compensates && prefix == identity)
            memset(carried, 0, op->line_stride * sizeof *carried);
        else if (op->compensates && line % CONVI_COMPENSATED_RUN == 0)
            op->pool.ctx->kernels->pool->carry(carried, prefix_line, t->floats);
        if (line == block_end) {
            scan_suffixes(t, top, line);
            block_end += taps;
        }
        if (line == top + taps - 1) {
            write_row(t, row++,
                      (convi_pool_join){line_at(t, top), prefix,
                                        straddles ? line_at(t, line) : identity,
                                        .next_prefix = spare});
        } else if (straddles) {
            memcpy(spare, line_at(t, line), t->floats * sizeof *spare);
            op->pool.kernels->scan(prefix, spare, t->floats, 1, 0);
        }
        float *const written = spare;
        spare = prefix_line;
        prefix_line = written;
    }
}

void convi_pool_blocks_task(const void *argument, ptrdiff_t index, int worker)
{
    const convi_pool_run *run = argument;
    const convi_pool_blocks *op = run->op;
    const convi_layout *out = &op->pool.out;
    task t = {op, .memory = convi_aligned_workspace(run->operands) + worker * op->memory.size};
    t.x = convi_take_index(&index, op->tiles) * op->tile;
    t.phase = convi_take_index(&index, op->phases);
    const ptrdiff_t row =
        convi_take_index(&index, op->pool.partition.bands) * op->pool.partition.band;
    const ptrdiff_t c = convi_take_index(&index, op->planes) * op->pixel;
    t.channels = convi_min(op->pixel, out->c - c);
    t.in = convi_pointer(run->operands->in) + convi_byte_offset(&op->pool.in, index, c, 0, 0);
    t.out = convi_pointer(run->operands->out) + convi_byte_offset(out, index, c, 0, 0);
    t.count = convi_min(op->tile, out->w - t.x);
    t.floats = convi_round_up(t.count * op->pixel, op->lanes);
    t.scale = run->scale;

    /* Microkernels run past the ends of lines, where stale values must not overflow. */
    if (op->pool.overflow_scale != 1)
        memset(t.memory, 0, op->memory.size);
    for (ptrdiff_t i = 0; i < t.floats; i++)
        array_at(&t, op->memory.identity)[i] = op->reader.border_value;
    for (ptrdiff_t x = 0; x < t.count; x++) {
        const float count = (float)convi_pool_count(&op->pool.x, t.x + x);
        for (ptrdiff_t i = 0; i < op->pixel; i++)
            array_at(&t, op->memory.counts)[x * op->pixel + i] = count;
    }
    pool_band(&t, row,
              convi_min(row + op->pool.partition.band, convi_div_up(out->h - t.phase, op->phases)));
    if (op->stream)
        op->pool.ctx->kernels->fence();
}
