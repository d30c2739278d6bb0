/* The host side of cl/direct.cl: chooses tiles, estimates the time and packs the weights. */
#include "backend_opencl/cl/direct.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum {
    WIDTH = 128,                            /* A tile's output columns, one for each work-item. */
    HALO = 32,                              /* The maximum halo columns of an input tile. */
    MAX_GROUP_TAPS = CONVI_COMPENSATED_RUN, /* The rows of a tap group, which are unrolled. */
    /* Up to here, columns of taps are unrolled too. On an H100 that slows 11x11 by a fifth. */
    SMALL_TAPS = 36,
};

typedef struct shape {
    convi_cl_flat flat;
    bool is_specialised;
    int group, rows, unit_filters;
    axis_partition y, x;
    ptrdiff_t channels, filters, units; /* In each group. */
    ptrdiff_t across, bands;
} shape;
CONVI_ASSERT_CONFIG_FITS(shape);

static shape shape_of(const conv_context *ctx, const convi_cl_flat *flat)
{
    const convi_cl_state *device = convi_cl(ctx);
    shape s = {*flat, convi_cl_specialises(ctx, convi_cl_work(&flat->problem)),
               (int)convi_min(WIDTH, device->group)};
    const convi_problem *p = &s.flat.problem;
    s.channels = p->in.c / p->groups;
    s.filters = p->out.c / p->groups;
    s.unit_filters = s.is_specialised ? convi_filters_per_block(s.filters) : 1;
    s.units = convi_div_up(s.filters, s.unit_filters);

    s.x = convi_cl_partition(&p->x, 1 + HALO / convi_cl_partition(&p->x, 1).spacing);
    const int row_stride = s.group + (s.x.group_taps - 1) * s.x.spacing;
    const int room = device->local_bytes / (int)sizeof(float) / row_stride;
    s.rows = !s.is_specialised ? 8 : s.unit_filters > 1 || room < 32 + MAX_GROUP_TAPS ? 16 : 32;
    s.y = convi_cl_partition(&p->y, convi_min(MAX_GROUP_TAPS, room - s.rows + 1));
    s.across = convi_div_up(p->out.w, s.group);
    s.bands = convi_spaced_tiles(s.rows, s.y.spacing, p->out.h);
    return s;
}

static double count_groups(const shape *s)
{
    const convi_problem *p = &s->flat.problem;
    return (double)(p->out.n * p->groups * s->units) * (double)(s->across * s->bands);
}

static ptrdiff_t unit_floats(const shape *s)
{
    return (1 + s->channels * s->y.taps * s->x.taps) * s->unit_filters;
}

static double cost(const conv_context *ctx, const shape *s)
{
    const double tile_rows = s->rows + s->y.group_taps - 1, outputs = s->rows * s->unit_filters;
    const double loading = 60 + 8 * tile_rows * convi_cl_scatter(&s->flat.problem.in);
    const double sliding = s->x.group_taps * (2.5 * tile_rows + s->y.group_taps * outputs * 1.1);
    return convi_cl_seconds(
        ctx, count_groups(s) * s->group,
        100 + (double)s->channels * s->y.tap_groups * s->x.tap_groups * (loading + sliding) +
            6 * outputs * convi_cl_scatter(&s->flat.problem.out),
        convi_problem_bytes(&s->flat.problem));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    const convi_cl_flat flat = convi_cl_flatten(problem);
    if (!convi_cl_fits_planes(&flat.problem, WIDTH))
        return convi_decline("its coordinates do not fit in 32 bits");
    if (convi_filter_taps(problem) > CONVI_GPU_MAX_TERMS)
        return convi_decline("it takes sums of up to 131,072 terms");
    shape *s = config;
    *s = shape_of(ctx, &flat);
    if (count_groups(s) * s->group >= INT32_MAX ||
        (double)(problem->groups * s->units) * (double)unit_floats(s) >= CONVI_CL_MAX_INDEX)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    return convi_takes(cost(ctx, s));
}

/* Packs one unit's biases and weights. Filters past the group's last stay 0. */
static void pack_unit(const shape *s, ptrdiff_t unit, float scale, float *packed)
{
    const convi_problem *p = &s->flat.problem;
    const ptrdiff_t first = unit % s->units * s->unit_filters;
    for (ptrdiff_t i = 0; i < convi_min(s->unit_filters, s->filters - first); i++) {
        const ptrdiff_t k = unit / s->units * s->filters + first + i;
        float *next = packed + i;
        *next = p->epilogue.bias[k];
        for (ptrdiff_t c = 0; c < s->channels; c++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                for (ptrdiff_t y = 0; y < p->y.taps; y++)
                    *(next += s->unit_filters) = scale * convi_weight(p, k, c, y, x);
    }
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem,
                           const void *config, convi_op **op)
{
    const shape *s = config;
    const convi_problem *p = &s->flat.problem;
    const ptrdiff_t stored = convi_channels_alike(problem) ? 1 : p->groups * s->units;
    direct_args args = {{convi_cl_traits(p, s->flat.pixel), s->y, s->x, s->channels == 1},
                        convi_cl_views(p),
                        convi_make_divisor(s->across),
                        convi_make_divisor(s->bands),
                        convi_make_divisor(p->groups),
                        convi_make_divisor(s->units),
                        (int)s->channels,
                        (int)s->filters,
                        stored > 1 ? (int)unit_floats(s) : 0};
    args.views.scale = convi_filter_scale(problem);
    args.constants.traits.saturates = convi_never_overflows(problem);
    const convi_cl_op_desc desc = {
        {convi_cl_source_direct,
         s->group,
         {{"ROWS", s->rows},
          {"FILTERS", s->unit_filters},
          {"COMPENSATES", !convi_plain_sum_suffices(problem)},
          {"IS_SMALL", s->is_specialised && s->y.tap_groups * s->x.tap_groups == 1 &&
                           s->y.taps * s->x.taps <= SMALL_TAPS}},
         s->is_specialised ? &args.constants : NULL,
         sizeof args.constants},
        "direct",
        &args,
        sizeof args,
        (ptrdiff_t)count_groups(s),
        sizeof(float) * (s->rows + s->y.group_taps - 1) *
            (s->group + (s->x.group_taps - 1) * s->x.spacing)};

    const size_t bytes = stored * unit_floats(s) * sizeof(float);
    float *weights = convi_allocate_zeroed(ctx, bytes, 1);
    for (ptrdiff_t unit = 0; weights && unit < stored; unit++)
        pack_unit(s, unit, args.views.scale, weights + unit * unit_floats(s));
    return convi_cl_op_create(ctx, &desc, weights, bytes, op);
}

const convi_algorithm convi_cl_direct = {"direct", CONVI_TYPES_WITHIN_F32, configure, prepare};
