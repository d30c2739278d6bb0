/* Configures the direct and separable algorithms (microkernel, tiles), and packs their weights. */
#include "cpu/filter/line_buffer.h"

#include "backend/accuracy.h"
#include "base/sort.h"
#include "cpu/cpu.h"

#include <assert.h>
#include <float.h>

enum {
    MAX_TAPS = 16384, /* This bounds the height of the line buffer. */
    /* A separable column too tall for the budget may use this per tap; an FFT needs far more. */
    TALL_LINE_BYTES = 4096,
    MAX_BUNDLED_LINES = 2048,   /* This many lines of the narrowest tile fit a worker's budget. */
    NOMINAL_L2_BYTES = 1 << 20, /* Estimates take this, so that a cache's size changes no result. */
    TASKS_PER_WORKER = 16       /* Balances cores that are shared, or that differ in speed. */
};

/* A row of interleaved pixels is a row of samples whose taps lie a pixel apart. */
static void flatten_channels(convi_line_buffer_op *op)
{
    convi_problem *p = &op->problem;
    const ptrdiff_t reach = p->in.w + p->out.w + p->x.pad + convi_window_span(&p->x);
    if (!convi_is_interleaved(&p->in) || !convi_is_interleaved(&p->out) ||
        (p->epilogue.has_residual && !convi_is_interleaved(&p->epilogue.residual)) ||
        !convi_channels_alike(p) || reach > CONVI_MAX_EXTENT / p->in.c)
        return;

    op->reader.pixel = op->reader.stride = p->in.c;
    convi_layout *layouts[] = {&p->in, &p->out, &p->epilogue.residual};
    for (int i = 0; i < CONVI_COUNT(layouts); i++) {
        layouts[i]->w *= op->reader.pixel;
        layouts[i]->w_stride = layouts[i]->c = 1;
        layouts[i]->c_stride = 0;
    }
    p->groups = 1;
}

static void split_into_phases(convi_line_buffer_op *op)
{
    const convi_axis *y = &op->problem.y, *x = &op->problem.x;
    const ptrdiff_t y_common = convi_gcd(y->stride, y->dilation);
    const ptrdiff_t x_common = convi_gcd(x->stride, x->dilation);
    op->row_phases = convi_min(y->dilation / y_common, op->problem.out.h);
    op->row_stride = y->stride / y_common;
    op->phases = convi_min(x->stride / x_common, x->taps);
    op->tap_stride = x->dilation / x_common * op->reader.pixel;
    op->halo = (x->taps - 1) / op->phases * op->tap_stride;
    op->overhang = op->halo + 2 * (op->reader.pixel - 1);
}

/* Costs in multiply-adds of one lane, which convi_cpu_seconds() converts. */
enum {
    CARRY_COST = 7,      /* Of one step of a compensated sum. */
    BLOCK_COST = 40,     /* Of starting and storing a microkernel's block, for each lane. */
    ROW_FILTER_COST = 4, /* Of an output of the row filter, beside its taps. */
    LOAD_COST = 3,       /* Of copying a sample into the line buffer. */
    EPILOGUE_COST = 8    /* Of an output that passes through convi_write_row(). */
};
static const double UNALIGNED_LOAD_COST = 1.5, SCATTERED_SAMPLE_COST = 2.5, ROW_SECONDS = 20e-9;

static double carry_factor(const convi_line_buffer_op *op)
{
    return op->compensates ? 1 + (double)CARRY_COST / CONVI_COMPENSATED_RUN : 1;
}

/* Estimates a microkernel's time for the whole problem, in multiply-adds of one lane. */
static double kernel_work(const convi_line_buffer_op *op, const convi_direct_kernel *k)
{
    const convi_problem *p = &op->problem;
    const double kh = (double)op->pass.kh, kw = (double)op->pass.kw;
    const double vectors = (double)k->columns / op->base.kernels->lanes;
    const double fmas = k->rows * k->filters * vectors * kh * kw;
    /* Two loads or two multiply-adds issue per cycle, and an unaligned load may count twice. */
    const double line_taps = (kh + k->rows - 1) * kw;
    const double loads = line_taps * vectors * UNALIGNED_LOAD_COST + k->rows * k->filters * kh * kw;
    const double loops = k->kw ? 0 : line_taps;
    const double block =
        (double)op->pass.channels * (fmax(fmas, loads) + loads / 8 + loops) + BLOCK_COST;

    const ptrdiff_t passes = convi_div_up(convi_div_up(p->out.h, op->row_phases), k->rows);
    return block * carry_factor(op) * op->base.kernels->lanes *
           (double)(p->out.n * op->row_phases * passes) *
           (double)convi_div_up(p->out.w, k->columns) *
           (double)(p->groups * convi_div_up(op->group_filters, k->filters));
}

