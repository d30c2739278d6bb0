/*
 * Windows of any size at a fixed cost per pixel, after van Herk, Gil and Werman. An axis is cut
 * into blocks as long as the window, so that each window is the end of one block and the start of
 * the next. Nothing is ever subtracted: sums cannot drift, and a sample touches only its windows.
 *
 * A task walks down a tile of columns. It pools a vector's worth of rows at once along their
 * length, transposed, into a ring of lines, and then pools the lines. Pixels of many channels fill
 * vectors as they are: a task takes a slice of their channels, a row at a time. Tiles and blocks
 * lie where the problem alone puts them, so the threads change no result.
 */
#include "cpu/pool/pool.h"
#include "cpu/rows.h"

#include <assert.h>
#include <string.h>

enum {
    TILE_SAMPLES = 768, /* On Zen 3, 31x31 on 4K frames is a tenth faster than with 512. */
    MOST_LANES = 16,
    LEAST_SLICED = 32, /* Channels. */
    MOST_SLICE = 64,
    /* Windows of a larger area take thin slices, of fewer channels too, to save memory. */
    LARGE_WINDOW = 10000,
    WORKER_BYTES = 7 << 20, /* Passed only where a tile would be under half a window wide. */
    MOST_WORKER_BYTES = 256 << 20,
    WINDOWS_PER_TILE = 4, /* At least, since neighbours both read the columns between them. */
    WINDOWS_PER_BAND = 8, /* Likewise. */
    TASKS_PER_WORKER = 4,
    LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float)
};

/* Where the arrays of one worker lie in its share of the workspace, in floats. */
typedef struct memory {
    ptrdiff_t loaded;                             /* [rows_at_once][in_pitch] */
    ptrdiff_t columns;                            /* A vector for each sample of whole blocks. */
    ptrdiff_t ring;                               /* [depth][pitch] */
    ptrdiff_t starts[2], neutral, counts, result; /* [pitch] */
    ptrdiff_t size;
} memory;

typedef struct blocks_op {
    convi_pool_op pool;
    convi_row_reader reader;
    ptrdiff_t lanes, rows_at_once;
    ptrdiff_t pixel, planes; /* The floats of a pixel in a line, and the slices of the channels. */
    /* With dilation, every `phases`th output row reads lines of its own, `line_stride` further on.
     */
    ptrdiff_t phases, line_stride;
    ptrdiff_t tile, tiles, band, bands;
    ptrdiff_t in_pitch, pitch, depth;
    bool sliced, reads_in_place, stores_directly, stream;
    memory memory;
} blocks_op;

typedef struct task {
    const blocks_op *op;
    const char *in; /* The planes. */
    char *out;
    float *memory;
    ptrdiff_t phase, x, count; /* Output columns. */
    ptrdiff_t channels;
    ptrdiff_t floats; /* Of a line, in whole vectors. */
} task;

static ptrdiff_t pixels_read(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride + convi_window_span(x);
}

/* The blocks in which the windows of so many outputs start. */
static ptrdiff_t count_blocks(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride / (x->taps * x->dilation) + 1;
}

static float *line_at(const task *t, ptrdiff_t line)
{
    return t->memory + t->op->memory.ring + line % t->op->depth * t->op->pitch;
}

/* Transposes samples `begin` to `end` of the input rows from `y` on, converted and padded. */
static void load_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, float *columns)
{
    const blocks_op *op = t->op;
    float *loaded = t->memory + op->memory.loaded;
    if (begin == end)
        return;
    for (ptrdiff_t i = 0; i < op->lanes; i++, y += op->pool.y.axis.dilation) {
        const bool inside = y >= 0 && y < op->pool.in.h;
        convi_read_row(&op->reader,
                       inside ? t->in + convi_byte_offset(&op->pool.in, 0, 0, y, 0) : NULL, begin,
                       1, end - begin, loaded + i * op->in_pitch);
    }
    op->pool.ctx->kernels->pool->to_columns(loaded, op->in_pitch, end - begin, columns);
}

