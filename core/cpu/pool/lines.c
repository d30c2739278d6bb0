/*
 * Packed rows of any type, an axis at a time and with no transposing. A band of windows is pooled
 * down its columns, straight from the input, into lines. Each line is then pooled along its length
 * by levels: with a radix of 3, say, into windows of 3 and those into windows of 9, and a window of
 * 31 is three of 9, one of 3 and a sample. Only exact sums are subtracted from, and the bands lie
 * where the problem alone puts them, so the threads change no result.
 */
#include "cpu/pool/pool.h"
#include "cpu/rows.h"

#include <string.h>

enum {
    MOST_LEVELS = 3,
    MOST_RADIX = 6,
    MOST_TERMS = 24,
    MOST_SHARING = 12, /* More lines than this leave the first-level cache. */
    LEAST_SLID = 3,
    MOST_SLID_U16 = 256, /* Rows. Floats hold their sums exactly. */
    CACHED_BYTES = 512 << 10,
    TILE_BYTES = 8 << 10,
    WINDOWS_PER_TILE = 4,  /* At least, since neighbours both read the columns between them. */
    BAND_BYTES = 16 << 10, /* Short rows are taken in bands of this size, */
    CHUNK_BYTES = 3 << 10, /* and pooled along their length in chunks of this. */
    MOST_WORKER_BYTES = 4 << 20,
    TASKS_PER_WORKER = 4
};

/* The window of a level, `tap` taps into the whole window. Level 0 is the lines themselves. */
typedef struct term {
    int level, tap;
} term;

typedef struct recipe {
    int radix, levels, count;
    term terms[MOST_TERMS];
} recipe;

typedef struct lines_op {
    convi_pool_op pool;
    const convi_pool_line_kernels *kernels;
    recipe recipe;
    conv_type type;         /* Of the lines. */
    ptrdiff_t bytes, pixel; /* A pixel of a line has so many samples of so many bytes. */
    ptrdiff_t sharing, band, chunk;
    ptrdiff_t tile, tiles, bands, task_bands;
    ptrdiff_t pitch;
    bool picks;  /* The kernel cannot take the stride. */
    bool slides; /* The sums of columns are exact, so each follows from the one above. */
    bool stream, prefetch;
    ptrdiff_t counts_at, worker_bytes;
} lines_op;

typedef struct task {
    const lines_op *op;
    char *lines;
    float *row_counts;
    convi_pool_divisors divisors;
    ptrdiff_t x, count;     /* Output columns. */
    ptrdiff_t left, pixels; /* Input columns, with the padding. */
} task;

static ptrdiff_t pixels_read(const convi_axis *x, ptrdiff_t outputs)
{
    return (outputs - 1) * x->stride + convi_window_span(x);
}

/* After the band's lines comes a chunk for each level, and then two to spare. */
static char *chunk_at(const task *t, int index)
{
    return t->lines + (t->op->band + index * t->op->chunk) * t->op->pitch;
}

static void pool_levels(const task *t, char *const *levels, ptrdiff_t rows)
{
    const lines_op *op = t->op;
    const char *terms[MOST_RADIX];
    convi_pool_along pass = {terms, op->recipe.radix,      op->pitch,       1,
                             rows,  .out_step = op->pitch, .type = op->type};
    const ptrdiff_t vector = op->pool.ctx->kernels->lanes * (ptrdiff_t)sizeof(float) / op->bytes;
    ptrdiff_t step = op->pool.x.axis.dilation * op->pixel, count = t->pixels * op->pixel;
    for (int level = 0; level < op->recipe.levels; level++, step *= op->recipe.radix) {
        for (int i = 0; i < op->recipe.radix; i++)
            terms[i] = levels[level] + i * step * op->bytes;
        count -= (op->recipe.radix - 1) * step;
        pass.count = (count + vector - 1) & -vector;
        pass.out = levels[level + 1];
        op->kernels->along(&pass);
    }
}

/* Pools at every pixel, and returns the lines of those that count. */
static const char *pool_and_pick(const task *t, convi_pool_along pass)
{
    const lines_op *op = t->op;
    const ptrdiff_t stride = op->pool.x.axis.stride, pixel_bytes = op->pixel * op->bytes;
    char *picked = chunk_at(t, op->recipe.levels + 1);
    pass.count = ((t->count - 1) * stride + 1) * op->pixel;
    pass.out = chunk_at(t, op->recipe.levels);
    pass.out_step = op->pitch;
    pass.type = op->type;
    op->kernels->along(&pass);
    for (ptrdiff_t y = 0; y < pass.rows; y++)
        convi_pack_pixels(pass.out + y * op->pitch, stride * pixel_bytes, t->count, pixel_bytes,
                          picked + y * op->pitch);
    return picked;
}

