/* Runs a box filter on one band of rows of a tile. */
#include "base/border.h"
#include "base/float_mode.h"
#include "cpu/filter/box.h"
#include "cpu/rows.h"

typedef struct task {
    const convi_box_op *op;
    const convi_problem *p;
    const convi_operands *operands;
    convi_column_tile tile;
    char *memory;
    const char *in; /* Row 0, from pixel tile.first on. */
    ptrdiff_t in_stride_bytes;
    char *lines; /* The first line, at pixel tile.first. */
    ptrdiff_t pixel_bytes;
    convi_box_columns columns;
    convi_box_rows rows, level;
} task;

static char *line_pixel(const task *t, ptrdiff_t x)
{
    return t->lines + (x - t->tile.first) * t->pixel_bytes;
}

static void list_rows(const task *t, ptrdiff_t y, ptrdiff_t count, const char **rows)
{
    const conv_border border = t->p->border;
    const ptrdiff_t height = t->p->in.h, stride_bytes = t->in_stride_bytes;
    const char *in = t->in, *constant = t->memory + t->op->memory.constant;
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t row = convi_border_index(border, y + i, height);
        rows[i] = row < 0 ? constant : in + row * stride_bytes;
    }
}

/* Lists input rows for the vertical pass. Any that it converts go to the lines from `line` on. */
static void read_rows(const task *t, ptrdiff_t y, ptrdiff_t count, ptrdiff_t line,
                      const char **rows)
{
    const convi_box_op *op = t->op;
    const convi_column_tile *tile = &t->tile;
    if (op->reads_in_place) {
        list_rows(t, y, count, rows);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        char *to = t->memory + op->memory.converted + (line + i) * op->line_bytes;
        const convi_row_piece at = {tile->n, tile->c, y + i, tile->first, tile->end - tile->first};
        op->tiled.rows->read(&op->tiled, t->operands, at, to);
        rows[i] = to;
    }
}

/* The vertical pass for the `rows` outputs from `y` on. Above the task's rows it makes no lines. */
static void sum_columns(task *t, ptrdiff_t y, ptrdiff_t rows, bool makes_lines)
{
    const convi_box_op *op = t->op;
    convi_box_columns *pass = &t->columns;
    const char *entering[CONVI_BOX_MAX_BAND], *leaving[2 * CONVI_BOX_MAX_BAND];
    const ptrdiff_t top = y - t->p->y.pad;
    read_rows(t, top + t->p->y.taps - 1, rows, 0, entering);
    if (makes_lines)
        read_rows(t, top, pass->leaving_rows, op->band, leaving);
    pass->rows = rows;
    pass->entering = entering;
    pass->leaving = makes_lines ? leaving : NULL;

    char *totals = t->memory + op->memory.totals;
    if (op->running_columns) {
        pass->above = pass->total;
        pass->total = pass->total == totals ? totals + op->line_bytes : totals;
        op->kernels->running_columns(pass);
    } else {
        pass->total = totals + (y / op->band + op->totals) % op->totals * op->line_bytes;
        op->kernels->block_columns(pass);
    }
    pass->entering = pass->leaving = NULL;
}

/* Fills the pixels from `x` to `end` of each line, from the image's own columns. */
static void copy_border(const task *t, ptrdiff_t x, ptrdiff_t end, ptrdiff_t rows)
{
    const convi_box_op *op = t->op;
    const convi_kernels *floats = op->tiled.base.ctx->kernels;
    const ptrdiff_t words = t->pixel_bytes / (ptrdiff_t)sizeof(float);
    while (x < end) {
        const convi_border_run run = convi_border_run_at(t->p->border, x, end - x, t->p->in.w);
        const char *from = line_pixel(t, run.first);
        char *to = line_pixel(t, x);
        if (run.direction > 0)
            for (ptrdiff_t at = 0; at < rows * op->line_bytes; at += op->line_bytes)
                memcpy(to + at, from + at, run.count * t->pixel_bytes);
        else if (floats->box->border && words <= floats->lanes)
            floats->box->border(&(convi_box_border){from, to, rows, op->line_bytes,
                                                    run.count * words, words, op->channels,
                                                    run.direction < 0});
        else
            for (ptrdiff_t at = 0; at < rows * op->line_bytes; at += op->line_bytes)
                convi_pack_pixels(from + at, run.direction * t->pixel_bytes, run.count,
                                  t->pixel_bytes, to + at);
        x += run.count;
    }
}

