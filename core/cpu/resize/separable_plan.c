/* Plans the algorithm "resize": its order of passes, its strips and its horizontal microkernel. */
#include "backend/accuracy.h"
#include "base/float_mode.h"
#include "cpu/resize/separable.h"

CONVI_ASSERT_CONFIG_FITS(convi_separable_resize);

enum {
    STRIP_FLOATS = 2048, /* Twice that without a line buffer. Shorter rows stream less well. */
    MIN_PREFETCHED_BYTES = 6 << 20, /* On Zen 5, prefetching 5 MB from L3 loses a fifth. */
    MAX_EXCESS_BYTES = 16,          /* What a gather may write past a packed row. */
    MAX_PERMUTED_TAPS = 2 * CONVI_RESIZE_BLOCK, /* Those microkernels do not sum in blocks. */
    MAX_PERMUTED_WIDTH = 1 << 16 /* Their tables take a vector for each tap of each group. */
};

/* The same as convi_resize_reach(), in a line. */
static ptrdiff_t reach(const convi_separable_resize *op, const convi_problem *p, ptrdiff_t n)
{
    return op->is_sparse ? n * p->x.taps : convi_resize_reach(&p->resize.x, n);
}

/* Chooses the horizontal microkernel, and returns its cycles for each output pixel of a row. */
static double choose_horizontal(convi_separable_resize *op, const convi_problem *p, bool may_blend)
{
    /* Cycles on Zen 5. Most loads cross a cache line, as do the stores of a partial vector. */
    const double per_load = 1, per_operation = 0.35, per_store = 1, per_partial_store = 1.7;
    const convi_kernels *kernels = op->resize.base.kernels;
    const ptrdiff_t lanes = kernels->lanes, channels = op->channels, taps = p->x.taps;
    double best =
        (per_load * (double)taps + per_partial_store) * (double)convi_div_up(channels, lanes);
    op->run_horizontal = kernels->resize->by_pixels;
    op->horizontal = (convi_resize_horizontal){.channels = channels, .taps = taps, .pixels = 1};
    if (taps > MAX_PERMUTED_TAPS || convi_max(p->in.w, p->out.w) > MAX_PERMUTED_WIDTH)
        return best;
    for (const convi_permuting_kernel *k = kernels->resize->permuting; k->run; k++) {
        ptrdiff_t pixels = lanes / channels;
        while (pixels > 1 && (reach(op, p, pixels - 1) + k->taps) * channels > k->vectors * lanes)
            pixels--;
        const ptrdiff_t windows = convi_div_up(taps, k->taps);
        const double cycles =
            (double)windows * (per_load * k->vectors + per_operation * k->operations * k->taps) +
            (pixels * channels == lanes ? per_store : per_partial_store);
        if (pixels < 2 || cycles >= best * (double)pixels)
            continue;
        best = cycles / (double)pixels;
        op->blended_floats = may_blend && k->run_blending ? k->vectors * lanes : 0;
        op->run_horizontal = op->blended_floats > 0 ? k->run_blending : k->run;
        op->horizontal.taps = windows * k->taps;
        op->horizontal.pixels = pixels;
    }
    return best;
}

/* Chooses how rows are read, and the order of the passes. Returns as choose_horizontal() does. */
static double choose_passes(convi_separable_resize *op, const convi_problem *p)
{
    const ptrdiff_t lanes = op->resize.base.kernels->lanes;
    const double step = convi_resize_step(&p->resize.x), y_step = convi_resize_step(&p->resize.y);
    op->channels = p->in.c_stride == 1 ? p->in.c : 1;
    const bool is_dense = p->in.w_stride == op->channels;
    const double gap = step - (double)p->x.taps, half_vector = (double)lanes / 2;
    /* On Zen 5, a line buffer wins from an enlargement of 2 with AVX-512, and of 1 with AVX2. */
    const bool may_blend = p->in.type == CONV_F32 && p->out.type == CONV_F32 && is_dense &&
                           convi_max(p->y.taps, p->x.taps) <= 2 && y_step * (double)lanes >= 8 &&
                           gap < half_vector && p->in.w * op->channels >= 2 * lanes;
    op->is_sparse = false;
    op->blended_floats = 0;
    double cycles = choose_horizontal(op, p, may_blend);
    if (op->blended_floats == 0 && is_dense && gap * (double)op->channels >= half_vector) {
        op->is_sparse = true;
        cycles = choose_horizontal(op, p, false);
    }
    op->packs = op->is_sparse || !is_dense;
    op->prefetches = !op->packs && convi_packed_bytes(&p->in) >= MIN_PREFETCHED_BYTES;
    op->is_horizontal_first = op->blended_floats == 0 && y_step < 1 &&
                              p->y.taps + CONVI_RESIZE_ROWS - 1 <= CONVI_RESIZE_RING;
    return cycles;
}

