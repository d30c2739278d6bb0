/*
 * `smooth`: a separable filter with long, smooth kernels, such as a wide Gaussian or its
 * derivatives, by the method of low_rank.h along each axis. One block of rows is filtered down its
 * columns and transposed into a panel. That is filtered along the rows, and transposed back.
 * With missing data, the values and the weights each pass through arrays of their own.
 */
#include "cpu/filter/smooth.h"

#include "backend/accuracy.h"
#include "base/border.h"
#include "cpu/cpu.h"
#include "cpu/filter/column_tiles.h"
#include "cpu/filter/low_rank.h"
#include "kernels/layer/layer.h"

enum {
    MIN_TAPS = 48, /* Along the longer axis. Shorter kernels have too few squares. */
    MAX_TAPS = 1 << 20,
    MIN_SAMPLES = 8192, /* Fewer do not repay the fit. */
    CHUNK = 192,        /* Samples in one vertical pass: whole pixels and whole register tiles. */
    CHUNK_STRIDE = CHUNK + CONVI_LINE_FLOATS,
    WRITTEN_SAMPLES = 256, /* At least so many outputs of a row are written at a time. */
    /* Beyond this a worker takes one channel at a time, which on Zen 5 is up to 30% slower. */
    MAX_INTERLEAVED_BYTES = 10 << 20
};

/* The byte offsets of a worker's arrays of floats. */
typedef struct worker_memory {
    ptrdiff_t fetched, coefficients, block; /* For either pass. */
    ptrdiff_t rows, result;                 /* Outputs that are ready to be written. */
    ptrdiff_t other;                        /* The half of a split that is not filtered. */
    ptrdiff_t cleared_bytes;                /* Those arrays are read beyond what was written. */
    ptrdiff_t column_moments, row_moments, panel;
    ptrdiff_t size;
} worker_memory;

typedef struct smooth_op {
    convi_tiled_filter tiled;
    convi_low_rank y, x;
    double weight, bias; /* The weight undoes the axes' scales. */
    bool is_vertical;    /* The row is one factor, as in a volume's pass along its depth. */
    ptrdiff_t item;      /* The floats of one pixel of the panel: [channel][row]. */
    ptrdiff_t written, rows_stride;
    worker_memory memory; /* The weights of missing data have a second one. */
    convi_missing_rule rule;
    convi_missing_filter filter;
} smooth_op;
CONVI_ASSERT_CONFIG_FITS(smooth_op);

typedef struct task {
    const smooth_op *op;
    const convi_operands *operands;
    convi_column_tile tile;
    char *memory;
    ptrdiff_t y, rows;  /* The outputs of the current block. */
    ptrdiff_t x, count; /* The pixels of the current vertical pass. */
    bool has_weights;   /* It filters the weights of missing data, and not the values. */
    /* The row block and the column block whose moments follow from those that it holds, or -1. */
    ptrdiff_t next_y, next_x;
} task;

static float *array_at(const task *t, ptrdiff_t offset_bytes)
{
    return (float *)(t->memory + offset_bytes);
}

static bool has_missing(const smooth_op *op)
{
    return op->rule.method != CONVI_MISSING_NONE;
}

/* Splits samples in place, into their values or their weights. */
static void split(const task *t, float *samples, ptrdiff_t count, bool keeps_weights)
{
    float *other = array_at(t, t->op->memory.other);
    const convi_missing_row row = {keeps_weights ? other : samples, keeps_weights ? samples : other,
                                   count, t->op->tiled.pixel};
    const convi_sample_row input = {samples, CONV_F32, .rows = 1};
    (void)t->op->tiled.base.kernels->missing->split(&t->op->rule, &row, &input);
}

/* Stale floats past a row's end could overflow, which would change how all tasks round. */
static void clear_between(float *row, ptrdiff_t begin, ptrdiff_t end)
{
    memset(row + begin, 0, (end - begin) * sizeof *row);
}

