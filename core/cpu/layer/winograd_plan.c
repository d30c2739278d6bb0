/* Configures a Winograd layer: chooses its batch and block sizes, and transforms its weights. */
#include "cpu/layer/winograd.h"

#include <string.h>

enum {
    SIDE = CONVI_WINOGRAD_MAX_SIDE,
    TAPS = CONVI_WINOGRAD_TAPS,
    MIN_CHANNELS = 16, /* At least one vector on every back end. */
    MAX_CHANNELS = 2048,
    FLOAT_BYTES = sizeof(float),
    /* Of a batch. 12 were up to 15% slower on Zen 3, and 48 were 4% slower on Zen 4. */
    TARGET_TILES = 36,
    MAX_TILES = CONVI_WINOGRAD_MAX_TILES,
    BATCH_BYTES = 4 << 20
};

static double seconds(const convi_winograd_layer *w, ptrdiff_t image_tiles)
{
    /* In scalar multiply-adds per point: for each filter, each channel or filter, each call. */
    enum { STORE_WORK = 8, TRANSFORM_WORK = 10, POINT_WORK = 100 };
    enum { MIN_MR = 4 }; /* Fewer tiles cannot hide the latency of the multiply-adds. */
    const convi_layer *l = &w->layer;
    const convi_problem *p = &l->problem;
    const double channels = (double)p->in.c, images = (double)p->out.n;
    const double filters = (double)convi_round_up(p->out.c, w->gemm->nr_unit);
    const double points = images * (double)convi_max(image_tiles, MIN_MR) * w->points;
    const double products =
        convi_cpu_seconds(l->base.kernels, points * filters * (channels + STORE_WORK));
    const double transforms = convi_cpu_seconds(
        l->base.kernels, points * (TRANSFORM_WORK * (channels + filters) + POINT_WORK));
    const double reads = images * (double)convi_div_up(image_tiles, w->batch) * l->weight_bytes;
    return fmax(products, reads / CONVI_CPU_BYTES_PER_SECOND) + transforms;
}

/* One value for each filter of a panel, so that the loops over filters are vectorised. */
typedef double panel_row[CONVI_WINOGRAD_MAX_NR];

/* The weight transform G along one axis, from three taps to m + 2 points. */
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

