/*
 * 3x3 layers by Winograd's F(m x m, 3 x 3), for m = 4 and 2. A batch of tiles is transformed,
 * multiplied point by point, and transformed back one panel of filters at a time, all in the
 * cache. With dilation, a tile's pixels lie that far apart, and tiles interlock.
 */
#include "cpu/layer/layer.h"

#include <string.h>

enum {
    SIDE = CONVI_WINOGRAD_MAX_SIDE,
    LEAST_CHANNELS = 16, /* A vector on every back end. */
    MOST_CHANNELS = 2048,
    FLOAT_BYTES = sizeof(float),
    BEST_TILES = 36, /* Of a batch. 12 were up to 15% slower on Zen 3, and 48 4% on Zen 4. */
    MOST_TILES = 54, /* For small images, where one batch less saves much reading of weights. */
    BATCH_BYTES = 4 << 20,
    MOST_FILTERS = 64 /* Of a panel. */
};

typedef struct winograd_layer {
    convi_layer layer;
    int m, points;
    ptrdiff_t batch;
    ptrdiff_t input_pitch, product_pitch; /* Floats between points. */
    convi_steps tile;                     /* Floats between tiles, among inputs and products. */
    const float *weights;                 /* For each panel, [points][channels][filters]. */
    const float *bias, *zeros;
} winograd_layer;

/* The first output of tile `index` along an axis. */
static ptrdiff_t tile_start(const winograd_layer *w, ptrdiff_t dilation, ptrdiff_t index)
{
    return index / dilation * w->m * dilation + index % dilation;
}

static ptrdiff_t tiles_along(int m, ptrdiff_t dilation, ptrdiff_t outputs)
{
    return outputs / (m * dilation) * dilation + convi_min(outputs % (m * dilation), dilation);
}

static void transform_tile(const winograd_layer *w, const convi_block *b, ptrdiff_t top,
                           ptrdiff_t left, float *points)
{
    const convi_layer *l = &w->layer;
    const float *pixels[SIDE * SIDE], **next = pixels;
    for (ptrdiff_t i = 0, y = top; i < w->m + 2; i++, y += l->y.dilation)
        for (ptrdiff_t j = 0, x = left; j < w->m + 2; j++, x += l->x.dilation)
            *next++ =
                y >= b->y.begin && y < b->y.end && x >= b->x.begin && x < b->x.end
                    ? b->in + (y - b->y.begin) * l->y.in_step + (x - b->x.begin) * l->x.in_step
                    : w->zeros;
    l->ctx->kernels->layer->winograd[w->m / 4].input(pixels, l->problem.in.c, points,
                                                     w->input_pitch);
}

static convi_tile_sink tile_sink(const winograd_layer *w, const convi_block *b, ptrdiff_t top,
                                 ptrdiff_t left)
{
    const convi_block_axis *y = &w->layer.y, *x = &w->layer.x;
    return (convi_tile_sink){
        .sink = convi_sink_at(b->sink, top * y->out_step + left * x->out_step,
                              top * y->residual_step + left * x->residual_step),
        .rows = convi_min(convi_div_up(b->y.outputs - top, y->dilation), w->m),
        .columns = convi_min(convi_div_up(b->x.outputs - left, x->dilation), w->m),
        .out_y = y->dilation * y->out_step,
        .out_x = x->dilation * x->out_step,
        .residual_y = y->dilation * y->residual_step,
        .residual_x = x->dilation * x->residual_step};
}

/* Every output takes point (1, 1) once, so that is where the bias goes. */
static void multiply(const winograd_layer *w, const float *inputs, ptrdiff_t tiles, ptrdiff_t k,
                     ptrdiff_t filters, float *products)
{
    const convi_kernels *kernels = w->layer.ctx->kernels;
    const ptrdiff_t channels = w->layer.problem.in.c;
    convi_segment round;
    convi_gemm_pass pass = {.rows = 1,
                            .columns = tiles,
                            .x = w->tile,
                            .segments = &round,
                            .segment_count = 1,
                            .weights = w->weights + k * w->points * channels,
                            .filters = convi_round_up(filters, kernels->lanes)};
    pass.next_input.bytes = tiles * channels * FLOAT_BYTES;
    for (int point = 0; point < w->points; point++)
        for (ptrdiff_t c = 0; c < channels; c += CONVI_ROUND_DEPTH) {
            round = (convi_segment){c, convi_min(CONVI_ROUND_DEPTH, channels - c)};
            const float *next = pass.weights + round.length * pass.filters;
            pass.in = inputs + point * w->input_pitch;
            pass.next_input.start = (uintptr_t)(pass.in + w->input_pitch);
            pass.depth = round.length;
            pass.bias = point == w->m + 3 && c == 0 ? w->bias + k : w->zeros;
            pass.sink.out = products + point * w->product_pitch;
            pass.sink.residual = c > 0 ? pass.sink.out : NULL;
            pass.next_weights = (convi_span){(uintptr_t)next, (next - pass.weights) * FLOAT_BYTES};
            kernels->layer->gemm(&pass);
            pass.weights = next;
        }
}