/* Converts part of some input rows, and prefetches the part that follows. */
static const float *fetch_rows(const void *source, ptrdiff_t first, ptrdiff_t count)
{
    const task *t = source;
    const convi_tiled_filter *f = &t->op->tiled;
    const convi_problem *p = &f->problem;
    const ptrdiff_t pixel_bytes = convi_byte_offset(&p->in, 0, 0, 0, 1);
    const ptrdiff_t next = convi_clamp(t->x + t->count, 0, p->in.w);
    const ptrdiff_t next_end = convi_min(next + t->count, p->in.w);
    float *to = array_at(t, t->op->memory.fetched);
    for (ptrdiff_t i = 0; i < count; i++) {
        const convi_row_piece piece = {t->tile.n, t->tile.c, first + i - p->y.pad, t->x, t->count};
        const char *row = f->rows->read(f, t->operands, piece, to + i * CHUNK_STRIDE);
        for (ptrdiff_t at = next * pixel_bytes; row && at < next_end * pixel_bytes;
             at += convi_max(CONVI_CACHE_LINE, pixel_bytes))
            __builtin_prefetch(row + at, 0, 2);
        if (has_missing(t->op))
            clear_between(to + i * CHUNK_STRIDE, t->count * f->pixel, CHUNK_STRIDE);
    }
    if (has_missing(t->op))
        split(t, to, count * CHUNK_STRIDE, t->has_weights);
    return to;
}

/* Points into the panel, or gathers pixels of the border. Those past the tile are zeros. */
static const float *fetch_columns(const void *source, ptrdiff_t first, ptrdiff_t count)
{
    const task *t = source;
    const smooth_op *op = t->op;
    const convi_problem *p = &op->tiled.problem;
    const convi_column_tile *tile = &t->tile;
    const float *panel = array_at(t, op->memory.panel);
    first += tile->left;
    if (first >= tile->first && first + count <= tile->end)
        return panel + (first - tile->first) * op->item;
    float *fetched = array_at(t, op->memory.fetched), *to = fetched;
    for (ptrdiff_t x = first; x < first + count; x++, to += op->item) {
        const bool is_used = x < tile->left + tile->span;
        const ptrdiff_t own =
            op->tiled.copies_border ? convi_border_index(p->border, x, p->in.w) : x;
        if (is_used && own >= tile->first) {
            memcpy(to, panel + (own - tile->first) * op->item, op->item * sizeof *to);
        } else {
            const float value = is_used ? (float)(p->border_value * op->y.sum * op->y.scale) : 0;
            op->tiled.base.kernels->layer->gather(&value, 0, 0, &(convi_lines){to, 1, op->item});
        }
    }
    return fetched;
}

static void write_rows(const task *t, const float *rows, ptrdiff_t stride, ptrdiff_t x,
                       ptrdiff_t count)
{
    const smooth_op *op = t->op;
    convi_box_rows pass = {.rows = t->rows,
                           .line_bytes = stride * (ptrdiff_t)sizeof *rows,
                           .terms = {(const char *)rows},
                           .term_count = 1,
                           .scaling = CONVI_BOX_WEIGHTED,
                           .weight = op->weight,
                           .bias = op->bias,
                           .saturates = true};
    const convi_row_piece at = {t->tile.n, t->tile.c, t->y, x, count};
    convi_tile_write(&op->tiled, t->operands, at, op->tiled.base.kernels->box->term_rows, &pass,
                     t->memory + op->memory.result);
}