/* Likewise, but reads in place what it can. */
static void read_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, float *columns)
{
    const blocks_op *op = t->op;
    const ptrdiff_t lanes = op->lanes, dilation = op->pool.y.axis.dilation;
    const ptrdiff_t first = begin + convi_round_up(convi_max(-begin, 0), lanes);
    const ptrdiff_t count = (convi_min(end, op->reader.width) - first) / lanes * lanes;
    if (!op->reads_in_place || y < 0 || y + (lanes - 1) * dilation >= op->pool.in.h || count <= 0) {
        load_columns(t, y, begin, end, columns);
        return;
    }
    const ptrdiff_t pitch = lanes > 1 ? dilation * op->pool.in.h_step : 0;
    load_columns(t, y, begin, first, columns);
    op->pool.ctx->kernels->pool->to_columns((const float *)t->in + y * op->pool.in.h_step + first,
                                            pitch, count, columns + (first - begin) * lanes);
    load_columns(t, y, first + count, end, columns + (first + count - begin) * lanes);
}

/* The next rows to read, from row `y` and sample `begin` on. They arrive while the blocks slide. */
static convi_prefetch look_ahead(const task *t, ptrdiff_t y, ptrdiff_t begin, const char **rows)
{
    const blocks_op *op = t->op;
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t bytes = convi_element_bytes(&op->pool.in);
    convi_prefetch ahead = {rows, 0, begin * bytes, x->taps * x->dilation * op->pixel * bytes};
    for (ptrdiff_t i = 0; op->reader.step == 1 && i < op->lanes; i++, y += op->pool.y.axis.dilation)
        if (y >= 0 && y < op->pool.in.h)
            rows[ahead.count++] = t->in + convi_byte_offset(&op->pool.in, 0, 0, y, 0);
    return ahead;
}

/* Fills as many lines of the ring as a vector has lanes. */
static void pool_along_rows(const task *t, ptrdiff_t line)
{
    const blocks_op *op = t->op;
    const convi_pool_kernels *kernels = op->pool.ctx->kernels->pool;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t begin = (t->x * x->stride - x->pad) * op->pixel, item = op->pixel * op->lanes;
    float *columns = t->memory + op->memory.columns;

    const ptrdiff_t top = t->phase * y->stride - y->pad + line * y->dilation;
    read_columns(t, top, begin,
                 begin + convi_round_up(pixels_read(x, t->count) * op->pixel, op->lanes), columns);
    const char *rows[MOST_LANES];
    const convi_prefetch ahead = look_ahead(t, top + op->lanes * y->dilation, begin, rows);
    op->pool.reducer->slide(columns, x->dilation * item, x->taps, count_blocks(x, t->count),
                            &ahead);
    if (x->stride > 1)
        kernels->gather(columns, item, x->stride * item, t->count);
    kernels->to_lines(columns, t->floats, line_at(t, line), op->pitch);
}

/* Fills one line of the ring. */
static void pool_along_sliced_row(const task *t, ptrdiff_t line)
{
    const blocks_op *op = t->op;
    const convi_kernels *kernels = op->pool.ctx->kernels;
    const convi_layout *in = &op->pool.in;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t row = t->phase * y->stride - y->pad + line * y->dilation;
    const ptrdiff_t left = t->x * x->stride - x->pad, pixels = pixels_read(x, t->count);
    float *columns = t->memory + op->memory.columns;

    for (ptrdiff_t i = 0; i < pixels; i++) {
        const bool inside = row >= 0 && row < in->h && left + i >= 0 && left + i < in->w;
        float *to = columns + i * op->pixel;
        if (!inside || t->channels < op->pixel)
            memcpy(to, t->memory + op->memory.neutral, op->pixel * sizeof *to);
        if (inside)
            kernels->line->load(in->type, t->in + convi_byte_offset(in, 0, 0, row, left + i), 1,
                                t->channels, to);
    }
    op->pool.reducer->slide(columns, x->dilation * op->pixel, x->taps, count_blocks(x, t->count),
                            &(convi_prefetch){0});
    if (x->stride > 1)
        kernels->pool->gather(columns, op->pixel, x->stride * op->pixel, t->count);
    memcpy(line_at(t, line), columns, t->floats * sizeof *columns);
}

