/* Chooses the kernels, the levels and the tiles of pool-lines. */
#include "cpu/pool/lines.h"

#include <assert.h>

enum {
    MAX_SHARED_ROWS = 12, /* More lines than this leave the first-level cache. */
    RUNNING_LOADS = 7,    /* What a running sum costs. */
    MAX_TAPS = 512,       /* Along an axis. */
    MIN_RUNNING_ROWS = 3,
    MAX_RUNNING_ROWS_U16 = 256, /* Rows. Floats hold their sums exactly. */
    CACHED_BYTES = 512 << 10,
    TILE_BYTES = 8 << 10,
    WINDOWS_PER_TILE = 4,  /* At least, since neighbours both read the columns between them. */
    BAND_BYTES = 16 << 10, /* Short rows are taken in bands of this size, */
    CHUNK_BYTES = 3 << 10, /* and pooled along their length in chunks of this. */
    MAX_WORKER_BYTES = 4 << 20,
    TASKS_PER_WORKER = 4
};

/* A maximum may take a sample twice, so its last term overlaps. `count` is 0 for too many. */
static convi_decomposition decompose(int taps, bool maximum, int radix, int levels)
{
    convi_decomposition r = {radix, levels};
    int size = 1;
    for (int level = 0; level < levels; level++)
        size *= radix;
    for (int tap = 0, level = levels; tap < taps; tap += size) {
        if (size > taps || r.count == CONVI_MAX_TERMS)
            return (convi_decomposition){0};
        for (; !maximum && tap + size > taps; level--)
            size /= radix;
        r.terms[r.count++] = (convi_term){level, tap + size > taps ? taps - size : tap};
    }
    return r;
}

/* For each vector. A level's store and loop cost about two. */
static int loads_per_vector(const convi_decomposition *r)
{
    return (r->is_running_sum ? RUNNING_LOADS : r->levels * (r->radix + 2)) + r->count;
}

static convi_decomposition best_decomposition(int taps, bool maximum)
{
    convi_decomposition best = decompose(taps, maximum, 1, 0);
    for (int levels = 1; levels <= CONVI_MAX_LEVELS; levels++)
        for (int radix = 2; radix <= CONVI_MAX_RADIX; radix++) {
            const convi_decomposition r = decompose(taps, maximum, radix, levels);
            if (r.count > 0 && (best.count == 0 || loads_per_vector(&r) < loads_per_vector(&best)))
                best = r;
        }
    return best;
}

static void lay_out(convi_pool_lines *op)
{
    const convi_pool_op *p = &op->pool;
    const ptrdiff_t pixel_bytes = op->pixel * op->bytes, stride = p->x.axis.stride;
    const ptrdiff_t pixels =
        convi_max(TILE_BYTES / pixel_bytes, WINDOWS_PER_TILE * convi_window_span(&p->x.axis));
    op->tiles = convi_div_up(p->out.w, convi_div_up(pixels, stride));
    op->tile = convi_div_up(p->out.w, op->tiles);
    op->tiles = convi_div_up(p->out.w, op->tile);
    /* An odd number of cache lines spreads rows over the cache's sets. Loads may overrun by two. */
    const ptrdiff_t used_bytes = convi_input_span(&p->x.axis, op->tile) * pixel_bytes;
    op->line_bytes = ((convi_div_up(used_bytes, CONVI_CACHE_LINE) + 2) | 1) * CONVI_CACHE_LINE;
    op->band = op->shared_rows * convi_max(BAND_BYTES / (op->shared_rows * op->line_bytes), 1);
    op->band = convi_min(op->band, p->out.h);
    op->bands = convi_div_up(p->out.h, op->band);
    op->chunk = convi_clamp(CHUNK_BYTES / op->line_bytes, 1, op->band);
    op->counts_offset = (op->band + (op->decomposition.levels + 2) * op->chunk) * op->line_bytes;
    const ptrdiff_t counts = op->band + op->tile * op->pixel + 2 * p->ctx->kernels->lanes;
    op->worker_bytes =
        op->counts_offset + convi_round_up(counts * (ptrdiff_t)sizeof(float), CONVI_CACHE_LINE);
}

/* NULL if there are none. */
static const convi_pool_line_kernels *kernels_for(const conv_context *ctx, const convi_problem *p)
{
    const bool floats_stride = p->x.stride == 2 && convi_pixel_samples(p) == 1;
    const bool short_sums =
        !floats_stride && p->out.type == CONV_U8 && p->y.taps * p->x.taps * UINT8_MAX <= UINT16_MAX;
    for (const convi_pool_line_kernels *k = ctx->kernels->pool_lines; k->vertical; k++)
        if (k->maximum == convi_is_max_pooling(p) && k->in == p->in.type &&
            (k->maximum || k->line == CONV_F32 || short_sums))
            return k;
    return NULL;
}

static bool can_use_running_sums(const convi_pool_lines *op)
{
    const convi_pool_op *p = &op->pool;
    const double largest = p->in.type == CONV_U8 ? UINT8_MAX : UINT16_MAX;
    return !p->maximum && p->in.type != CONV_F32 && op->type == CONV_F32 && op->pixel == 1 &&
           p->x.axis.dilation == 1 && largest * (double)(p->y.axis.taps * p->x.axis.taps) < 0x1p24;
}