static void filter_columns(task *t)
{
    const smooth_op *op = t->op;
    const convi_kernels *kernels = op->tiled.base.kernels;
    const ptrdiff_t pixel = op->tiled.pixel, height = op->y.block;
    float *block = array_at(t, op->memory.block), *to = array_at(t, op->memory.panel);
    convi_low_rank_panel panel = {kernels->band_product,
                                  fetch_rows,
                                  t,
                                  .stride = CHUNK_STRIDE,
                                  .moments = array_at(t, op->memory.column_moments),
                                  .coefficients = array_at(t, op->memory.coefficients)};
    for (t->x = t->tile.first; t->x < t->tile.end; t->x += t->count) {
        t->count = convi_min(CHUNK / pixel, t->tile.end - t->x);
        panel.width = convi_round_up(t->count * pixel, kernels->lanes);
        convi_low_rank_run(&op->y, &panel, t->y / height, t->y == t->next_y, block);
        panel.moments += (op->y.end - op->y.first) * op->y.rank * CHUNK_STRIDE;
        if (op->is_vertical)
            write_rows(t, block, CHUNK_STRIDE, t->x, t->count);
        else
            kernels->layer->transpose(block, CHUNK_STRIDE, height, t->count * pixel,
                                      to + (t->x - t->tile.first) * op->item, height);
    }
    t->next_y = t->y + height;
    t->next_x = -1;
}

/* Computes `count` outputs of each row of the block, from the tile's column `x` on. */
static float *filter_rows(task *t, ptrdiff_t x, ptrdiff_t count)
{
    const smooth_op *op = t->op;
    const convi_kernels *kernels = op->tiled.base.kernels;
    const ptrdiff_t pixel = op->tiled.pixel, width = op->x.block;
    float *block = array_at(t, op->memory.block), *rows = array_at(t, op->memory.rows);
    const convi_low_rank_panel panel = {kernels->band_product,
                                        fetch_columns,
                                        t,
                                        op->item,
                                        op->item,
                                        array_at(t, op->memory.row_moments),
                                        array_at(t, op->memory.coefficients)};
    for (ptrdiff_t i = 0; i < count; i += width) {
        convi_low_rank_run(&op->x, &panel, (x + i) / width, x + i == t->next_x, block);
        kernels->layer->transpose(block, op->y.block, width * pixel, op->y.block, rows + i * pixel,
                                  op->rows_stride);
        t->next_x = x + i + width;
    }
    return rows;
}

/* The weights are filtered only where they are needed. Elsewhere their memory is not touched. */
static const float *filter_weights(task *t, ptrdiff_t x, ptrdiff_t count)
{
    if (t->next_y < 0)
        memset(t->memory, 0, t->op->memory.cleared_bytes);
    if (t->next_y != t->y + t->op->y.block)
        filter_columns(t);
    return filter_rows(t, x, count);
}

/* Undoes the axes' scales on one row. */
static float *unscale(const task *t, const float *row, ptrdiff_t count)
{
    const smooth_op *op = t->op;
    float *result = array_at(t, op->memory.result);
    op->tiled.base.kernels->box->term_rows(&(convi_box_rows){.rows = 1,
                                                             .count = count,
                                                             .terms = {(const char *)row},
                                                             .term_count = 1,
                                                             .scaling = CONVI_BOX_WEIGHTED,
                                                             .weight = op->weight,
                                                             .out = (char *)result,
                                                             .type = CONV_F32});
    clear_between(result, count, convi_round_up(count, CONVI_LINE_FLOATS));
    return result;
}

/* The split inputs that decide whether these outputs are missing. */
static const float *fetch_anchors(const task *t, convi_row_piece at)
{
    const convi_tiled_filter *f = &t->op->tiled;
    const convi_problem *p = &f->problem;
    const ptrdiff_t count = at.count * f->pixel, room = convi_round_up(count, CONVI_LINE_FLOATS);
    float *anchors = array_at(t, t->op->memory.fetched);
    at.y += p->missing.anchor_y - p->y.pad;
    at.x += p->missing.anchor_x - p->x.pad;
    f->rows->read(f, t->operands, at, anchors);
    clear_between(anchors, count, room);
    split(t, anchors, room, t->op->rule.method == CONVI_MISSING_MEAN);
    return anchors;
}