static void write_row(const task *t, ptrdiff_t row, convi_pool_join join)
{
    const blocks_op *op = t->op;
    const convi_layout *out = &op->pool.out;
    const ptrdiff_t y = t->phase + row * op->phases;
    char *to = t->out + convi_byte_offset(out, 0, 0, y, t->x);
    join.counts = t->memory + op->memory.counts;
    join.rows = (float)convi_pool_count(&op->pool.y, y);
    join.count = t->count * op->pixel;
    join.out = op->stores_directly ? (float *)to : t->memory + op->memory.result;
    join.next_row = op->stores_directly ? convi_byte_offset(out, 0, 0, op->phases, 0) : 0;
    join.stream = op->stream;
    op->pool.reducer->join(&join);
    const convi_line_kernels *line = op->pool.ctx->kernels->line;
    if (op->sliced)
        for (ptrdiff_t x = 0; x < t->count; x++)
            line->store(join.out + x * op->pixel, t->channels, out->type,
                        to + convi_byte_offset(out, 0, 0, 0, x), 1);
    else if (!op->stores_directly)
        line->store(join.out, join.count, out->type, to, op->pixel > 1 ? 1 : out->w_step);
}

/* Makes each of the lines from `top` to `last` take in those that follow it, up to `last`. */
static void pool_ends(const task *t, ptrdiff_t top, ptrdiff_t last)
{
    while (last > top) {
        const ptrdiff_t rows = convi_min(last - top, (last - 1) % t->op->depth + 1);
        t->op->pool.reducer->merge(line_at(t, last), line_at(t, last - 1), t->floats, rows,
                                   -t->op->pitch);
        last -= rows;
    }
}

/* Rows count within the task's phase. The window of row r is lines r * line_stride and on. */
static void pool_band(const task *t, ptrdiff_t row, ptrdiff_t end_row)
{
    const blocks_op *op = t->op;
    const ptrdiff_t taps = op->pool.y.axis.taps, first = row * op->line_stride;
    const float *neutral = t->memory + op->memory.neutral;
    float *start = t->memory + op->memory.starts[0], *spare = t->memory + op->memory.starts[1];

    ptrdiff_t filled = first - first % op->rows_at_once, block_end = (first / taps + 1) * taps - 1;
    for (ptrdiff_t line = first; row < end_row; line++) {
        if (line >= filled) {
            (op->sliced ? pool_along_sliced_row : pool_along_rows)(t, filled);
            filled += op->rows_at_once;
        }
        const ptrdiff_t top = row * op->line_stride;
        const bool straddles = top <= block_end - taps;
        const float *lower = straddles && line > block_end - taps + 1 ? start : neutral;
        if (line == block_end) {
            pool_ends(t, top, line);
            block_end += taps;
        }
        if (line == top + taps - 1) {
            write_row(t, row++,
                      (convi_pool_join){line_at(t, top), lower,
                                        straddles ? line_at(t, line) : neutral, spare});
        } else if (straddles) {
            memcpy(spare, line_at(t, line), t->floats * sizeof *spare);
            op->pool.reducer->merge(lower, spare, t->floats, 1, 0);
        }
        float *const made = spare;
        spare = start;
        start = made;
    }
}

