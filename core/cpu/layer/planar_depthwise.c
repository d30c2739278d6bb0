/*
 * Depthwise layers on planar tensors, by the depthwise microkernel with its axes exchanged: a
 * vector holds adjacent pixels of a row, and the register tile extends down the rows. Each plane's
 * part of a block is first copied with its border, and split into one phase for each column of the
 * stride. A block takes few calls, so this also serves a single small plane.
 */
#include "base/border.h"
#include "cpu/layer/layer.h"

enum { MAX_TAPS = 256, MAX_PHASES = 4, MAX_VECTORS = 16, BLOCK_BYTES = 16 << 10, MIN_ROWS = 28 };

typedef struct planar_layer {
    convi_layer layer;
    const convi_depthwise_kernel *kernel;
    ptrdiff_t filters; /* For each channel. */
    ptrdiff_t phases;
    ptrdiff_t row_stride, phase_stride; /* Of the copy, in floats. */
    ptrdiff_t weight_count;
    const float *weights; /* For each filter its bias and [kw][kh]. */
} planar_layer;

/* Where a phase starts in each plane, and the lines that it is copied to. */
typedef struct phase {
    ptrdiff_t top, left;
    convi_lines lines;
} phase;

static void copy_phase(const convi_layer *l, const float *plane, phase f)
{
    const convi_problem *p = &l->problem;
    for (ptrdiff_t y = f.top, end = y + f.lines.count; y < end; y += f.lines.count) {
        const ptrdiff_t source = convi_border_index(p->border, y, p->in.h);
        f.lines.count = y >= 0 && y < p->in.h ? convi_min(end, p->in.h) - y : 1;
        if (source >= 0)
            convi_gather_lines(l, plane + source * p->in.h_stride, p->in.h_stride, f.left, f.lines);
        f.lines.first += f.lines.count * f.lines.stride;
    }
}

/* A constant border is left out, since it is filled once for all the planes. */
static phase find_phase(const planar_layer *d, const convi_layer_block *b, ptrdiff_t index)
{
    const convi_problem *p = &d->layer.problem;
    phase f = {
        b->at.y * p->y.stride - p->y.pad,
        b->at.x * p->x.stride - p->x.pad + index,
        {(float *)b->scratch + index * d->phase_stride, convi_input_span(&p->y, b->y.outputs),
         b->x.outputs + (convi_window_span(&p->x) - 1 - index) / p->x.stride, d->row_stride}};
    if (p->border == CONV_BORDER_CONSTANT) {
        const ptrdiff_t before = convi_min(convi_steps_to(-f.left, p->x.stride), f.lines.length);
        const ptrdiff_t within = convi_steps_to(p->in.w - f.left, p->x.stride);
        f.lines.length = convi_min(within, f.lines.length) - before;
        f.lines.first += before;
        f.left += before * p->x.stride;
    }
    return f;
}

/* The output rows split into `dilation` interleaved sets, each of which is an undilated filter. */
static void filter_plane(const planar_layer *d, const convi_layer_block *b,
                         convi_depthwise_pass *pass, convi_tap_row *taps, float *out,
                         ptrdiff_t out_stride)
{
    const convi_axis *y = &d->layer.problem.y;
    const ptrdiff_t sets = d->kernel->taps > 1 ? y->dilation : 1;
    const ptrdiff_t used = convi_min(sets, b->y.outputs);
    pass->x.in = (d->kernel->taps > 1 ? sets : y->stride) * d->row_stride;
    pass->x.out = sets * out_stride;
    for (ptrdiff_t set = 0; set < used; set++) {
        pass->width = convi_steps_to(b->y.outputs - set, sets);
        pass->epilogue.out = out + set * out_stride;
        d->kernel->run(pass);
        for (ptrdiff_t i = 0; i < pass->row_count && used > 1; i++)
            taps[i].pixels += (set + 1 < used ? 1 : -set) * d->row_stride * sizeof(float);
    }
}

