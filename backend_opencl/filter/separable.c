/* The host side of cl/separable.cl, for filters and for pooling. */
#include "backend_opencl/cl/separable.h"
#include "backend/pooling.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

#include <string.h>

enum {
    MAX_TAPS = 1 << 15, /* Along an axis. */
    UNROLLED_TAPS = 64,
    SECTOR = 8 /* The floats in a sector, the unit of memory access. */
};

typedef struct shape {
    convi_cl_flat flat;
    bool is_specialised;
    int group, rows;
    separable_constants constants;
    ptrdiff_t across, bands, tile_floats;
} shape;
CONVI_ASSERT_CONFIG_FITS(shape);

/* The width is 0 if the taps of a row are too far apart. */
static shape shape_of(const conv_context *ctx, const convi_cl_flat *flat)
{
    const convi_problem *p = &flat->problem;
    const double taps = (double)p->y.taps + (double)p->x.taps;
    shape s = {*flat, convi_cl_specialises(ctx, taps * (double)convi_element_count(&p->out)),
               convi_cl(ctx)->group};
    s.rows = s.is_specialised ? 16 : 8;
    axis_partition x = convi_cl_partition(&p->x, MAX_TAPS);
    x.tap_groups = (int)convi_div_up(x.taps, 1 + s.group / 2 / x.dilation);
    x.group_taps = (int)convi_div_up(x.taps, x.tap_groups);

    const int fitting = (s.group - 1 - (x.group_taps - 1) * x.dilation) / x.stride + 1;
    const int reached = s.group / s.rows / x.spacing * x.spacing * s.rows;
    int width = (int)convi_min(fitting, reached);
    width -= width > 8 * SECTOR && p->out.type == CONV_F32 ? width % SECTOR : 0;
    /* Padded against bank conflicts: neighbours read other rows or, if dilated, the next column. */
    const int row_stride = s.group + (x.spacing > 1 ? 2 : 1);
    s.constants = (separable_constants){convi_cl_traits(p, s.flat.pixel),
                                        convi_cl_partition(&p->y, MAX_TAPS), x, width, row_stride};
    s.across = width > 0 ? convi_div_up(p->out.w, width) : 0;
    s.bands = convi_spaced_tiles(s.rows, s.constants.y.spacing, p->out.h);
    /* The last run of a row reads on past the outputs that are kept. */
    s.tile_floats = s.rows * (s.constants.row_stride + (ptrdiff_t)x.spacing * x.stride);
    return s;
}

static double count_groups(const shape *s)
{
    const convi_layout *out = &s->flat.problem.out;
    return (double)(out->n * out->c) * (double)(s->across * s->bands);
}

static double slide_cost(const shape *s, const axis_partition *partition, double taps, double load)
{
    return taps * (s->rows + 1 + load) + fmin(partition->phases, taps) * (s->rows - 1) * load;
}

static double cost(const conv_context *ctx, const shape *s)
{
    const axis_partition *y = &s->constants.y, *x = &s->constants.x;
    const double per_group = 30 + 2 * s->rows +
                             slide_cost(s, y, y->taps, 5 * convi_cl_scatter(&s->flat.problem.in)) +
                             slide_cost(s, x, x->group_taps, 2);
    return convi_cl_seconds(ctx, count_groups(s) * s->group,
                            100 + x->tap_groups * per_group +
                                s->rows * (4 + 6 * convi_cl_scatter(&s->flat.problem.out)),
                            convi_problem_bytes(&s->flat.problem));
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *problem, void *config)
{
    if (convi_has_weights(problem) && problem->weights)
        return convi_decline("it needs a row and a column");
    const convi_cl_flat flat = convi_cl_flatten(problem);
    if (!convi_cl_fits_planes(&flat.problem, convi_cl(ctx)->group))
        return convi_decline("its coordinates do not fit in 32 bits");
    if (convi_max(problem->y.taps, problem->x.taps) > MAX_TAPS)
        return convi_decline("it takes up to 32,768 taps along an axis");
    shape *s = config;
    *s = shape_of(ctx, &flat);
    if (s->constants.width == 0 || s->tile_floats > convi_cl(ctx)->local_bytes / (int)sizeof(float))
        return convi_decline("its columns are too far apart for a tile");
    if (count_groups(s) * s->group >= INT32_MAX)
        return convi_decline("it has too many tiles to number in 32 bits");
    return convi_takes(cost(ctx, s));
}

/* Packs the column and then the row, each scaled against overflow. */
static void pack_weights(const convi_problem *p, float *to)
{
    const float column_scale = convi_overflow_scale(p, p->column, p->y.taps);
    const float row_scale = convi_overflow_scale(p, p->row, p->x.taps);
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        *to++ = column_scale * p->column[y];
    for (ptrdiff_t x = 0; x < p->x.taps; x++)
        *to++ = row_scale * p->row[x];
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem,
                           const void *config, convi_op **op)
{
    const shape *s = config;
    const convi_problem *p = &s->flat.problem;
    separable_args args = {s->constants, convi_cl_views(p), convi_make_divisor(s->across),
                           convi_make_divisor(s->bands), convi_make_divisor(p->out.c)};
    const bool is_short =
        s->is_specialised && convi_has_weights(p) &&
        s->constants.y.tap_groups * s->constants.x.tap_groups * s->constants.x.phases == 1 &&
        convi_max(p->y.taps, p->x.taps) <= SHORT_TAPS;
    if (convi_has_weights(p)) {
        args.views.scale = convi_filter_scale(p);
        args.constants.traits.saturates = convi_never_overflows(p);
    }
    if (is_short)
        pack_weights(p, args.weights);
    const convi_cl_op_desc desc = {
        {convi_cl_source_separable,
         s->group,
         {{"ROWS", s->rows},
          {"IS_SHORT", is_short},
          {"COMPENSATES", !convi_separable_sums_suffice(problem)},
          {"IS_LONG", s->is_specialised && convi_max(p->y.taps, p->x.taps) > UNROLLED_TAPS}},
         s->is_specialised ? &args.constants : NULL,
         sizeof args.constants},
        "separable",
        &args,
        sizeof args,
        (ptrdiff_t)count_groups(s),
        s->tile_floats * sizeof(float)};
    if (!convi_has_weights(p))
        return convi_cl_op_create(ctx, &desc, NULL, 0, op);

    const size_t bytes = (p->y.taps + p->x.taps + p->out.c) * sizeof(float);
    float *weights = convi_allocate(ctx, bytes, 1);
    if (weights) {
        pack_weights(p, weights);
        memcpy(weights + p->y.taps + p->x.taps, p->epilogue.bias, p->out.c * sizeof(float));
    }
    return convi_cl_op_create(ctx, &desc, weights, bytes, op);
}

const convi_algorithm convi_cl_separable = {"separable", CONVI_TYPES_WITHIN_F32, configure,
                                            prepare};
const convi_algorithm convi_cl_pool_tiles = {"pool-tiles", CONVI_TYPES_WITHIN_F32, configure,
                                             prepare};