static void pool_task(const void *argument, ptrdiff_t index, int worker)
{
    const convi_pool_run *run = argument;
    const blocks_op *op = (const blocks_op *)run->op;
    const convi_layout *out = &op->pool.out;
    task t = {op,
              .memory = (float *)convi_aligned_workspace(run->operands) + worker * op->memory.size};
    t.x = convi_take_index(&index, op->tiles) * op->tile;
    t.phase = convi_take_index(&index, op->phases);
    const ptrdiff_t row = convi_take_index(&index, op->bands) * op->band;
    const ptrdiff_t c = convi_take_index(&index, op->planes) * op->pixel;
    t.channels = convi_min(op->pixel, out->c - c);
    t.in = convi_pointer(run->operands->in) + convi_byte_offset(&op->pool.in, index, c, 0, 0);
    t.out = convi_pointer(run->operands->out) + convi_byte_offset(out, index, c, 0, 0);
    t.count = convi_min(op->tile, out->w - t.x);
    t.floats = convi_round_up(t.count * op->pixel, op->lanes);

    for (ptrdiff_t i = 0; i < t.floats; i++)
        t.memory[op->memory.neutral + i] = op->reader.border_value;
    for (ptrdiff_t x = 0; x < t.count; x++) {
        const float count = (float)convi_pool_count(&op->pool.x, t.x + x);
        for (ptrdiff_t i = 0; i < op->pixel; i++)
            t.memory[op->memory.counts + x * op->pixel + i] = count;
    }
    pool_band(&t, row, convi_min(row + op->band, convi_div_up(out->h - t.phase, op->phases)));
    if (op->stream)
        op->pool.ctx->kernels->fence();
}

static ptrdiff_t reserve(memory *m, ptrdiff_t floats)
{
    const ptrdiff_t at = m->size;
    m->size += convi_round_up(floats, LINE_FLOATS);
    return at;
}

/* An odd number of cache lines, which spreads rows over the cache's sets, with four vectors to
 * spare.
 */