static void merge_rows(const task *t, task *weights, const float *values, ptrdiff_t x,
                       ptrdiff_t pixels)
{
    const smooth_op *op = t->op;
    const convi_tiled_filter *f = &op->tiled;
    const convi_missing_kernels *kernels = f->base.kernels->missing;
    const convi_layout *out = &f->problem.out;
    const ptrdiff_t count = pixels * f->pixel;
    const bool has_alpha = op->rule.method == CONVI_MISSING_ALPHA;
    const float *filtered_weights = NULL;
    for (ptrdiff_t y = 0; y < t->rows; y++) {
        const convi_row_piece at = {t->tile.n, t->tile.c, t->y + y, t->tile.x + x, pixels};
        convi_missing_row row = {unscale(t, values + y * op->rows_stride, count), NULL, count,
                                 f->pixel};
        if (!filtered_weights &&
            (has_alpha
                 ? kernels->has_transparent(&op->rule, &row, op->rule.min_weight * op->filter.sum)
                 : op->rule.method == CONVI_MISSING_MEAN))
            filtered_weights = filter_weights(weights, x, pixels);
        if (filtered_weights)
            row.weights = unscale(weights, filtered_weights + y * op->rows_stride, count);
        kernels->merge(&op->rule, &row, has_alpha ? NULL : fetch_anchors(t, at), op->filter,
                       &(convi_sample_row){row.values, CONV_F32});
        f->base.kernels->line->store(
            row.values, count, out->type,
            convi_element_at(t->operands->out, out, at.n, at.c, at.y, at.x * f->pixel),
            out->w_stride);
    }
}

static void compute(const void *self, convi_cpu_task given)
{
    const smooth_op *op = self;
    task t = {op, given.operands, convi_tile_at(&op->tiled, given.strip), given.memory,
              .next_y = -1};
    task weights = t;
    weights.memory += op->memory.size;
    weights.has_weights = true;
    memset(t.memory, 0, op->memory.cleared_bytes);
    for (t.y = given.first_row; t.y < given.end_row; t.y += op->y.block) {
        t.rows = convi_min(op->y.block, given.end_row - t.y);
        weights.y = t.y;
        filter_columns(&t);
        for (ptrdiff_t x = 0; !op->is_vertical && x < t.tile.count; x += op->written) {
            const ptrdiff_t count = convi_min(op->written, t.tile.count - x);
            const float *rows = filter_rows(&t, x, count);
            if (has_missing(op))
                merge_rows(&t, &weights, rows, x, count);
            else
                write_rows(&t, rows, op->rows_stride, t.tile.x + x, count);
        }
    }
}

static conv_status finish(void *self, const convi_problem *p)
{
    smooth_op *op = self;
    convi_zone *zone = &op->tiled.base.zone;
    convi_low_rank_prepare(&op->y, p->column, zone);
    convi_low_rank_prepare(&op->x, p->row, zone);
    return zone->status;
}

/* The most pixels of a tile that the vertical pass computes. */
static ptrdiff_t max_columns(const convi_tiled_filter *f)
{
    const ptrdiff_t span = convi_max_tile_span(f);
    return f->copies_border ? convi_min(span, f->problem.in.w) : span;
}

