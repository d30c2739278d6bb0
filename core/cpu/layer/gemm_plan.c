/* Configures the gemm algorithm: chooses its microkernel, NR and KC, and packs the weights. */
#include "cpu/layer/gemm.h"

#include "backend/accuracy.h"

#include <string.h>

enum {
    /* The input of a block. On Zen 4, blocks of 192 pixels cost a layer of 16 channels 6%. */
    INPUT_BYTES = 128 << 10,
    MAX_PIXELS = 2048,
    MAX_COLUMNS = 384,
    MAX_DEPTH = 1000000,
    /*
     * Rows and columns that skip padding need register tiles of their own. Small maps cannot fill
     * those, so their padding is staged instead.
     */
    MIN_SKIPPING_HEIGHT = 6,
    MIN_SKIPPING_WIDTH = 10,
    MIN_SKIPPING_WIDTH_SPLIT = 3, /* With several KC blocks, each meets few rows of the border. */
    MIN_PIXELS_PER_CORNER = 16
};

/* Overheads for each pixel, in vector multiply-adds. */
enum {
    SEGMENT_WORK = 2,  /* For each segment and panel. */
    PANEL_WORK = 2,    /* For each panel. */
    GROUP_WORK = 25,   /* For each panel, since each group makes its own pass over the pixels. */
    EPILOGUE_WORK = 2, /* For each vector. */
    PARTIAL_STORE_WORK = 3,
    PAIR_REDUCTION_WORK = 2 /* Adding up the lanes of a microkernel with KR = 2. */
};
/* A tile that is one vector wide has a load for each multiply-add, and takes this much longer. */
static const double SINGLE_VECTOR_SLOWDOWN = 1.2;

const convi_gemm_kernel *convi_gemm_kernel_for(const conv_context *ctx, conv_type in_type,
                                               conv_type weight_type)
{
    const unsigned features = convi_cpu_features();
    for (const convi_gemm_kernel *k = ctx->kernels->layer->gemm; k->run; k++)
        if (k->in_type == in_type && k->weight_type == weight_type && !(k->needs & ~features))
            return k;
    return NULL;
}

/* The number of segments of a pixel that is far from the border. */
static ptrdiff_t segment_count(const convi_gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    return p->y.taps * (p->groups == 1 && p->x.dilation == 1 ? 1 : p->x.taps);
}

/* The cost of one pixel of one group, in scalar multiply-adds. */
static double pixel_work(const convi_gemm_layer *g)
{
    const int lanes = g->layer.base.kernels->lanes;
    const ptrdiff_t panel_work = PANEL_WORK + SEGMENT_WORK * segment_count(g) +
                                 (g->layer.problem.groups > 1 ? GROUP_WORK : 0);
    const ptrdiff_t panels = convi_div_up(g->filters, g->nr);
    const double vectors =
        fmax((double)g->padded_filters / lanes, SINGLE_VECTOR_SLOWDOWN / g->kernel->kr);
    return lanes * (vectors * (double)(g->depth + EPILOGUE_WORK) + (double)(panels * panel_work) +
                    (g->filters < g->padded_filters ? PARTIAL_STORE_WORK : 0));
}

/* Each pixel in a corner has its own set of valid taps, and so needs a slow tile of its own. */
static bool should_skip_columns(const convi_gemm_layer *g, ptrdiff_t max_nr)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t narrowness = convi_div_up(max_nr, g->nr);
    const ptrdiff_t rows = convi_min(convi_div_up(g->kc, g->channels * p->x.taps), p->y.taps);
    const ptrdiff_t corners = (rows - 1) / p->y.stride * ((p->x.taps - 1) / p->x.stride);
    return convi_max(p->y.taps, p->x.taps) <= CONVI_MAX_SKIPPING_TAPS &&
           (!convi_splits_depth(g) || p->out.h >= MIN_SKIPPING_HEIGHT) &&
           corners * narrowness * MIN_PIXELS_PER_CORNER <= p->out.h * p->out.w;
}

static bool should_skip_rows(const convi_gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    return p->y.taps <= CONVI_MAX_SKIPPING_TAPS &&
           p->out.w >= (convi_splits_depth(g) ? MIN_SKIPPING_WIDTH_SPLIT : MIN_SKIPPING_WIDTH);
}

/* KR = 2 pays where the filters would leave half a vector empty, or where loads are the limit. */
static bool prefers_narrow(const convi_gemm_layer *g, const convi_gemm_kernel *narrow)
{
    if (!narrow || g->filters > narrow->nr)
        return false;
    const ptrdiff_t segments = segment_count(g), lanes = g->layer.base.kernels->lanes;
    const ptrdiff_t rows = segments * convi_div_up(g->depth / segments, narrow->kr);
    const double vectors =
        fmax((double)convi_div_up(g->filters, lanes), convi_cpu_tuning()->broadcast_cost);
    return (double)(rows * convi_div_up(g->filters, narrow->nr_unit) + PAIR_REDUCTION_WORK) <
           (double)g->depth * vectors;
}