static ptrdiff_t list_taps(const planar_layer *d, const float *copy, convi_tap_row *taps)
{
    const convi_problem *p = &d->layer.problem;
    ptrdiff_t count = 0;
    for (ptrdiff_t kx = 0, x = 0; kx < p->x.taps; kx++, x += p->x.dilation)
        for (ptrdiff_t ky = 0; ky < p->y.taps; ky += d->kernel->taps)
            taps[count++] = (convi_tap_row){
                .pixels = (uintptr_t)(copy + x % p->x.stride * d->phase_stride + x / p->x.stride +
                                      ky * p->y.dilation * d->row_stride),
                .end = PTRDIFF_MAX,
                .weights = (int)(1 + kx * p->y.taps + ky) * d->layer.base.kernels->lanes};
    return count;
}

/* The last vector of a row overlaps the one before it. A narrower row goes through the scratch. */
static void compute(const convi_layer *l, const convi_layer_block *b)
{
    const planar_layer *d = (const planar_layer *)l;
    const convi_problem *p = &l->problem;
    const convi_layer_kernels *kernels = l->base.kernels->layer;
    const ptrdiff_t lanes = l->base.kernels->lanes, copied = d->phases * d->phase_stride;
    float *copy = (float *)b->scratch, *narrow = copy + copied + d->weight_count * lanes;
    const convi_lines weights = {copy + copied, d->weight_count, lanes, lanes};
    convi_tap_row taps[MAX_TAPS];
    convi_filter_vector vectors[MAX_VECTORS];
    convi_depthwise_pass pass = {.rows = taps,
                                 .row_count = list_taps(d, copy, taps),
                                 .vectors = vectors,
                                 .height = 1,
                                 .weights = weights.first,
                                 .epilogue = b->epilogue};
    for (ptrdiff_t x = 0; x < b->x.outputs; x += lanes) {
        const ptrdiff_t at = convi_max(convi_min(x, b->x.outputs - lanes), 0);
        vectors[pass.vector_count++] = (convi_filter_vector){at, at, lanes};
    }
    phase phases[MAX_PHASES];
    for (ptrdiff_t i = 0; i < d->phases; i++)
        phases[i] = find_phase(d, b, i);
    convi_fill_lines(l, (float)p->border_value, (convi_lines){copy, 1, copied, 0});

    const float *plane = b->in + b->first_filter / d->filters * p->in.c_stride;
    for (ptrdiff_t k = b->first_filter; k < b->end_filter; plane += p->in.c_stride) {
        for (ptrdiff_t i = 0; i < d->phases; i++)
            copy_phase(l, plane, phases[i]);
        for (const ptrdiff_t end = k + d->filters; k < end; k++) {
            const convi_lines out = {b->epilogue.out + k * p->out.c_stride, b->y.outputs,
                                     b->x.outputs, p->out.h_stride};
            kernels->gather(d->weights + k * d->weight_count, 1, 0, &weights);
            if (out.length >= lanes) {
                filter_plane(d, b, &pass, taps, out.first, out.stride);
            } else {
                filter_plane(d, b, &pass, taps, narrow, lanes);
                kernels->gather(narrow, lanes, 1, &out);
            }
        }
    }
}

