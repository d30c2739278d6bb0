/*
 * The symmetric algorithm: a separable filter whose column and row are each symmetric, as a
 * Gaussian's are, or antisymmetric, as its derivative's are. A task walks down a tile of columns in
 * bands of as many rows as a vector has lanes, and converts each input row once, into a ring.
 */
#include "backend/accuracy.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/op.h"
#include "cpu/rows.h"

enum { TILE_SAMPLES = 1024 }; /* A tile of 400 is a tenth slower on Zen 5. */
enum { MAX_RADIUS = 100, MAX_LANES = 16, MAX_LINES = 2 * MAX_RADIUS + MAX_LANES };

typedef struct symmetric_op {
    convi_cpu_op base;
    convi_problem problem;
    convi_row_reader reader; /* Its `pixel` is the number of channels that a task takes. */
    convi_symmetric_taps column, row;
    ptrdiff_t tile, tiles, planes; /* A tile counts pixels. */
    ptrdiff_t line_stride;
    ptrdiff_t ring, columns, sums; /* The offsets of a worker's arrays, in bytes. */
    double border_sum;             /* What the vertical pass gives for a constant border. */
} symmetric_op;
CONVI_ASSERT_CONFIG_FITS(symmetric_op);

/* A task's place: one tile of one plane. */
typedef struct tile {
    const symmetric_op *op;
    const convi_cpu_task *task;
    ptrdiff_t n, c, x, width;
    ptrdiff_t first, end; /* The input pixels that it reads, without those of the border. */
} tile;

static const char *input_row(const tile *t, ptrdiff_t y)
{
    const convi_problem *p = &t->op->problem;
    return convi_input_row(p, t->task->operands, t->n, t->c, y - p->y.pad);
}

/* The samples past the last pixel only fill its vector. Stale ones could raise an overflow. */
static void load_line(const tile *t, ptrdiff_t y, float *line)
{
    const symmetric_op *op = t->op;
    const ptrdiff_t count = (t->end - t->first) * op->reader.pixel, lanes = op->base.kernels->lanes;
    if (count % lanes != 0)
        memset(line + count, 0, MAX_LANES * sizeof *line);
    convi_read_row(&op->reader, input_row(t, y), t->first, 1, t->end - t->first, line);
    for (ptrdiff_t i = 0; t->task->scale != 1 && i < count; i++)
        line[i] *= t->task->scale;
}

/* Sets pixels [begin, end) of the border, by whole columns. `inside` is the column of `t->first`.
 */
static void set_border(const tile *t, ptrdiff_t begin, ptrdiff_t end, float *inside)
{
    const symmetric_op *op = t->op;
    const ptrdiff_t floats = op->reader.pixel * op->base.kernels->lanes;
    const float constant = (float)(op->border_sum * t->task->scale);
    for (ptrdiff_t x = begin; x < end; x++) {
        const ptrdiff_t source = convi_border_index(op->problem.border, x, op->problem.in.w);
        float *to = inside + (x - t->first) * floats;
        if (source >= 0)
            memcpy(to, inside + (source - t->first) * floats, (size_t)floats * sizeof *to);
        for (ptrdiff_t i = 0; source < 0 && i < floats; i++)
            to[i] = constant;
    }
}

/* Runs the vertical pass, and fills the rest of the columns that the horizontal one reads. */
static void filter_columns(const tile *t, const float *const *lines, float *columns)
{
    const symmetric_op *op = t->op;
    const ptrdiff_t lanes = op->base.kernels->lanes, floats = op->reader.pixel * lanes;
    const ptrdiff_t begin = t->x - op->problem.x.pad, used = t->width + 2 * op->row.radius;
    float *inside = columns + (t->first - begin) * floats;
    op->base.kernels->symmetric->vertical(
        &op->column, lines, convi_round_up((t->end - t->first) * op->reader.pixel, lanes), inside);
    set_border(t, begin, t->first, inside);
    set_border(t, t->end, begin + used, inside);
    memset(columns + used * floats, 0,
           (size_t)((convi_round_up(t->width, lanes) - t->width) * floats) * sizeof *columns);
}