static void compute_batch(const winograd_layer *w, const convi_block *block, ptrdiff_t first,
                          ptrdiff_t tiles)
{
    const convi_layer *l = &w->layer;
    const convi_layer_kernels *kernels = l->ctx->kernels->layer;
    const ptrdiff_t across = tiles_along(w->m, l->x.dilation, block->x.outputs);
    float *inputs = (float *)block->scratch, *products = inputs + w->points * w->input_pitch;
    convi_tile_sink sinks[MOST_TILES];

    for (ptrdiff_t t = 0; t < tiles; t++) {
        const ptrdiff_t top = tile_start(w, l->y.dilation, (first + t) / across);
        const ptrdiff_t left = tile_start(w, l->x.dilation, (first + t) % across);
        transform_tile(w, block, top, left, inputs + t * w->tile.in);
        sinks[t] = tile_sink(w, block, top, left);
    }
    for (ptrdiff_t k = block->first_filter; k < block->end_filter; k += kernels->panel) {
        const ptrdiff_t filters = convi_min(kernels->panel, block->end_filter - k);
        multiply(w, inputs, tiles, k, filters, products);
        for (ptrdiff_t t = 0; t < tiles; t++) {
            convi_tile_sink to = sinks[t];
            to.sink = convi_sink_at(to.sink, k, k);
            kernels->winograd[w->m / 4].output(products + t * w->tile.out, w->product_pitch,
                                               filters, &to);
        }
    }
}

static void compute(const convi_layer *l, const convi_block *block)
{
    const winograd_layer *w = (const winograd_layer *)l;
    const ptrdiff_t tiles = tiles_along(w->m, l->y.dilation, block->y.outputs) *
                            tiles_along(w->m, l->x.dilation, block->x.outputs);
    for (ptrdiff_t left = convi_div_up(tiles, w->batch), done = 0; left > 0; left--) {
        const ptrdiff_t count = (tiles - done) / left;
        compute_batch(w, block, done, count);
        done += count;
    }
}

static double seconds(const winograd_layer *w, ptrdiff_t image_tiles)
{
    const convi_layer *l = &w->layer;
    const convi_problem *p = &l->problem;
    const double channels = (double)p->in.c, images = (double)p->out.n;
    const double filters = (double)convi_round_up(p->out.c, l->ctx->kernels->lanes);
    /* Fewer than four tiles cannot hide the latency of their sums. */
    const double points = images * (double)convi_max(image_tiles, 4) * w->points;
    const double products = convi_cpu_seconds(l->ctx->kernels, points * filters * (channels + 8));
    const double transforms =
        convi_cpu_seconds(l->ctx->kernels, points * (10 * (channels + filters) + 100));
    const double reads = images * (double)convi_div_up(image_tiles, w->batch) * l->weight_bytes;
    return fmax(products, reads / CONVI_CPU_BYTES_PER_SECOND) + transforms;
}

static bool design(winograd_layer *w, const conv_context *ctx, const convi_problem *p, int m,
                   const char **why)
{
    *w = (winograd_layer){.layer = {.ctx = ctx,
                                    .problem = *p,
                                    .compute = compute,
                                    .skips_rows = true,
                                    .skips_columns = true},
                          .m = m,
                          .points = (m + 2) * (m + 2)};
    convi_layer *l = &w->layer;
    const ptrdiff_t panel = ctx->kernels->layer->panel;
    const ptrdiff_t tile_pitch = convi_round_up(p->in.c, CONVI_LINE_FLOATS);
    const ptrdiff_t tiles =
        tiles_along(m, p->y.dilation, p->out.h) * tiles_along(m, p->x.dilation, p->out.w);
    w->batch = convi_min(convi_min(tiles <= 2 * MOST_TILES ? MOST_TILES : BEST_TILES, tiles),
                         BATCH_BYTES / (w->points * tile_pitch * FLOAT_BYTES));
    /* Odd numbers of lines spread the points over the sets of the cache. */
    w->input_pitch = w->batch * tile_pitch | CONVI_LINE_FLOATS;
    w->product_pitch = convi_round_up(w->batch * panel, CONVI_LINE_FLOATS) | CONVI_LINE_FLOATS;
    w->tile = (convi_steps){tile_pitch, panel, panel};

    l->unit_rows = m * p->y.dilation;
    l->unit_columns = m * p->x.dilation;
    l->unit_filters = panel;
    l->best_pixels = 2 * w->batch * m * m;
    l->least_pixels = w->batch * m * m / 2;
    l->most_columns = 2 * w->batch * m;
    l->scratch_bytes = (double)(w->points * (w->input_pitch + w->product_pitch)) * sizeof(float);
    l->weight_bytes = (double)w->points * (double)p->in.c * (double)p->out.c * sizeof(float);
    l->compute_seconds = seconds(w, tiles);
    return convi_layer_design(l, why);
}

