/*
 * pool-lines: separable pooling of packed rows of any type, without transposing. A band of windows
 * is pooled vertically, straight from the input, into lines. Each line is then pooled horizontally
 * in levels. With a radix of 3, level 1 holds windows of 3 and level 2 windows of 9, and a window
 * of 31 is 9 + 9 + 9 + 3 + 1. Running sums are used only where they are exact, and the bands depend
 * only on the problem, so the number of threads changes no result.
 */
#include "cpu/pool/pool.h"
#include "cpu/rows.h"
#include "kernels/layer/layer.h"

#include <string.h>

enum {
    MAX_SHARED_ROWS = 12, /* More lines than this do not stay in L1. */
    MAX_TAPS = 512,       /* Along an axis. */
    MIN_RUNNING_ROWS = 3,
    MAX_EXACT_SUM = 1 << 24, /* Floats hold all integers up to this. */
    CACHED_BYTES = 512 << 10,
    TILE_BYTES = 8 << 10,
    OVERRUN_BYTES = 2 * CONVI_CACHE_LINE, /* Loads may pass the end of a line by this much. */
    WINDOWS_PER_TILE = 4,  /* At least, since neighbouring tiles both read the halo between them. */
    BAND_BYTES = 16 << 10, /* Short rows are pooled vertically in bands of this size. */
    CHUNK_BYTES = 3 << 10, /* They are pooled horizontally in chunks of this size. */
    MAX_WORKER_BYTES = 4 << 20
};

enum { MAX_LEVELS = 3, MAX_RADIX = 6, MAX_TERMS = 24 };

/* One term of a window: that of a level, at an offset of `tap`. Level 0 is the lines themselves. */
typedef struct term {
    int level, tap;
} term;

/* The reduction tree of the horizontal pass. */
typedef struct tree {
    int radix, levels, count;
    term terms[MAX_TERMS];
} tree;

typedef struct lines_op {
    convi_pool_op pool;
    const convi_pool_line_kernels *kernels;
    tree tree;
    conv_type type;         /* Of the lines. */
    ptrdiff_t bytes, pixel; /* Bytes per sample of a line, and samples per pixel. */
    ptrdiff_t shared_rows, band, chunk;
    ptrdiff_t tile, tiles, bands;
    ptrdiff_t line_bytes;
    bool subsamples;      /* The microkernel lacks this stride, so its results are subsampled. */
    bool running_columns; /* The vertical pass is a running sum. */
    bool prefetch;
    ptrdiff_t counts_offset, worker_bytes;
} lines_op;
CONVI_ASSERT_CONFIG_FITS(lines_op);

typedef struct task {
    const lines_op *op;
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
    const lines_op *op = t->op;
    const char *terms[MAX_RADIX];
    convi_pool_horizontal pass = {terms,
                                  op->tree.radix,
                                  op->line_bytes,
                                  1,
                                  rows,
                                  .out_stride_bytes = op->line_bytes,
                                  .type = op->type};
    const ptrdiff_t vector = op->pool.base.kernels->lanes * (ptrdiff_t)sizeof(float) / op->bytes;
    ptrdiff_t stride = op->pool.x.axis.dilation * op->pixel, count = t->pixels * op->pixel;
    for (int level = 0; level < op->tree.levels; level++, stride *= op->tree.radix) {
        for (int i = 0; i < op->tree.radix; i++)
            terms[i] = levels[level] + i * stride * op->bytes;
        count -= (op->tree.radix - 1) * stride;
        pass.count = (count + vector - 1) & -vector;
        pass.out = levels[level + 1];
        op->kernels->horizontal(&pass);
    }
}

