/* Recognises a box, and chooses the passes, bands and tiles of `box` and `pool-box`. */
#include "backend/accuracy.h"
#include "cpu/cpu.h"
#include "cpu/filter/box.h"

CONVI_ASSERT_CONFIG_FITS(convi_box_op);

enum {
    BAND_BYTES = 16 << 10,       /* The lines of one vertical pass of running sums. */
    CHUNK_BYTES = 6 << 10,       /* The lines of one level of the tree. */
    MIN_BAND = 8,                /* Of block sums. */
    MAX_DIRECT_INTEGER_TAPS = 3, /* On Zen 5, adding more floats is slower than a running sum. */
    CACHED_BYTES = 512 << 10,    /* Larger inputs are prefetched. */
    MAX_EXACT_SUM = 1 << 24      /* Floats hold all integers up to this. */
};

/* Returns the number of terms that the tree adds for each output. */
static int plan_tree(convi_box_op *op, ptrdiff_t taps)
{
    enum { MAX_RADIX = 5, MIN_RADIX = 3 };
    int terms = 0;
    while (taps > CONVI_BOX_MAX_TERMS) {
        ptrdiff_t radix = MIN_RADIX;
        for (ptrdiff_t other = MIN_RADIX + 1; other <= MAX_RADIX; other++)
            if (taps % other <= taps % radix && taps / other >= 2)
                radix = other;
        op->levels[op->level_count++] = (convi_box_level){(uint8_t)radix, (uint8_t)(taps % radix)};
        terms += (int)(radix + taps % radix);
        taps /= radix;
    }
    op->levels[op->level_count++] = (convi_box_level){(uint8_t)taps, 0};
    return terms + (int)taps;
}

/* Block sums add the totals and any odd rows once for each band, so it should divide the window. */
static ptrdiff_t choose_block(ptrdiff_t taps)
{
    const ptrdiff_t least =
        convi_min(convi_max((ptrdiff_t)sqrt((double)taps / 2), MIN_BAND), CONVI_BOX_MAX_BAND / 2);
    ptrdiff_t best = convi_min(least, taps);
    for (ptrdiff_t band = best + 1; band < 2 * least && band <= taps; band++)
        if ((taps % band + taps / band) * best < (taps % best + taps / best) * band)
            best = band;
    return best;
}

static void choose_passes(convi_box_op *op, const convi_problem *p)
{
    convi_tiled_filter *f = &op->tiled;
    const ptrdiff_t lanes = f->base.kernels->lanes;
    f->copies_border &= p->in.w * f->pixel >= lanes; /* The vertical pass writes whole vectors. */
    const bool holds_border = p->border != CONV_BORDER_CONSTANT || !convi_is_integer(p->in.type) ||
                              convi_round_to(p->in.type, p->border_value) == p->border_value;
    const bool can_read = p->in.w_stride == f->pixel && holds_border && f->copies_border;
    const double column = convi_largest_magnitude(p->in.type) * (double)p->y.taps;
    const double window = column * (double)p->x.taps;
    op->running_columns = can_read && op->kernels->running_columns && column <= INT32_MAX;
    op->reads_in_place = op->running_columns || (can_read && p->in.type == p->compute_type);
    op->running_rows = op->running_columns && window <= INT32_MAX && f->pixel <= lanes &&
                       (p->x.taps > MAX_DIRECT_INTEGER_TAPS || window > MAX_EXACT_SUM);
    op->prefetches = op->reads_in_place && convi_packed_bytes(&p->in) > CACHED_BYTES;

    const ptrdiff_t words = f->pixel * convi_real_bytes(p) / (ptrdiff_t)sizeof(float);
    for (ptrdiff_t i = 0, channel = 0; i < CONVI_LINE_FLOATS;
         i++, channel = channel + 1 < words ? channel + 1 : 0)
        op->channels[i] = (int32_t)channel;
}

static void lay_out(convi_box_op *op, const convi_problem *p)
{
    /* A pass rounds its count up to a group, from the end of another's that was rounded up too. */
    enum { SLACK_BYTES = 2 * CONVI_BOX_GROUP * CONVI_CACHE_LINE };
    const convi_tiled_filter *f = &op->tiled;
    const ptrdiff_t bytes = convi_max_tile_span(f) * f->pixel * convi_real_bytes(p);
    const ptrdiff_t line = op->line_bytes = convi_padded_stride(bytes + CONVI_CACHE_LINE, 1);
    op->band = op->running_columns ? convi_clamp(BAND_BYTES / line, 2, CONVI_BOX_MAX_BAND)
                                   : choose_block(p->y.taps);
    op->chunk = op->level_count > 1 ? convi_clamp(CHUNK_BYTES / line, 1, op->band) : op->band;
    op->totals = op->running_columns ? 2 : p->y.taps / op->band;

    convi_box_memory *m = &op->memory;
    m->size = CONVI_CACHE_LINE;
    m->lines = convi_reserve(&m->size, op->band, line, 1);
    m->size += SLACK_BYTES;
    for (int i = 1; i < op->level_count && i <= 2; i++)
        m->levels[i % 2] = convi_reserve(&m->size, 1, op->chunk * line + SLACK_BYTES, 1);
    m->totals = convi_reserve(&m->size, op->totals, line, 1);
    m->constant = convi_reserve(&m->size, p->border == CONV_BORDER_CONSTANT, line, 1);
    m->counts = convi_reserve(&m->size, p->kind == CONVI_POOLING, line + SLACK_BYTES, 1);
    m->result = convi_reserve(&m->size, !f->stores_directly, line, 1);
    m->converted = convi_reserve(
        &m->size, op->reads_in_place ? 0 : op->band + convi_box_leaving_rows(op), line, 1);
}