static void choose_kernel(convi_line_buffer_op *op)
{
    double min_work = INFINITY;
    op->kernel = op->base.kernels->direct;
    for (const convi_direct_kernel *k = op->base.kernels->direct; k->run; k++) {
        const bool fits = (k->kw == 0 || k->kw == op->pass.kw) &&
                          (k->run_compensated || !op->compensates) &&
                          (k->rows == 1 || (op->row_stride == 1 && op->pass.kh >= k->rows - 1));
        if (fits && kernel_work(op, k) < min_work) {
            min_work = kernel_work(op, k);
            op->kernel = k;
        }
    }
    assert(min_work < INFINITY && op->kernel->columns > 0); /* Some kernel fits any problem. */
}

static bool has_adjacent_channels(const convi_layout *layout)
{
    return layout->c > 1 && convi_abs(layout->c_stride) < convi_abs(layout->w_stride);
}

static void choose_bundle(convi_line_buffer_op *op)
{
    const convi_problem *p = &op->problem;
    op->bundle = 1;
    if (has_adjacent_channels(&p->in) || has_adjacent_channels(&p->out))
        for (ptrdiff_t groups = 2; groups <= CONVI_LINE_REALS; groups++)
            if (p->groups % groups == 0 && groups * op->pass.channels <= CONVI_LINE_REALS &&
                groups * op->pass.channels * p->y.taps <= MAX_BUNDLED_LINES)
                op->bundle = groups;
    op->channels = op->bundle * op->pass.channels;
    op->filters = op->bundle * op->group_filters;
}

static void lay_out_memory(convi_line_buffer_op *op, ptrdiff_t tile)
{
    /* Each segment starts on a cache line, and microkernels read to the end of a register tile. */
    const ptrdiff_t slack = CONVI_TILE_SEGMENTS * (op->block + CONVI_LINE_REALS);
    const ptrdiff_t lines =
        convi_min(op->channels, CONVI_WORKER_BUDGET / op->depth + 1) * op->depth;
    op->tile = tile;
    op->phase_stride =
        convi_padded_stride(tile + slack + CONVI_TILE_SEGMENTS * op->overhang, sizeof(real));
    op->line_stride = convi_padded_stride(op->phases * op->phase_stride, sizeof(real));
    op->sums_stride = convi_padded_stride(tile + slack, sizeof(real));
    op->ring_stride = op->separable ? op->sums_stride : op->line_stride;

    convi_line_buffer_memory m = {0};
    m.ring =
        convi_reserve(&m.size, lines / op->depth * op->ring_lines, op->ring_stride, sizeof(real));
    m.loaded = convi_reserve(&m.size, op->separable, op->line_stride, sizeof(real));
    m.sums = convi_reserve(&m.size, op->stores_directly ? 0 : op->kernel->rows * op->filters,
                           op->sums_stride, sizeof(real));
    m.lines = convi_reserve(&m.size, lines, CONVI_TILE_SEGMENTS, sizeof(void *));
    m.ahead = convi_reserve(&m.size, lines, 1, sizeof(void *));
    op->memory = m;
}

/*
 * Chooses the widest tiles whose lines fill at most half of L2, within the limits on the workspace.
 * Memory favours long rows: tiles that fit L1 are a fifth slower on Zen 3 and Zen 4.
 */