static void store_row(const tile *t, ptrdiff_t y, float *sums)
{
    const symmetric_op *op = t->op;
    const convi_layout *out = &op->problem.out;
    const convi_kernels *kernels = op->base.kernels;
    const ptrdiff_t count = t->width * op->reader.pixel;
    void *to = convi_element_at(t->task->operands->out, out, t->n, t->c, y, t->x);
    if (t->task->scale != 1)
        kernels->line->unscale(t->task->scale, count, sums);
    if (op->base.streams)
        kernels->line->emit(sums, count, 0, true, to, 0);
    else
        kernels->line->store(sums, count, out->type, to,
                             op->reader.pixel > 1 || count == 1 ? 1 : out->w_stride);
}

/* Lists the rows that the next band loads, which start at `y`. */
static convi_prefetch rows_ahead(const tile *t, ptrdiff_t y, const char **rows)
{
    const convi_layout *in = &t->op->problem.in;
    convi_prefetch ahead = {rows, 0, convi_byte_offset(in, 0, 0, 0, t->x), convi_element_bytes(in)};
    const bool pays = convi_packed_bytes(in) > (double)convi_cpu_tuning()->l2_bytes &&
                      in->w_stride == t->op->reader.pixel;
    for (int i = 0; pays && i < t->op->base.kernels->lanes; i++)
        if ((rows[ahead.count] = input_row(t, y + i)))
            ahead.count++;
    return ahead;
}

static void compute(const void *self, convi_cpu_task task)
{
    const symmetric_op *op = self;
    tile t = {op, &task, .x = convi_take_index(&task.strip, op->tiles) * op->tile};
    t.c = convi_take_index(&task.strip, op->planes);
    t.n = task.strip;
    t.width = convi_min(op->tile, op->problem.out.w - t.x);
    t.first = convi_max(t.x - op->problem.x.pad, 0);
    t.end = convi_min(t.x - op->problem.x.pad + t.width + 2 * op->row.radius, op->problem.in.w);

    const ptrdiff_t lanes = op->base.kernels->lanes, depth = lanes + 2 * op->column.radius;
    const ptrdiff_t pixels = convi_round_up(t.width, lanes);
    float *ring = (float *)(task.memory + op->ring), *sums = (float *)(task.memory + op->sums);
    float *columns = (float *)(task.memory + op->columns);
    const float *lines[MAX_LINES];
    const char *next_rows[MAX_LANES];
    for (ptrdiff_t y = task.first_row, kept = 0, slot = 0; y < task.end_row; y += lanes) {
        for (ptrdiff_t i = kept; i < depth; i++, slot = slot + 1 < depth ? slot + 1 : 0) {
            load_line(&t, y + i, ring + slot * op->line_stride);
            lines[i] = ring + slot * op->line_stride;
        }
        const convi_prefetch ahead = rows_ahead(&t, y + depth, next_rows);
        filter_columns(&t, lines, columns);
        op->base.kernels->symmetric->horizontal(&op->row, columns, pixels, op->reader.pixel, sums,
                                                op->line_stride, &ahead);
        for (ptrdiff_t i = 0; i < convi_min(lanes, task.end_row - y); i++)
            store_row(&t, y + i, sums + i * op->line_stride);
        kept = depth - lanes;
        memmove(lines, lines + lanes, (size_t)kept * sizeof *lines);
    }
}

static conv_status finish(void *self, const convi_problem *p)
{
    symmetric_op *op = self;
    const conv_status status = convi_cpu_keep_weights(&op->base, &op->problem);
    op->column.weights = op->problem.column;
    op->row.weights = op->problem.row;
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        op->border_sum += p->column[y] * p->border_value;
    /* A pair of samples is added before it is weighted. */
    op->base.overflow_scale = convi_is_integer(p->in.type) ? 1 : convi_filter_scale(p) / 2;
    return status;
}

static bool mirrors(const float *weights, ptrdiff_t radius, float sign)
{
    ptrdiff_t i = 0;
    while (i < radius && weights[2 * radius - i] == sign * weights[i])
        i++;
    return i == radius;
}

static bool find_symmetry(const convi_axis *axis, const float *weights, convi_symmetric_taps *taps)
{
    taps->radius = axis->taps / 2;
    if (axis->taps % 2 == 0 || taps->radius > MAX_RADIUS || axis->stride > 1 || axis->dilation > 1)
        return false;
    taps->negates = !mirrors(weights, taps->radius, 1);
    return !taps->negates || mirrors(weights, taps->radius, -1);
}