/* A weight that is 1 / n but for its rounding is taken as exactly that. */
static convi_box_rows filter_epilogue(const convi_problem *p, double weight)
{
    const double bias = convi_real(p, p->epilogue.any_bias, 0), divisor = rint(1 / weight);
    const double rounding = convi_is_f64(p) ? 0x1p-51 : 0x1p-22;
    const bool is_mean = bias == 0 && divisor > 1 && fabs(weight * divisor - 1) < rounding;
    return (convi_box_rows){.scaling = is_mean ? CONVI_BOX_MEAN : CONVI_BOX_WEIGHTED,
                            .weight = is_mean ? divisor : weight,
                            .bias = bias};
}

static bool counts_all_taps(const convi_pool_axis *a, ptrdiff_t outputs)
{
    return convi_min(convi_pool_count(a, 0), convi_pool_count(a, outputs - 1)) == a->axis.taps;
}

static convi_box_rows pooling_epilogue(const convi_box_op *op, const convi_problem *p)
{
    const bool is_uniform = counts_all_taps(&op->y, p->out.h) && counts_all_taps(&op->x, p->out.w);
    return (convi_box_rows){.scaling = is_uniform ? CONVI_BOX_MEAN : CONVI_BOX_COUNTED,
                            .weight = convi_filter_taps(p)};
}

static void complete_epilogue(convi_box_op *op, const convi_problem *p, double weight)
{
    convi_box_rows *e = &op->epilogue;
    const double area = (double)p->y.taps * (double)p->x.taps;
    const double largest = op->running_columns ? convi_largest_magnitude(p->in.type) : INFINITY;
    /* An odd divisor has no ties, and these quotients are further from one than a product errs. */
    if (e->scaling == CONVI_BOX_MEAN && convi_is_integer(p->out.type) && largest * area < 0x1p22 &&
        fmod(e->weight, 2) == 1) {
        e->scaling = CONVI_BOX_WEIGHTED;
        e->weight = 1 / e->weight;
    }
    e->saturates = !(largest * area * fabs(weight) + fabs(e->bias) < 0x1p30);
    e->line_bytes = op->line_bytes;
    e->term_count = 1;
    e->taps = p->x.taps;
    e->pixel = op->tiled.pixel;
    e->ahead_bytes = convi_element_bytes(&p->in);
    if (!op->running_columns)
        op->tiled.base.overflow_scale = ldexpf(1, -ilogb(area) - 1);
}

static double estimate_seconds(const convi_box_op *op, const convi_problem *p, int terms)
{
    /* In cycles of Zen 5. All but the last three are for one vector. */
    const double per_row = 0.5, per_line = 1.5, per_conversion = 3, per_scan = 5, per_term = 0.8,
                 per_level = 1.5, per_indirect_store = 3, per_strided_sample = 1;
    const double per_band = 100, per_output_row = 20, per_task = 300;
    /* On images beyond the L1 cache, a filter of reals takes so much longer than these add up to.
     */
    const double stalls = p->kind == CONVI_CONVOLUTION && p->in.type == p->compute_type ? 1.3 : 1;

    const convi_tiled_filter *f = &op->tiled;
    const double lanes = f->base.kernels->lanes;
    const double band = (double)op->band, height = (double)p->out.h;
    const double tile = (double)f->width / (double)f->tiles, pixel = (double)f->pixel;
    const double span = tile + (double)p->x.taps - 1;
    const double columns = f->copies_border ? fmin(span, (double)p->in.w) : span;
    const double read = op->reads_in_place
                            ? per_row
                            : per_row + per_conversion +
                                  (p->in.w_stride > f->pixel ? per_strided_sample * lanes : 0);
    const double reads = 1 + (double)convi_box_leaving_rows(op) / band + (double)p->y.taps / height;
    const double vertical = ceil(columns * pixel / lanes) *
                            (read * reads + per_line + per_row * (double)op->totals / band);
    const double write =
        f->stores_directly
            ? 0
            : per_indirect_store + (f->problem.out.w_stride > 1 ? per_strided_sample * lanes : 0);
    const double outputs = CONVI_BOX_GROUP * ceil(tile * pixel / lanes / CONVI_BOX_GROUP);
    const double horizontal = op->running_rows
                                  ? outputs * per_scan + span * pixel / lanes * per_row
                                  : fmax(outputs, span * pixel / lanes) *
                                        (per_term * terms + per_level * op->level_count);
    const double row = vertical + horizontal + outputs * write + per_output_row + per_band / band;
    return CONVI_CYCLES((double)convi_tile_count(f) * (per_task + height * row * stalls));
}

