/* Chooses the panels, rounds and blocks of gemm, and packs its weights. */
#include "cpu/layer/gemm.h"

#include "backend/accuracy.h"

#include <string.h>

enum {
    /* Of a block. On Zen 4, 192 pixels cost a layer of 16 channels 6%. */
    INPUT_BYTES = 128 << 10,
    MAX_PIXELS = 2048,
    MAX_COLUMNS = 384,
    PACKED_AT_ONCE = 8,
    FOLDING = 2,            /* Adding up a pixel's pairs takes as long as so many multiply-adds. */
    MIN_SKIPPING_HEIGHT = 6 /* A column near the border has tiles of its own to fill. */
};

/* Of a pixel that is far from the border. */
static ptrdiff_t segment_count(const convi_gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    return p->y.taps * (p->groups == 1 && p->x.dilation == 1 ? 1 : p->x.taps);
}

/* The time for one pixel of one group, in multiply-adds of one lane. */
static double pixel_work(const convi_gemm_layer *g)
{
    const convi_kernels *kernels = g->layer.ctx->kernels;
    /* Each group passes over all the pixels anew, for a little of each. */
    const ptrdiff_t starts = 2 * segment_count(g) + (g->layer.problem.groups > 1 ? 25 : 0);
    const double panels = (double)convi_div_up(g->filters, g->nr);
    /* A single vector has a load for each multiply-add. */
    const double vectors = fmax((double)g->padded_filters / kernels->lanes, 1.2 / (double)g->kr);
    const double ragged = g->filters < g->padded_filters ? 3 : 0;
    return kernels->lanes *
           (vectors * (double)(g->depth + 2) + panels * (double)(starts + 2) + ragged);
}

/* Each pixel in a corner has taps of its own in a round, and so makes a slow tile. */
static bool should_skip_columns(const convi_gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t narrowness = convi_div_up(g->layer.ctx->kernels->layer->panel, g->nr);
    const ptrdiff_t rows = convi_min(convi_div_up(g->kc, g->channels * p->x.taps), p->y.taps);
    const ptrdiff_t corners = (rows - 1) / p->y.stride * ((p->x.taps - 1) / p->x.stride);
    return convi_max(p->y.taps, p->x.taps) <= CONVI_MAX_SKIPPING_TAPS &&
           (!convi_splits_depth(g) || p->out.h >= MIN_SKIPPING_HEIGHT) &&
           corners * narrowness * 16 <= p->out.h * p->out.w;
}

/* Each row near the border has tiles of its own to fill, but in rounds few rows are near. */
static bool should_skip_rows(const convi_gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    return p->y.taps <= CONVI_MAX_SKIPPING_TAPS && p->out.w >= (convi_splits_depth(g) ? 3 : 10);
}

/* Pairs pay where the filters would leave half a vector empty, or where loads set the pace. */
static bool should_pair(const convi_gemm_layer *g)
{
    const convi_kernels *kernels = g->layer.ctx->kernels;
    if (g->filters > kernels->layer->paired_panel)
        return false;
    const ptrdiff_t segments = segment_count(g);
    const ptrdiff_t pairs = segments * convi_div_up(g->depth / segments, 2);
    const double vectors =
        fmax((double)convi_div_up(g->filters, kernels->lanes), convi_cpu_tuning()->broadcast_cost);
    return (double)(pairs * convi_div_up(2 * g->filters, kernels->lanes) + FOLDING) <
           (double)g->depth * vectors;
}

/* Makes one column of an image's pixels, if they are f32 and evenly spaced. */
static bool make_column(convi_layout *layout)
{
    const bool even = layout->type == CONV_F32 && layout->c_stride == 1 &&
                      layout->h_stride == layout->w * layout->w_stride;
    layout->h *= layout->w;
    layout->h_stride = layout->w_stride;
    layout->w = 1;
    return even;
}

/* A 1x1 layer is taken as a column, which can be cut at any pixel. */
static convi_problem reshaped(const convi_problem *given)
{
    convi_problem p = *given;
    const bool done = convi_is_pointwise(&p) && make_column(&p.in) && make_column(&p.out) &&
                      (!p.epilogue.has_residual || make_column(&p.epilogue.residual));
    return done ? p : *given;
}

