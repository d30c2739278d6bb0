/* Chooses the batches and blocks of a Winograd layer, and transforms its weights. */
#include "cpu/layer/winograd.h"

#include <string.h>

enum {
    SIDE = CONVI_WINOGRAD_MAX_SIDE,
    TAPS = CONVI_WINOGRAD_TAPS,
    MIN_CHANNELS = 16, /* A vector on every back end. */
    MAX_CHANNELS = 2048,
    FLOAT_BYTES = sizeof(float),
    TARGET_TILES = 36, /* Of a batch. 12 were up to 15% slower on Zen 3, and 48 4% on Zen 4. */
    MAX_TILES = CONVI_WINOGRAD_MAX_TILES,
    BATCH_BYTES = 4 << 20
};

static double seconds(const convi_winograd_layer *w, ptrdiff_t image_tiles)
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

static bool design(convi_winograd_layer *w, const conv_context *ctx, const convi_problem *p, int m,
                   const char **why)
{
    *w = (convi_winograd_layer){.layer = {.ctx = ctx,
                                          .problem = *p,
                                          .compute = convi_winograd_compute,
                                          .skips_rows = true,
                                          .skips_columns = true},
                                .m = m,
                                .points = (m + 2) * (m + 2)};
    convi_layer *l = &w->layer;
    const ptrdiff_t nr = ctx->kernels->layer->panel;
    const ptrdiff_t tile_stride = convi_round_up(p->in.c, CONVI_LINE_FLOATS);
    const ptrdiff_t tiles = convi_winograd_tiles_along(m, p->y.dilation, p->out.h) *
                            convi_winograd_tiles_along(m, p->x.dilation, p->out.w);
    w->batch = convi_min(convi_min(tiles <= 2 * MAX_TILES ? MAX_TILES : TARGET_TILES, tiles),
                         BATCH_BYTES / (w->points * tile_stride * FLOAT_BYTES));
    /* Odd numbers of lines spread the points over the sets of the cache. */
    w->input_stride = w->batch * tile_stride | CONVI_LINE_FLOATS;
    w->product_stride = convi_round_up(w->batch * nr, CONVI_LINE_FLOATS) | CONVI_LINE_FLOATS;
    w->tile = (convi_operand_strides){tile_stride, nr, nr};

    l->unit_rows = m * p->y.dilation;
    l->unit_columns = m * p->x.dilation;
    l->unit_filters = nr;
    l->target_pixels = 2 * w->batch * m * m;
    l->min_pixels = w->batch * m * m / 2;
    l->max_columns = 2 * w->batch * m;
    l->scratch_bytes = (double)(w->points * (w->input_stride + w->product_stride)) * sizeof(float);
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
    convi_winograd_layer w;
    return p->in.c >= MIN_CHANNELS && p->in.c <= MAX_CHANNELS && convi_layer_applies(p, why) &&
           design(&w, ctx, p, m, why);
}

static double cost(const conv_context *ctx, const convi_problem *p, int m)
{
    const char *why;
    convi_winograd_layer w;
    design(&w, ctx, p, m, &why);
    /* Such a layer is summed directly, which gemm does faster. */
    return convi_has_nonnegative_filter(p) ? INFINITY : convi_layer_seconds(&w.layer);
}

/* A row of numbers for each filter of a panel, so that the loops over them are vectorised. */
typedef double panel_row[CONVI_WINOGRAD_MAX_NR];

/* Takes three taps that are `from_stride` rows apart to m + 2 points that are `to_stride` apart. */
static void weights_1d(int m, panel_row *from, ptrdiff_t from_stride, ptrdiff_t width,
                       panel_row *to, ptrdiff_t to_stride)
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
            to[i * to_stride][f] =
                g[0] * from[0][f] + g[1] * from[from_stride][f] + g[2] * from[2 * from_stride][f];
    }
}

static void pack_panel(const convi_winograd_layer *w, ptrdiff_t k, ptrdiff_t filters, float *to,
                       float *direct)
{
    const convi_problem *p = &w->layer.problem;
    const ptrdiff_t width = convi_round_up(filters, w->layer.ctx->kernels->lanes), side = w->m + 2;
    panel_row taps[TAPS] = {{0}}, half[SIDE * 3], points[SIDE];
    for (ptrdiff_t c = 0; c < p->in.c; c++) {
        for (ptrdiff_t f = 0; f < filters; f++)
            for (int tap = 0; tap < TAPS; tap++)
                taps[tap][f] = p->weights[(k + f) * p->filter_stride + c * TAPS + tap];
        for (int tap = 0; tap < TAPS; tap++)
            for (ptrdiff_t f = 0; f < width; f++)
                direct[(tap * p->in.c + c) * width + f] = (float)taps[tap][f];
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
    convi_winograd_layer designed;
    design(&designed, ctx, p, m, &why);
    convi_winograd_layer *w = convi_layer_create(&designed.layer, sizeof designed);
    if (!w)
        return CONV_ERR_MEMORY;

    convi_layer *l = &w->layer;
    const ptrdiff_t filters = convi_round_up(p->out.c, ctx->kernels->lanes);
    const ptrdiff_t nr = ctx->kernels->layer->panel, each = w->points * p->in.c;
    w->weights = l->arrays[0] = convi_allocate(ctx, filters, each * sizeof(float));
    w->bias = l->arrays[1] = convi_allocate_zeroed(ctx, filters, sizeof(float));
    w->zeros = l->arrays[2] =
        convi_allocate_zeroed(ctx, convi_max(p->in.c, filters), sizeof(float));
    w->direct_weights = l->arrays[3] = convi_allocate(ctx, filters, TAPS * p->in.c * sizeof(float));
    const conv_status status = convi_layer_deliver(l, 4, op);
    if (status != CONV_OK)
        return status;

    for (ptrdiff_t k = 0; k < p->out.c; k += nr)
        pack_panel(w, k, convi_min(nr, p->out.c - k), (float *)l->arrays[0] + k * each,
                   (float *)l->arrays[3] + k * TAPS * p->in.c);
    w->bound = convi_winograd_bound_of(w);
    memcpy(l->arrays[1], p->epilogue.bias, p->out.c * sizeof(float));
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
    CONVI_ADAPT(convi_cpu_winograd##m, "winograd" #m, applies_##m, cost_##m, prepare_##m, true);
DEFINE(2)
DEFINE(4)