/* Pools with a stride of 1, and returns lines that hold every stride-th pixel of the result. */
static const char *pool_and_subsample(const task *t, convi_pool_horizontal pass)
{
    const lines_op *op = t->op;
    const ptrdiff_t stride = op->pool.x.axis.stride, pixel_bytes = op->pixel * op->bytes;
    char *subsampled = chunk_at(t, op->tree.levels + 1);
    pass.count = ((t->count - 1) * stride + 1) * op->pixel;
    pass.out = chunk_at(t, op->tree.levels);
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
    const lines_op *op = t->op;
    const convi_pool_op *p = &op->pool;
    char *levels[MAX_LEVELS + 1] = {t->lines + line * op->line_bytes};
    for (int level = 0; level < op->tree.levels; level++)
        levels[level + 1] = chunk_at(t, level);
    pool_levels(t, levels, rows);

    const char *terms[MAX_TERMS];
    for (int i = 0; i < op->tree.count; i++)
        terms[i] = levels[op->tree.terms[i].level] +
                   op->tree.terms[i].tap * p->x.axis.dilation * op->pixel * op->bytes;
    convi_pool_horizontal pass = {terms, op->tree.count, op->line_bytes, 1, rows};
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
    pass.stream = p->base.streams;
    pass.prefetch = op->prefetch && !p->base.streams;
    op->kernels->horizontal(&pass);
}

/* If it `continues`, the lines still hold the band above. */
static void pool_band(task *t, const char *in, char *out, ptrdiff_t y, ptrdiff_t rows,
                      bool continues)
{
    const lines_op *op = t->op;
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
            memcpy(chunk_at(t, op->tree.levels), vertical.lines + (op->band - 1) * op->line_bytes,
                   vertical.count * op->bytes);
    op->kernels->vertical(&vertical);
    for (ptrdiff_t i = 0; i < rows; i += op->chunk)
        pool_chunk(t, i, convi_min(op->chunk, rows - i),
                   out + convi_byte_offset(&p->out, 0, 0, y + i, t->x));
}

/* The vertical pass never writes the lines' padding, so that is filled once. */
static void pad_lines(const task *t)
{
    const lines_op *op = t->op;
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
    const lines_op *op = t->op;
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
    const convi_kernels *kernels = op->pool.base.kernels;
    const float taps = (float)x->axis.taps;
    kernels->layer->gather(&taps, 0, 0,
                           &(convi_lines){counts, 1, t->count * op->pixel + 2 * kernels->lanes});
    for (ptrdiff_t i = 0; i < t->count; i = i >= begin && i < end ? end : i + 1)
        for (ptrdiff_t c = 0; c < op->pixel; c++)
            counts[i * op->pixel + c] = (float)convi_pool_count(x, t->x + i);
}

static void run_task(const void *self, convi_cpu_task given)
{
    const lines_op *op = self;
    const convi_pool_op *p = &op->pool;
    task t = {op, given.memory, .scale = given.scale};
    t.row_counts = (float *)(t.lines + op->counts_offset);
    t.x = given.strip * op->tile;
    t.count = convi_min(op->tile, p->out.w - t.x);
    t.left = t.x * p->x.axis.stride - p->x.axis.pad;
    t.pixels = convi_input_span(&p->x.axis, t.count);
    const bool averages = p->reducer == CONVI_REDUCE_MEAN;
    pad_lines(&t);
    if (averages)
        count_columns(&t, t.row_counts + op->band);

    ptrdiff_t n = given.first_row, counted = -1;
    ptrdiff_t y = convi_take_index(&n, op->bands) * op->band;
    ptrdiff_t c = convi_take_index(&n, p->out.c / op->pixel);
    for (ptrdiff_t band = 0; band < given.end_row - given.first_row; band++) {
        const ptrdiff_t rows = convi_min(op->band, p->out.h - y);
        for (ptrdiff_t i = 0; averages && y != counted && i < rows; i++)
            t.row_counts[i] = (float)convi_pool_count(&p->y, y + i) * t.scale;
        counted = y;
        pool_band(&t, convi_element_at(given.operands->in, &p->in, n, c, 0, 0),
                  convi_element_at(given.operands->out, &p->out, n, c, 0, 0), y, rows,
                  band > 0 && y > 0);
        y = y + rows < p->out.h ? y + rows : 0;
        if (y == 0 && (c += op->pixel) == p->out.c) {
            c = 0;
            n++;
        }
    }
}

