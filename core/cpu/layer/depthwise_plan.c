/* Configures depthwise and grouped layers: assigns filters to vectors, and packs them. */
#include "cpu/layer/depthwise.h"

#include "backend/accuracy.h"

enum {
    TARGET_PIXELS = 1 << 14, /* Of a block. */
    MIN_COLUMNS = 32,
    /* For the input under one row of a block: half of Zen 3's L2. */
    FIXED_ROW_BYTES = 256 << 10
};

/* For one vector of one pixel, in vector multiply-adds. */
enum { EPILOGUE_WORK = 4, PARTIAL_STORE_WORK = 16, SLIDING_WORK = 12 };

const convi_depthwise_kernel *convi_depthwise_kernel_for(const conv_context *ctx,
                                                         const convi_axis *x, bool permutes)
{
    const convi_depthwise_kernel *const table = ctx->kernels->layer->depthwise, *best = table;
    while (best->taps != 1 || best->permutes != permutes) /* A single tap fits any filter. */
        best++;
    for (const convi_depthwise_kernel *k = table; k->run; k++) {
        const bool fits = x->taps % k->taps == 0 && k->stride == x->stride &&
                          (x->stride == 1 || x->dilation == 1);
        if (fits && k->permutes == permutes && k->taps > best->taps)
            best = k;
    }
    return best;
}

static bool can_skip_zeros(const convi_depthwise_kernel *k, const convi_axis *x)
{
    return x->pad * k->stride <= CONVI_MAX_LEFT_PAD * convi_phases_of(k, x->dilation) * x->stride;
}

/* Every window's middle tap must lie on the input. */
static bool can_slide_along(const convi_axis *a, ptrdiff_t inputs, ptrdiff_t outputs)
{
    return a->taps == 3 && (a->stride == 1 || (a->stride == 2 && a->dilation == 1)) &&
           a->pad <= a->dilation && (outputs - 1) * a->stride - a->pad + a->dilation < inputs;
}

static bool can_slide(const convi_depthwise_layer *d)
{
    const convi_problem *p = &d->layer.problem;
    return d->channels == 1 && d->filters == 1 && !p->epilogue.has_residual &&
           p->y.stride == p->x.stride && can_slide_along(&p->y, p->in.h, p->out.h) &&
           can_slide_along(&p->x, p->in.w, p->out.w);
}

/* Vectors that straddle cache lines share them, and a long strided run would evict those. */
static bool needs_short_runs(const conv_context *ctx, const convi_problem *p)
{
    const bool straddles = p->in.c % CONVI_LINE_FLOATS != 0;
    return p->in.c > ctx->kernels->lanes &&
           (convi_cpu_tuning()->has_slow_outer_caches || (straddles && p->x.stride > 1));
}

/* The cost of one vector of one pixel, in vector multiply-adds. */
static double vector_work(const convi_depthwise_layer *d, const convi_depthwise_kernel *k)
{
    /* The loads for each output and row of taps, and each tap's overhead. */
    const double loads = k->permutes ? 2.5 + 0.5 * k->stride : 1.2 * k->stride;
    const double overhead = k->permutes ? 0.55 : 0.2;
    return convi_filter_taps(&d->layer.problem) * (fmax(loads / k->taps, 1) + overhead) +
           EPILOGUE_WORK;
}

static void assign_filters(convi_depthwise_layer *d)
{
    const convi_problem *p = &d->layer.problem;
    const ptrdiff_t lanes = d->layer.base.kernels->lanes;
    const ptrdiff_t groups = lanes / convi_max(d->channels, d->filters);
    d->set_filters = d->channels == 1 ? p->out.c : convi_max(groups, 1) * d->filters;
    d->set_vectors = convi_div_up(d->set_filters, lanes);
    d->vector_count = convi_div_up(p->out.c, d->set_filters) * d->set_vectors;
    if (d->channels == 1 && d->filters == 1) {
        /* The last vector overlaps the one before it, unless the residual may be the output. */
        d->plain_vectors = p->epilogue.has_residual ? p->out.c / lanes : d->vector_count;
        d->narrow = d->plain_vectors > 0 && p->out.c < lanes;
    }
    d->weights_stride = (1 + d->channels * p->y.taps * p->x.taps) * lanes;
}