static convi_pool_lines design(const conv_context *ctx, const convi_problem *p)
{
    const bool maximum = convi_is_max_pooling(p);
    convi_pool_lines op = {.pool = convi_pool_op_of(ctx, p),
                           .kernels = kernels_for(ctx, p),
                           .decomposition = best_decomposition((int)p->x.taps, maximum),
                           .pixel = convi_pixel_samples(p),
                           .stream = p->out.type == CONV_F32 &&
                                     convi_packed_bytes(&p->out) >=
                                         convi_cpu_tuning()->min_streamed_bytes};
    assert(op.kernels); /* applies() saw to it. */
    op.type = op.kernels->line;
    op.bytes = (ptrdiff_t)conv_type_size(op.type);
    if (can_use_running_sums(&op) && loads_per_vector(&op.decomposition) > RUNNING_LOADS + 1)
        op.decomposition = (convi_decomposition){
            .levels = 1, .count = 1, .terms = {{1, 0}}, .is_running_sum = true};
    op.subsamples = p->x.stride > (op.type == CONV_F32 && op.pixel == 1 ? 2 : 1);
    const bool adjoining = p->y.stride == 1 && p->y.dilation == 1;
    op.running_columns =
        adjoining && !maximum && p->y.taps >= MIN_RUNNING_ROWS &&
        (p->in.type == CONV_U8 || (p->in.type == CONV_U16 && p->y.taps <= MAX_RUNNING_ROWS_U16));
    op.shared_rows =
        adjoining ? convi_min(p->y.taps, op.running_columns ? MIN_RUNNING_ROWS : MAX_SHARED_ROWS)
                  : 1;
    op.prefetch = ctx->kernels->lanes > 1 && convi_packed_bytes(&p->in) > CACHED_BYTES;
    lay_out(&op);
    return op;
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    *why = "it needs packed rows, planar or interleaved alike, in and out";
    if (!convi_pool_has_packed_rows(&p->in, pixel) || !convi_pool_has_packed_rows(&p->out, pixel))
        return false;
    *why = "it makes no integers of floats, and keeps the type of a maximum";
    if (p->in.type != p->out.type && (convi_is_max_pooling(p) || p->in.type == CONV_F32))
        return false;
    *why = "its window or stride is too large";
    const double reach = (double)convi_window_span(&p->x) + (double)p->x.stride;
    if (convi_max(p->y.taps, p->x.taps) > MAX_TAPS || reach * (double)pixel > MAX_WORKER_BYTES)
        return false;
    *why = "its sums would be too long for f32";
    /* Along the rows they form a shallow tree, and down the columns they may be exact. */
    if (!convi_separable_sums_suffice(p) &&
        (p->in.type == CONV_F32 || p->y.taps > MAX_RUNNING_ROWS_U16))
        return false;
    *why = "a maximum of integers needs vectors";
    if (!kernels_for(ctx, p))
        return false;
    *why = "its lines would not fit its workspace";
    return design(ctx, p).worker_bytes <= MAX_WORKER_BYTES;
}

/* Many long rows that come from memory side by side. Zen 5 is a third faster with pool-blocks. */
static bool reads_far_rows(const convi_pool_lines *op)
{
    const convi_pool_op *p = &op->pool;
    return convi_packed_bytes(&p->in) >= convi_cpu_tuning()->min_streamed_bytes &&
           p->y.axis.taps >= 7 && p->y.axis.stride == 1 && op->pixel <= 4 &&
           p->in.w * op->pixel >= 1000;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const convi_pool_lines op = design(ctx, p);
    const double vector = (double)ctx->kernels->lanes * sizeof(float) / (double)op.bytes;
    const double samples = (double)(convi_input_span(&p->x, op.tile) * op.pixel);
    const double vectors = ceil(samples / vector), shared = (double)op.shared_rows;
    const double vertical = op.running_columns ? 5 : ((double)p->y.taps + shared - 1) / shared + 2;
    const double slow_parts = p->in.type != CONV_F32 && samples < vector ? 15 : 1;
    const double picking = op.subsamples ? 2 * (double)op.tile + 6 * vectors : 0;
    /* The rows of floats under a band outgrow Zen's second cache. */
    const bool spills =
        op.prefetch && p->in.type == CONV_F32 && !convi_cpu_tuning()->has_slow_outer_caches;
    const double missing =
        spills ? (double)p->y.taps / 4 + (reads_far_rows(&op) ? 0.7 * vector : 0) : 0;
    const double row =
        20 + slow_parts * vectors * (vertical + missing + loads_per_vector(&op.decomposition) + 2) +
        picking;
    const double strips = (double)(p->out.n * p->out.c * op.tiles) / (double)op.pixel;
    return convi_pool_seconds(300 + strips * (100 + (double)p->out.h * row));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    convi_pool_lines op = design(ctx, p);
    const int workers =
        convi_workers_for(ctx, cost(ctx, p), op.worker_bytes + CONVI_ALIGNMENT, p->workspace_limit);
    const ptrdiff_t bands = p->out.n * (p->out.c / op.pixel) * op.bands;
    const ptrdiff_t wanted = workers > 1 ? convi_div_up(TASKS_PER_WORKER * workers, op.tiles) : 1;
    op.task_bands = convi_div_up(bands, wanted);
    op.pool.task = convi_pool_lines_task;
    op.pool.tasks = op.tiles * convi_div_up(bands, op.task_bands);
    op.pool.workers = (int)convi_min(workers, op.pool.tasks);
    op.pool.op.workspace_bytes = op.pool.workers * op.worker_bytes + CONVI_ALIGNMENT;
    return convi_pool_op_keep(&op.pool, sizeof op, made);
}

CONVI_ADAPT(convi_cpu_pool_lines, "pool-lines", applies, cost, prepare, false);
