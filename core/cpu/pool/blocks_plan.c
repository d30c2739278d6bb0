/* Chooses the tiles of pool-blocks, and lays out its workspace. */
#include "cpu/pool/blocks.h"

#include <assert.h>

enum {
    TILE_SAMPLES = 768, /* On Zen 3, 31x31 on 4K frames is a tenth faster than with 512. */
    MIN_SLICED = 32,    /* Channels. */
    MAX_SLICE = 64,
    /* Windows of a larger area take thin slices, of fewer channels too, to save memory. */
    LARGE_WINDOW = 10000,
    WORKER_BYTES = 7 << 20, /* Passed only where a tile would be under half a window wide. */
    MAX_WORKER_BYTES = 256 << 20,
    WINDOWS_PER_TILE = 4, /* At least, since neighbours both read the columns between them. */
    WINDOWS_PER_BAND = 8, /* Likewise. */
    TASKS_PER_WORKER = 4,
    LINE_FLOATS = CONVI_CACHE_LINE / sizeof(float)
};

static ptrdiff_t reserve(convi_blocks_memory *m, ptrdiff_t floats)
{
    const ptrdiff_t at = m->size;
    m->size += convi_round_up(floats, LINE_FLOATS);
    return at;
}

/* An odd number of cache lines spreads rows over the cache's sets. Four vectors are to spare. */
static ptrdiff_t pitch_for(const convi_pool_blocks *op, ptrdiff_t floats)
{
    return (convi_div_up(floats + 4 * op->lanes, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static void lay_out(convi_pool_blocks *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t pixels = (convi_count_blocks(x, op->tile) + 1) * x->taps * x->dilation;
    convi_blocks_memory *m = &op->memory;
    op->in_stride = pitch_for(op, convi_input_span(x, op->tile) * op->pixel);
    op->line_stride = pitch_for(op, op->tile * op->pixel);
    op->depth = convi_round_up(op->pool.y.axis.taps - 1, op->rows_at_once) + op->rows_at_once;
    m->loaded = reserve(m, op->sliced ? 0 : op->rows_at_once * op->in_stride);
    m->columns = reserve(m, op->rows_at_once * (pixels * op->pixel + op->lanes));
    m->ring = reserve(m, op->depth * op->line_stride);
    m->prefixes[0] = reserve(m, op->line_stride);
    m->prefixes[1] = reserve(m, op->line_stride);
    m->carried = reserve(m, op->line_stride);
    m->identity = reserve(m, op->line_stride);
    m->counts = reserve(m, op->line_stride);
    m->result = reserve(m, op->line_stride);
}

/* Roughly those of lay_out(), for sizes that might overflow there. */
static double worker_bytes(const convi_pool_blocks *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const double tile = (double)op->tile, rows = (double)op->rows_at_once;
    const double row = tile * (double)x->stride + 3 * (double)(x->taps * x->dilation);
    const double pixel = (double)op->pixel,
                 line = tile * pixel + 4 * (double)op->lanes + 2 * LINE_FLOATS;
    return sizeof(float) *
           (2 * rows * row * pixel + ((double)op->pool.y.axis.taps + 2 * rows + 6) * line);
}

static convi_pool_blocks design(const conv_context *ctx, const convi_problem *p)
{
    const ptrdiff_t channels = convi_pixel_samples(p),
                    common = convi_gcd(p->y.stride, p->y.dilation);
    const ptrdiff_t span = convi_window_span(&p->x);
    const bool large = (double)span * (double)p->y.taps > LARGE_WINDOW;
    convi_pool_blocks op = {.pool = convi_pool_op_of(ctx, p),
                            .reader = {ctx->kernels->line, p->in.type, p->in.w * channels,
                                       channels > 1 ? 1 : p->in.w_stride, 1, CONV_BORDER_CONSTANT,
                                       convi_is_max_pooling(p) ? -INFINITY : 0},
                            .lanes = ctx->kernels->lanes,
                            .rows_at_once = ctx->kernels->lanes,
                            .pixel = channels,
                            .phases = convi_min(p->y.dilation / common, p->out.h),
                            .row_stride = p->y.stride / common,
                            .sliced = channels >= (large ? LINE_FLOATS / 2 : MIN_SLICED),
                            .reads_in_place = convi_pool_has_packed_floats(&p->in, channels),
                            .compensates = !convi_separable_sums_suffice(p)};
    if (op.compensates)
        op.pool.reducer = &ctx->kernels->pool->compensated_sum;
    if (op.sliced) {
        const ptrdiff_t slices = convi_div_up(channels, large ? LINE_FLOATS : MAX_SLICE);
        op.rows_at_once = 1;
        op.pixel = convi_round_up(convi_div_up(channels, slices), LINE_FLOATS);
    }
    op.planes = convi_div_up(p->in.c, op.pixel);
    op.stores_directly = !op.sliced && convi_pool_has_packed_floats(&p->out, channels);
    op.stream =
        op.stores_directly && convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;

    const ptrdiff_t pixels = convi_max(TILE_SAMPLES / op.pixel, WINDOWS_PER_TILE * span);
    op.tile = convi_min(convi_round_up(convi_div_up(pixels, p->x.stride), LINE_FLOATS), p->out.w);
    const ptrdiff_t min_tile = convi_div_up(span / 2 + 1, p->x.stride);
    while (worker_bytes(&op) > WORKER_BYTES && op.tile > min_tile)
        op.tile = convi_max(op.tile / 2, min_tile);
    op.tiles = convi_div_up(p->out.w, op.tile);
    return op;
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    const convi_pool_blocks op = design(ctx, p);
    *why = "its lines would not fit in memory";
    return worker_bytes(&op) <= MAX_WORKER_BYTES;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const convi_pool_blocks op = design(ctx, p);
    const double lanes = (double)op.lanes;
    const double lines = (double)(p->out.h * p->y.stride + p->y.taps) + (double)op.rows_at_once / 2;
    const double tiles = (double)(p->out.n * op.planes * op.tiles);
    const double gathering = op.pixel > 1 || p->in.w_stride == 1 ? 0 : 2 * lanes;
    const double converting = p->in.type == CONV_F32 ? 0 : 6;
    const double vector = (convi_cpu_tuning()->has_slow_outer_caches ? 24 : 14) +
                          32 / (double)p->x.taps + gathering +
                          converting; /* Cycles on a Xeon, and on Zen 3. */
    const double samples =
        (double)(convi_input_span(&p->x, convi_div_up(p->out.w, op.tiles)) * op.pixel);
    return convi_pool_seconds(tiles * (200 + lines * (50 + vector * samples / lanes)));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **written)
{
    convi_pool_blocks op = design(ctx, p);
    lay_out(&op);

    const size_t bytes = op.memory.size * sizeof(float);
    const int workers =
        convi_workers_for(ctx, cost(ctx, p), bytes + CONVI_ALIGNMENT, p->workspace_limit);
    assert(op.phases > 0);
    const ptrdiff_t rows = convi_div_up(p->out.h, op.phases);
    const ptrdiff_t strips = p->out.n * op.planes * op.phases * op.tiles;
    const ptrdiff_t wanted = workers > 1 ? convi_div_up(TASKS_PER_WORKER * workers, strips) : 1;
    op.band = convi_max(convi_div_up(rows, wanted), WINDOWS_PER_BAND * p->y.taps / op.row_stride);
    op.bands = convi_div_up(rows, op.band);
    op.pool.task = convi_pool_blocks_task;
    op.pool.tasks = strips * op.bands;
    op.pool.workers = (int)convi_min(workers, op.pool.tasks);
    op.pool.op.workspace_bytes = op.pool.workers * bytes + CONVI_ALIGNMENT;
    return convi_pool_op_keep(&op.pool, sizeof op, written);
}

CONVI_ADAPT(convi_cpu_pool_blocks, "pool-blocks", applies, cost, prepare, false);