/* Reshapes an image to one column. Returns whether its pixels are f32 and evenly spaced. */
static bool make_column(convi_layout *layout)
{
    const bool even = layout->type == CONV_F32 && layout->c_stride == 1 &&
                      layout->h_stride == layout->w * layout->w_stride;
    layout->h *= layout->w;
    layout->h_stride = layout->w_stride;
    layout->w = 1;
    return even;
}

/* A 1x1 layer is reshaped to one column, so that a block may end at any pixel. */
static convi_problem reshaped(const convi_problem *given)
{
    convi_problem p = *given;
    const bool done = convi_is_pointwise(&p) && make_column(&p.in) && make_column(&p.out) &&
                      (!p.epilogue.has_residual || make_column(&p.epilogue.residual));
    return done ? p : *given;
}

static void pack(convi_layer *l)
{
    convi_gemm_layer *g = (convi_gemm_layer *)l;
    const convi_problem *p = &l->problem;
    void *panel = convi_zone_allocate_zeroed(&l->base.zone, p->groups * g->padded_filters,
                                             convi_packed_depth(g) * sizeof(float));
    float *bias =
        convi_zone_allocate_zeroed(&l->base.zone, p->out.c + l->base.kernels->lanes, sizeof(float));
    if (!panel || !bias)
        return;

    g->weights = panel;
    g->bias = memcpy(bias, p->epilogue.bias, p->out.c * sizeof(float));
    for (ptrdiff_t group = 0; group < p->groups; group++)
        for (ptrdiff_t first = 0; first < g->depth; first += g->kc)
            for (ptrdiff_t k = 0; k < g->filters; k += g->nr) {
                const convi_gemm_weights weights = {
                    p->weights + (group * g->filters + k) * p->filter_stride,
                    convi_min(g->nr, g->filters - k), p->filter_stride, g->channels,
                    p->y.taps * p->x.taps};
                panel = g->kernel->pack(&weights, first, convi_min(g->kc, g->depth - first), panel);
            }
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *given, void *config)
{
    if (convi_filter_taps(given) > MAX_DEPTH ||
        !convi_blocked_sum_suffices(given, CONVI_GEMM_MAX_KC))
        return convi_decline("its sums would be too long for f32");
    const char *why_not = convi_layer_why_not(given);
    if (why_not)
        return convi_decline(why_not);

    CONVI_ASSERT_CONFIG_FITS(convi_gemm_layer);
    convi_gemm_layer *g = config;
    *g = (convi_gemm_layer){
        .layer = {convi_layer_op(ctx, sizeof *g), reshaped(given), convi_gemm_compute, pack},
        .channels = given->in.c / given->groups,
        .filters = given->out.c / given->groups};
    const convi_problem *p = &g->layer.problem;
    const convi_gemm_kernel *wide = convi_gemm_kernel_for(ctx, CONV_F32, CONV_F32);
    g->depth = g->channels * p->y.taps * p->x.taps;
    g->kernel = prefers_narrow(g, wide->narrow) ? wide->narrow : wide;
    g->padded_filters = convi_round_up(g->filters, g->kernel->nr_unit);
    g->nr = convi_balanced_size(g->filters, g->kernel->nr, ctx->kernels->lanes);
    g->kc = convi_balanced_size(g->depth, CONVI_GEMM_MAX_KC, CONVI_LINE_FLOATS);

    convi_layer *l = &g->layer;
    const double read =
        fmin((double)p->in.c * (double)(p->y.stride * p->x.stride), CONVI_GEMM_MAX_KC);
    l->unit_rows = l->unit_columns = 1;
    l->unit_filters = p->groups > 1 ? g->filters : g->nr;
    l->skips_columns = should_skip_columns(g, wide->nr);
    l->skips_rows = l->skips_columns || should_skip_rows(g);
    l->target_pixels = (ptrdiff_t)fmin(INPUT_BYTES / (read * sizeof(float)), MAX_PIXELS);
    l->max_columns = MAX_COLUMNS;
    l->weight_bytes =
        (double)p->groups * (double)g->padded_filters * (double)g->depth * sizeof(float);
    const double pixels = (double)(p->out.n * p->out.h * p->out.w);
    l->compute_seconds =
        fmax(convi_cpu_seconds(ctx->kernels, pixels * (double)p->groups * pixel_work(g)),
             l->weight_bytes / CONVI_CPU_BYTES_PER_SECOND);
    return convi_layer_configure(l);
}

const convi_algorithm convi_cpu_gemm = {"gemm", CONVI_TYPES_WITHIN_F32, configure,
                                        convi_cpu_prepare, .may_overflow = true};
