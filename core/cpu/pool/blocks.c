/*
 * pool-blocks: the van Herk/Gil-Werman method, whose cost per pixel does not grow with the window.
 * An axis is cut into blocks as long as the window, so each window is a suffix of one block and a
 * prefix of the next. Nothing is subtracted, so sums cannot drift and a NaN stays in its windows.
 *
 * A task walks down a tile of columns. It transposes one row into each vector lane, pools those
 * horizontally into a line buffer, and then pools the lines vertically. Pixels of many channels
 * fill vectors without transposing, so a task takes a slice of the channels, one row at a time.
 * Tiles and blocks depend only on the problem, so the number of threads changes no result.
 */
#include "cpu/pool/pool.h"
#include "cpu/rows.h"

#include <string.h>

enum {
    TILE_SAMPLES = 768, /* On Zen 3, 31x31 on 4K frames is a tenth faster than with 512. */
    MIN_SLICED = 32,    /* Pixels of at least this many channels are sliced. */
    MAX_SLICE = 64,
    THIN_SLICE = CONVI_LINE_REALS,
    /* Above this area, slices are thin and start at fewer channels, to save memory. */
    LARGE_WINDOW = 10000,
    WINDOWS_PER_TILE = 4, /* At least, since neighbouring tiles both read the halo between them. */
    SPARE_VECTORS = 4     /* The microkernels may run this far past the end of a line. */
};

/* The byte offsets of one worker's arrays of reals within its share of the workspace. */
typedef struct worker_memory {
    ptrdiff_t loaded;  /* [rows_at_once][in_stride] */
    ptrdiff_t columns; /* A vector for each sample of whole blocks. */
    ptrdiff_t ring;    /* [depth][line_stride] */
    ptrdiff_t prefixes[2], carried, identity, counts, result; /* [line_stride] */
    ptrdiff_t size;
} worker_memory;

typedef struct blocks_op {
    convi_pool_op pool;
    const convi_pool_kernels *common; /* Those that serve any reducer. */
    convi_row_reader reader;
    ptrdiff_t lanes, rows_at_once;
    ptrdiff_t pixel, planes; /* Reals per pixel of a line, and the number of channel slices. */
    /* Output rows `phases` apart read one grid of dilated rows, and start `row_stride` apart. */
    ptrdiff_t phases, row_stride;
    ptrdiff_t tile, tiles;
    ptrdiff_t in_stride, line_stride, depth;
    bool sliced, reads_in_place, stores_directly;
    bool compensates; /* Plain f32 sums would be too long for the error bounds. */
    worker_memory memory;
} blocks_op;
CONVI_ASSERT_CONFIG_FITS(blocks_op);

/* Returns the number of blocks in which the windows of `outputs` outputs start. */
static ptrdiff_t count_blocks(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride / (x->taps * x->dilation) + 1;
}

typedef struct task {
    const blocks_op *op;
    const char *in; /* The task's first plane, as is `out`. */
    char *out;
    char *memory;
    ptrdiff_t phase, x, count; /* Output columns. */
    ptrdiff_t channels;
    ptrdiff_t floats; /* The length of a line, rounded up to whole vectors. */
    real scale;
} task;

static real *array_at(const task *t, ptrdiff_t offset_bytes)
{
    return (real *)(t->memory + offset_bytes);
}

static real *line_at(const task *t, ptrdiff_t line)
{
    return array_at(t, t->op->memory.ring) + line % t->op->depth * t->op->line_stride;
}

/* Transposes samples `begin` to `end` of the input rows from `y` on, converted and padded. */
static void load_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, real *columns)
{
    const blocks_op *op = t->op;
    real *loaded = array_at(t, op->memory.loaded);
    if (begin == end)
        return;
    for (ptrdiff_t i = 0; i < op->lanes; i++, y += op->pool.y.axis.dilation) {
        const bool inside = y >= 0 && y < op->pool.in.h;
        convi_read_row(&op->reader,
                       inside ? t->in + convi_byte_offset(&op->pool.in, 0, 0, y, 0) : NULL, begin,
                       1, end - begin, loaded + i * op->in_stride);
    }
    op->common->transpose_in(loaded, op->in_stride, end - begin, columns);
}

