/* Configures pool-blocks: chooses its tiles, lays out its workspace, and estimates its time. */
#include "cpu/pool/blocks.h"

enum {
    TILE_SAMPLES = 768, /* On Zen 3, 31x31 on 4K frames is a tenth faster than with 512. */
    MIN_SLICED = 32,    /* Pixels of at least this many channels are sliced. */
    MAX_SLICE = 64,
    THIN_SLICE = CONVI_CACHE_LINE_FLOATS,
    /* Above this area, slices are thin and start at fewer channels, to save memory. */
    LARGE_WINDOW = 10000,
    WORKER_BYTES = 7 << 20, /* Exceeded only where a tile would be under half a window wide. */
    WINDOWS_PER_TILE = 4, /* At least, since neighbouring tiles both read the halo between them. */
    SPARE_VECTORS = 4     /* The microkernels may run this far past the end of a line. */
};

static void lay_out(convi_pool_blocks *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const ptrdiff_t pixels = (convi_count_blocks(x, op->tile) + 1) * x->taps * x->dilation;
    convi_blocks_memory *m = &op->memory;
    const ptrdiff_t spare = SPARE_VECTORS * op->lanes, rows = op->rows_at_once;
    op->in_stride =
        convi_padded_stride(convi_input_span(x, op->tile) * op->pixel + spare, sizeof(float));
    op->line_stride = convi_padded_stride(op->tile * op->pixel + spare, sizeof(float));
    op->depth = convi_round_up(op->pool.y.axis.taps - 1, rows) + rows;
    m->loaded = convi_reserve(&m->size, op->sliced ? 0 : rows, op->in_stride, sizeof(float));
    m->columns = convi_reserve(&m->size, rows, pixels * op->pixel + op->lanes, sizeof(float));
    m->ring = convi_reserve(&m->size, op->depth, op->line_stride, sizeof(float));
    ptrdiff_t *lines[] = {m->prefixes,  m->prefixes + 1, &m->carried,
                          &m->identity, &m->counts,      &m->result};
    for (int i = 0; i < CONVI_COUNT(lines); i++)
        *lines[i] = convi_reserve(&m->size, 1, op->line_stride, sizeof(float));
}

/* Approximates the size that lay_out() gives, in doubles, so that it cannot overflow. */
static double worker_bytes(const convi_pool_blocks *op)
{
    const convi_axis *x = &op->pool.x.axis;
    const double tile = (double)op->tile, rows = (double)op->rows_at_once;
    const double row = tile * (double)x->stride + 3 * (double)(x->taps * x->dilation);
    const double pixel = (double)op->pixel,
                 line =
                     tile * pixel + SPARE_VECTORS * (double)op->lanes + 2 * CONVI_CACHE_LINE_FLOATS;
    return sizeof(float) *
           (2 * rows * row * pixel + ((double)op->pool.y.axis.taps + 2 * rows + 6) * line);
}

static void choose_tile(convi_pool_blocks *op, const convi_problem *p)
{
    const ptrdiff_t span = convi_window_span(&p->x);
    const ptrdiff_t pixels = convi_max(TILE_SAMPLES / op->pixel, WINDOWS_PER_TILE * span);
    const ptrdiff_t min_tile = convi_div_up(span / 2 + 1, p->x.stride);
    op->tile = convi_round_up(convi_div_up(pixels, p->x.stride), CONVI_CACHE_LINE_FLOATS);
    op->tile = convi_min(op->tile, p->out.w);
    while (worker_bytes(op) > WORKER_BYTES && op->tile > min_tile)
        op->tile = convi_max(op->tile / 2, min_tile);
    op->tiles = convi_div_up(p->out.w, op->tile);
}

static double estimate_seconds(const convi_pool_blocks *op, const convi_problem *p)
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
                          (p->in.type == CONV_F32 ? 0 : per_conversion);
    const double samples =
        (double)(convi_input_span(&p->x, convi_div_up(p->out.w, op->tiles)) * op->pixel);
    return tiles * (per_tile + lines * (per_line + vector * samples / lanes));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const ptrdiff_t channels = convi_pixel_samples(p),
                    common = convi_gcd(p->y.stride, p->y.dilation);
    const bool large = (double)convi_window_span(&p->x) * (double)p->y.taps > LARGE_WINDOW;
    convi_pool_blocks *op = config;
    *op = (convi_pool_blocks){.pool = convi_pool_op_of(ctx, p, convi_pool_blocks_task, sizeof *op),
                              .reader = {ctx->kernels->line, p->in.type, p->in.w * channels,
                                         channels > 1 ? 1 : p->in.w_stride, 1, CONV_BORDER_CONSTANT,
                                         convi_reducer_identity(p->pooling.reducer)},
                              .lanes = ctx->kernels->lanes,
                              .rows_at_once = ctx->kernels->lanes,
                              .pixel = channels,
                              .phases = convi_min(p->y.dilation / common, p->out.h),
                              .row_stride = p->y.stride / common,
                              .sliced = channels >= (large ? THIN_SLICE / 2 : MIN_SLICED),
                              .reads_in_place = convi_pool_has_packed_floats(&p->in, channels),
                              .compensates = !convi_separable_sums_suffice(p)};
    if (op->compensates)
        op->pool.kernels = &ctx->kernels->pool->compensated_sum;
    if (op->sliced) {
        const ptrdiff_t slices = convi_div_up(channels, large ? THIN_SLICE : MAX_SLICE);
        op->rows_at_once = 1;
        op->pixel = convi_round_up(convi_div_up(channels, slices), THIN_SLICE);
    }
    op->planes = convi_div_up(p->in.c, op->pixel);
    op->stores_directly = !op->sliced && convi_pool_has_packed_floats(&p->out, channels);
    op->stream = op->stores_directly && convi_should_stream(&p->out);
    choose_tile(op, p);
    if (worker_bytes(op) > CONVI_MAX_WORKER_BYTES)
        return convi_decline("its lines would not fit in memory");

    lay_out(op);
    const convi_work work = {.seconds = estimate_seconds(op, p),
                             .strips = p->out.n * op->planes * op->phases * op->tiles,
                             .rows = convi_div_up(p->out.h, op->phases),
                             .halo = p->y.taps / op->row_stride,
                             .worker_bytes = op->memory.size};
    return convi_pool_schedule(&op->pool, p, work);
}

const convi_algorithm convi_cpu_pool_blocks = {"pool-blocks", CONVI_SAMPLE_TYPES, configure,
                                               convi_pool_prepare};