/* Whether the roundings of the sums in floats keep the bounds. Each of the tree's adds half. */
static bool is_accurate(const convi_box_op *op, const convi_problem *p, int terms)
{
    const bool has_exact_columns =
        op->running_columns ||
        convi_largest_magnitude(p->in.type) * (double)p->y.taps <= MAX_EXACT_SUM;
    const ptrdiff_t rows = has_exact_columns ? 0 : op->totals + convi_box_leaving_rows(op);
    return convi_roundings_suffice(p, (double)(convi_min(rows, p->y.taps) + terms) / 2);
}

static convi_estimate configure_box(const conv_context *ctx, const convi_problem *p, double weight,
                                    convi_box_op *op)
{
    if (convi_max(p->y.taps, p->x.taps) > CONVI_MAX_WORKER_BYTES / 8 / p->in.c)
        return convi_decline("its lines would not fit in memory");
    const convi_kernels *kernels = convi_is_f64(p) ? ctx->kernels->f64 : ctx->kernels;
    *op = (convi_box_op){.tiled.base =
                             convi_cpu_op_with(ctx, kernels, sizeof *op, convi_box_compute, NULL),
                         .kernels = kernels->box,
                         .y = convi_pool_y(p),
                         .x = convi_pool_x(p)};
    convi_tiled_filter *f = &op->tiled;
    int terms = 0;
    for (int windows = CONVI_WINDOWS_PER_TILE; windows >= 2; windows /= 2) {
        convi_tiled_filter_init(f, p, p->in.c, windows);
        choose_passes(op, p);
        op->level_count = 0;
        terms = op->running_rows ? 0 : plan_tree(op, p->x.taps);
        lay_out(op, p);
        if (op->memory.size <= CONVI_WORKER_BUDGET)
            break;
    }
    /* pool-blocks can slice a pixel's channels, and so needs less. */
    if (op->memory.size >=
        (p->kind == CONVI_POOLING ? CONVI_WORKER_BUDGET : CONVI_MAX_WORKER_BYTES))
        return convi_decline("its lines would not fit in memory");
    if (!is_accurate(op, p, terms))
        return convi_decline("its sums would be too long for the error bounds");
    op->epilogue = p->kind == CONVI_POOLING ? pooling_epilogue(op, p) : filter_epilogue(p, weight);
    complete_epilogue(op, p, weight);
    f->base.streams =
        f->stores_directly && convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;
    const convi_work work = {.seconds = estimate_seconds(op, p, terms),
                             .halo = p->y.taps / 4,
                             .row_multiple = op->running_columns ? 1 : op->band,
                             .worker_bytes = op->memory.size};
    return convi_tiled_schedule(f, work);
}

static convi_estimate configure_filter(const conv_context *ctx, const convi_problem *p,
                                       void *config)
{
    const char *why_not = convi_why_not_tiled(p);
    if (why_not || !convi_is_box(p))
        return convi_decline(why_not ? why_not : "it needs equal weights");
    const double weight = convi_weight_f64(p, 0, 0, 0, 0);
    if (!(fabs(weight) > 1e-30 && fabs(weight) < 1e20))
        return convi_decline("its weight is too large or too small");
    return configure_box(ctx, p, weight, config);
}

static convi_estimate configure_pooling(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    const char *why_not =
        p->pooling.reducer == CONVI_REDUCE_MEAN ? convi_why_not_tiled(p) : "it only averages";
    /* On Zen 5, 31x31 on 4K frames takes 4.3 ms here, and 3.1 ms in pool-blocks. */
    if (!why_not && !p->is_forced && !convi_is_integer(p->in.type) &&
        p->x.taps > CONVI_BOX_MAX_TERMS)
        why_not = "pool-lines or pool-blocks is faster on wide windows of floats";
    return why_not ? convi_decline(why_not)
                   : configure_box(ctx, p, 1 / convi_filter_taps(p), config);
}

const convi_algorithm convi_cpu_box = {"box", CONVI_SAMPLE_TYPES, configure_filter,
                                       convi_cpu_prepare,
                                       .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};
const convi_algorithm convi_cpu_pool_box = {"pool-box", CONVI_SAMPLE_TYPES, configure_pooling,
                                            convi_cpu_prepare};