/* Turns `rows` lines from `line` on into outputs. */
static void pool_chunk(task *t, ptrdiff_t line, ptrdiff_t rows, char *out)
{
    const lines_op *op = t->op;
    const convi_pool_op *p = &op->pool;
    char *levels[MOST_LEVELS + 1] = {t->lines + line * op->pitch};
    for (int level = 0; level < op->recipe.levels; level++)
        levels[level + 1] = chunk_at(t, level);
    pool_levels(t, levels, rows);

    const char *terms[MOST_TERMS];
    for (int i = 0; i < op->recipe.count; i++)
        terms[i] = levels[op->recipe.terms[i].level] +
                   op->recipe.terms[i].tap * p->x.axis.dilation * op->pixel * op->bytes;
    convi_pool_along pass = {terms, op->recipe.count, op->pitch, 1, rows};
    if (op->picks) {
        terms[0] = pool_and_pick(t, pass);
        pass.term_count = 1;
    } else {
        pass.stride = p->x.axis.stride;
    }
    t->divisors.rows = t->row_counts + line;
    pass.divisors = p->maximum ? NULL : &t->divisors;
    pass.count = t->count * op->pixel;
    pass.out = out;
    pass.out_step = convi_byte_offset(&p->out, 0, 0, 1, 0);
    pass.type = p->out.type;
    pass.stream = op->stream;
    pass.prefetch = op->prefetch && !op->stream;
    op->kernels->along(&pass);
}

/* If it `follows`, the lines still hold the band above. */
static void pool_band(task *t, const char *in, char *out, ptrdiff_t y, ptrdiff_t rows, bool follows)
{
    const lines_op *op = t->op;
    const convi_pool_op *p = &op->pool;
    const convi_axis *axis = &p->y.axis;
    const ptrdiff_t first = convi_max(t->left, 0), end = convi_min(t->left + t->pixels, p->in.w);
    convi_pool_down down = {.in = in + convi_byte_offset(&p->in, 0, 0, 0, first),
                            .in_step = convi_byte_offset(&p->in, 0, 0, 1, 0),
                            .height = p->in.h,
                            .top = y * axis->stride - axis->pad,
                            .stride = axis->stride,
                            .dilation = axis->dilation,
                            .taps = axis->taps,
                            .rows = rows,
                            .count = (end - first) * op->pixel,
                            .sharing = op->sharing,
                            .lines = t->lines + (first - t->left) * op->pixel * op->bytes,
                            .pitch = op->pitch};
    down.ahead = op->prefetch ? op->band * axis->stride * down.in_step : 0;
    if (op->slides && follows)
        down.above = memcpy(chunk_at(t, op->recipe.levels), down.lines + (op->band - 1) * op->pitch,
                            down.count * op->bytes);
    op->kernels->down(&down);
    for (ptrdiff_t i = 0; i < rows; i += op->chunk)
        pool_chunk(t, i, convi_min(op->chunk, rows - i),
                   out + convi_byte_offset(&p->out, 0, 0, y + i, t->x));
}

/* The pass down never touches the lines' padding, so it is written once. */
static void pad_lines(const task *t)
{
    const lines_op *op = t->op;
    const ptrdiff_t before = convi_max(-t->left, 0) * op->pixel;
    const ptrdiff_t after = convi_min(op->pool.in.w - t->left, t->pixels) * op->pixel;
    const ptrdiff_t ranges[2][2] = {{0, before}, {after, op->pitch / op->bytes}};
    for (char *line = t->lines; line < chunk_at(t, 0); line += op->pitch)
        for (int side = 0; side < 2; side++) {
            const ptrdiff_t begin = ranges[side][0], end = ranges[side][1];
            if (op->pool.maximum && op->type == CONV_F32)
                for (ptrdiff_t i = begin; i < end; i++)
                    ((float *)line)[i] = -INFINITY;
            else
                memset(line + begin * op->bytes, 0, (end - begin) * op->bytes);
        }
}

static void count_columns(task *t, float *counts)
{
    const lines_op *op = t->op;
    const convi_pool_axis *x = &op->pool.x;
    const ptrdiff_t last_start = x->counted_end + x->axis.pad - convi_window_span(&x->axis);
    const ptrdiff_t begin = convi_div_up(x->counted_begin + x->axis.pad, x->axis.stride) - t->x;
    const ptrdiff_t end = (last_start < 0 ? 0 : last_start / x->axis.stride + 1) - t->x;
    t->divisors =
        (convi_pool_divisors){counts,
                              NULL,
                              begin * op->pixel,
                              end * op->pixel,
                              (float)op->pool.y.axis.taps,
                              convi_inverse_of((double)(op->pool.y.axis.taps * x->axis.taps))};
    for (ptrdiff_t i = 0; i < t->count * op->pixel + 2 * op->pool.ctx->kernels->lanes; i++)
        counts[i] = (float)x->axis.taps;
    for (ptrdiff_t i = 0; i < t->count; i = i >= begin && i < end ? end : i + 1)
        for (ptrdiff_t c = 0; c < op->pixel; c++)
            counts[i * op->pixel + c] = (float)convi_pool_count(x, t->x + i);
}