static void pack_panel(const convi_winograd_layer *w, ptrdiff_t k, ptrdiff_t filters, float *to)
{
    const convi_problem *p = &w->layer.problem;
    const ptrdiff_t width = convi_round_up(filters, w->gemm->nr_unit), side = w->m + 2;
    panel_row taps[TAPS] = {{0}}, half[SIDE * 3], points[SIDE];
    for (ptrdiff_t c = 0; c < p->in.c; c++) {
        for (ptrdiff_t f = 0; f < filters; f++)
            for (int tap = 0; tap < TAPS; tap++)
                taps[tap][f] = p->weights[(k + f) * p->filter_stride + c * TAPS + tap];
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

static void pack(convi_layer *l)
{
    convi_winograd_layer *w = (convi_winograd_layer *)l;
    const convi_problem *p = &l->problem;
    const ptrdiff_t filters = convi_round_up(p->out.c, w->gemm->nr_unit);
    const ptrdiff_t points = w->points * p->in.c, taps = TAPS * p->in.c; /* Of a filter. */
    float *weights = convi_zone_allocate(&l->base.zone, filters, points * sizeof(float));
    float *direct = convi_zone_allocate(&l->base.zone, filters, taps * sizeof(float));
    float *bias = convi_zone_allocate_zeroed(&l->base.zone, filters, sizeof(float));
    convi_winograd_bound *bound = convi_zone_allocate(&l->base.zone, 1, sizeof *bound);
    w->weights = weights;
    w->direct_weights = direct;
    w->bias = bias;
    w->bound = bound;
    w->zeros =
        convi_zone_allocate_zeroed(&l->base.zone, convi_max(p->in.c, filters), sizeof(float));
    if (l->base.zone.status != CONV_OK)
        return;

    for (ptrdiff_t k = 0; k < p->out.c; k += w->gemm->nr) {
        const convi_gemm_weights given = {p->weights + k * p->filter_stride,
                                          convi_min(w->gemm->nr, p->out.c - k), p->filter_stride,
                                          p->in.c, TAPS};
        pack_panel(w, k, given.filters, weights + k * points);
        w->gemm->pack(&given, 0, taps, direct + k * taps);
    }
    *bound = convi_winograd_bound_of(w);
    memcpy(bias, p->epilogue.bias, p->out.c * sizeof(float));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, int m,
                                convi_winograd_layer *w)
{
    if (p->y.taps != 3 || p->x.taps != 3 || p->y.stride != 1 || p->x.stride != 1 || p->groups != 1)
        return convi_decline("it needs a 3x3 kernel, a stride of 1 and one group");
    if (p->in.type != CONV_F32 || p->out.type != CONV_F32)
        return convi_decline("its rounding would show in integers, so it needs f32 tensors");
    if (p->in.c < MIN_CHANNELS || p->in.c > MAX_CHANNELS)
        return convi_decline("it takes 16 to 2048 input channels");
    const char *why_not = convi_layer_why_not(p);
    if (why_not)
        return convi_decline(why_not);

    CONVI_ASSERT_CONFIG_FITS(convi_winograd_layer);
    *w = (convi_winograd_layer){
        .layer = {convi_layer_op(ctx, sizeof *w), *p, convi_winograd_compute, pack},
        .gemm = convi_gemm_kernel_for(ctx, CONV_F32, CONV_F32),
        .transforms = &ctx->kernels->layer->winograd[m / 4],
        .m = m,
        .points = (m + 2) * (m + 2)};
    convi_layer *l = &w->layer;
    const ptrdiff_t nr = w->gemm->nr;
    const ptrdiff_t tile_stride = convi_round_up(p->in.c, CONVI_LINE_FLOATS);
    const ptrdiff_t tiles = convi_spaced_tiles(m, p->y.dilation, p->out.h) *
                            convi_spaced_tiles(m, p->x.dilation, p->out.w);
    w->batch = convi_min(convi_min(tiles <= 2 * MAX_TILES ? MAX_TILES : TARGET_TILES, tiles),
                         BATCH_BYTES / (w->points * tile_stride * FLOAT_BYTES));
    /* Strides of an odd number of cache lines spread the points over the cache's sets. */
    w->input_stride = w->batch * tile_stride | CONVI_LINE_FLOATS;
    w->product_stride = convi_round_up(w->batch * nr, CONVI_LINE_FLOATS) | CONVI_LINE_FLOATS;
    w->tile = (convi_operand_strides){tile_stride, nr, nr};

    l->skips_rows = l->skips_columns = true;
    l->unit_rows = m * p->y.dilation;
    l->unit_columns = m * p->x.dilation;
    l->unit_filters = nr;
    l->target_pixels = 2 * w->batch * m * m;
    l->min_pixels = w->batch * m * m / 2;
    l->max_columns = 2 * w->batch * m;
    l->scratch_bytes = (double)(w->points * (w->input_stride + w->product_stride)) * sizeof(float);
    l->weight_bytes = (double)w->points * (double)p->in.c * (double)p->out.c * sizeof(float);
    l->compute_seconds = seconds(w, tiles);
    convi_estimate estimate = convi_layer_configure(l);
    /* Such a layer is summed directly, which gemm does faster. */
    if (convi_has_nonnegative_filter(p))
        estimate.seconds = INFINITY;
    return estimate;
}

static convi_estimate configure_2(const conv_context *ctx, const convi_problem *p, void *config)
{
    return configure(ctx, p, 2, config);
}

static convi_estimate configure_4(const conv_context *ctx, const convi_problem *p, void *config)
{
    return configure(ctx, p, 4, config);
}

/* Only the residual may be of integers. */
const convi_algorithm convi_cpu_winograd2 = {"winograd2", CONVI_TYPES_WITHIN_F32, configure_2,
                                             convi_cpu_prepare, .may_overflow = true};

const convi_algorithm convi_cpu_winograd4 = {"winograd4", CONVI_TYPES_WITHIN_F32, configure_4,
                                             convi_cpu_prepare, .may_overflow = true};
