/*
 * Dense layers as an implicit matrix product: a pixel's row of the matrix is never written out,
 * but is a list of segments of the input. Pixels near a border of zeros have shorter lists. With
 * few channels, as in first layers, a row of taps is one segment.
 */
#include "cpu/layer/layer.h"

enum {
    /* Of a block. On Zen 4, 192 pixels cost a layer of 16 channels 6%. */
    INPUT_BYTES = 128 << 10,
    MOST_PIXELS = 2048,
    MOST_COLUMNS = 384,
    PACKED_AT_ONCE = 8,
    FOLDING = 2, /* Adding up a pixel's pairs takes as long as so many multiply-adds. */
    MOST_SKIPPING_TAPS = 11,
    LEAST_SKIPPING_WIDTH = 10, /* Each row near the border has tiles of its own to fill. */
    MOST_BANDS = 2 * MOST_SKIPPING_TAPS + 1
};

typedef struct gemm_layer {
    convi_layer layer;
    ptrdiff_t channels, filters; /* Of a group. */
    ptrdiff_t padded_filters, panel;
    ptrdiff_t fold;               /* 2 if the inputs are taken in pairs, or else 1. */
    ptrdiff_t depth, round_depth; /* Inputs count through channels, then columns, then rows. */
    /* For each group, round and panel, [inputs][filters]. */
    const float *weights;
    const float *bias; /* [groups][padded_filters][fold], and then a panel of zeros. */
} gemm_layer;

/* In whole pairs. */
static ptrdiff_t packed_depth(const gemm_layer *g)
{
    return (g->depth + g->fold - 1) & -g->fold;
}

/* Outputs along one axis whose taps on the input are the same. */
typedef struct band {
    ptrdiff_t first, outputs;
    ptrdiff_t first_tap, end_tap;
} band;

typedef struct bands {
    band each[MOST_BANDS];
    int count;
} bands;

static void find_bands(const convi_block_axis *a, ptrdiff_t taps, convi_extent e, bands *found)
{
    found->count = 0;
    for (ptrdiff_t first = 0, end; first < e.outputs; first = end) {
        const ptrdiff_t at = first * a->stride;
        const ptrdiff_t first_tap = convi_min(convi_steps_to(e.begin - at, a->dilation), taps);
        const ptrdiff_t end_tap = convi_min(convi_steps_to(e.end - at, a->dilation), taps);
        end = e.outputs;
        if (first_tap > 0)
            end =
                convi_min(end, convi_steps_to(e.begin - (first_tap - 1) * a->dilation, a->stride));
        if (end_tap > 0)
            end = convi_min(end, convi_steps_to(e.end - (end_tap - 1) * a->dilation, a->stride));
        found->each[found->count++] = (band){first, end - first, first_tap, end_tap};
    }
}

/* One round of one panel of filters, on a block. */
typedef struct panel_round {
    const convi_block *block;
    ptrdiff_t begin, end; /* The inputs of the round. */
    ptrdiff_t top_tap;    /* The row of taps in which they begin. */
    ptrdiff_t channel;
    convi_sink sink;
    ptrdiff_t weights_ahead, input_ahead; /* The bytes that are prefetched for each pixel. */
    convi_gemm_pass pass;
    convi_segment segments[CONVI_ROUND_DEPTH];
} panel_round;

/* Offsets lead from the block's input to that of the first pixel. */
static void list_segments(const gemm_layer *g, const band *y, const band *x, panel_round *r)
{
    const convi_layer *l = &g->layer;
    const ptrdiff_t row_depth = l->problem.x.taps * g->channels;
    const bool joined = l->x.dilation * l->x.in_step == g->channels;
    const ptrdiff_t taps = joined ? x->end_tap - x->first_tap : 1;
    const ptrdiff_t top = y->first * l->y.stride - r->block->y.begin;
    const ptrdiff_t left = x->first * l->x.stride - r->block->x.begin;
    ptrdiff_t reached = 0;
    r->pass.segment_count = r->pass.depth = 0;
    for (ptrdiff_t ky = convi_max(y->first_tap, r->top_tap);
         ky < y->end_tap && ky * row_depth < r->end; ky++)
        for (ptrdiff_t kx = x->first_tap; kx < x->end_tap; kx += taps) {
            const ptrdiff_t tap = ky * row_depth + kx * g->channels;
            const ptrdiff_t begin = convi_max(tap, r->begin);
            const ptrdiff_t length = convi_min(tap + taps * g->channels, r->end) - begin;
            if (length <= 0)
                continue;
            const ptrdiff_t start = (top + ky * l->y.dilation) * l->y.in_step +
                                    (left + kx * l->x.dilation) * l->x.in_step + r->channel +
                                    begin - tap;
            r->segments[r->pass.segment_count++] =
                (convi_segment){start - reached, length, begin - r->begin};
            reached = start + length;
            r->pass.depth += length;
        }
}