static void choose_tile(convi_line_buffer_op *op, ptrdiff_t l2_bytes)
{
    const convi_problem *p = &op->problem;
    const ptrdiff_t unit =
        op->kernel->columns / convi_gcd(op->kernel->columns, CONVI_LINE_REALS) * CONVI_LINE_REALS;
    const double lines =
        (double)op->channels * (double)op->ring_lines * (double)(op->separable ? 1 : op->phases) +
        (op->stores_directly ? 0 : (double)(op->kernel->rows * op->filters));
    const double cached = (double)l2_bytes / 2 / (lines * sizeof(real));
    const ptrdiff_t min_tile = op->separable ? 4 * unit : convi_max(4 * unit, op->halo);
    const ptrdiff_t widest = convi_max((ptrdiff_t)cached, min_tile);
    const size_t limit =
        p->workspace_limit < CONVI_WORKER_BUDGET ? p->workspace_limit : CONVI_WORKER_BUDGET;

    assert(widest > 0);
    const ptrdiff_t tiles = convi_div_up(p->out.w, widest);
    assert(tiles > 0);
    ptrdiff_t tile = convi_round_up(convi_div_up(p->out.w, tiles), unit);
    for (;; tile = convi_round_up(tile / 2, unit)) {
        lay_out_memory(op, tile);
        if (tile == unit || (size_t)op->memory.size + CONVI_ALIGNMENT <= limit)
            break;
    }
    op->tiles = convi_div_up(p->out.w, op->tile);
}

/*
 * Whether the rows of a pass would overflow one set of L1. Copying them is then faster: by 40% for
 * 7x7 on rows of 5120 reals, on Zen 3.
 */
static bool rows_collide(const convi_line_buffer_op *op)
{
    enum { WAY_REALS = 4096 / sizeof(real), WAYS = 8 };
    const convi_layout *in = &op->problem.in;
    const ptrdiff_t planes = in->c_stride % WAY_REALS == 0 ? op->pass.channels : 1;
    return !op->separable && in->h_stride % WAY_REALS == 0 && planes * op->depth > WAYS;
}

/* Chooses everything that depends on neither the threads nor the values of the weights. */
static void choose_layout(convi_line_buffer_op *op)
{
    const convi_problem *p = &op->problem;
    const bool separable = op->separable;
    flatten_channels(op);
    split_into_phases(op);
    op->pass.channels = p->in.c / p->groups;
    op->group_filters = p->out.c / p->groups;
    op->pass.kh = p->y.taps;
    op->pass.kw = separable ? 1 : p->x.taps;
    choose_kernel(op);
    choose_bundle(op);
    op->depth = p->y.taps + op->kernel->rows - 1;
    op->keeps_image = separable && p->y.taps > p->in.h;
    op->ring_lines = op->keeps_image ? p->in.h + 1 : op->depth;
    op->block = convi_max(op->kernel->columns, separable ? op->base.kernels->row->columns : 0);
    op->reads_in_place = convi_has_float_rows(&p->in) && p->x.stride == 1 && !rows_collide(op);
    op->stores_directly = (p->out.w_stride == 1 || p->out.w == 1) && !p->epilogue.has_residual &&
                          convi_is_vector_type(p->out.type);
    choose_tile(op, NOMINAL_L2_BYTES);
}

/* With more than an image's few channels, a row's samples are moved nearly one at a time. */
static double scattered_work(const convi_line_buffer_op *op, const convi_layout *layout)
{
    return convi_abs(layout->w_stride) > CONVI_MAX_INTERLEAVE
               ? SCATTERED_SAMPLE_COST * op->base.kernels->lanes
               : 0;
}

static double estimate_seconds(const convi_line_buffer_op *op)
{
    const convi_problem *p = &op->problem;
    const double rows = (double)(p->in.n * p->in.c) * (double)p->out.h *
                        (double)convi_min(op->row_stride, p->y.taps);
    const double loaded = rows * (double)op->phases * (double)(p->out.w + op->tiles * op->halo);
    const double filtered = op->separable ? rows * (double)convi_max(p->out.w, op->block) : 0;
    const double row_taps = (double)p->x.taps + 0.5 * fmin((double)p->x.taps, 8) + ROW_FILTER_COST;
    const double work =
        kernel_work(op, op->kernel) + filtered * row_taps * carry_factor(op) +
        (op->reads_in_place ? 0 : LOAD_COST * loaded) +
        (op->stores_directly ? 0 : EPILOGUE_COST * (double)convi_element_count(&p->out));
    const double scattered = scattered_work(op, &p->in) * loaded +
                             scattered_work(op, &p->out) * (double)convi_element_count(&p->out);
    /* On small images, most of the time goes to starting rows and to their last, partial tiles. */
    const double ends =
        p->out.w % op->kernel->columns ? (double)(p->out.n * p->out.c * p->out.h) : 0;
    const double starts = ROW_SECONDS * (rows * (double)op->tiles + ends);
    return starts + convi_cpu_seconds(op->base.kernels, work + scattered);
}