/* Writes the weights of one group: for each lane if it has several pixels. */
static void pack_group(const convi_separable_resize *op, ptrdiff_t first, int32_t *order,
                       float *weights)
{
    const convi_resize_horizontal *h = &op->horizontal;
    const convi_resize_table *table = &op->resize.x;
    const ptrdiff_t lanes = h->pixels > 1 ? op->resize.base.kernels->lanes : 1;
    const ptrdiff_t copies = h->pixels > 1 ? h->channels : 1;
    const ptrdiff_t end = convi_min(first + h->pixels, op->resize.out.w);
    for (ptrdiff_t x = first, lane = 0; x < end; x++)
        for (ptrdiff_t c = 0; c < copies; c++, lane++) {
            order[lane] = (int32_t)(convi_resize_column(op, first, x) * h->channels + c);
            for (ptrdiff_t t = 0; t < table->taps; t++)
                weights[t * lanes + lane] = (float)table->weights[x * table->taps + t];
        }
}

static conv_status pack_tables(void *self, const convi_problem *p)
{
    convi_separable_resize *op = self;
    convi_resize_op *r = &op->resize;
    convi_resize_horizontal *h = &op->horizontal;
    convi_zone *zone = &r->base.zone;
    if (convi_resize_tabulate(zone, &p->resize, &r->y, &r->x) != CONV_OK)
        return zone->status;
    const ptrdiff_t lanes = h->pixels > 1 ? r->base.kernels->lanes : 1;
    const ptrdiff_t groups = convi_div_up(p->out.w, h->pixels);
    float *weights =
        convi_zone_allocate_zeroed(zone, groups, ((h->taps + 1) * lanes + 1) * sizeof *weights);
    if (!weights)
        return zone->status;
    int32_t *orders = (int32_t *)(weights + groups * h->taps * lanes);
    int32_t *offsets = orders + groups * lanes;
    for (ptrdiff_t g = 0, x = 0, left = 0; g < groups; g++, x += h->pixels) {
        left = x - left == op->strip_width ? x : left;
        offsets[g] = (int32_t)(convi_resize_column(op, left, x) * h->channels);
        pack_group(op, x, orders + g * lanes, weights + g * h->taps * lanes);
        /* A window that is read in place must end within the row. */
        const ptrdiff_t excess = op->blended_floats - (p->in.w - r->x.first[x]) * h->channels;
        offsets[g] -= (int32_t)convi_max(excess, 0);
        for (ptrdiff_t lane = 0; excess > 0 && lane < lanes; lane++)
            orders[g * lanes + lane] += (int32_t)excess;
    }
    h->offsets = offsets;
    h->orders = orders;
    h->weights = weights;
    return CONV_OK;
}

/* Cuts the width into strips of about equal size. Returns the most input columns that one has. */
static ptrdiff_t cut_strips(convi_separable_resize *op, const convi_problem *p)
{
    enum { MIN_WIDTH = 16 }; /* In outputs, so that neighbours share few columns. */
    const ptrdiff_t columns = reach(op, p, p->out.w - 1) + p->x.taps;
    const double strips = (double)convi_max(columns, p->out.w) * (double)op->channels /
                          (op->is_horizontal_first ? STRIP_FLOATS : 2 * STRIP_FLOATS);
    const ptrdiff_t width = (ptrdiff_t)((double)p->out.w / (double)(int64_t)(strips + 1)) + 1;
    op->strip_width =
        convi_round_up(convi_min(convi_max(width, MIN_WIDTH), p->out.w), op->horizontal.pixels);
    op->strips = convi_div_up(p->out.w, op->strip_width);
    return reach(op, p, convi_min(op->strip_width, p->out.w) - 1) + p->x.taps;
}