static void pool_task(const void *argument, ptrdiff_t index, int worker)
{
    const convi_pool_run *run = argument;
    const lines_op *op = (const lines_op *)run->op;
    const convi_pool_op *p = &op->pool;
    task t = {op, (char *)convi_aligned_workspace(run->operands) + worker * op->worker_bytes};
    t.row_counts = (float *)(t.lines + op->counts_at);
    t.x = convi_take_index(&index, op->tiles) * op->tile;
    t.count = convi_min(op->tile, p->out.w - t.x);
    t.left = t.x * p->x.axis.stride - p->x.axis.pad;
    t.pixels = pixels_read(&p->x.axis, t.count);
    pad_lines(&t);
    if (!p->maximum)
        count_columns(&t, t.row_counts + op->band);

    ptrdiff_t n = index * op->task_bands, counted = -1;
    ptrdiff_t y = convi_take_index(&n, op->bands) * op->band;
    ptrdiff_t c = convi_take_index(&n, p->out.c / op->pixel);
    for (ptrdiff_t band = 0; band < op->task_bands && n < p->out.n; band++) {
        const ptrdiff_t rows = convi_min(op->band, p->out.h - y);
        for (ptrdiff_t i = 0; !p->maximum && y != counted && i < rows; i++)
            t.row_counts[i] = (float)convi_pool_count(&p->y, y + i);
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

/* A maximum may take a sample twice, so its last term overlaps. `count` is 0 if it takes too many.
 */
static recipe recipe_for(int taps, bool maximum, int radix, int levels)
{
    recipe r = {radix, levels};
    int size = 1;
    for (int level = 0; level < levels; level++)
        size *= radix;
    for (int tap = 0, level = levels; tap < taps; tap += size) {
        if (size > taps || r.count == MOST_TERMS)
            return (recipe){0};
        for (; !maximum && tap + size > taps; level--)
            size /= radix;
        r.terms[r.count++] = (term){level, tap + size > taps ? taps - size : tap};
    }
    return r;
}

/* For each vector. A level's store and loop cost about two. */
static int loads_of(const recipe *r)
{
    return r->levels * (r->radix + 2) + r->count;
}

static recipe best_recipe(int taps, bool maximum)
{
    recipe best = recipe_for(taps, maximum, 1, 0);
    for (int levels = 1; levels <= MOST_LEVELS; levels++)
        for (int radix = 2; radix <= MOST_RADIX; radix++) {
            const recipe r = recipe_for(taps, maximum, radix, levels);
            if (r.count > 0 && (best.count == 0 || loads_of(&r) < loads_of(&best)))
                best = r;
        }
    return best;
}

static void lay_out(lines_op *op)
{
    const convi_pool_op *p = &op->pool;
    const ptrdiff_t pixel_bytes = op->pixel * op->bytes, stride = p->x.axis.stride;
    const ptrdiff_t pixels =
        convi_max(TILE_BYTES / pixel_bytes, WINDOWS_PER_TILE * convi_window_span(&p->x.axis));
    op->tiles = convi_div_up(p->out.w, convi_div_up(pixels, stride));
    op->tile = convi_div_up(p->out.w, op->tiles);
    op->tiles = convi_div_up(p->out.w, op->tile);
    /* An odd number of cache lines spreads rows over the cache's sets. Loads may overrun by two. */
    const ptrdiff_t line_bytes = pixels_read(&p->x.axis, op->tile) * pixel_bytes;
    op->pitch = ((convi_div_up(line_bytes, CONVI_CACHE_LINE) + 2) | 1) * CONVI_CACHE_LINE;
    op->band = op->sharing * convi_max(BAND_BYTES / (op->sharing * op->pitch), 1);
    op->band = convi_min(op->band, p->out.h);
    op->bands = convi_div_up(p->out.h, op->band);
    op->chunk = convi_clamp(CHUNK_BYTES / op->pitch, 1, op->band);
    op->counts_at = (op->band + (op->recipe.levels + 2) * op->chunk) * op->pitch;
    const ptrdiff_t counts = op->band + op->tile * op->pixel + 2 * p->ctx->kernels->lanes;
    op->worker_bytes =
        op->counts_at + convi_round_up(counts * (ptrdiff_t)sizeof(float), CONVI_CACHE_LINE);
}

/* NULL if there are none. */
static const convi_pool_line_kernels *kernels_for(const conv_context *ctx, const convi_problem *p)
{
    const bool short_sums =
        p->out.type == CONV_U8 && p->y.taps * p->x.taps * UINT8_MAX <= UINT16_MAX;
    for (const convi_pool_line_kernels *k = ctx->kernels->pool_lines; k->down; k++)
        if (k->maximum == p->pooling.maximum && k->in == p->in.type &&
            (k->maximum || k->line == CONV_F32 || short_sums))
            return k;
    return NULL;
}

static lines_op design(const conv_context *ctx, const convi_problem *p)
{
    const bool maximum = p->pooling.maximum;
    lines_op op = {.pool = convi_pool_op_of(ctx, p),
                   .kernels = kernels_for(ctx, p),
                   .recipe = best_recipe((int)p->x.taps, maximum),
                   .pixel = convi_pool_pixel(p),
                   .stream = p->out.type == CONV_F32 &&
                             convi_cpu_should_stream(convi_packed_bytes(&p->out))};
    op.type = op.kernels->line;
    op.bytes = (ptrdiff_t)conv_type_size(op.type);
    op.picks = p->x.stride > (op.type == CONV_F32 && op.pixel == 1 ? 2 : 1);
    const bool adjoining = p->y.stride == 1 && p->y.dilation == 1;
    op.slides = adjoining && !maximum && p->y.taps >= LEAST_SLID &&
                (p->in.type == CONV_U8 || (p->in.type == CONV_U16 && p->y.taps <= MOST_SLID_U16));
    op.sharing = adjoining ? convi_min(p->y.taps, op.slides ? LEAST_SLID : MOST_SHARING) : 1;
    op.prefetch = ctx->kernels->lanes > 1 && convi_packed_bytes(&p->in) > CACHED_BYTES;
    lay_out(&op);
    return op;
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const ptrdiff_t pixel = convi_pool_pixel(p);
    *why = "it needs packed rows, planar or interleaved alike, in and out";
    if (!convi_pool_has_packed_rows(&p->in, pixel) || !convi_pool_has_packed_rows(&p->out, pixel))
        return false;
    *why = "it makes no integers of floats, and keeps the type of a maximum";
    if (p->in.type != p->out.type && (p->pooling.maximum || p->in.type == CONV_F32))
        return false;
    *why = "its window or stride is too large";
    const double reach = (double)convi_window_span(&p->x) + (double)p->x.stride;
    if (convi_max(p->y.taps, p->x.taps) > CONVI_POOL_SHORT_SUM ||
        reach * (double)pixel > MOST_WORKER_BYTES)
        return false;
    *why = "a maximum of integers needs vectors";
    if (!kernels_for(ctx, p))
        return false;
    *why = "its lines would not fit its workspace";
    return design(ctx, p).worker_bytes <= MOST_WORKER_BYTES;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const lines_op op = design(ctx, p);
    const double vector = (double)ctx->kernels->lanes * sizeof(float) / (double)op.bytes;
    const double samples = (double)(pixels_read(&p->x, op.tile) * op.pixel);
    const double vectors = ceil(samples / vector), shared = (double)op.sharing;
    const double down = op.slides ? 5 : ((double)p->y.taps + shared - 1) / shared + 2;
    const double slow_parts = p->in.type != CONV_F32 && samples < vector ? 15 : 1;
    const double picking = op.picks ? 2 * (double)op.tile + 6 * vectors : 0;
    const double row = 20 + slow_parts * vectors * (down + loads_of(&op.recipe) + 2) + picking;
    const double strips = (double)(p->out.n * p->out.c * op.tiles) / (double)op.pixel;
    return convi_pool_seconds(300 + strips * (100 + (double)p->out.h * row));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    lines_op op = design(ctx, p);
    const int workers =
        convi_workers_for(ctx, cost(ctx, p), op.worker_bytes + CONVI_ALIGNMENT, p->workspace_limit);
    const ptrdiff_t bands = p->out.n * (p->out.c / op.pixel) * op.bands;
    const ptrdiff_t wanted = workers > 1 ? convi_div_up(TASKS_PER_WORKER * workers, op.tiles) : 1;
    op.task_bands = convi_div_up(bands, wanted);
    op.pool.task = pool_task;
    op.pool.tasks = op.tiles * convi_div_up(bands, op.task_bands);
    op.pool.workers = (int)convi_min(workers, op.pool.tasks);
    op.pool.op.workspace_bytes = op.pool.workers * op.worker_bytes + CONVI_ALIGNMENT;
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

const convi_algorithm convi_cpu_pool_lines = {"pool-lines", applies, cost, prepare, CONVI_POOLING};