static double seconds(const planar_layer *d)
{
    /* In vector multiply-adds: for each vector, each weight's broadcast, and each plane. */
    enum { LOAD_WORK = 2, COPY_WORK = 5, EPILOGUE_WORK = 4, WEIGHT_WORK = 4, PLANE_WORK = 300 };
    static const double TAP_OVERHEAD = 0.2;
    const convi_kernels *kernels = d->layer.base.kernels;
    const convi_problem *p = &d->layer.problem;
    const double planes = (double)(p->out.n * p->out.c), taps = (double)d->weight_count;
    const double vectors = (double)(p->out.h * convi_div_up(p->out.w, kernels->lanes));
    const double loads = (double)LOAD_WORK * d->kernel->stride / d->kernel->taps;
    const double copies = COPY_WORK * (double)(d->phases * p->y.stride) / (double)d->filters;
    const double work =
        vectors * (taps * (fmax(loads, 1) + TAP_OVERHEAD) + copies + EPILOGUE_WORK) +
        WEIGHT_WORK * taps + PLANE_WORK;
    /* A dilated window's copy is mostly border, which each block fills once. */
    const double blocks = (double)(p->out.n * p->out.h * p->out.w) / (double)d->layer.target_pixels;
    const double border = (double)(d->phase_stride - d->layer.target_pixels * p->y.stride);
    const double filling = 2 * blocks * (double)d->phases * border;
    return convi_cache_seconds(p) +
           convi_cpu_seconds(kernels, kernels->lanes * planes * work + filling);
}

static void pack(convi_layer *l)
{
    planar_layer *d = (planar_layer *)l;
    const convi_problem *p = &l->problem;
    float *weights = convi_zone_allocate(&l->base.zone, p->out.c, d->weight_count * sizeof(float));
    d->weights = weights;
    if (!weights)
        return;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        *weights++ = p->epilogue.bias[k];
        for (ptrdiff_t kx = 0; kx < p->x.taps; kx++)
            for (ptrdiff_t ky = 0; ky < p->y.taps; ky++)
                *weights++ = convi_weight(p, k, 0, ky, kx);
    }
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (p->in.c != p->groups || p->epilogue.has_residual)
        return convi_decline("it needs one input channel for each group, and no residual");
    if (convi_filter_taps(p) > MAX_TAPS || convi_max(p->y.stride, p->x.stride) > MAX_PHASES)
        return convi_decline("it takes kernels of at most 256 taps, and strides of at most 4");
    const char *why_not = convi_planar_layer_why_not(p);
    if (why_not)
        return convi_decline(why_not);

    CONVI_ASSERT_CONFIG_FITS(planar_layer);
    planar_layer *d = config;
    *d = (planar_layer){
        .layer = {convi_layer_op(ctx, sizeof *d), *p, compute, pack, .is_planar = true},
        .kernel = convi_depthwise_kernel_for(ctx, &p->y, false),
        .filters = p->out.c / p->groups,
        .phases = convi_min(p->x.stride, convi_window_span(&p->x)),
        .weight_count = 1 + p->y.taps * p->x.taps};
    convi_layer *l = &d->layer;
    const ptrdiff_t lanes = ctx->kernels->lanes;
    const ptrdiff_t columns = convi_balanced_size(p->out.w, MAX_VECTORS * lanes, lanes);
    d->row_stride = convi_round_up(columns + (convi_window_span(&p->x) - 1) / p->x.stride, lanes);
    const ptrdiff_t row_bytes = d->phases * d->row_stride * p->y.stride * (ptrdiff_t)sizeof(float);
    const ptrdiff_t rows = convi_min(convi_max(BLOCK_BYTES / row_bytes, MIN_ROWS), p->out.h);
    d->phase_stride = convi_input_span(&p->y, rows) * d->row_stride;

    l->base.saturates = p->is_blur;
    l->unit_rows = 1;
    l->unit_columns = l->max_columns = columns;
    l->unit_filters = d->filters;
    l->target_pixels = rows * convi_min(columns, p->out.w);
    l->scratch_bytes =
        ((double)d->phases * (double)d->phase_stride + (double)((d->weight_count + rows) * lanes)) *
        sizeof(float);
    l->compute_seconds = seconds(d);
    return convi_layer_configure(l);
}

const convi_algorithm convi_cpu_planar_depthwise = {"planar_depthwise", CONVI_TYPES_F32, configure,
                                                    convi_cpu_prepare,
                                                    .may_overflow = CONVI_SATURATING_MAY_OVERFLOW};