/* The input vector is moved back where it would reach past the pixel's last channel. */
static convi_filter_vector place_vector(const convi_depthwise_layer *d, ptrdiff_t index)
{
    const convi_problem *p = &d->layer.problem;
    const ptrdiff_t lanes = d->layer.base.kernels->lanes, set = index / d->set_vectors;
    const ptrdiff_t filter = index < d->plain_vectors
                                 ? convi_clamp(p->out.c - lanes, 0, index * lanes)
                                 : set * d->set_filters + index % d->set_vectors * lanes;
    const ptrdiff_t end = convi_min((set + 1) * d->set_filters, p->out.c);
    return (convi_filter_vector){
        convi_clamp(filter / d->filters * d->channels, 0, convi_max(p->in.c - lanes, 0)), filter,
        convi_min(lanes, end - filter)};
}

static void pack_vector(const convi_depthwise_layer *d, convi_filter_vector v, ptrdiff_t taps,
                        float *weights, int32_t *order)
{
    const convi_problem *p = &d->layer.problem;
    const ptrdiff_t lanes = d->layer.base.kernels->lanes;
    for (ptrdiff_t lane = 0; lane < v.filters; lane++) {
        const ptrdiff_t k = v.filter + lane;
        weights[lane] = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < d->channels; c++) {
            order[c * lanes + lane] = (int32_t)(k / d->filters * d->channels + c - v.channel);
            for (ptrdiff_t i = 0; i < p->y.taps * p->x.taps; i++)
                weights[(1 + (i / taps * d->channels + c) * taps + i % taps) * lanes + lane] =
                    convi_weight(p, k, c, i / p->x.taps, i % p->x.taps);
        }
    }
}

static void pack(convi_layer *l)
{
    convi_depthwise_layer *d = (convi_depthwise_layer *)l;
    const ptrdiff_t count = d->vector_count, order_stride = d->channels * l->base.kernels->lanes;
    convi_filter_vector *vectors = convi_zone_allocate(&l->base.zone, count, sizeof *vectors);
    float *weights =
        convi_zone_allocate_zeroed(&l->base.zone, count, d->weights_stride * sizeof *weights);
    int32_t *order = convi_zone_allocate_zeroed(&l->base.zone, count, order_stride * sizeof *order);
    d->vectors = vectors;
    d->weights = weights;
    d->lanes = order;
    if (l->base.zone.status != CONV_OK)
        return;
    for (ptrdiff_t v = 0; v < count; v++) {
        vectors[v] = place_vector(d, v);
        pack_vector(d, vectors[v], (v < d->plain_vectors ? d->plain : d->permuting)->taps,
                    weights + v * d->weights_stride, order + v * order_stride);
    }
}

/*
 * The input under one row of a block takes half of L2. That size is fixed for staged blocks, since
 * it enters their estimate, and for the sliding kernel, which loses 8% by more on Zen 5.
 */
static ptrdiff_t max_block_columns(const convi_depthwise_layer *d, bool slides)
{
    const convi_layer *l = &d->layer;
    const convi_problem *p = &l->problem;
    if (d->narrow && !slides)
        return CONVI_MAX_NARROW_COLUMNS;
    const bool is_fixed = slides || convi_stages_input(l) || convi_stages_output(l);
    const ptrdiff_t row_bytes = is_fixed ? FIXED_ROW_BYTES : convi_cpu_tuning()->l2_bytes / 2;
    const double column_bytes = (double)p->in.c * (double)(p->y.taps * p->x.stride) * sizeof(float);
    return (ptrdiff_t)fmax((double)row_bytes / column_bytes, MIN_COLUMNS);
}