static ptrdiff_t pitch_for(const blocks_op *op, ptrdiff_t floats)
{
    return (convi_div_up(floats + 4 * op->lanes, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static void lay_out(blocks_op *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t pixels = (count_blocks(x, op->tile) + 1) * x->taps * x->dilation;
    memory *m = &op->memory;
    op->in_pitch = pitch_for(op, pixels_read(x, op->tile) * op->pixel);
    op->pitch = pitch_for(op, op->tile * op->pixel);
    op->depth = convi_round_up(op->pool.y.axis.taps - 1, op->rows_at_once) + op->rows_at_once;
    m->loaded = reserve(m, op->sliced ? 0 : op->rows_at_once * op->in_pitch);
    m->columns = reserve(m, op->rows_at_once * (pixels * op->pixel + op->lanes));
    m->ring = reserve(m, op->depth * op->pitch);
    m->starts[0] = reserve(m, op->pitch);
    m->starts[1] = reserve(m, op->pitch);
    m->neutral = reserve(m, op->pitch);
    m->counts = reserve(m, op->pitch);
    m->result = reserve(m, op->pitch);
}

/* Roughly those of lay_out(), for sizes that might overflow there. */
static double worker_bytes(const blocks_op *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const double tile = (double)op->tile, rows = (double)op->rows_at_once;
    const double row = tile * (double)x->stride + 3 * (double)(x->taps * x->dilation);
    const double pixel = (double)op->pixel,
                 line = tile * pixel + 4 * (double)op->lanes + 2 * LINE_FLOATS;
    return sizeof(float) *
           (2 * rows * row * pixel + ((double)op->pool.y.axis.taps + 2 * rows + 5) * line);
}

static blocks_op design(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t channels = convi_pool_pixel(p), common = convi_gcd(p->y.stride, p->y.dilation);
    const ptrdiff_t span = convi_window_span(&p->x);
    const bool large = (double)span * (double)p->y.taps > LARGE_WINDOW;
    blocks_op op = {.pool = convi_pool_op_of(ctx, p),
                    .reader = {ctx->kernels->line, p->in.type, p->in.w * channels,
                               channels > 1 ? 1 : p->in.w_step, 1, CONV_BORDER_CONSTANT,
                               p->pooling.maximum ? -INFINITY : 0},
                    .lanes = ctx->kernels->lanes,
                    .rows_at_once = ctx->kernels->lanes,
                    .pixel = channels,
                    .phases = convi_min(p->y.dilation / common, p->out.h),
                    .line_stride = p->y.stride / common,
                    .sliced = channels >= (large ? LINE_FLOATS / 2 : LEAST_SLICED),
                    .reads_in_place = convi_pool_is_packed(&p->in, channels)};
    if (op.sliced) {
        const ptrdiff_t slices = convi_div_up(channels, large ? LINE_FLOATS : MOST_SLICE);
        op.rows_at_once = 1;
        op.pixel = convi_round_up(convi_div_up(channels, slices), LINE_FLOATS);
    }
    op.planes = convi_div_up(p->in.c, op.pixel);
    op.stores_directly = !op.sliced && convi_pool_is_packed(&p->out, channels);
    op.stream = op.stores_directly && convi_cpu_should_stream(convi_packed_bytes(&p->out));

    const ptrdiff_t pixels = convi_max(TILE_SAMPLES / op.pixel, WINDOWS_PER_TILE * span);
    op.tile = convi_min(convi_round_up(convi_div_up(pixels, p->x.stride), LINE_FLOATS), p->out.w);
    const ptrdiff_t least_tile = convi_div_up(span / 2 + 1, p->x.stride);
    while (worker_bytes(&op) > WORKER_BYTES && op.tile > least_tile)
        op.tile = convi_max(op.tile / 2, least_tile);
    op.tiles = convi_div_up(p->out.w, op.tile);
    return op;
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const blocks_op op = design(ctx, p);
    *why = "its lines would not fit in memory";
    return worker_bytes(&op) <= MOST_WORKER_BYTES;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const blocks_op op = design(ctx, p);
    const double lanes = (double)op.lanes;
    const double lines = (double)(p->out.h * p->y.stride + p->y.taps) + (double)op.rows_at_once / 2;
    const double tiles = (double)(p->out.n * op.planes * op.tiles);
    const double gathering = op.pixel > 1 || p->in.w_step == 1 ? 0 : 2 * lanes;
    const double converting = p->in.type == CONV_F32 ? 0 : 6;
    const double vector = (convi_cpu_has_slow_caches() ? 24 : 14) + 32 / (double)p->x.taps +
                          gathering + converting; /* Cycles on a Xeon, and on Zen 3. */
    const double samples =
        (double)(pixels_read(&p->x, convi_div_up(p->out.w, op.tiles)) * op.pixel);
    return convi_pool_seconds(tiles * (200 + lines * (50 + vector * samples / lanes)));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    blocks_op op = design(ctx, p);
    lay_out(&op);

    const size_t bytes = op.memory.size * sizeof(float);
    const int workers =
        convi_workers_for(ctx, cost(ctx, p), bytes + CONVI_ALIGNMENT, p->workspace_limit);
    assert(op.phases > 0);
    const ptrdiff_t rows = convi_div_up(p->out.h, op.phases);
    const ptrdiff_t strips = p->out.n * op.planes * op.phases * op.tiles;
    const ptrdiff_t wanted = workers > 1 ? convi_div_up(TASKS_PER_WORKER * workers, strips) : 1;
    op.band = convi_max(convi_div_up(rows, wanted), WINDOWS_PER_BAND * p->y.taps / op.line_stride);
    op.bands = convi_div_up(rows, op.band);
    op.pool.task = pool_task;
    op.pool.tasks = strips * op.bands;
    op.pool.workers = (int)convi_min(workers, op.pool.tasks);
    op.pool.op.workspace_bytes = op.pool.workers * bytes + CONVI_ALIGNMENT;
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

const convi_algorithm convi_cpu_pool_blocks = {"pool-blocks", applies, cost, prepare,
                                               CONVI_POOLING};