/* Repeats the first `bytes` of an array until it has `size`. */
static void repeat(char *array, ptrdiff_t bytes, ptrdiff_t size)
{
    for (; bytes < size; bytes *= 2)
        memcpy(array + bytes, array, convi_min(bytes, size - bytes));
}

/* No pass writes the lines' constant border, so it is filled once. */
static void fill_constant_border(const task *t)
{
    const convi_box_op *op = t->op;
    const convi_problem *p = t->p;
    char *row = t->memory + op->memory.constant, *line = line_pixel(t, t->tile.left);
    if (op->reads_in_place) {
        convi_store_sample(p->in.type, row, p->border_value);
        repeat(row, convi_element_bytes(&p->in), op->line_bytes);
    }
    const double sum = p->border_value * (double)p->y.taps * t->columns.scale;
    if (op->running_rows)
        *(int32_t *)line = (int32_t)sum;
    else
        convi_set_real(p, line, 0, sum);
    repeat(line, convi_real_bytes(p), t->tile.span * t->pixel_bytes);
    for (ptrdiff_t i = 1; i < op->band; i++)
        memcpy(line + i * op->line_bytes, line, t->tile.span * t->pixel_bytes);
}

/* Sums all but the top level of the tree, whose terms it leaves in t->rows. */
static void sum_levels(task *t, const char *lines, ptrdiff_t rows)
{
    const convi_box_op *op = t->op;
    const char *below = lines;
    ptrdiff_t taps = 1;
    for (int i = op->level_count - 1; i >= 0; i--) {
        const convi_box_level level = op->levels[i];
        convi_box_rows *pass = i > 0 ? &t->level : &t->rows;
        pass->term_count = level.radix + level.rest;
        for (int j = 0; j < level.radix; j++)
            pass->terms[j] = below + j * taps * t->pixel_bytes;
        taps *= level.radix;
        for (int j = level.radix; j < pass->term_count; j++)
            pass->terms[j] = lines + taps++ * t->pixel_bytes;
        if (i == 0)
            break;
        /* The lines are taken as one, in whole groups. */
        const ptrdiff_t bytes =
            (rows - 1) * op->line_bytes + (t->tile.span - taps + 1) * t->pixel_bytes;
        pass->count =
            convi_round_up(bytes, CONVI_BOX_GROUP * CONVI_CACHE_LINE) / convi_real_bytes(t->p);
        below = pass->out = t->memory + op->memory.levels[i % 2];
        op->kernels->term_rows(pass);
    }
}

/* The horizontal pass, from the band's lines to output rows from `y` on. */
static void sum_rows(task *t, ptrdiff_t y, ptrdiff_t rows)
{
    const convi_box_op *op = t->op;
    const convi_column_tile *tile = &t->tile;
    const char *ahead[CONVI_BOX_MAX_BAND];
    double row_counts[CONVI_BOX_MAX_BAND];
    if (op->prefetches)
        list_rows(t, y + op->band - t->p->y.pad + t->p->y.taps - 1, rows, ahead);
    for (ptrdiff_t i = 0; i < rows; i += op->chunk) {
        convi_box_rows *pass = &t->rows;
        pass->rows = convi_min(op->chunk, rows - i);
        pass->ahead = op->prefetches ? ahead + i : NULL;
        for (ptrdiff_t j = 0; pass->scaling == CONVI_BOX_COUNTED && j < pass->rows; j++) {
            const double count = (double)convi_pool_count(&op->y, y + i + j);
            convi_set_real(t->p, row_counts, j, count * t->columns.scale);
            pass->row_counts = row_counts;
        }
        pass->terms[0] = line_pixel(t, tile->left) + i * op->line_bytes;
        sum_levels(t, pass->terms[0], pass->rows);
        const convi_row_piece at = {tile->n, tile->c, y + i, tile->x, tile->count};
        convi_tile_write(&op->tiled, t->operands, at,
                         op->running_rows ? op->kernels->running_rows : op->kernels->term_rows,
                         pass, t->memory + op->memory.result);
        pass->ahead = pass->row_counts = NULL;
    }
}