static void compute_rectangle(const gemm_layer *g, const band *y, const band *x, panel_round *r)
{
    convi_gemm_pass *pass = &r->pass;
    list_segments(g, y, x, r);
    if (pass->depth == 0 && r->begin > 0 && !r->sink.clamp)
        return;
    pass->rows = y->outputs;
    pass->columns = x->outputs;
    pass->sink = convi_sink_at(r->sink, y->first * pass->y.out + x->first * pass->x.out,
                               y->first * pass->y.residual + x->first * pass->x.residual);
    pass->next_weights.bytes = r->weights_ahead * y->outputs * x->outputs;
    pass->next_input.bytes = r->input_ahead * y->outputs * x->outputs;
    g->layer.ctx->kernels->layer->gemm(pass);
    pass->next_weights.start += pass->next_weights.bytes;
    pass->next_input.start += pass->next_input.bytes;
}

/* After the first round, the output takes the place of the residual. */
static convi_steps steps_of(const convi_block_axis *a, bool first_round)
{
    return (convi_steps){a->stride * a->in_step, a->out_step,
                         first_round ? a->residual_step : a->out_step};
}

/* Filters `begin` to before `end` of one group. */
static void compute_group(const gemm_layer *g, const bands *y, const bands *x, ptrdiff_t group,
                          ptrdiff_t begin, ptrdiff_t end, panel_round *r)
{
    const convi_layer *l = &g->layer;
    const ptrdiff_t pixels = r->block->y.outputs * r->block->x.outputs;
    const float *zeros = g->bias + l->problem.groups * g->padded_filters * g->fold;
    convi_gemm_pass *pass = &r->pass;
    r->channel = group * g->channels;
    for (r->begin = 0; r->begin < g->depth; r->begin = r->end) {
        r->end = convi_min(r->begin + g->round_depth, g->depth);
        r->top_tap = r->begin > 0 ? r->begin / (l->problem.x.taps * g->channels) : 0;
        pass->y = steps_of(&l->y, r->begin == 0);
        pass->x = steps_of(&l->x, r->begin == 0);
        const ptrdiff_t depth = r->end - r->begin, floats = g->panel * depth;
        const float *weights =
            g->weights + (group * packed_depth(g) + r->begin) * g->padded_filters;
        r->weights_ahead =
            l->weight_bytes > 65536 ? convi_div_up(floats * (ptrdiff_t)sizeof(float), pixels) : 0;
        for (ptrdiff_t k = begin; k < end; k += g->panel) {
            const ptrdiff_t filter = group * g->filters + k;
            pass->filters = convi_min(g->panel, end - k);
            pass->weights = weights + k * depth;
            pass->bias = r->begin > 0 ? zeros : g->bias + group * g->padded_filters * g->fold + k;
            pass->next_weights.start = (uintptr_t)pass->weights + floats * sizeof(float);
            r->sink = convi_sink_at(r->block->sink, filter, filter);
            r->sink.clamp &= r->end == g->depth;
            if (r->begin > 0)
                r->sink.residual = r->sink.out;
            for (int i = 0; i < y->count; i++)
                for (int j = 0; j < x->count; j++)
                    compute_rectangle(g, y->each + i, x->each + j, r);
        }
    }
}