/* Returns the bytes of a worker's arrays, for strips of so many input columns. */
static ptrdiff_t reserve_lines(convi_separable_resize *op, const convi_problem *p,
                               ptrdiff_t columns)
{
    const ptrdiff_t lanes = op->resize.base.kernels->lanes;
    convi_resize_horizontal *h = &op->horizontal;
    h->from_stride = convi_padded_stride(columns * op->channels + 2 * lanes, sizeof(float));
    op->output_stride = convi_padded_stride(op->strip_width * op->channels + lanes, sizeof(float));
    op->packed_stride_bytes = convi_padded_stride(
        (columns * op->channels + lanes) * convi_element_bytes(&p->in) + MAX_EXCESS_BYTES, 1);
    ptrdiff_t bytes = 0;
    op->inputs_at = convi_reserve(&bytes, CONVI_RESIZE_ROWS, h->from_stride, sizeof(float));
    op->outputs_at =
        convi_reserve(&bytes, op->is_horizontal_first ? CONVI_RESIZE_RING : CONVI_RESIZE_ROWS,
                      op->output_stride, sizeof(float));
    op->result_at = convi_reserve(&bytes, 2, op->output_stride, sizeof(float));
    op->packed_at = convi_reserve(&bytes, op->packs ? p->y.taps : 0, op->packed_stride_bytes, 1);
    op->rows_at = convi_reserve(&bytes, 1, p->y.taps, sizeof(char *));
    op->weights_at = convi_reserve(&bytes, 1, p->y.taps, sizeof(float));
    return bytes;
}

/* The length of a plain sum that errs as much as one of `taps` terms in blocks. */
static ptrdiff_t blocked_terms(ptrdiff_t taps)
{
    return convi_min(taps, CONVI_RESIZE_BLOCK + taps / CONVI_RESIZE_BLOCK);
}

static double estimate_seconds(const convi_separable_resize *op, const convi_problem *p,
                               double horizontal_cycles)
{
    const double per_row = 60, per_vector = 1, per_packed_pixel = 1.5;
    const double per_pixel = per_vector * (double)op->channels / op->resize.base.kernels->lanes;
    const double columns = (double)(reach(op, p, p->out.w - 1) + p->x.taps);
    const double width = (double)p->out.w, height = (double)p->out.h, taps = (double)p->y.taps;
    const double reading = columns * per_pixel +
                           (op->packs ? per_packed_pixel * (op->is_sparse ? width : columns) : 0);
    const double cycles =
        op->is_horizontal_first
            ? (height * convi_resize_step(&p->resize.y) + taps) *
                      (reading + width * horizontal_cycles) +
                  height * (per_row + width * taps * per_pixel)
            : height * (per_row + taps * reading + width * (horizontal_cycles + per_pixel));
    const ptrdiff_t planes = p->in.n * (p->in.c / op->channels);
    return CONVI_CYCLES(cycles) * (double)planes;
}

static convi_estimate configure_two_passes(const conv_context *ctx, const convi_problem *p,
                                           void *config)
{
    convi_separable_resize *op = config;
    convi_resize_op *r = &op->resize;
    r->base = convi_cpu_op_of(ctx, sizeof *op, convi_separable_resize_compute, pack_tables);
    r->in = p->in;
    r->out = p->out;
    /* Saturating would spoil a cubic, and truncate integers, so those are redone in f64. */
    if (!convi_is_integer(p->in.type) &&
        (convi_resize_overshoots(&p->resize) || convi_is_integer(p->out.type) ||
         !CONVI_VECTORS_ROUND_TOWARD_ZERO))
        r->base.overflow_scale = 0;
    else
        r->base.saturates = !convi_is_integer(p->in.type);

    r->base.streams = convi_should_stream(&p->out);
    const double horizontal_cycles = choose_passes(op, p);
    const ptrdiff_t row_terms = op->horizontal.pixels > 1 ? p->x.taps : blocked_terms(p->x.taps);
    if (!convi_resize_sums_suffice(p, blocked_terms(p->y.taps) + row_terms))
        return convi_decline("its sums are too long for f32");

    const ptrdiff_t columns = cut_strips(op, p);
    if ((double)convi_max(columns, op->strip_width) * (double)op->channels > CONVI_WORKER_BUDGET)
        return convi_decline("its lines would be too long");
    const convi_work work = {estimate_seconds(op, p, horizontal_cycles),
                             p->in.n * (p->in.c / op->channels) * op->strips,
                             p->out.h,
                             .halo = op->is_horizontal_first ? CONVI_RESIZE_ROWS : 0,
                             .row_multiple = CONVI_RESIZE_ROWS,
                             .worker_bytes = reserve_lines(op, p, columns),
                             .adjacent_strips = op->strips};
    return work.worker_bytes > CONVI_WORKER_BUDGET ? convi_decline("its lines would be too long")
                                                   : convi_cpu_schedule(&r->base, p, work);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const convi_estimate estimate = configure_two_passes(ctx, p, config);
    return convi_configure_fused_resize(ctx, p, estimate, config);
}

const convi_algorithm convi_cpu_resize = {"resize", CONVI_TYPES_WITHIN_F32, configure,
                                          convi_cpu_prepare};
