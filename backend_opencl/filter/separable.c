/* Plans cl/separable.cl, for filters and for pooling. */
#include "backend_opencl/cl/separable.h"
#include "backend/pooling.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

#include <string.h>

enum {
    MAX_TAPS = 1 << 15, /* Along an axis. */
    UNROLLED_TAPS = 64,
    SECTOR = 8 /* The floats that memory delivers at the least. */
};

typedef struct shape {
    convi_cl_flat flat;
    bool is_specialised;
    int group, rows;
    separable_family family;
    ptrdiff_t across, bands, tile_floats;
} shape;

/* The width is 0 if the taps of a row are too far apart. */
static shape shape_of(const conv_context *ctx, const convi_problem *problem)
{
    const double taps = (double)problem->y.taps + (double)problem->x.taps;
    shape s = {convi_cl_flatten(problem),
               convi_cl_specialises(ctx, taps * (double)convi_element_count(&problem->out)),
               convi_cl(ctx)->group};
    const convi_problem *p = &s.flat.problem;
    s.rows = s.is_specialised ? 16 : 8;
    axis_cut x = convi_cl_cut(&p->x, MAX_TAPS);
    x.pieces = (int)convi_div_up(x.taps, 1 + s.group / 2 / x.dilation);
    x.piece = (int)convi_div_up(x.taps, x.pieces);

    const int fitting = (s.group - 1 - (x.piece - 1) * x.dilation) / x.stride + 1;
    const int reached = s.group / s.rows / x.spacing * x.spacing * s.rows;
    int width = (int)convi_min(fitting, reached);
    width -= width > 8 * SECTOR && p->out.type == CONV_F32 ? width % SECTOR : 0;
    /* Neighbouring work-items read other rows, or with a spacing the next column. */
    const int pitch = s.group + (x.spacing > 1 ? 2 : 1);
    s.family = (separable_family){convi_cl_forms(p, s.flat.pixel), convi_cl_cut(&p->y, MAX_TAPS), x,
                                  width, pitch};
    s.across = width > 0 ? convi_div_up(p->out.w, width) : 0;
    s.bands = convi_cl_bands(&s.family.y, p->out.h, s.rows);
    /* The last run of a row reads on past the outputs that are kept. */
    s.tile_floats = s.rows * (s.family.pitch + (ptrdiff_t)x.spacing * x.stride);
    return s;
}

static double count_groups(const shape *s)
{
    const convi_layout *out = &s->flat.problem.out;
    return (double)(out->n * out->c) * (double)(s->across * s->bands);
}

static bool applies(const conv_context *ctx, const convi_problem *problem, const char **why)
{
    const convi_cl_flat flat = convi_cl_flatten(problem);
    const bool pools = problem->kind == CONVI_POOLING;
    *why = "it needs a row and a column";
    if (!pools && problem->weights)
        return false;
    if (!convi_cl_fits_planes(&flat.problem, convi_cl(ctx)->group, why))
        return false;
    *why = "it takes up to 32,768 taps along an axis";
    if (convi_max(problem->y.taps, problem->x.taps) > MAX_TAPS)
        return false;
    const shape s = shape_of(ctx, problem);
    *why = "its columns are too far apart for a tile";
    if (s.family.width == 0 || s.tile_floats > convi_cl(ctx)->local_bytes / (int)sizeof(float))
        return false;
    *why = "it has too many tiles to number in 32 bits";
    return count_groups(&s) * s.group < INT32_MAX;
}

static double slide_cost(const shape *s, const axis_cut *cut, double taps, double load)
{
    return taps * (s->rows + 1 + load) + fmin(cut->phases, taps) * (s->rows - 1) * load;
}

static double cost(const conv_context *ctx, const convi_problem *problem)
{
    const shape s = shape_of(ctx, problem);
    const axis_cut *y = &s.family.y, *x = &s.family.x;
    const double piece = 30 + 2 * s.rows +
                         slide_cost(&s, y, y->taps, 5 * convi_cl_scatter(&s.flat.problem.in)) +
                         slide_cost(&s, x, x->piece, 2);
    return convi_cl_seconds(ctx, count_groups(&s) * s.group,
                            100 + x->pieces * piece +
                                s.rows * (4 + 6 * convi_cl_scatter(&s.flat.problem.out)),
                            convi_problem_bytes(problem));
}

/* The column and then the row, each scaled against overflow. */
static void pack_weights(const convi_problem *p, float *to)
{
    const float column_scale = convi_overflow_scale(p, p->column, p->y.taps);
    const float row_scale = convi_overflow_scale(p, p->row, p->x.taps);
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        *to++ = column_scale * p->column[y];
    for (ptrdiff_t x = 0; x < p->x.taps; x++)
        *to++ = row_scale * p->row[x];
}

static conv_status prepare(const conv_context *ctx, const convi_problem *problem, convi_op **op)
{
    const shape s = shape_of(ctx, problem);
    const convi_problem *p = &s.flat.problem;
    separable_job job = {s.family, convi_cl_views(p), divisor_of(s.across), divisor_of(s.bands),
                         divisor_of(p->out.c)};
    const bool is_short = s.is_specialised && p->kind != CONVI_POOLING &&
                          s.family.y.pieces * s.family.x.pieces * s.family.x.phases == 1 &&
                          convi_max(p->y.taps, p->x.taps) <= SHORT_TAPS;
    if (p->kind != CONVI_POOLING) {
        job.views.scale = convi_filter_scale(p);
        job.family.forms.saturates = convi_never_overflows(p);
    }
    if (is_short)
        pack_weights(p, job.weights);
    const convi_cl_recipe recipe = {
        {convi_cl_source_separable,
         s.group,
         {{"ROWS", s.rows},
          {"IS_SHORT", is_short},
          {"COMPENSATES", !convi_separable_sums_suffice(problem)},
          {"IS_LONG", s.is_specialised && convi_max(p->y.taps, p->x.taps) > UNROLLED_TAPS}},
         s.is_specialised ? &job.family : NULL,
         sizeof job.family},
        "separable",
        &job,
        sizeof job,
        (ptrdiff_t)count_groups(&s),
        s.tile_floats * sizeof(float)};
    if (p->kind == CONVI_POOLING)
        return convi_cl_op_create(ctx, &recipe, NULL, 0, op);

    const size_t bytes = (p->y.taps + p->x.taps + p->out.c) * sizeof(float);
    float *weights = convi_allocate(ctx, bytes, 1);
    if (weights) {
        pack_weights(p, weights);
        memcpy(weights + p->y.taps + p->x.taps, p->epilogue.bias, p->out.c * sizeof(float));
    }
    return convi_cl_op_create(ctx, &recipe, weights, bytes, op);
}

CONVI_ADAPT(convi_cl_separable, "separable", applies, cost, prepare, false);
CONVI_ADAPT(convi_cl_pool_tiles, "pool-tiles", applies, cost, prepare, false);
