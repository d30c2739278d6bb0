/*
 * Dense layers as an implicit matrix product: a pixel's row of the matrix is never written out,
 * but is a list of segments of the input. Without padding, as in most 1x1 layers, the input is
 * read where it lies. With few channels, as in first layers, a row of taps is one segment.
 */
#include "cpu/layer/layer.h"

enum {
    ROUND_DEPTH = 512, /* Longer sums are made in rounds, each added to the output. */
    /* Of a block. On Zen 3, ResNet-50's layers change by under 2% from half to twice these. */
    INPUT_BYTES = 128 << 10,
    MOST_PIXELS = 192,
    FIRST_LAYER_PIXELS = 2048, /* Several rows, since each is staged with those around it. */
    OFFSET_TABLES = 3
};

typedef struct gemm_layer {
    convi_layer layer;
    ptrdiff_t channels, filters; /* Of a group. */
    ptrdiff_t padded_filters, depth;
    ptrdiff_t segment_count;
    const convi_segment *segments;
    /* For each group, round and panel, [depth][filters]. */
    const float *weights;
    const float *bias; /* [groups][padded_filters], and then a panel of zeros. */
    /* Of input, output and residual, for each pixel of a whole block; then of the narrower last. */
    const ptrdiff_t *offsets;
} gemm_layer;

/* Takes the segments of the round that starts at `first`. */
static void take_round(const gemm_layer *g, ptrdiff_t first, convi_gemm_pass *pass)
{
    pass->segments = g->segments + first;
    pass->segment_count = pass->depth = 0;
    while (first < g->segment_count && pass->depth + g->segments[first].length <= ROUND_DEPTH) {
        pass->depth += g->segments[first++].length;
        pass->segment_count++;
    }
}

/* Filters `begin` to before `end` of one group. */
static void compute_group(const gemm_layer *g, const convi_block *block, ptrdiff_t group,
                          ptrdiff_t begin, ptrdiff_t end)
{
    const convi_layer *l = &g->layer;
    const convi_kernels *kernels = l->ctx->kernels;
    const ptrdiff_t table = l->y.size * l->x.size, panel = kernels->layer->panel;
    const ptrdiff_t *offsets =
        g->offsets + (block->x.outputs < l->x.size ? OFFSET_TABLES * table : 0);
    const float *weights = g->weights + group * g->depth * g->padded_filters;
    const float *zeros = g->bias + l->problem.groups * g->padded_filters;
    convi_gemm_pass pass = {.in = block->in + group * g->channels,
                            .in_at = offsets,
                            .out_at = offsets + table,
                            .pixels = block->y.outputs * block->x.outputs};
    const ptrdiff_t passes = convi_div_up(end - begin, panel) * convi_div_up(g->depth, ROUND_DEPTH);
    const ptrdiff_t share = block->next_input.bytes / l->problem.groups;
    pass.next_input = (convi_span){block->next_input.start + group * share, share / passes};

    for (ptrdiff_t first = 0; first < g->segment_count; first += pass.segment_count) {
        take_round(g, first, &pass);
        pass.residual_at = first > 0 ? pass.out_at : offsets + 2 * table;
        for (ptrdiff_t k = begin; k < end; k += panel) {
            const ptrdiff_t filter = group * g->filters + k;
            pass.filters = convi_min(panel, end - k);
            pass.weights = weights + k * pass.depth;
            pass.bias = first > 0 ? zeros : g->bias + group * g->padded_filters + k;
            pass.sink = convi_sink_at(block->sink, filter, filter);
            pass.sink.clamp &= first + pass.segment_count == g->segment_count;
            if (first > 0)
                pass.sink.residual = pass.sink.out;
            pass.next_weights.bytes = panel * pass.depth * (ptrdiff_t)sizeof(float);
            pass.next_weights.start = (uintptr_t)pass.weights + pass.next_weights.bytes;
            kernels->layer->gemm(&pass);
            pass.next_input.start += pass.next_input.bytes;
        }
        weights += pass.depth * g->padded_filters;
    }
}

static void compute(const convi_layer *layer, const convi_block *block)
{
    const gemm_layer *g = (const gemm_layer *)layer;
    for (ptrdiff_t group = block->first_filter / g->filters; group * g->filters < block->end_filter;
         group++)
        compute_group(g, block, group, convi_max(block->first_filter - group * g->filters, 0),
                      convi_min(block->end_filter - group * g->filters, g->filters));
}

/* The time for one pixel of one group, in multiply-adds of one lane. */
static double pixel_work(const gemm_layer *g)
{
    const convi_kernels *kernels = g->layer.ctx->kernels;
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t segments = p->y.taps * (p->groups == 1 && p->x.dilation == 1 ? 1 : p->x.taps);
    const double panels = (double)convi_div_up(g->filters, kernels->layer->panel);
    /* A single vector has a load for each multiply-add. */
    const double vectors = fmax((double)g->padded_filters / kernels->lanes, 1.3);
    const double ragged = g->filters < g->padded_filters ? 16 : 0;
    return kernels->lanes *
           (vectors * (double)(g->depth + 2) + panels * (double)(2 * segments + 2) + ragged);
}