static void count_columns(task *t)
{
    const convi_box_op *op = t->op;
    const convi_problem *p = t->p;
    char *counts = t->memory + op->memory.counts;
    convi_set_real(p, counts, 0, (double)p->x.taps);
    repeat(counts, convi_real_bytes(p), op->line_bytes);
    const ptrdiff_t full_begin = p->x.pad - t->tile.x, full_end = full_begin + p->in.w - p->x.taps;
    for (ptrdiff_t x = 0; x < t->tile.count; x = x >= full_begin && x < full_end ? full_end : x + 1)
        for (ptrdiff_t c = 0; c < op->tiled.pixel; c++)
            convi_set_real(p, counts, x * op->tiled.pixel + c,
                           (double)convi_pool_count(&op->x, t->tile.x + x));
    t->rows.column_counts = counts;
}

/* `scale` is below 1 in a run that is repeated because a sum has overflowed. */
static void set_up_passes(task *t, float scale)
{
    const convi_box_op *op = t->op;
    const ptrdiff_t pixel = op->tiled.pixel;
    t->columns = (convi_box_columns){
        .count = convi_max((t->tile.end - t->tile.first) * pixel, op->tiled.base.kernels->lanes),
        .lines = t->lines,
        .line_bytes = op->line_bytes,
        .total = t->memory + op->memory.totals,
        .type = t->p->in.type,
        .makes_floats = !op->running_rows,
        .leaving_rows = convi_box_leaving_rows(op),
        .totals = t->memory + op->memory.totals,
        .total_count = op->totals,
        .scale = scale};
    t->level = (convi_box_rows){.rows = 1, .type = t->p->compute_type};
    t->rows = op->epilogue;
    t->rows.channels = op->channels;
    if (t->rows.scaling == CONVI_BOX_COUNTED)
        count_columns(t);
    if (scale == 1)
        return;
    t->rows.weight *= t->rows.scaling == CONVI_BOX_MEAN ? scale : 1 / scale;
    if (t->p->is_blur)
        convi_round_toward_zero();
}

void convi_box_compute(const void *self, convi_cpu_task given)
{
    const convi_box_op *op = self;
    const convi_problem *p = &op->tiled.problem;
    task t;
    t.op = op;
    t.p = p;
    t.operands = given.operands;
    t.tile = convi_tile_at(&op->tiled, given.strip);
    t.memory = given.memory;
    t.in = convi_element_at(given.operands->in, &p->in, t.tile.n, t.tile.c, 0,
                            op->reads_in_place ? t.tile.first : 0);
    t.in_stride_bytes = convi_byte_offset(&p->in, 0, 0, 1, 0);
    t.pixel_bytes = op->tiled.pixel * convi_real_bytes(p);
    t.lines = t.memory + op->memory.lines +
              convi_round_up((t.tile.first - t.tile.left) * t.pixel_bytes, CONVI_CACHE_LINE);
    /* Passes run past the ends of lines, where stale values must not overflow. */
    memset(t.memory, 0, op->memory.size);
    set_up_passes(&t, given.scale);
    if (p->border == CONV_BORDER_CONSTANT && p->border_value != 0)
        fill_constant_border(&t);

    const ptrdiff_t above = op->running_columns ? p->y.taps - 1 : (op->totals - 1) * op->band;
    const ptrdiff_t at_once = op->running_columns ? CONVI_LINE_FLOATS : op->band;
    for (ptrdiff_t y = given.first_row - above; y < given.first_row; y += at_once)
        sum_columns(&t, y, convi_min(at_once, given.first_row - y), false);
    for (ptrdiff_t y = given.first_row; y < given.end_row; y += op->band) {
        const ptrdiff_t rows = convi_min(op->band, given.end_row - y);
        sum_columns(&t, y, op->running_columns ? rows : op->band, true);
        if (p->border != CONV_BORDER_CONSTANT) {
            copy_border(&t, t.tile.left, t.tile.first, rows);
            copy_border(&t, t.tile.end, t.tile.left + t.tile.span, rows);
        }
        sum_rows(&t, y, rows);
    }
}
