/* Plans cl/direct.cl. */
#include "backend_opencl/cl/direct.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum {
    WIDTH = 128,                       /* Of a tile of outputs, and so the work-items in a group. */
    HALO = 32,                         /* The most extra columns in a tile of inputs. */
    MAX_PIECE = CONVI_COMPENSATED_RUN, /* Of a column of taps, which is unrolled. */
    SMALL_TAPS =
        36, /* Up to here all columns are unrolled; on an H100 that slows 11x11 by a fifth. */
};

typedef struct shape {
    convi_cl_flat flat;
    bool is_specialised;
    int group, rows, unit_filters;
    axis_cut y, x;
    ptrdiff_t channels, filters, units; /* Of a group. */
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

    s.x = convi_cl_cut(&p->x, 1 + HALO / convi_cl_cut(&p->x, 1).spacing);
    const int pitch = s.group + (s.x.piece - 1) * s.x.spacing;
    const int room = device->local_bytes / (int)sizeof(float) / pitch;
    s.rows = !s.is_specialised ? 8 : s.unit_filters > 1 || room < 32 + MAX_PIECE ? 16 : 32;
    s.y = convi_cl_cut(&p->y, convi_min(MAX_PIECE, room - s.rows + 1));
    s.across = convi_div_up(p->out.w, s.group);
    s.bands = convi_cl_bands(&s.y, p->out.h, s.rows);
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
    const double tile_rows = s->rows + s->y.piece - 1, outputs = s->rows * s->unit_filters;
    const double loading = 60 + 8 * tile_rows * convi_cl_scatter(&s->flat.problem.in);
    const double sliding = s->x.piece * (2.5 * tile_rows + s->y.piece * outputs * 1.1);
    return convi_cl_seconds(
        ctx, count_groups(s) * s->group,
        100 + (double)s->channels * s->y.pieces * s->x.pieces * (loading + sliding) +
            6 * outputs * convi_cl_scatter(&s->flat.problem.out),
        convi_problem_bytes(&s->flat.problem));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    const convi_cl_flat flat = convi_cl_flatten(problem);
    const char *why_not;
    if (!convi_cl_fits_planes(&flat.problem, WIDTH, &why_not))
        return convi_decline(why_not);
    if (convi_filter_taps(problem) > CONVI_GPU_MAX_TERMS)
        return convi_decline("it takes sums of up to 131,072 terms");
    shape *s = config;
    *s = shape_of(ctx, &flat);
    if (count_groups(s) * s->group >= INT32_MAX ||
        (double)(problem->groups * s->units) * (double)unit_floats(s) >= CONVI_CL_MOST)
        return convi_decline("it has too many tiles or weights to number in 32 bits");
    return convi_takes(cost(ctx, s));
}

/* Filters past the group's last stay 0. */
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
    direct_job job = {{convi_cl_forms(p, s->flat.pixel), s->y, s->x, s->channels == 1},
                      convi_cl_views(p),
                      divisor_of(s->across),
                      divisor_of(s->bands),
                      divisor_of(p->groups),
                      divisor_of(s->units),
                      (int)s->channels,
                      (int)s->filters,
                      stored > 1 ? (int)unit_floats(s) : 0};
    job.views.scale = convi_filter_scale(problem);
    job.family.forms.saturates = convi_never_overflows(problem);
    const convi_cl_recipe recipe = {
        {convi_cl_source_direct,
         s->group,
         {{"ROWS", s->rows},
          {"FILTERS", s->unit_filters},
          {"COMPENSATES", !convi_plain_sum_suffices(problem)},
          {"IS_SMALL", s->is_specialised && s->y.pieces * s->x.pieces == 1 &&
                           s->y.taps * s->x.taps <= SMALL_TAPS}},
         s->is_specialised ? &job.family : NULL,
         sizeof job.family},
        "direct",
        &job,
        sizeof job,
        (ptrdiff_t)count_groups(s),
        sizeof(float) * (s->rows + s->y.piece - 1) * (s->group + (s->x.piece - 1) * s->x.spacing)};

    const size_t bytes = stored * unit_floats(s) * sizeof(float);
    float *weights = convi_allocate_zeroed(ctx, bytes, 1);
    for (ptrdiff_t unit = 0; weights && unit < stored; unit++)
        pack_unit(s, unit, job.views.scale, weights + unit * unit_floats(s));
    return convi_cl_op_create(ctx, &recipe, weights, bytes, op);
}

const convi_algorithm convi_cl_direct = {"direct", CONVI_TYPES_F32_U8_U16, configure, prepare,
                                         false};