static bool design(gemm_layer *g, const conv_context *ctx, const convi_problem *p, const char **why)
{
    *g = (gemm_layer){.layer = {.ctx = ctx, .problem = *p, .compute = compute},
                      .channels = p->in.c / p->groups,
                      .filters = p->out.c / p->groups};
    g->padded_filters = convi_round_up(g->filters, ctx->kernels->lanes);
    g->depth = g->channels * p->y.taps * p->x.taps;

    convi_layer *l = &g->layer;
    const double read = fmin((double)p->in.c * (double)(p->y.stride * p->x.stride), ROUND_DEPTH);
    l->unit_rows = l->unit_columns = 1;
    l->unit_filters = p->groups > 1 ? g->filters : ctx->kernels->layer->panel;
    l->best_pixels = p->in.c <= CONVI_MAX_INTERLEAVE
                         ? FIRST_LAYER_PIXELS
                         : (ptrdiff_t)fmin(INPUT_BYTES / (read * sizeof(float)), MOST_PIXELS);
    l->most_columns = 2 * MOST_PIXELS;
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

/* Fills `segments` unless it is NULL, and counts them. */
static ptrdiff_t list_segments(const gemm_layer *g, convi_segment *segments)
{
    const convi_layer *l = &g->layer;
    const convi_problem *p = &l->problem;
    const bool joined = p->x.dilation == 1 && l->x.in_step == g->channels && p->groups == 1;
    const ptrdiff_t run = joined ? p->x.taps * g->channels : g->channels;
    const ptrdiff_t longest =
        convi_round_up(convi_div_up(run, convi_div_up(run, ROUND_DEPTH)), CONVI_LINE_FLOATS);
    ptrdiff_t count = 0;
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        for (ptrdiff_t x = 0; x < (joined ? 1 : p->x.taps); x++)
            for (ptrdiff_t c = 0; c < run; c += longest, count++)
                if (segments)
                    segments[count] = (convi_segment){y * l->y.dilation * l->y.in_step +
                                                          x * l->x.dilation * l->x.in_step + c,
                                                      convi_min(longest, run - c)};
    return count;
}

static void list_offsets(const convi_layer *l, ptrdiff_t columns, ptrdiff_t *offsets)
{
    const ptrdiff_t table = l->y.size * l->x.size;
    for (ptrdiff_t y = 0; y < l->y.size; y++)
        for (ptrdiff_t x = 0; x < columns; x++, offsets++) {
            offsets[0] = y * l->y.stride * l->y.in_step + x * l->x.stride * l->x.in_step;
            offsets[table] = y * l->y.out_step + x * l->x.out_step;
            offsets[2 * table] = y * l->y.residual_step + x * l->x.residual_step;
        }
}

/* Inputs `first` on, in the order of the segments, of the panel that starts at filter `k`. */
static float *pack_panel(const gemm_layer *g, ptrdiff_t k, ptrdiff_t filters, ptrdiff_t first,
                         ptrdiff_t depth, float *to)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t taps = p->y.taps * p->x.taps;
    const ptrdiff_t width = convi_round_up(filters, g->layer.ctx->kernels->lanes);
    for (ptrdiff_t i = first; i < first + depth; i++, to += width) {
        const float *from =
            p->weights + k * p->filter_step + i % g->channels * taps + i / g->channels;
        for (ptrdiff_t f = 0; f < width; f++)
            to[f] = f < filters ? from[f * p->filter_step] : 0;
    }
    return to;
}

static void pack_weights(const gemm_layer *g, float *weights, float *bias)
{
    const convi_problem *p = &g->layer.problem;
    const ptrdiff_t panel = g->layer.ctx->kernels->layer->panel;
    for (ptrdiff_t group = 0; group < p->groups; group++) {
        convi_gemm_pass round;
        for (ptrdiff_t first = 0, done = 0; done < g->depth; done += round.depth) {
            take_round(g, first, &round);
            first += round.segment_count;
            for (ptrdiff_t k = 0; k < g->filters; k += panel)
                weights = pack_panel(g, group * g->filters + k, convi_min(panel, g->filters - k),
                                     done, round.depth, weights);
        }
        for (ptrdiff_t k = 0; k < g->filters; k++)
            bias[group * g->padded_filters + k] = p->bias[group * g->filters + k];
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
    const ptrdiff_t tables = OFFSET_TABLES * l->y.size * l->x.size;
    g->segment_count = list_segments(g, NULL);
    g->segments = l->arrays[0] = convi_allocate(ctx, g->segment_count, sizeof *g->segments);
    g->offsets = l->arrays[1] = convi_allocate(ctx, 2 * tables, sizeof *g->offsets);
    g->weights = l->arrays[2] = convi_allocate(ctx, filters, g->depth * sizeof(float));
    g->bias = l->arrays[3] =
        convi_allocate_zeroed(ctx, filters + ctx->kernels->layer->panel, sizeof(float));
    const conv_status status = convi_layer_deliver(l, 4, op);
    if (status != CONV_OK)
        return status;

    list_segments(g, l->arrays[0]);
    list_offsets(l, l->x.size, l->arrays[1]);
    list_offsets(l, p->out.w % l->x.size, (ptrdiff_t *)l->arrays[1] + tables);
    pack_weights(g, l->arrays[2], l->arrays[3]);
    return CONV_OK;
}

const convi_algorithm convi_cpu_gemm = {"gemm", applies, cost, prepare};
