/* The host side of cl/gemm.cl: chooses the tiles and split-K, and packs the weights. */
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum {
    GROUP = 128,
    MAX_SPLITS = 16,
    MIN_SPLIT_TERMS = 64,
    DEEP_LOCAL_BYTES = 28 << 10 /* The local memory that a K tile of 16 needs. */
};

typedef struct shape {
    bool is_specialised;
    int group, tile_filters, tile_k;
    ptrdiff_t channels, filters, filter_tiles; /* In each group. */
    ptrdiff_t pixels, pixel_tiles, k_tiles, splits;
    double seconds;
} shape;
CONVI_ASSERT_CONFIG_FITS(shape);

static ptrdiff_t padded_filters(const convi_problem *p, const shape *s)
{
    return p->groups * s->filter_tiles * s->tile_filters;
}

static ptrdiff_t count_groups(const convi_problem *p, const shape *s)
{
    return p->groups * s->filter_tiles * s->pixel_tiles * s->splits;
}

static double partial_floats(const convi_problem *p, const shape *s)
{
    return s->splits > 1 ? (double)(s->splits * s->pixels) * (double)padded_filters(p, s) : 0;
}

/* The busiest compute unit sets the time, and it needs a few work-groups to be busy. */
static double estimate(const conv_context *ctx, const convi_problem *p, const shape *s)
{
    const layer_traits f = convi_cl_layer_traits(p);
    const int units = convi_cl(ctx)->units;
    const double gathering =
        f.in_is_float4 && s->channels % 4 == 0 ? 5 : 14 * convi_cl_scatter(&p->in);
    const double per_k_tile = s->tile_k * (s->tile_filters * 1.05 + 6 + fmin(gathering, 40));
    const double each = 300 + (double)convi_div_up(s->k_tiles, s->splits) * per_k_tile +
                        s->tile_filters * (f.out_is_float4 ? 4 : 25);
    const double waves = (double)convi_div_up(count_groups(p, s), units);
    const double partial = 8 * partial_floats(p, s);
    /* Work-groups that wait on memory cost less than idle units would. */
    const double busy = fmax(waves, 0.9 + 0.7 * waves) * s->group;
    return convi_cl_seconds(ctx, 512.0 * units, each * busy / 512, convi_problem_bytes(p)) +
           (s->splits > 1 ? convi_cl_seconds(ctx, 0, 0, partial) : 0);
}

static shape shape_of(const conv_context *ctx, const convi_problem *p)
{
    const convi_cl_state *device = convi_cl(ctx);
    shape s = {convi_cl_specialises(ctx, convi_cl_work(p)), (int)convi_min(GROUP, device->group)};
    s.tile_k = s.is_specialised && device->local_bytes >= DEEP_LOCAL_BYTES ? 16 : 8;
    s.channels = p->in.c / p->groups;
    s.filters = p->out.c / p->groups;
    s.pixels = p->out.n * p->out.h * p->out.w;
    s.pixel_tiles = convi_div_up(s.pixels, s.group);
    s.k_tiles = convi_div_up((ptrdiff_t)convi_filter_taps(p), s.tile_k);

    shape best = {.seconds = INFINITY};
    for (s.tile_filters = 16; s.tile_filters <= (s.is_specialised ? 64 : 16); s.tile_filters *= 2) {
        s.filter_tiles = convi_div_up(s.filters, s.tile_filters);
        for (s.splits = 1; s.splits <= MAX_SPLITS; s.splits++) {
            const double floats = partial_floats(p, &s);
            if (s.splits > 1 && (s.k_tiles * s.tile_k < s.splits * MIN_SPLIT_TERMS ||
                                 floats >= CONVI_CL_MAX_INDEX ||
                                 4 * floats + CONVI_ALIGNMENT > (double)p->workspace_limit))
                break;
            s.seconds = estimate(ctx, p, &s);
            best = s.seconds < best.seconds ? s : best;
        }
    }
    return best;
}