static void lay_out(smooth_op *op, const convi_problem *p, ptrdiff_t max_pixel)
{
    convi_tiled_filter_init(&op->tiled, p, max_pixel, CONVI_WINDOWS_PER_TILE);
    /* The split of a constant differs between channels, so the vertical pass computes it too. */
    if (p->missing.method != CONVI_MISSING_NONE && p->border == CONV_BORDER_CONSTANT)
        op->tiled.copies_border = false;
    const convi_low_rank *y = &op->y, *x = &op->x;
    const ptrdiff_t pixel = op->tiled.pixel, columns = max_columns(&op->tiled);
    const ptrdiff_t size = sizeof(float), slack = CONVI_BOX_GROUP * CONVI_LINE_FLOATS;
    op->item = pixel * y->block;
    op->written = convi_round_up(convi_div_up(WRITTEN_SAMPLES, pixel), x->block);
    op->rows_stride = convi_padded_stride(op->written * pixel + slack, size);
    const ptrdiff_t block = convi_max(y->block * CHUNK_STRIDE, x->block * op->item);
    worker_memory *m = &op->memory;
    m->size = 0;
    m->fetched = convi_reserve(&m->size, 1, block, size);
    m->coefficients = convi_reserve(&m->size, convi_max(y->rank, x->rank),
                                    convi_max(CHUNK_STRIDE, op->item), size);
    m->block = convi_reserve(&m->size, 1, block, size);
    m->rows = convi_reserve(&m->size, y->block, op->rows_stride, size);
    m->result = convi_reserve(&m->size, 1, op->rows_stride, size);
    m->cleared_bytes = m->size;
    m->other = convi_reserve(&m->size, convi_missing_has_weights(p->missing.method), block, size);
    m->column_moments = convi_reserve(&m->size, (y->end - y->first) * y->rank,
                                      convi_div_up(columns * pixel, CHUNK) * CHUNK_STRIDE, size);
    m->row_moments = convi_reserve(&m->size, (x->end - x->first) * x->rank, op->item, size);
    m->panel = convi_reserve(&m->size, op->is_vertical ? 0 : columns, op->item, size);
}

static convi_fit_bounds fit_bounds(const convi_problem *p, convi_filter_measures filter)
{
    /* Each axis gets under half of the bound on u16, and on bytes little enough to change few. */
    const double for_words = 8e-7, for_floats = 2e-6, for_bytes = 1e-5;
    const bool has_small_border = p->border != CONV_BORDER_CONSTANT || fabs(p->border_value) < 256;
    const bool is_small = convi_largest_magnitude(p->in.type) * filter.gain < 1000;
    /* With missing data, the sums are the terms of a quotient. */
    const bool is_integer =
        convi_is_integer(p->out.type) && p->missing.method == CONVI_MISSING_NONE;
    return (convi_fit_bounds){.total = !is_integer && !p->needs_compensation        ? for_floats
                                       : is_integer && is_small && has_small_border ? for_bytes
                                                                                    : for_words,
                              .is_relative = !is_integer && !filter.has_negative,
                              .has_infinities =
                                  !convi_is_integer(p->in.type) || !isfinite(p->border_value)};
}

