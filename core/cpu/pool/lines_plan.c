/* Configures pool-lines: chooses its microkernels, levels and tiles, and estimates its time. */
#include "cpu/pool/lines.h"

enum {
    MAX_SHARED_ROWS = 12, /* More lines than this do not stay in L1. */
    RUNNING_LOADS = 7,    /* The cost of a running sum, in loads. */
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

/* Splits a window into terms, of which the last may overlap. Returns a count of 0 on failure. */
static convi_decomposition decompose(int taps, bool may_overlap, int radix, int levels)
{
    convi_decomposition r = {radix, levels};
    int size = 1;
    for (int level = 0; level < levels; level++)
        size *= radix;
    for (int tap = 0, level = levels; tap < taps; tap += size) {
        if (size > taps || r.count == CONVI_MAX_TERMS)
            return (convi_decomposition){0};
        for (; !may_overlap && tap + size > taps; level--)
            size /= radix;
        r.terms[r.count++] = (convi_term){level, tap + size > taps ? taps - size : tap};
    }
    return r;
}

/* A level's store and loop cost about two loads. */
static int loads_per_vector(const convi_decomposition *r)
{
    return (r->is_running_sum ? RUNNING_LOADS : r->levels * (r->radix + 2)) + r->count;
}

static convi_decomposition best_decomposition(int taps, bool may_overlap)
{
    convi_decomposition best = decompose(taps, may_overlap, 1, 0);
    for (int levels = 1; levels <= CONVI_MAX_LEVELS; levels++)
        for (int radix = 2; radix <= CONVI_MAX_RADIX; radix++) {
            const convi_decomposition r = decompose(taps, may_overlap, radix, levels);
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
    const ptrdiff_t used_bytes = convi_input_span(&p->x.axis, op->tile) * pixel_bytes;
    op->line_bytes = convi_padded_stride(used_bytes + OVERRUN_BYTES, 1);
    op->band = op->shared_rows * convi_max(BAND_BYTES / (op->shared_rows * op->line_bytes), 1);
    op->band = convi_min(op->band, p->out.h);
    op->bands = convi_div_up(p->out.h, op->band);
    op->chunk = convi_clamp(CHUNK_BYTES / op->line_bytes, 1, op->band);
    const ptrdiff_t lines = op->band + (op->decomposition.levels + 2) * op->chunk;
    const ptrdiff_t counts = op->band + op->tile * op->pixel + 2 * p->ctx->kernels->lanes;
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

static bool can_use_running_sums(const convi_pool_lines *op)
{
    const convi_pool_op *p = &op->pool;
    const double max_sum = convi_traits(p->in.type).max * (double)(p->y.axis.taps * p->x.axis.taps);
    return p->reducer == CONVI_REDUCE_MEAN && op->type == CONV_F32 && op->pixel == 1 &&
           p->x.axis.dilation == 1 && max_sum < MAX_EXACT_SUM;
}

static const char *why_not(const convi_problem *p)
{
    const ptrdiff_t pixel = convi_pixel_samples(p);
    if (!convi_pool_has_packed_rows(&p->in, pixel) || !convi_pool_has_packed_rows(&p->out, pixel))
        return "it needs packed rows, planar or interleaved alike, in and out";
    if (p->in.type != p->out.type &&
        (convi_is_selection(p->pooling.reducer) || !convi_is_integer(p->in.type)))
        return "it makes no integers of floats, and keeps the type of a maximum";
    const double reach = (double)convi_window_span(&p->x) + (double)p->x.stride;
    if (convi_max(p->y.taps, p->x.taps) > MAX_TAPS || reach * (double)pixel > MAX_WORKER_BYTES)
        return "its window or stride is too large";
    /* The horizontal sums form a shallow tree, so only the vertical ones can be too long. */
    if (!convi_separable_sums_suffice(p) &&
        !(convi_is_integer(p->in.type) && p->y.taps <= MAX_EXACT_SUM / UINT16_MAX))
        return "its sums would be too long for f32";
    return NULL;
}

/* Whether many long rows come from memory side by side. pool-blocks is then a third faster on
 * Zen 5. */
static bool reads_many_uncached_rows(const convi_pool_lines *op, const convi_problem *p)
{
    enum { MANY_ROWS = 7, LONG_ROW_SAMPLES = 1000 };
    const double max_bytes = convi_cpu_tuning()->max_multirow_input_bytes;
    return max_bytes > 0 && convi_packed_bytes(&p->in) >= max_bytes && p->y.taps >= MANY_ROWS &&
           p->y.stride == 1 && op->pixel <= CONVI_MAX_INTERLEAVE &&
           p->in.w * op->pixel >= LONG_ROW_SAMPLES;
}

static double estimate_seconds(const convi_pool_lines *op, const convi_problem *p)
{
    const double per_call = CONVI_CYCLES(300), per_strip = CONVI_CYCLES(100),
                 per_row = CONVI_CYCLES(20);
    const double per_load = CONVI_CYCLES(1), per_store = CONVI_CYCLES(2),
                 per_running_sum = CONVI_CYCLES(5);
    const double per_l2_miss = CONVI_CYCLES(0.25), per_uncached_sample = CONVI_CYCLES(0.7);
    const double per_subsampled_pixel = CONVI_CYCLES(2), per_subsampled_vector = CONVI_CYCLES(6);
    const double partial_vector_slowdown = 15; /* For integers, which have no masked loads. */

    const double lanes = (double)op->pool.ctx->kernels->lanes * sizeof(float) / (double)op->bytes;
    const double samples = (double)(convi_input_span(&p->x, op->tile) * op->pixel);
    const double vectors = ceil(samples / lanes), shared = (double)op->shared_rows,
                 taps = (double)p->y.taps;
    double vector =
        op->running_columns ? per_running_sum : per_load * (taps + shared - 1) / shared + per_store;
    vector += per_load * loads_per_vector(&op->decomposition) + per_store;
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
    const char *why = why_not(p);
    if (why)
        return convi_decline(why);
    const convi_pool_line_kernels *kernels = kernels_for(ctx, p);
    if (!kernels)
        return convi_decline("a maximum of integers needs vectors");

    const convi_reducer reducer = p->pooling.reducer;
    convi_pool_lines *op = config;
    *op = (convi_pool_lines){.pool = convi_pool_op_of(ctx, p, convi_pool_lines_task, sizeof *op),
                             .kernels = kernels,
                             .decomposition =
                                 best_decomposition((int)p->x.taps, convi_is_selection(reducer)),
                             .type = kernels->line,
                             .bytes = (ptrdiff_t)conv_type_size(kernels->line),
                             .pixel = convi_pixel_samples(p),
                             .stream = convi_should_stream(&p->out)};
    if (can_use_running_sums(op) && loads_per_vector(&op->decomposition) > RUNNING_LOADS + 1)
        op->decomposition = (convi_decomposition){
            .levels = 1, .count = 1, .terms = {{1, 0}}, .is_running_sum = true};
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

    /* What is partitioned are this algorithm's own bands, counted through all images and planes. */
    const convi_work work = {estimate_seconds(op, p), op->tiles,
                             p->out.n * (p->out.c / op->pixel) * op->bands,
                             .worker_bytes = op->worker_bytes};
    return convi_pool_schedule(&op->pool, p, work);
}

const convi_algorithm convi_cpu_pool_lines = {"pool-lines", CONVI_TYPES_F32_U8_U16, configure,
                                              convi_pool_prepare};