static void compute(const convi_layer *l, const convi_block *block)
{
    const gemm_layer *g = (const gemm_layer *)l;
    const ptrdiff_t passes =
        convi_div_up(block->end_filter - block->first_filter, convi_min(g->panel, g->filters)) *
        convi_div_up(g->depth, g->round_depth);
    bands y, x;
    find_bands(&l->y, l->problem.y.taps, block->y, &y);
    find_bands(&l->x, l->problem.x.taps, block->x, &x);
    panel_round r; /* Too large to clear. */
    r.block = block;
    r.input_ahead =
        convi_div_up(block->next_input.bytes, passes * block->y.outputs * block->x.outputs);
    r.pass = (convi_gemm_pass){.in = block->in,
                               .segments = r.segments,
                               .paired = g->fold == 2,
                               .next_input = block->next_input};
    for (ptrdiff_t group = block->first_filter / g->filters; group * g->filters < block->end_filter;
         group++)
        compute_group(g, &y, &x, group, convi_max(block->first_filter - group * g->filters, 0),
                      convi_min(block->end_filter - group * g->filters, g->filters), &r);
}

/* Of a pixel that is far from the border. */
static ptrdiff_t segment_count(const gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    return p->y.taps * (p->groups == 1 && p->x.dilation == 1 ? 1 : p->x.taps);
}

/* The time for one pixel of one group, in multiply-adds of one lane. */
static double pixel_work(const gemm_layer *g)
{
    const convi_kernels *kernels = g->layer.ctx->kernels;
    const ptrdiff_t segments = segment_count(g);
    const double panels = (double)convi_div_up(g->filters, g->panel);
    /* A single vector has a load for each multiply-add. */
    const double vectors = fmax((double)g->padded_filters / kernels->lanes, 1.2 / (double)g->fold);
    const double ragged = g->filters < g->padded_filters ? 3 : 0;
    return kernels->lanes *
           (vectors * (double)(g->depth + 2) + panels * (double)(2 * segments + 2) + ragged);
}

/* Each pixel in a corner has taps of its own, and so makes a slow tile. They must be few. */
static bool should_skip_zeros(const gemm_layer *g)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t narrowness = convi_div_up(g->layer.ctx->kernels->layer->panel, g->panel);
    const ptrdiff_t corners = (p->y.taps - 1) / p->y.stride * ((p->x.taps - 1) / p->x.stride);
    return convi_max(p->y.taps, p->x.taps) <= MOST_SKIPPING_TAPS &&
           corners * narrowness * 16 <= p->out.h * p->out.w;
}

/* Pairs pay where the filters would leave half a vector empty, or where loads set the pace. */
static bool should_pair(const gemm_layer *g)
{
    const convi_kernels *kernels = g->layer.ctx->kernels;
    if (g->filters > kernels->layer->paired_panel)
        return false;
    const ptrdiff_t segments = segment_count(g);
    const ptrdiff_t pairs = segments * convi_div_up(g->depth / segments, 2);
    const double vectors = fmax((double)convi_div_up(g->filters, kernels->lanes),
                                convi_cpu_has_slow_loads() ? 1.4 : 1);
    return (double)(pairs * convi_div_up(2 * g->filters, kernels->lanes) + FOLDING) <
           (double)g->depth * vectors;
}

/* Makes one column of an image's pixels, if they are f32 and evenly spaced. */
static bool make_column(convi_layout *layout)
{
    const bool even = layout->type == CONV_F32 && layout->c_step == 1 &&
                      layout->h_step == layout->w * layout->w_step;
    layout->h *= layout->w;
    layout->h_step = layout->w_step;
    layout->w = 1;
    return even;
}

/* A 1x1 layer is taken as a column, which can be cut at any pixel. */
static convi_problem reshaped(const convi_problem *given)
{
    convi_problem p = *given;
    const bool done = convi_is_pointwise(&p) && make_column(&p.in) && make_column(&p.out) &&
                      (!p.has_residual || make_column(&p.residual));
    return done ? p : *given;
}