static void partition_rows(convi_line_buffer_op *op)
{
    const convi_problem *p = &op->problem;
    const convi_work work = {.seconds = op->seconds,
                             .strips =
                                 p->out.n * (p->groups / op->bundle) * op->row_phases * op->tiles,
                             .rows = convi_div_up(p->out.h, op->row_phases),
                             .halo = (op->separable ? 2 : 1) * op->depth,
                             .row_multiple = op->kernel->rows,
                             .worker_bytes = op->memory.size,
                             .adjacent_strips = op->row_phases * op->tiles,
                             .tasks_per_worker = TASKS_PER_WORKER};
    convi_cpu_schedule(&op->base, p, work);
}

static ptrdiff_t tap_offset(const convi_line_buffer_op *op, ptrdiff_t kx)
{
    return kx % op->phases * op->phase_stride + kx / op->phases * op->tap_stride;
}

static bool longer_first(const void *a, const void *b)
{
    const convi_tap_group *first = a, *second = b;
    return first->length != second->length ? first->length > second->length
                                           : first->offset < second->offset;
}

/*
 * Groups the taps that lie `spacing` samples apart, and returns the number of groups. With a NULL
 * `tap_groups` it only counts them.
 */
static ptrdiff_t group_taps(const convi_line_buffer_op *op, int spacing,
                            convi_tap_group *tap_groups)
{
    const ptrdiff_t taps = op->problem.x.taps;
    const int max_length =
        spacing % op->base.kernels->lanes ? CONVI_MAX_SHIFTED_TAP_GROUP : CONVI_MAX_TAP_GROUP;
    const ptrdiff_t apart =
        spacing % op->tap_stride ? taps : convi_min(spacing / op->tap_stride * op->phases, taps);
    ptrdiff_t count = 0;
    for (ptrdiff_t first = 0; first < apart; first++) {
        ptrdiff_t left = convi_div_up(taps - first, apart), kx = first;
        for (ptrdiff_t pieces = convi_div_up(left, max_length); pieces > 0; pieces--, count++) {
            convi_tap_group group = {.offset = tap_offset(op, kx), .length = (int)(left / pieces)};
            for (int i = 0; i < group.length; i++, left--, kx += apart)
                group.weights[i] = op->problem.row[kx] * op->row_scale;
            if (tap_groups)
                tap_groups[count] = group;
        }
    }
    return count;
}

/* Chooses the spacing with the least work, where an unaligned load counts as two lane shifts. */
static void choose_tap_groups(convi_line_buffer_op *op, convi_tap_group *tap_groups)
{
    ptrdiff_t min_work = PTRDIFF_MAX;
    for (const convi_row_kernel *k = op->base.kernels->row; k->run; k++) {
        const ptrdiff_t loads = group_taps(op, k->spacing, NULL);
        const ptrdiff_t shifts =
            k->spacing % op->base.kernels->lanes ? op->problem.x.taps - loads : 0;
        if (2 * loads + shifts < min_work) {
            min_work = 2 * loads + shifts;
            op->row_kernel = k;
        }
    }
    op->row_filter = (convi_row_filter){
        tap_groups, group_taps(op, op->row_kernel->spacing, tap_groups), op->compensates};
    convi_sort(tap_groups, op->row_filter.count, sizeof *tap_groups, longer_first);
}