/* Splits a window into terms, of which the last may overlap. Returns a count of 0 on failure. */
static tree make_tree(int taps, bool may_overlap, int radix, int levels)
{
    tree r = {radix, levels};
    int size = 1;
    for (int level = 0; level < levels; level++)
        size *= radix;
    for (int tap = 0, level = levels; tap < taps; tap += size) {
        if (size > taps || r.count == MAX_TERMS)
            return (tree){0};
        for (; !may_overlap && tap + size > taps; level--)
            size /= radix;
        r.terms[r.count++] = (term){level, tap + size > taps ? taps - size : tap};
    }
    return r;
}

/* A level's store and loop cost about two loads. */
static int loads_per_vector(const tree *r)
{
    return r->levels * (r->radix + 2) + r->count;
}

static tree best_tree(int taps, bool may_overlap)
{
    tree best = make_tree(taps, may_overlap, 1, 0);
    for (int levels = 1; levels <= MAX_LEVELS; levels++)
        for (int radix = 2; radix <= MAX_RADIX; radix++) {
            const tree r = make_tree(taps, may_overlap, radix, levels);
            if (r.count > 0 && (best.count == 0 || loads_per_vector(&r) < loads_per_vector(&best)))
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
    const ptrdiff_t used_bytes = convi_input_span(&p->x.axis, op->tile) * pixel_bytes;
    op->line_bytes = convi_padded_stride(used_bytes + OVERRUN_BYTES, 1);
    op->band = op->shared_rows * convi_max(BAND_BYTES / (op->shared_rows * op->line_bytes), 1);
    op->band = convi_min(op->band, p->out.h);
    op->bands = convi_div_up(p->out.h, op->band);
    op->chunk = convi_clamp(CHUNK_BYTES / op->line_bytes, 1, op->band);
    const ptrdiff_t lines = op->band + (op->tree.levels + 2) * op->chunk;
    const ptrdiff_t counts = op->band + op->tile * op->pixel + 2 * p->base.kernels->lanes;
    convi_reserve(&op->worker_bytes, lines, op->line_bytes, 1);
    op->counts_offset = convi_reserve(&op->worker_bytes, 1, counts, sizeof(float));
}

/* Returns NULL if the back end has none for this reducer and type. */
static const convi_pool_line_kernels *kernels_for(const conv_context *ctx, const convi_problem *p)
{
    const bool floats_stride = p->x.stride == 2 && convi_pixel_samples(p) == 1;
    const bool short_sums =
        !floats_stride && p->out.type == CONV_U8 && p->y.taps * p->x.taps * UINT8_MAX <= UINT16_MAX;
    for (const convi_pool_line_kernels *k = ctx->kernels->pool_lines; k->vertical; k++)
        if (k->reducer == p->pooling.reducer && k->in == p->in.type &&
            (convi_is_selection(k->reducer) || k->line == CONV_F32 || short_sums))
            return k;
    return NULL;
}

/* Whether many long rows come from memory at once. pool-blocks then wins by a third on Zen 5. */
static bool reads_many_uncached_rows(const lines_op *op, const convi_problem *p)
{
    enum { MANY_ROWS = 7, LONG_ROW_SAMPLES = 1000 };
    const double max_bytes = convi_cpu_tuning()->max_multirow_input_bytes;
    return max_bytes > 0 && convi_packed_bytes(&p->in) >= max_bytes && p->y.taps >= MANY_ROWS &&
           p->y.stride == 1 && op->pixel <= CONVI_MAX_INTERLEAVE &&
           p->in.w * op->pixel >= LONG_ROW_SAMPLES;
}

static double estimate_seconds(const lines_op *op, const convi_problem *p)
{
    const double per_call = CONVI_CYCLES(300), per_strip = CONVI_CYCLES(100),
                 per_row = CONVI_CYCLES(20);
    const double per_load = CONVI_CYCLES(1), per_store = CONVI_CYCLES(2),
                 per_running_sum = CONVI_CYCLES(5);
    const double per_l2_miss = CONVI_CYCLES(0.25), per_uncached_sample = CONVI_CYCLES(0.7);
    const double per_subsampled_pixel = CONVI_CYCLES(2), per_subsampled_vector = CONVI_CYCLES(6);
    const double partial_vector_slowdown = 15; /* For integers, which have no masked loads. */

    const double lanes = (double)op->pool.base.kernels->lanes * sizeof(float) / (double)op->bytes;
    const double samples = (double)(convi_input_span(&p->x, op->tile) * op->pixel);
    const double vectors = ceil(samples / lanes), shared = (double)op->shared_rows,
                 taps = (double)p->y.taps;
    double vector =
        op->running_columns ? per_running_sum : per_load * (taps + shared - 1) / shared + per_store;
    vector += per_load * loads_per_vector(&op->tree) + per_store;
    /* The rows of floats under a band outgrow Zen's L2. */
    if (op->prefetch && p->in.type == CONV_F32 && !convi_cpu_tuning()->has_slow_outer_caches)
        vector += per_l2_miss * taps +
                  (reads_many_uncached_rows(op, p) ? per_uncached_sample * lanes : 0);
    if (convi_is_integer(p->in.type) && samples < lanes)
        vector *= partial_vector_slowdown;
    double row = per_row + vectors * vector;
    if (op->subsamples)
        row += per_subsampled_pixel * (double)op->tile + per_subsampled_vector * vectors;
    const double strips = (double)(p->out.n * p->out.c * op->tiles) / (double)op->pixel;
    return per_call + strips * (per_strip + (double)p->out.h * row);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    if (!convi_has_packed_rows(p))
        return convi_decline("it needs packed rows, planar or interleaved alike, in and out");
    if (p->in.type != p->out.type &&
        (convi_is_selection(p->pooling.reducer) || !convi_is_integer(p->in.type)))
        return convi_decline("it makes no integers of floats, and keeps the type of a maximum");
    const double reach = (double)convi_window_span(&p->x) + (double)p->x.stride;
    if (convi_max(p->y.taps, p->x.taps) > MAX_TAPS || reach * (double)pixel > MAX_WORKER_BYTES)
        return convi_decline("its window or stride is too large");
    /* The horizontal sums form a shallow tree, so only the vertical ones can be too long. */
    if (!convi_separable_sums_suffice(p) &&
        !(convi_is_integer(p->in.type) && p->y.taps <= MAX_EXACT_SUM / UINT16_MAX))
        return convi_decline("its sums would be too long for f32");
    const convi_pool_line_kernels *kernels = kernels_for(ctx, p);
    if (!kernels)
        return convi_decline("a maximum of integers needs vectors");

    const convi_reducer reducer = p->pooling.reducer;
    lines_op *op = config;
    *op = (lines_op){.pool = convi_pool_op_of(ctx, p, sizeof *op, run_task),
                     .kernels = kernels,
                     .tree = best_tree((int)p->x.taps, convi_is_selection(reducer)),
                     .type = kernels->line,
                     .bytes = (ptrdiff_t)conv_type_size(kernels->line),
                     .pixel = pixel};
    op->pool.base.streams = convi_should_stream(&p->out);
    op->subsamples = p->x.stride > (op->type == CONV_F32 && op->pixel == 1 ? 2 : 1);
    const bool dense = p->y.stride == 1 && p->y.dilation == 1;
    op->running_columns = dense && reducer == CONVI_REDUCE_MEAN && p->y.taps >= MIN_RUNNING_ROWS &&
                          convi_traits(p->in.type).max * (double)p->y.taps < MAX_EXACT_SUM;
    op->shared_rows =
        dense ? convi_min(p->y.taps, op->running_columns ? MIN_RUNNING_ROWS : MAX_SHARED_ROWS) : 1;
    op->prefetch = ctx->kernels->lanes > 1 && convi_packed_bytes(&p->in) > CACHED_BYTES;
    lay_out(op);
    if (op->worker_bytes > MAX_WORKER_BYTES)
        return convi_decline("its lines would not fit its workspace");

    /* The rows of the partition are this algorithm's bands, counted through all planes. */
    const convi_work work = {estimate_seconds(op, p), op->tiles,
                             p->out.n * (p->out.c / op->pixel) * op->bands,
                             .worker_bytes = op->worker_bytes, .adjacent_strips = op->tiles};
    return convi_cpu_schedule(&op->pool.base, p, work);
}

const convi_algorithm convi_cpu_pool_lines = {"pool-lines", CONVI_TYPES_F32_U8_U16, configure,
                                              convi_cpu_prepare};