static bool design(gemm_layer *g, const conv_context *ctx, const convi_problem *given,
                   const char **why)
{
    *g = (gemm_layer){.layer = {.ctx = ctx, .problem = reshaped(given), .compute = compute},
                      .channels = given->in.c / given->groups,
                      .filters = given->out.c / given->groups};
    const convi_problem *p = &g->layer.problem;
    g->depth = g->channels * p->y.taps * p->x.taps;
    g->fold = should_pair(g) ? 2 : 1;
    g->padded_filters = convi_round_up(g->filters, ctx->kernels->lanes / g->fold);
    g->panel = convi_even_part(g->filters, ctx->kernels->layer->panel, ctx->kernels->lanes);
    g->round_depth = convi_even_part(g->depth, CONVI_ROUND_DEPTH, CONVI_LINE_FLOATS);

    convi_layer *l = &g->layer;
    const double read =
        fmin((double)p->in.c * (double)(p->y.stride * p->x.stride), CONVI_ROUND_DEPTH);
    l->unit_rows = l->unit_columns = 1;
    l->unit_filters = p->groups > 1 ? g->filters : g->panel;
    l->skips_columns = should_skip_zeros(g);
    l->skips_rows =
        l->skips_columns || (p->y.taps <= MOST_SKIPPING_TAPS && p->out.w >= LEAST_SKIPPING_WIDTH);
    l->best_pixels = (ptrdiff_t)fmin(INPUT_BYTES / (read * sizeof(float)), MOST_PIXELS);
    l->most_columns = MOST_COLUMNS;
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
    *why = "it adds at most a million taps";
    gemm_layer g;
    return convi_filter_taps(p) <= 1e6 && convi_layer_applies(p, why) && design(&g, ctx, p, why);
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const char *why;
    gemm_layer g;
    design(&g, ctx, p, &why);
    return convi_layer_seconds(&g.layer);
}

/* Inputs `first` on of the panel that starts at filter `k`. */
static float *pack_panel(const gemm_layer *g, ptrdiff_t k, ptrdiff_t filters, ptrdiff_t first,
                         ptrdiff_t depth, float *to)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t taps = p->y.taps * p->x.taps;
    const ptrdiff_t width = convi_round_up(filters, g->layer.ctx->kernels->lanes / g->fold);
    /* A few filters at a time: more, a power of two apart, would evict each other. */
    for (ptrdiff_t begin = 0; begin < width; begin += PACKED_AT_ONCE)
        for (ptrdiff_t i = 0, c = first % g->channels, tap = first / g->channels; i < depth; i++) {
            const float *from = p->weights + k * p->filter_step + c * taps + tap;
            float *row = to + (i & -g->fold) * width + (i & (g->fold - 1));
            for (ptrdiff_t f = begin; f < convi_min(begin + PACKED_AT_ONCE, width); f++)
                row[f * g->fold] = f < filters ? from[f * p->filter_step] : 0;
            if (++c == g->channels)
                c = 0, tap++;
        }
    return to + convi_round_up(depth, g->fold) * width;
}

static void pack_weights(const gemm_layer *g, float *weights, float *bias)
{
    const convi_problem *p = &g->layer.problem;
    for (ptrdiff_t group = 0; group < p->groups; group++) {
        for (ptrdiff_t first = 0; first < g->depth; first += g->round_depth)
            for (ptrdiff_t k = 0; k < g->filters; k += g->panel)
                weights = pack_panel(g, group * g->filters + k, convi_min(g->panel, g->filters - k),
                                     first, convi_min(g->round_depth, g->depth - first), weights);
        for (ptrdiff_t k = 0; k < g->filters; k++)
            bias[(group * g->padded_filters + k) * g->fold] = p->bias[group * g->filters + k];
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **op)
{
    const char *why;
    gemm_layer designed;
    design(&designed, ctx, p, &why);
    gemm_layer *g = convi_layer_create(&designed.layer, sizeof designed);
    if (!g)
        return CONV_ERR_MEMORY;

    convi_layer *l = &g->layer;
    const ptrdiff_t filters = p->groups * g->padded_filters;
    g->weights = l->arrays[0] =
        convi_allocate_zeroed(ctx, filters, packed_depth(g) * sizeof(float));
    g->bias = l->arrays[1] =
        convi_allocate_zeroed(ctx, (filters + g->panel) * g->fold, sizeof(float));
    const conv_status status = convi_layer_deliver(l, 2, op);
    if (status == CONV_OK)
        pack_weights(g, l->arrays[0], l->arrays[1]);
    return status;
}

const convi_algorithm convi_cpu_gemm = {"gemm", applies, cost, prepare};