static bool applies(const conv_context *ctx, const convi_problem *p, int m, const char **why)
{
    *why = "it needs a 3x3 kernel, a stride of 1 and one group";
    if (p->y.taps != 3 || p->x.taps != 3 || p->y.stride != 1 || p->x.stride != 1 || p->groups != 1)
        return false;
    *why = "its rounding would show in integers, so it needs f32 tensors";
    if (p->in.type != CONV_F32 || p->out.type != CONV_F32)
        return false;
    *why = "it takes 16 to 2048 input channels";
    winograd_layer w;
    return p->in.c >= LEAST_CHANNELS && p->in.c <= MOST_CHANNELS && convi_layer_applies(p, why) &&
           design(&w, ctx, p, m, why);
}

static double cost(const conv_context *ctx, const convi_problem *p, int m)
{
    const char *why;
    winograd_layer w;
    design(&w, ctx, p, m, &why);
    return convi_layer_seconds(&w.layer);
}

/* A row of numbers for each filter of a panel, so that the loops over them are vectorised. */
typedef double panel_row[MOST_FILTERS];

/* Takes three taps that are `step` rows apart to m + 2 points that are `to_step` apart. */
static void weights_1d(int m, panel_row *from, ptrdiff_t step, ptrdiff_t width, panel_row *to,
                       ptrdiff_t to_step)
{
    static const double two[][3] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
    static const double four[][3] = {{1. / 4, 0, 0},
                                     {-1. / 6, -1. / 6, -1. / 6},
                                     {-1. / 6, 1. / 6, -1. / 6},
                                     {1. / 24, 1. / 12, 1. / 6},
                                     {1. / 24, -1. / 12, 1. / 6},
                                     {0, 0, 1}};
    for (int i = 0; i < m + 2; i++) {
        const double *g = m == 2 ? two[i] : four[i];
        for (ptrdiff_t f = 0; f < width; f++)
            to[i * to_step][f] =
                g[0] * from[0][f] + g[1] * from[step][f] + g[2] * from[2 * step][f];
    }
}

static void pack_panel(const winograd_layer *w, ptrdiff_t k, ptrdiff_t filters, float *to)
{
    const convi_problem *p = &w->layer.problem;
    const ptrdiff_t width = convi_round_up(filters, w->layer.ctx->kernels->lanes), side = w->m + 2;
    panel_row taps[3 * 3] = {{0}}, half[SIDE * 3], points[SIDE];
    for (ptrdiff_t c = 0; c < p->in.c; c++) {
        for (ptrdiff_t f = 0; f < filters; f++)
            for (int tap = 0; tap < 9; tap++)
                taps[tap][f] = p->weights[(k + f) * p->filter_step + c * 9 + tap];
        for (int x = 0; x < 3; x++)
            weights_1d(w->m, taps + x, 3, width, half + x, 3);
        for (ptrdiff_t y = 0; y < side; y++) {
            weights_1d(w->m, half + y * 3, 1, width, points, 1);
            for (ptrdiff_t x = 0; x < side; x++)
                for (ptrdiff_t f = 0; f < width; f++)
                    to[((y * side + x) * p->in.c + c) * width + f] = (float)points[x][f];
        }
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, int m, convi_op **op)
{
    const char *why;
    winograd_layer designed;
    design(&designed, ctx, p, m, &why);
    winograd_layer *w = convi_layer_create(&designed.layer, sizeof designed);
    if (!w)
        return CONV_ERR_MEMORY;

    convi_layer *l = &w->layer;
    const ptrdiff_t filters = convi_round_up(p->out.c, ctx->kernels->lanes);
    const ptrdiff_t panel = ctx->kernels->layer->panel, each = w->points * p->in.c;
    w->weights = l->arrays[0] = convi_allocate(ctx, filters, each * sizeof(float));
    w->bias = l->arrays[1] = convi_allocate_zeroed(ctx, filters, sizeof(float));
    w->zeros = l->arrays[2] = convi_allocate_zeroed(ctx, convi_max(p->in.c, panel), sizeof(float));
    const conv_status status = convi_layer_deliver(l, 3, op);
    if (status != CONV_OK)
        return status;

    for (ptrdiff_t k = 0; k < p->out.c; k += panel)
        pack_panel(w, k, convi_min(panel, p->out.c - k), (float *)l->arrays[0] + k * each);
    memcpy(l->arrays[1], p->bias, p->out.c * sizeof(float));
    return CONV_OK;
}

#define DEFINE(m)                                                                                  \
    static bool applies_##m(const conv_context *ctx, const convi_problem *p, const char **why)     \
    {                                                                                              \
        return applies(ctx, p, m, why);                                                            \
    }                                                                                              \
    static double cost_##m(const conv_context *ctx, const convi_problem *p)                        \
    {                                                                                              \
        return cost(ctx, p, m);                                                                    \
    }                                                                                              \
    static conv_status prepare_##m(const conv_context *ctx, const convi_problem *p, convi_op **op) \
    {                                                                                              \
        return prepare(ctx, p, m, op);                                                             \
    }                                                                                              \
    const convi_algorithm convi_cpu_winograd##m = {"winograd" #m, applies_##m, cost_##m,           \
                                                   prepare_##m};
DEFINE(2)
DEFINE(4)