static convi_work lay_out(symmetric_op *op)
{
    /* In multiply-adds: moving a sample in or out, with its transposition. And a row's start. */
    static const double MOVE_COST = 13, ROW_SECONDS = 10e-9;
    const convi_problem *p = &op->problem;
    const ptrdiff_t lanes = op->base.kernels->lanes, pixel = op->reader.pixel;
    const ptrdiff_t halo = 2 * op->row.radius, depth = lanes + 2 * op->column.radius;
    op->planes = p->out.c / pixel;
    op->tiles = convi_div_up(p->out.w, convi_max(TILE_SAMPLES / pixel, 6 * halo));
    op->tile = convi_round_up(convi_div_up(p->out.w, op->tiles), lanes);
    op->tiles = convi_div_up(p->out.w, op->tile);
    op->line_stride = convi_padded_stride((op->tile + halo) * pixel + MAX_LANES, sizeof(float));

    convi_work work = {.strips = p->out.n * op->planes * op->tiles,
                       .rows = p->out.h,
                       .halo = op->column.radius,
                       .row_multiple = lanes,
                       .adjacent_strips = op->tiles};
    op->ring = convi_reserve(&work.worker_bytes, depth, op->line_stride, sizeof(float));
    op->columns = convi_reserve(&work.worker_bytes, lanes, op->line_stride, sizeof(float));
    op->sums = convi_reserve(&work.worker_bytes, lanes, op->line_stride, sizeof(float));

    const double tap = convi_cpu_tuning()->has_separate_adders ? 0.5 : 1;
    const double rows = (double)work.strips * (double)convi_round_up(p->out.h, lanes);
    const double row = (double)pixel * ((double)convi_min(op->tile + halo, p->in.w) *
                                            (tap * (double)p->y.taps + MOVE_COST) +
                                        (double)op->tile * (tap * (double)p->x.taps + MOVE_COST));
    work.seconds = rows * (convi_cpu_seconds(op->base.kernels, row) + ROW_SECONDS);
    /* Each further image fills the ring anew. That shows on a volume's slices of 32x32. */
    work.seconds += (double)((p->out.n * op->planes - 1) * depth) * ROW_SECONDS;
    return work;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    convi_symmetric_taps column, row;
    if (p->weights || !ctx->kernels->symmetric->vertical ||
        !find_symmetry(&p->y, p->column, &column) || !find_symmetry(&p->x, p->row, &row))
        return convi_decline("it needs x86's vectors, and a column and a row that are symmetric or "
                             "antisymmetric, of odd lengths up to 201, with no stride or dilation");
    if (!convi_channels_alike(p) || p->epilogue.bias[0] != 0 || p->epilogue.has_residual ||
        convi_has_activation(p))
        return convi_decline("it takes no bias, residual or clamp");
    const bool is_interleaved = convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) &&
                                p->in.c <= CONVI_MAX_INTERLEAVE;
    if (!is_interleaved && (p->in.w_stride != 1 || p->out.w_stride != 1))
        return convi_decline("it needs packed rows, of one channel or of up to 4 in both images");
    if (!convi_separable_sums_suffice(p))
        return convi_decline("its plain sums would not keep the error bounds");

    symmetric_op *op = config;
    *op = (symmetric_op){convi_cpu_op_of(ctx, sizeof *op, compute, finish), *p,
                         convi_input_reader(ctx->kernels, p), column, row};
    op->reader.pixel = op->reader.stride = is_interleaved ? p->in.c : 1;
    op->base.streams = convi_should_stream(&p->out);
    const convi_work work = lay_out(op);
    if (p->x.pad > row.radius || p->out.w + row.radius > p->x.pad + p->in.w ||
        (p->border == CONV_BORDER_WRAP && op->tiles > 1))
        return convi_decline("it pads a row by at most half the kernel, and wraps only short rows");
    return convi_cpu_schedule(&op->base, p, work);
}

const convi_algorithm convi_cpu_symmetric = {"symmetric", CONVI_TYPES_WITHIN_F32, configure,
                                             convi_cpu_prepare};