static double seconds(const convi_depthwise_layer *d, bool slides)
{
    const convi_kernels *kernels = d->layer.base.kernels;
    const convi_problem *p = &d->layer.problem;
    const ptrdiff_t permuted = d->vector_count - d->plain_vectors;
    const ptrdiff_t partial =
        permuted > 0 && d->set_filters % kernels->lanes ? d->vector_count / d->set_vectors : 0;
    const double work = slides ? SLIDING_WORK * (double)d->vector_count
                               : (double)d->plain_vectors * vector_work(d, d->plain) +
                                     (double)permuted * vector_work(d, d->permuting) +
                                     PARTIAL_STORE_WORK * (double)partial;
    return convi_cache_seconds(p) +
           convi_cpu_seconds(kernels,
                             (double)(p->out.n * p->out.h * p->out.w) * kernels->lanes * work);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p,
                                convi_depthwise_layer *d)
{
    if (!convi_plain_sum_suffices(p))
        return convi_decline("its sums would be too long for f32");
    if ((double)p->y.taps * (double)p->x.taps > CONVI_MAX_TAP_ROWS)
        return convi_decline("it takes kernels of at most 256 taps");
    const char *why_not = convi_layer_why_not(p);
    if (why_not)
        return convi_decline(why_not);

    CONVI_ASSERT_CONFIG_FITS(convi_depthwise_layer);
    *d = (convi_depthwise_layer){.layer = {convi_layer_op(ctx, sizeof *d), *p, .pack = pack},
                                 .channels = p->in.c / p->groups,
                                 .filters = p->out.c / p->groups,
                                 .plain = convi_depthwise_kernel_for(ctx, &p->x, false),
                                 .permuting = convi_depthwise_kernel_for(ctx, &p->x, true),
                                 .band = p->y.taps > 1 ? CONVI_BAND_ROWS : 1,
                                 .short_runs = needs_short_runs(ctx, p)};
    assign_filters(d);
    const bool slides = can_slide(d), permutes = d->plain_vectors < d->vector_count;

    convi_layer *l = &d->layer;
    l->compute = slides ? convi_depthwise_slide : convi_depthwise_compute;
    l->base.saturates = p->is_blur;
    l->unit_rows = l->unit_columns = 1;
    l->unit_filters = p->out.c;
    l->target_pixels = TARGET_PIXELS;
    l->min_channels = slides ? 1 : ctx->kernels->lanes;
    l->skips_rows = true;
    l->skips_columns = slides || (can_skip_zeros(d->plain, &p->x) &&
                                  (!permutes || can_skip_zeros(d->permuting, &p->x)));
    l->max_columns = max_block_columns(d, slides);
    l->compute_seconds = seconds(d, slides);
    return convi_layer_configure(l);
}

static convi_estimate configure_depthwise(const conv_context *ctx, const convi_problem *p,
                                          void *config)
{
    if (p->groups == 1 || p->in.c != p->groups)
        return convi_decline("it needs several groups of one input channel each");
    return configure(ctx, p, config);
}

static convi_estimate configure_grouped(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    const ptrdiff_t channels = p->in.c / p->groups;
    if (p->groups == 1 || channels == 1 || channels > convi_max(ctx->kernels->lanes, 4))
        return convi_decline(
            "it needs several groups, each of more than one input channel but at most a vector");
    return configure(ctx, p, config);
}

const convi_algorithm convi_cpu_depthwise = {"depthwise", CONVI_TYPES_WITHIN_F32,
                                             configure_depthwise, convi_cpu_prepare,
                                             .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};

const convi_algorithm convi_cpu_grouped = {"grouped", CONVI_TYPES_WITHIN_F32, configure_grouped,
                                           convi_cpu_prepare,
                                           .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};