static bool design(convi_gemm_layer *g, const conv_context *ctx, const convi_problem *given,
                   const char **why)
{
    *g = (convi_gemm_layer){
        .layer = {.ctx = ctx, .problem = reshaped(given), .compute = convi_gemm_compute},
        .channels = given->in.c / given->groups,
        .filters = given->out.c / given->groups};
    const convi_problem *p = &g->layer.problem;
    g->depth = g->channels * p->y.taps * p->x.taps;
    g->kr = should_pair(g) ? 2 : 1;
    g->padded_filters = convi_round_up(g->filters, ctx->kernels->lanes / g->kr);
    g->nr = convi_balanced_size(g->filters, ctx->kernels->layer->panel, ctx->kernels->lanes);
    g->kc = convi_balanced_size(g->depth, CONVI_GEMM_MAX_KC, CONVI_LINE_FLOATS);

    convi_layer *l = &g->layer;
    const double read =
        fmin((double)p->in.c * (double)(p->y.stride * p->x.stride), CONVI_GEMM_MAX_KC);
    l->unit_rows = l->unit_columns = 1;
    l->unit_filters = p->groups > 1 ? g->filters : g->nr;
    l->skips_columns = should_skip_columns(g);
    l->skips_rows = l->skips_columns || should_skip_rows(g);
    l->target_pixels = (ptrdiff_t)fmin(INPUT_BYTES / (read * sizeof(float)), MAX_PIXELS);
    l->max_columns = MAX_COLUMNS;
    l->weight_bytes =
        (double)p->groups * (double)g->padded_filters * (double)g->depth * sizeof(float);
    const double pixels = (double)(p->out.n * p->out.h * p->out.w);
    l->compute_seconds =
        fmax(convi_cpu_seconds(ctx->kernels, pixels * (double)p->groups * pixel_work(g)),
             l->weight_bytes / CONVI_CPU_BYTES_PER_SECOND);
    return convi_layer_design(l, why);
}

static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    *why = "its sums would be too long for f32";
    convi_gemm_layer g;
    return convi_filter_taps(p) <= 1e6 && convi_blocked_sum_suffices(p, CONVI_GEMM_MAX_KC) &&
           convi_layer_applies(p, why) && design(&g, ctx, p, why);
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const char *why;
    convi_gemm_layer g;
    design(&g, ctx, p, &why);
    return convi_layer_seconds(&g.layer);
}

/* Inputs `first` on of the panel that starts at filter `k`. */
static float *pack_panel(const convi_gemm_layer *g, ptrdiff_t k, ptrdiff_t filters, ptrdiff_t first,
                         ptrdiff_t depth, float *to)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t taps = p->y.taps * p->x.taps;
    const ptrdiff_t width = convi_round_up(filters, g->layer.ctx->kernels->lanes / g->kr);
    /* A few filters at a time: more, a power of two apart, would evict each other. */
    for (ptrdiff_t begin = 0; begin < width; begin += PACKED_AT_ONCE)
        for (ptrdiff_t i = 0, c = first % g->channels, tap = first / g->channels; i < depth; i++) {
            const float *from = p->weights + k * p->filter_stride + c * taps + tap;
            float *row = to + (i & -g->kr) * width + (i & (g->kr - 1));
            for (ptrdiff_t f = begin; f < convi_min(begin + PACKED_AT_ONCE, width); f++)
                row[f * g->kr] = f < filters ? from[f * p->filter_stride] : 0;
            if (++c == g->channels)
                c = 0, tap++;
        }
    return to + convi_round_up(depth, g->kr) * width;
}

static void pack_weights(const convi_gemm_layer *g, float *weights, float *bias)
{
    const convi_problem *p = &g->layer.problem;
    for (ptrdiff_t group = 0; group < p->groups; group++) {
        for (ptrdiff_t first = 0; first < g->depth; first += g->kc)
            for (ptrdiff_t k = 0; k < g->filters; k += g->nr)
                weights = pack_panel(g, group * g->filters + k, convi_min(g->nr, g->filters - k),
                                     first, convi_min(g->kc, g->depth - first), weights);
    }
    memcpy(bias, p->epilogue.bias, p->out.c * sizeof *bias);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **op)
{
    const char *why;
    convi_gemm_layer designed;
    design(&designed, ctx, p, &why);
    convi_gemm_layer *g = convi_layer_create(&designed.layer, sizeof designed);
    if (!g)
        return CONV_ERR_MEMORY;

    convi_layer *l = &g->layer;
    const ptrdiff_t filters = p->groups * g->padded_filters;
    g->weights = l->arrays[0] =
        convi_allocate_zeroed(ctx, filters, convi_packed_depth(g) * sizeof(float));
    g->bias = l->arrays[1] =
        convi_allocate_zeroed(ctx, p->out.c + ctx->kernels->lanes, sizeof(float));
    const conv_status status = convi_layer_deliver(l, 2, op);
    if (status == CONV_OK)
        pack_weights(g, l->arrays[0], l->arrays[1]);
    return status;
}

CONVI_ADAPT(convi_cpu_gemm, "gemm", applies, cost, prepare, true);
