/*
 * Dense layers on planar tensors, by the GEMM microkernel with M = filters and N = pixels. The
 * panel is the im2col matrix of NR pixels, with a row for each tap and channel, and a last row of
 * ones that multiplies the bias. Nothing is transposed, and the vectors are full for any number of
 * filters.
 */
#include "base/border.h"
#include "cpu/layer/layer.h"

enum { MAX_DEPTH = 2048, BLOCK_PANELS = 8, TASK_FILTERS = 48 };

typedef struct planar_layer {
    convi_layer layer;
    const convi_gemm_kernel *kernel;
    ptrdiff_t channels, filters; /* Of a group. */
    ptrdiff_t width;             /* The output's width before its rows were merged. */
    ptrdiff_t depth, kc;
    const float *weights; /* For each filter [taps][channels], and its bias. */
} planar_layer;

/* Packs the im2col panel of `count` pixels, from pixel `first` of an image on. */
static void fill_panel(const planar_layer *g, const float *planes, ptrdiff_t first, ptrdiff_t count,
                       convi_lines panel)
{
    const convi_layer *l = &g->layer;
    const convi_problem *p = &l->problem;
    convi_lines to = {.count = g->channels, .stride = panel.stride};
    ptrdiff_t y = first / g->width, x = first % g->width;
    for (ptrdiff_t done = 0; done < count; done += to.length, y++, x = 0) {
        to.length = convi_min(g->width - x, count - done);
        for (ptrdiff_t ky = 0, line = 0; ky < p->y.taps; ky++) {
            const ptrdiff_t row = convi_border_index(
                p->border, y * p->y.stride - p->y.pad + ky * p->y.dilation, p->in.h);
            for (ptrdiff_t kx = 0; kx < p->x.taps; kx++, line += g->channels) {
                to.first = panel.first + line * panel.stride + done;
                if (row < 0)
                    convi_fill_lines(l, (float)p->border_value, to);
                else
                    convi_gather_lines(l, planes + row * p->in.h_stride, p->in.c_stride,
                                       x * p->x.stride - p->x.pad + kx * p->x.dilation, to);
            }
        }
    }
    if (count < panel.stride)
        convi_fill_lines(
            l, 0, (convi_lines){panel.first + count, g->depth, panel.stride - count, panel.stride});
    convi_fill_lines(
        l, 1, (convi_lines){panel.first + (g->depth - 1) * panel.stride, 1, panel.stride, 0});
}

/* Panels prefetch in pairs: each fetches the next pair's pixels in half of `count` planes. */
static convi_prefetch_range planes_ahead(const float *pixel, ptrdiff_t count,
                                         ptrdiff_t plane_stride, ptrdiff_t nr, bool second)
{
    const ptrdiff_t half = (count + 1) / 2, bytes = plane_stride * (ptrdiff_t)sizeof(float);
    const ptrdiff_t ahead = (second ? nr : 2 * nr) * (ptrdiff_t)sizeof(float);
    return (convi_prefetch_range){(uintptr_t)pixel + ahead + second * half * bytes, half * bytes,
                                  bytes};
}

static void multiply(const planar_layer *g, convi_gemm_pass pass, convi_lines panel)
{
    const bool activates = pass.epilogue.activates;
    convi_segment segment = {0};
    pass.segments = &segment;
    pass.segment_count = 1;
    for (; segment.gap < g->depth; segment.gap += g->kc) {
        pass.depth = segment.length = convi_min(g->kc, g->depth - segment.gap);
        pass.weights = panel.first + segment.gap * panel.stride;
        pass.epilogue.activates = activates && segment.gap + segment.length == g->depth;
        g->kernel->run(&pass);
        pass.epilogue.residual = pass.epilogue.out;
        pass.x.residual = pass.x.out;
        pass.next_weights.bytes = pass.next_input.bytes = 0;
    }
}

/* Computes filters [begin, end), all of one group, on one row of a block. */
static void compute_run(const planar_layer *g, const convi_layer_block *b, ptrdiff_t y,
                        ptrdiff_t begin, ptrdiff_t end)
{
    const convi_layer *l = &g->layer;
    const convi_problem *p = &l->problem;
    const ptrdiff_t nr = g->kernel->nr, nr_unit = g->kernel->nr_unit;
    const ptrdiff_t first = (b->at.y + y) * p->out.w + b->at.x;
    const float *planes = b->in + begin / g->filters * g->channels * p->in.c_stride;
    const convi_kernel_epilogue epilogue = convi_epilogue_at(
        b->epilogue, begin * p->out.c_stride + y * p->out.h_stride,
        begin * p->epilogue.residual.c_stride + y * p->epilogue.residual.h_stride);
    convi_gemm_pass pass = {.in = g->weights + begin * g->depth,
                            .rows = 1,
                            .columns = end - begin,
                            .x = {g->depth, p->out.c_stride, p->epilogue.residual.c_stride}};
    for (ptrdiff_t x = 0, index = 0; x < b->x.outputs; x += pass.filters, index++) {
        const ptrdiff_t left = b->x.outputs - x;
        pass.filters = left <= nr ? left : left < 2 * nr ? convi_round_up(left / 2, nr_unit) : nr;
        pass.epilogue = convi_epilogue_at(epilogue, x, x);
        if (p->in.w == p->out.w)
            pass.next_weights =
                planes_ahead(planes + first + x, g->channels, p->in.c_stride, nr, index % 2);
        pass.next_input =
            planes_ahead(pass.epilogue.out, end - begin, p->out.c_stride, nr, index % 2);
        const convi_lines panel = {(float *)b->scratch,
                                   .stride = (pass.filters + nr_unit - 1) & -nr_unit};
        fill_panel(g, planes, first + x, pass.filters, panel);
        multiply(g, pass, panel);
    }
}