/* Filters that only pad a block keep weights of zero, and their outputs are discarded. */
static void pack_weights(const convi_line_buffer_op *op, real *weights, real *bias)
{
    const convi_problem *p = &op->problem;
    const ptrdiff_t group_filters = op->group_filters, block_filters = op->kernel->filters;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        const ptrdiff_t f = k % group_filters;
        const ptrdiff_t block = k / group_filters * op->group_blocks + f / block_filters;
        real *to = weights + block * op->block_weights + f % block_filters;
        bias[block * block_filters + f % block_filters] = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < op->pass.channels; c++)
            for (ptrdiff_t y = 0; y < op->pass.kh; y++)
                for (ptrdiff_t x = 0; x < op->pass.kw; x++, to += block_filters)
                    *to =
                        op->separable ? p->column[y] / op->row_scale : convi_weight(p, k, c, y, x);
    }
}

static void scale_weights(convi_line_buffer_op *op, ptrdiff_t count, real *scaled)
{
    op->scale = convi_filter_scale(&op->problem);
    op->scaled_weights = op->scale < 1 ? scaled : NULL;
    for (ptrdiff_t i = 0; i < count; i++)
        scaled[i] = op->pass.weights[i] * op->scale;
}

static bool block_rows_alias(const convi_line_buffer_op *op)
{
    const ptrdiff_t filters = convi_min(op->kernel->filters, op->group_filters);
    const uintptr_t row = op->out_row_bytes, filter = op->out_filter_bytes;
    for (ptrdiff_t i = 1; i < op->kernel->rows * filters; i++)
        if (convi_streams_alias(convi_cpu_tuning(), i / filters * row + i % filters * filter))
            return true;
    return false;
}

/*
 * Non-temporal stores pay only where each row of a register tile fills whole cache lines. 4K
 * aliasing is harmless in a separable filter, which reads no memory while it stores.
 */
static bool should_stream(const convi_line_buffer_op *op)
{
    const convi_layout *out = &op->problem.out;
    const bool stalls = !op->separable && block_rows_alias(op);
    return convi_should_stream(out) && op->kernel->columns % CONVI_LINE_REALS == 0 &&
           out->h_stride % CONVI_LINE_REALS == 0 &&
           (op->filters == 1 || out->c_stride % CONVI_LINE_REALS == 0) && !stalls;
}

/* Saturation costs as much as two taps, so it is enabled only where results can be huge. */
static void set_up_stores(convi_line_buffer_op *op)
{
    const convi_problem *p = &op->problem;
    convi_direct_pass *pass = &op->pass;
    if (!op->stores_directly) {
        pass->type = REAL_TYPE;
        op->out_filter_bytes = op->sums_stride * (ptrdiff_t)sizeof(real);
        op->out_row_bytes = op->filters * op->out_filter_bytes;
        return;
    }
    op->out_filter_bytes = convi_byte_offset(&p->out, 0, 1, 0, 0);
    op->out_row_bytes =
        convi_byte_offset(&p->out, 0, 0, convi_min(op->row_phases, p->out.h - 1), 0);
    pass->type = p->out.type;
    pass->stream = op->base.streams = should_stream(op);
    pass->has_activation = convi_has_activation(p);
    pass->activation = p->epilogue.activation;
    if (!convi_is_integer(p->out.type))
        return;

    const double gain =
        convi_l1_norm(pass->weights, p->groups * op->group_blocks * op->block_weights) *
        (op->separable ? convi_l1_norm(p->row, p->x.taps) : 1);
    const double max_sample = convi_largest_magnitude(p->in.type) + fabs(p->border_value);
    const double max_sum = gain * max_sample + convi_l1_norm(p->epilogue.bias, p->out.c);
    pass->saturates = !(convi_activate(pass->activation, (real)fmin(max_sum, REAL_MAX)) < 0x1p30);
}

/* Prefetching pays for an input that is not in the cache, and whose rows are read densely. */
static ptrdiff_t prefetch_column_bytes(const convi_problem *p)
{
    const double stride_bytes = (double)convi_byte_offset(&p->in, 0, 0, 0, 1) * (double)p->x.stride;
    return stride_bytes > 0 && stride_bytes <= CONVI_CACHE_LINE &&
                   convi_packed_bytes(&p->in) > NOMINAL_L2_BYTES
               ? (ptrdiff_t)stride_bytes
               : 0;
}