/* As load_columns(), but transposes straight from the input where it needs no conversion. */
static void read_columns(const task *t, ptrdiff_t y, ptrdiff_t begin, ptrdiff_t end, real *columns)
{
    const blocks_op *op = t->op;
    const ptrdiff_t lanes = op->lanes, dilation = op->pool.y.axis.dilation;
    const ptrdiff_t first = begin + convi_round_up(convi_max(-begin, 0), lanes);
    const ptrdiff_t count = (convi_min(end, op->reader.width) - first) / lanes * lanes;
    if (!op->reads_in_place || y < 0 || y + (lanes - 1) * dilation >= op->pool.in.h || count <= 0) {
        load_columns(t, y, begin, end, columns);
        return;
    }
    const ptrdiff_t line_stride = lanes > 1 ? dilation * op->pool.in.h_stride : 0;
    load_columns(t, y, begin, first, columns);
    op->common->transpose_in((const real *)t->in + y * op->pool.in.h_stride + first, line_stride,
                             count, columns + (first - begin) * lanes);
    load_columns(t, y, first + count, end, columns + (first + count - begin) * lanes);
}

/* Lists the next input rows, from row `y` and sample `begin` on. */
static convi_prefetch rows_to_prefetch(const task *t, ptrdiff_t y, ptrdiff_t begin,
                                       const char **rows)
{
    const blocks_op *op = t->op;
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
 * Pools along `columns`, whose items are `size` reals. The last blocks are cleared past the
 * inputs, or their stale sums would grow from row to row and overflow.
 */
static void pool_columns(const task *t, real *columns, ptrdiff_t size, const convi_prefetch *ahead)
{
    const convi_pool_op *p = &t->op->pool;
    const convi_axis *x = &p->x.axis;
    const ptrdiff_t blocks = count_blocks(x, t->count);
    const ptrdiff_t floats = convi_input_span(x, t->count) * size;
    if (p->base.overflow_scale != 1)
        memset(columns + floats, 0,
               ((blocks + 1) * x->taps * x->dilation * size - floats) * sizeof(real));
    const real scale = t->scale;
    for (ptrdiff_t i = 0; scale != 1 && i < floats; i++)
        columns[i] *= scale;
    p->kernels->van_herk(columns, x->dilation * size, x->taps, blocks, ahead);
    if (x->stride > 1)
        t->op->common->gather(columns, size, x->stride * size, t->count);
}

/* Fills one line of the ring for each vector lane. */
static void pool_along_rows(const task *t, ptrdiff_t line)
{
    const blocks_op *op = t->op;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t begin = (t->x * x->stride - x->pad) * op->pixel, item = op->pixel * op->lanes;
    real *columns = array_at(t, op->memory.columns);

    const ptrdiff_t top = t->phase * y->stride - y->pad + line * y->dilation;
    read_columns(t, top, begin,
                 begin + convi_round_up(convi_input_span(x, t->count) * op->pixel, op->lanes),
                 columns);
    const char *rows[CONVI_LINE_REALS]; /* One for each lane of the widest vector. */
    const convi_prefetch ahead = rows_to_prefetch(t, top + op->lanes * y->dilation, begin, rows);
    pool_columns(t, columns, item, &ahead);
    op->common->transpose_out(columns, t->floats, line_at(t, line), op->line_stride);
}

/* Fills one line of the ring. */
static void pool_along_sliced_row(const task *t, ptrdiff_t line)
{
    const blocks_op *op = t->op;
    const convi_kernels *kernels = op->pool.base.kernels;
    const convi_layout *in = &op->pool.in;
    const convi_axis *y = &op->pool.y.axis, *x = &op->pool.x.axis;
    const ptrdiff_t row = t->phase * y->stride - y->pad + line * y->dilation;
    const ptrdiff_t left = t->x * x->stride - x->pad, pixels = convi_input_span(x, t->count);
    real *columns = array_at(t, op->memory.columns);

    for (ptrdiff_t i = 0; i < pixels; i++) {
        const bool inside = row >= 0 && row < in->h && left + i >= 0 && left + i < in->w;
        real *to = columns + i * op->pixel;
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
    const blocks_op *op = t->op;
    const convi_layout *out = &op->pool.out;
    const ptrdiff_t y = t->phase + row * op->phases;
    char *to = t->out + convi_byte_offset(out, 0, 0, y, t->x);
    join.counts = array_at(t, op->memory.counts);
    join.rows = (real)convi_pool_count(&op->pool.y, y) * t->scale;
    join.carried = array_at(t, op->memory.carried);
    join.count = t->count * op->pixel;
    join.out = op->stores_directly ? (real *)to : array_at(t, op->memory.result);
    join.prefetch_bytes = op->stores_directly ? convi_byte_offset(out, 0, 0, op->phases, 0) : 0;
    join.stream = op->pool.base.streams;
    op->pool.kernels->join(&join);
    const convi_line_kernels *line = op->pool.base.kernels->line;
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
    const blocks_op *op = t->op;
    const ptrdiff_t taps = op->pool.y.axis.taps, first = row * op->row_stride;
    const real *identity = array_at(t, op->memory.identity);
    real *prefix_line = array_at(t, op->memory.prefixes[0]),
         *spare = array_at(t, op->memory.prefixes[1]);
    real *carried = array_at(t, op->memory.carried);

    ptrdiff_t filled = first - first % op->rows_at_once, block_end = (first / taps + 1) * taps - 1;
    for (ptrdiff_t line = first; row < end_row; line++) {
        if (line >= filled) {
            (op->sliced ? pool_along_sliced_row : pool_along_rows)(t, filled);
            filled += op->rows_at_once;
        }
        const ptrdiff_t top = row * op->row_stride;
        const bool straddles = top <= block_end - taps;
        const real *prefix = straddles && line > block_end - taps + 1 ? prefix_line : identity;
        if (op->compensates && prefix == identity)
            memset(carried, 0, op->line_stride * sizeof *carried);
        else if (op->compensates && line % CONVI_COMPENSATED_RUN == 0)
            op->common->carry(carried, prefix_line, t->floats);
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
        real *const written = spare;
        spare = prefix_line;
        prefix_line = written;
    }
}

static void run_task(const void *self, convi_cpu_task given)
{
    const blocks_op *op = self;
    const convi_layout *out = &op->pool.out;
    ptrdiff_t index = given.strip;
    task t = {op, .memory = given.memory, .scale = given.scale};
    t.x = convi_take_index(&index, op->tiles) * op->tile;
    t.phase = convi_take_index(&index, op->phases);
    const ptrdiff_t c = convi_take_index(&index, op->planes) * op->pixel;
    t.channels = convi_min(op->pixel, out->c - c);
    t.in = convi_element_at(given.operands->in, &op->pool.in, index, c, 0, 0);
    t.out = convi_element_at(given.operands->out, out, index, c, 0, 0);
    t.count = convi_min(op->tile, out->w - t.x);
    t.floats = convi_round_up(t.count * op->pixel, op->lanes);

    /* Microkernels run past the ends of lines, where stale values must not overflow. */
    if (op->pool.base.overflow_scale != 1)
        memset(t.memory, 0, op->memory.size);
    for (ptrdiff_t i = 0; i < t.floats; i++)
        array_at(&t, op->memory.identity)[i] = op->reader.border_value;
    for (ptrdiff_t x = 0; x < t.count; x++) {
        const real count = (real)convi_pool_count(&op->pool.x, t.x + x);
        for (ptrdiff_t i = 0; i < op->pixel; i++)
            array_at(&t, op->memory.counts)[x * op->pixel + i] = count;
    }
    pool_band(&t, given.first_row,
              convi_min(given.end_row, convi_div_up(out->h - t.phase, op->phases)));
}

static void lay_out(blocks_op *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t pixels = (count_blocks(x, op->tile) + 1) * x->taps * x->dilation;
    worker_memory *m = &op->memory;
    const ptrdiff_t spare = SPARE_VECTORS * op->lanes, rows = op->rows_at_once;
    op->in_stride =
        convi_padded_stride(convi_input_span(x, op->tile) * op->pixel + spare, sizeof(real));
    op->line_stride = convi_padded_stride(op->tile * op->pixel + spare, sizeof(real));
    op->depth = convi_round_up(op->pool.y.axis.taps - 1, rows) + rows;
    m->loaded = convi_reserve(&m->size, op->sliced ? 0 : rows, op->in_stride, sizeof(real));
    m->columns = convi_reserve(&m->size, rows, pixels * op->pixel + op->lanes, sizeof(real));
    m->ring = convi_reserve(&m->size, op->depth, op->line_stride, sizeof(real));
    ptrdiff_t *lines[] = {m->prefixes,  m->prefixes + 1, &m->carried,
                          &m->identity, &m->counts,      &m->result};
    for (int i = 0; i < CONVI_COUNT(lines); i++)
        *lines[i] = convi_reserve(&m->size, 1, op->line_stride, sizeof(real));
}

/* Approximates the size that lay_out() gives, in doubles, so that it cannot overflow. */
static double worker_bytes(const blocks_op *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const double tile = (double)op->tile, rows = (double)op->rows_at_once;
    const double row = tile * (double)x->stride + 3 * (double)(x->taps * x->dilation);
    const double pixel = (double)op->pixel,
                 line = tile * pixel + SPARE_VECTORS * (double)op->lanes + 2 * CONVI_LINE_REALS;
    return sizeof(real) *
           (2 * rows * row * pixel + ((double)op->pool.y.axis.taps + 2 * rows + 6) * line);
}

/* The budget is exceeded only where a tile would be under half a window wide. */
static void choose_tile(blocks_op *op, const convi_problem *p)
{
    const ptrdiff_t span = convi_window_span(&p->x);
    const ptrdiff_t pixels = convi_max(TILE_SAMPLES / op->pixel, WINDOWS_PER_TILE * span);
    const ptrdiff_t min_tile = convi_div_up(span / 2 + 1, p->x.stride);
    op->tile = convi_round_up(convi_div_up(pixels, p->x.stride), CONVI_LINE_REALS);
    op->tile = convi_min(op->tile, p->out.w);
    while (worker_bytes(op) > CONVI_WORKER_BUDGET && op->tile > min_tile)
        op->tile = convi_max(op->tile / 2, min_tile);
    op->tiles = convi_div_up(p->out.w, op->tile);
}

static double estimate_seconds(const blocks_op *op, const convi_problem *p)
{
    const double per_tile = CONVI_CYCLES(200), per_line = CONVI_CYCLES(50),
                 per_block = CONVI_CYCLES(32);
    const double per_gathered_sample = CONVI_CYCLES(2), per_conversion = CONVI_CYCLES(6);
    /* On a Xeon, and on Zen 3. */
    const double per_vector = CONVI_CYCLES(convi_cpu_tuning()->has_slow_outer_caches ? 24 : 14);

    const double lanes = (double)op->lanes;
    const double lines =
        (double)(p->out.h * p->y.stride + p->y.taps) + (double)op->rows_at_once / 2;
    const double tiles = (double)(p->out.n * op->planes * op->tiles);
    const double vector = per_vector + per_block / (double)p->x.taps +
                          (op->pixel > 1 || p->in.w_stride == 1 ? 0 : per_gathered_sample * lanes) +
                          (p->in.type == REAL_TYPE ? 0 : per_conversion);
    const double samples =
        (double)(convi_input_span(&p->x, convi_div_up(p->out.w, op->tiles)) * op->pixel);
    return tiles * (per_tile + lines * (per_line + vector * samples / lanes));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const ptrdiff_t channels = convi_pixel_samples(p), gcd = convi_gcd(p->y.stride, p->y.dilation);
    const bool large = (double)convi_window_span(&p->x) * (double)p->y.taps > LARGE_WINDOW;
    blocks_op *op = config;
    *op = (blocks_op){.pool = convi_pool_op_of(ctx, p, sizeof *op, run_task),
                      .common = convi_real_kernels(ctx->kernels)->pool,
                      .reader = {convi_real_kernels(ctx->kernels)->line, p->in.type,
                                 p->in.w * channels, channels > 1 ? 1 : p->in.w_stride, 1,
                                 CONV_BORDER_CONSTANT, convi_reducer_identity(p->pooling.reducer)},
                      .lanes = convi_real_kernels(ctx->kernels)->lanes,
                      .rows_at_once = convi_real_kernels(ctx->kernels)->lanes,
                      .pixel = channels,
                      .phases = convi_min(p->y.dilation / gcd, p->out.h),
                      .row_stride = p->y.stride / gcd,
                      .sliced = channels >= (large ? THIN_SLICE / 2 : MIN_SLICED),
                      .reads_in_place =
                          p->in.type == REAL_TYPE && convi_row_is_packed(&p->in, channels),
                      .compensates = !convi_separable_sums_suffice(p)};
    if (op->compensates)
        op->pool.kernels = &convi_real_kernels(ctx->kernels)->pool->compensated_sum;
    if (op->sliced) {
        const ptrdiff_t slices = convi_div_up(channels, large ? THIN_SLICE : MAX_SLICE);
        op->rows_at_once = 1;
        op->pixel = convi_round_up(convi_div_up(channels, slices), THIN_SLICE);
    }
    op->planes = convi_div_up(p->in.c, op->pixel);
    op->stores_directly =
        !op->sliced && p->out.type == REAL_TYPE && convi_row_is_packed(&p->out, channels);
    op->pool.base.streams = op->stores_directly && convi_should_stream(&p->out);
    choose_tile(op, p);
    if (worker_bytes(op) > CONVI_MAX_WORKER_BYTES)
        return convi_decline("its lines would not fit in memory");

    lay_out(op);
    const convi_work work = {.seconds = estimate_seconds(op, p),
                             .strips = p->out.n * op->planes * op->phases * op->tiles,
                             .rows = convi_div_up(p->out.h, op->phases),
                             .halo = p->y.taps / op->row_stride,
                             .worker_bytes = op->memory.size,
                             .adjacent_strips = op->phases * op->tiles};
    return convi_cpu_schedule(&op->pool.base, p, work);
}

const convi_algorithm REAL_NAME(convi_cpu_pool_blocks) = {"pool-blocks", CONVI_REAL_TYPES,
                                                          configure, convi_cpu_prepare,
                                                          .f64 = &convi_cpu_pool_blocks_f64};