static double estimate_seconds(const smooth_op *op)
{
    /* In multiply-adds, on Zen 5. */
    const double per_fetch = 12, per_transposition = 12, per_write = 10, per_strided_sample = 2;

    const convi_tiled_filter *f = &op->tiled;
    const convi_problem *p = &f->problem;
    const convi_low_rank *y = &op->y, *x = &op->x;
    const double lanes = f->base.kernels->lanes, pixel = (double)f->pixel;
    const double fetch = per_fetch + (p->in.w_stride > f->pixel ? per_strided_sample * lanes : 0);
    const double write = per_write + (p->out.w_stride > 1 ? per_strided_sample * lanes : 0);
    const double rows = (double)convi_round_up(p->out.h, y->block);
    const double columns = fmax((double)max_columns(f) * pixel, 2 * lanes);
    const double outputs = (double)convi_round_up(f->width / f->tiles, x->block) * pixel;
    const double vertical = rows * (y->multiply_adds + y->fetches * fetch) +
                            (double)y->taps * ((double)y->rank + fetch);
    const double horizontal = outputs * (x->multiply_adds + 2 * per_transposition) +
                              (double)x->taps * pixel * ((double)x->rank + per_fetch / 2);
    const double tile =
        columns * vertical + rows * (outputs * write + (op->is_vertical ? 0 : horizontal));
    return convi_cpu_seconds(f->base.kernels, tile * (double)convi_tile_count(f));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const ptrdiff_t taps = convi_max(p->y.taps, p->x.taps);
    if (p->weights || taps > MAX_TAPS)
        return convi_decline("it needs a column and a row, of up to a million taps");
    if (!p->is_forced && (taps < MIN_TAPS || convi_element_count(&p->out) < MIN_SAMPLES))
        return convi_decline("direct sums are faster");
    const char *why_not = convi_why_not_tiled(p);
    if (why_not)
        return convi_decline(why_not);

    const convi_fit_bounds bounds = fit_bounds(p, convi_measure_filter(p, 0));
    smooth_op *op = config;
    *op = (smooth_op){.tiled.base = convi_cpu_op_of(ctx, sizeof *op, compute, finish),
                      .y = convi_low_rank_configure(p->column, p->y.taps, bounds),
                      .bias = p->epilogue.bias[0],
                      .is_vertical = p->x.taps == 1 && p->x.pad == 0 && p->out.w == p->in.w &&
                                     p->missing.method == CONVI_MISSING_NONE};
    const bool is_alike =
        p->x.taps == p->y.taps && memcmp(p->row, p->column, p->x.taps * sizeof(float)) == 0;
    op->x = is_alike ? op->y : convi_low_rank_configure(p->row, p->x.taps, bounds);
    op->weight = (op->is_vertical ? p->row[0] : 1 / op->x.scale) / op->y.scale;
    if (!(fabs(op->weight) > 1e-30 && fabs(op->weight) < 1e30))
        return convi_decline("its weights are too large or too small");
    if (!p->is_forced && op->y.rank == 0 && op->x.rank == 0)
        return convi_decline("its kernel is not smooth");

    convi_tiled_filter *f = &op->tiled;
    const bool has_alpha = p->missing.method == CONVI_MISSING_ALPHA;
    lay_out(op, p, CONVI_MAX_INTERLEAVE);
    if (op->memory.size > MAX_INTERLEAVED_BYTES && !has_alpha)
        lay_out(op, p, 1);
    if (has_alpha && (f->planes > 1 || ctx->kernels->lanes % f->pixel != 0))
        return convi_decline("it needs whole pixels in a vector to weight by alpha");
    f->base.saturates = p->is_blur;
    if (op->memory.size >= CONVI_MAX_WORKER_BYTES)
        return convi_decline("its moments would not fit in memory");
    const convi_work work = {.seconds = estimate_seconds(op),
                             .halo = p->y.taps / 16,
                             .row_multiple = op->y.block,
                             .worker_bytes = op->memory.size *
                                             (1 + convi_missing_has_weights(p->missing.method))};
    return convi_tiled_schedule(f, work);
}

const convi_algorithm convi_cpu_smooth = {"smooth", CONVI_TYPES_WITHIN_F32, configure,
                                          convi_cpu_prepare,
                                          .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};

conv_status convi_cpu_smooth_missing(const conv_context *ctx, const convi_problem *problem,
                                     const convi_missing_rule *rule, const convi_problem *ordinary,
                                     double max_seconds, convi_op **op)
{
    convi_problem p = *problem;
    p.needs_compensation = ordinary->needs_compensation;
    smooth_op config;
    const convi_estimate estimate = configure(ctx, &p, &config);
    if (estimate.why_not || estimate.seconds > max_seconds ||
        (size_t)config.tiled.base.partition.worker_bytes + CONVI_ALIGNMENT > p.workspace_limit)
        return CONV_ERR_UNSUPPORTED;
    config.rule = *rule;
    config.filter =
        (convi_missing_filter){(float)(config.y.sum * config.x.sum), (float)config.bias};
    const conv_status status = convi_cpu_prepare(ctx, &p, &config, op);
    if (status == CONV_OK)
        (*op)->algorithm = convi_cpu_smooth.name;
    return status;
}