static conv_status finish(void *self, const convi_problem *given)
{
    convi_line_buffer_op *op = self;
    convi_zone *zone = &op->base.zone;
    const convi_problem *p = &op->problem;
    (void)given; /* `p` may have its channels flattened. */
    choose_tile(op, convi_cpu_tuning()->l2_bytes);
    partition_rows(op);

    op->group_blocks = convi_div_up(op->group_filters, op->kernel->filters);
    op->block_weights = op->pass.channels * op->pass.kh * op->pass.kw * op->kernel->filters;
    const ptrdiff_t blocks = p->groups * op->group_blocks;
    real *weights = convi_zone_allocate_zeroed(
        zone, blocks, (2 * op->block_weights + op->kernel->filters) * sizeof(real));
    ptrdiff_t *taps = convi_zone_allocate(zone, op->pass.kw, sizeof *taps);
    convi_tap_group *tap_groups =
        convi_zone_allocate(zone, op->separable ? p->x.taps : 0, sizeof *tap_groups);
    if (zone->status != CONV_OK)
        return CONV_ERR_MEMORY;

    op->pass.weights = weights;
    op->pass.taps = taps;
    real *bias = weights + blocks * op->block_weights;
    op->pass.bias = convi_l1_norm(p->epilogue.bias, p->out.c) > 0 ? bias : NULL;
    op->row_scale = op->separable ? convi_overflow_scale(p, p->row, p->x.taps) : 1;
    pack_weights(op, weights, bias);
    scale_weights(op, blocks * op->block_weights, bias + blocks * op->kernel->filters);
    for (ptrdiff_t kx = 0; kx < op->pass.kw; kx++)
        taps[kx] = tap_offset(op, kx) * (ptrdiff_t)sizeof(real);
    if (op->separable)
        choose_tap_groups(op, tap_groups);
    set_up_stores(op);
    op->prefetch_column_bytes = prefetch_column_bytes(p);
    return CONV_OK;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *problem,
                                bool separable, convi_line_buffer_op *op)
{
    const double taps = separable ? (double)convi_max(problem->y.taps, problem->x.taps)
                                  : convi_filter_taps(problem);
    if (taps > MAX_TAPS)
        return convi_decline("it adds at most 16384 taps in a row");
    const char *too_large = "the rows that it keeps would not fit its workspace";
    if ((double)convi_window_span(&problem->x) * sizeof(real) > CONVI_WORKER_BUDGET)
        return convi_decline(too_large);
    *op = (convi_line_buffer_op){
        .base = convi_cpu_op_of(ctx, sizeof *op, convi_line_buffer_compute, finish),
        .problem = *problem,
        .reader = convi_input_reader(convi_real_kernels(ctx->kernels), problem),
        .separable = separable,
        .pass.activation = convi_no_activation(),
        .compensates = separable ? !convi_separable_sums_suffice(problem)
                                 : !convi_plain_sum_suffices(problem)};
    choose_layout(op);
    if (op->memory.size >=
        convi_max(CONVI_WORKER_BUDGET, separable ? op->pass.kh * TALL_LINE_BYTES : 0))
        return convi_decline(too_large);
    op->seconds = estimate_seconds(op);
    return convi_takes(op->seconds);
}

static convi_estimate configure_direct(const conv_context *ctx, const convi_problem *p,
                                       void *config)
{
    return configure(ctx, p, false, config);
}

static convi_estimate configure_separable(const conv_context *ctx, const convi_problem *p,
                                          void *config)
{
    if (p->weights)
        return convi_decline("it needs the kernel as a column and a row");
    return configure(ctx, p, true, config);
}

const convi_algorithm REAL_NAME(convi_cpu_direct) = {
    "direct", CONVI_REAL_TYPES, configure_direct, convi_cpu_prepare, .f64 = &convi_cpu_direct_f64};
const convi_algorithm REAL_NAME(convi_cpu_separable) = {"separable", CONVI_REAL_TYPES,
                                                        configure_separable, convi_cpu_prepare,
                                                        .f64 = &convi_cpu_separable_f64};