static double weight_floats(const convi_problem *p, const shape *s)
{
    const double terms = (double)(s->k_tiles * s->tile_k);
    return (1 + terms) * (double)padded_filters(p, s) + terms * sizeof(term) / sizeof(float);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (p->out.c == p->groups)
        return convi_decline("it needs several filters in a group");
    const char *why_not = convi_cl_check_layer(p);
    if (why_not)
        return convi_decline(why_not);
    if (convi_filter_taps(p) > CONVI_GPU_MAX_TERMS || !convi_plain_sum_suffices(p))
        return convi_decline("its sums would be too long for f32");
    shape *s = config;
    *s = shape_of(ctx, p);
    if (weight_floats(p, s) >= CONVI_CL_MAX_INDEX ||
        (double)count_groups(p, s) * s->group >= INT32_MAX)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    return convi_takes(s->seconds);
}

/* Packs the biases, the im2col table and the B tiles. K is ordered as [y][x][channel]. */
static void pack(const convi_problem *p, const shape *s, float *biases)
{
    const ptrdiff_t count = s->k_tiles * s->tile_k, used = (ptrdiff_t)convi_filter_taps(p);
    assert(s->channels > 0 && s->filters > 0);
    term *terms = (term *)(biases + padded_filters(p, s));
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t tap = i / s->channels, y = tap / p->x.taps * p->y.dilation;
        const ptrdiff_t x = tap % p->x.taps * p->x.dilation;
        const ptrdiff_t offset =
            i % s->channels * p->in.c_stride + y * p->in.h_stride + x * p->in.w_stride;
        terms[i] = i < used ? (term){(int)offset, (int)y, (int)x} : (term){0, NO_TERM, 0};
    }
    float *weights = (float *)(terms + count);
    for (ptrdiff_t k = 0; k < p->out.c; k++) {
        const ptrdiff_t slot = k / s->filters * s->filter_tiles * s->tile_filters + k % s->filters;
        float *next =
            weights + slot / s->tile_filters * count * s->tile_filters + slot % s->tile_filters;
        biases[slot] = p->epilogue.bias[k];
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                for (ptrdiff_t c = 0; c < s->channels; c++, next += s->tile_filters)
                    *next = convi_weight(p, k, c, y, x);
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    const shape *s = config;
    gemm_args args = {convi_cl_layer_traits(p), convi_cl_views(p), (int)p->y.stride,
                      (int)p->x.stride,         (int)s->pixels,    (int)s->pixel_tiles,
                      (int)p->groups,           (int)s->channels,  (int)s->filters,
                      (int)s->filter_tiles,     (int)s->k_tiles,   (int)s->splits};
    args.constants.in_is_float4 &= s->channels % 4 == 0;
    args.constants.out_is_float4 &= s->filters % 4 == 0;
    convi_cl_op_desc desc = {{convi_cl_source_gemm,
                              s->group,
                              {{"FILTERS", s->tile_filters}, {"TILE_K", s->tile_k}},
                              s->is_specialised ? &args.constants : NULL,
                              sizeof args.constants},
                             "gemm",
                             &args,
                             sizeof args,
                             count_groups(p, s),
                             .second_kernel = "reduce_splits"};
    if (s->splits > 1) {
        desc.second_groups = convi_div_up(s->pixels * padded_filters(p, s) / 4, s->group);
        desc.workspace_bytes = (size_t)partial_floats(p, s) * sizeof(float) + CONVI_ALIGNMENT;
    }
    const size_t bytes = (size_t)weight_floats(p, s) * sizeof(float);
    float *weights = convi_allocate_zeroed(ctx, bytes, 1);
    if (weights)
        pack(p, s, weights);
    return convi_cl_op_create(ctx, &desc, weights, bytes, op);
}

const convi_algorithm convi_cl_gemm = {"gemm", CONVI_TYPES_WITHIN_F32, configure, prepare, true};