static void compute(const convi_layer *l, const convi_layer_block *b)
{
    const planar_layer *g = (const planar_layer *)l;
    for (ptrdiff_t k = b->first_filter, end; k < b->end_filter; k = end) {
        end = convi_min((k / g->filters + 1) * g->filters, b->end_filter);
        for (ptrdiff_t y = 0; y < b->y.outputs; y++)
            compute_run(g, b, y, k, end);
    }
}

static bool join_rows(convi_layout *layout)
{
    const bool adjoin = layout->h_stride == layout->w || layout->h == 1;
    layout->h_stride = layout->w *= layout->h;
    layout->h = 1;
    return adjoin;
}

/* Merges the output's rows into one where possible, and for a 1x1 layer the input's too. */
static void reshape(planar_layer *g, const convi_problem *given)
{
    convi_problem p = *given;
    g->width = p.out.w;
    if (!join_rows(&p.out) || (p.epilogue.has_residual && !join_rows(&p.epilogue.residual)))
        return;
    g->layer.problem = p;
    if (convi_is_pointwise(given) && join_rows(&p.in)) {
        g->layer.problem = p;
        g->width = p.out.w;
    }
}

static double seconds(const planar_layer *g)
{
    /* In vector multiply-adds: for each vector, each call that copies lines, and each panel. */
    enum { EPILOGUE_WORK = 4, COPY_WORK = 6, CALL_WORK = 150, PANEL_WORK = 300 };
    enum { MIN_MR = 4 }; /* Fewer rows cannot hide the latency of the multiply-adds. */
    const convi_kernels *kernels = g->layer.base.kernels;
    const convi_problem *p = &g->layer.problem;
    const double rows = (double)(p->out.n * p->out.h * p->groups), depth = (double)g->depth;
    const double vectors = rows * (double)convi_div_up(p->out.w, kernels->lanes);
    const double panels = rows * (double)convi_div_up(p->out.w, g->kernel->nr);
    const double pieces = panels + rows * ((double)p->out.w / (double)g->width - 1);
    const double products =
        vectors * (double)convi_max(g->filters, MIN_MR) * (depth + EPILOGUE_WORK);
    const double copies =
        (vectors + pieces) * depth * (p->x.stride > 2 ? kernels->lanes : COPY_WORK) +
        pieces * (double)(p->y.taps * p->x.taps) * CALL_WORK;
    return convi_cpu_seconds(kernels, kernels->lanes * (products + copies + PANEL_WORK * panels));
}

static void pack(convi_layer *l)
{
    planar_layer *g = (planar_layer *)l;
    const convi_problem *p = &l->problem;
    const ptrdiff_t taps = p->y.taps * p->x.taps;
    float *weights = convi_zone_allocate(&l->base.zone, p->out.c, g->depth * sizeof(float));
    g->weights = weights;
    if (!weights)
        return;
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        for (ptrdiff_t tap = 0; tap < taps; tap++)
            for (ptrdiff_t c = 0; c < g->channels; c++)
                *weights++ = p->weights[k * p->filter_stride + c * taps + tap];
        *weights++ = p->epilogue.bias[k];
    }
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (convi_filter_taps(p) > MAX_DEPTH)
        return convi_decline("it adds at most 2048 taps");
    const char *why_not = convi_planar_layer_why_not(p);
    if (why_not)
        return convi_decline(why_not);

    CONVI_ASSERT_CONFIG_FITS(planar_layer);
    planar_layer *g = config;
    *g = (planar_layer){
        .layer = {convi_layer_op(ctx, sizeof *g), *p, compute, pack, .is_planar = true},
        .kernel = convi_gemm_kernel_for(ctx, CONV_F32, CONV_F32),
        .channels = p->in.c / p->groups,
        .filters = p->out.c / p->groups};
    reshape(g, p);
    g->depth = g->channels * p->y.taps * p->x.taps + 1;
    g->kc = convi_balanced_size(g->depth, CONVI_GEMM_MAX_KC + 4, 4);

    convi_layer *l = &g->layer;
    const ptrdiff_t nr = g->kernel->nr;
    l->unit_rows = 1;
    l->unit_columns = 2 * nr;
    l->unit_filters = p->groups > 1 ? g->filters : convi_round_up(TASK_FILTERS, g->kernel->mr);
    l->target_pixels = l->max_columns = BLOCK_PANELS * nr;
    l->scratch_bytes = (double)(g->depth * nr) * sizeof(float);
    l->weight_bytes = (double)p->out.c * (double)g->depth * sizeof(float);
    l->compute_seconds = seconds(g);
    return convi_layer_configure(l);
}

const convi_algorithm convi_cpu_planar_gemm = {"planar_gemm", CONVI_TYPES_F32, configure,
                                               convi_cpu_prepare, .may_overflow = true};
