/* The host side of cl/general.cl, for convolution and for pooling. */
#include "backend_opencl/cl/general.h"
#include "backend/pooling.h"
#include "backend_opencl/algorithms.h"
#include "backend_opencl/runtime/op.h"
#include "backend_opencl/views.h"

enum { GROUP = CONVI_CL_MIN_GROUP, SECTOR = 8, FULL_ITEMS = 2048 /* For each compute unit. */ };

/* Lets teams of work-items share a window where the outputs are too few to fill the device. */
static void form_teams(const conv_context *ctx, general_args *args)
{
    const double wanted = (double)FULL_ITEMS * convi_cl(ctx)->units / (double)args->outputs;
    const double limit = fmin(wanted, args->is_channels_first ? GROUP / SECTOR : GROUP);
    args->team_rows = args->team_columns = 1;
    while (2 * args->team_columns <= limit && 2 * args->team_columns <= args->x.taps)
        args->team_columns *= 2;
    while (2 * args->team_rows * args->team_columns <= limit && 4 * args->team_rows <= args->y.taps)
        args->team_rows *= 2;
}

CONVI_ASSERT_CONFIG_FITS(general_args);

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const views v = convi_cl_views(p);
    general_args *args = config;
    *args = (general_args){.constants = convi_cl_traits(p, 1),
                           .in = wide_view_of(&p->in),
                           .out = wide_view_of(&p->out),
                           .residual = wide_view_of(&p->epilogue.residual),
                           .y = wide_axis_of(convi_pool_y(p)),
                           .x = wide_axis_of(convi_pool_x(p)),
                           .outputs = convi_element_count(&p->out),
                           .channels = p->in.c / p->groups,
                           .filters = p->out.c / p->groups,
                           .filter_stride = p->filter_stride,
                           .border_value =
                               convi_has_weights(p) ? (real)p->border_value : v.border_value,
                           .activation = v.activation,
                           .scale = v.scale,
                           .is_separable = !p->weights,
                           .is_channels_first = p->in.c_stride == 1 && p->out.c >= SECTOR};
    form_teams(ctx, args);
    const double team = args->team_rows * args->team_columns, outputs = (double)args->outputs;
    return convi_takes(convi_cl_seconds(
        ctx, team * outputs, 500 + 60 * convi_cl_work(p) / outputs / team, convi_problem_bytes(p)));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    const general_args *args = config;
    const ptrdiff_t items = convi_min(convi_element_count(&p->out), CONVI_CL_MAX_INDEX / GROUP) *
                            args->team_rows * args->team_columns;
    const convi_cl_op_desc desc = {{convi_cl_source_general, GROUP, .is_f64 = REAL_IS_F64},
                                   "general",
                                   args,
                                   sizeof *args,
                                   convi_cl_groups(GROUP, items)};
    if (!convi_has_weights(p))
        return convi_cl_op_create(ctx, &desc, NULL, 0, op);

    const size_t bytes = convi_general_weight_count(p) * sizeof(real);
    real *weights = convi_allocate(ctx, bytes, 1);
    if (weights)
        convi_pack_general_weights(p, weights);
    return convi_cl_op_create(ctx, &desc, weights, bytes, op);
}

const convi_algorithm REAL_NAME(convi_cl_general) = {
    "general", CONVI_REAL_TYPES, configure, prepare, true, .f64 = &convi_cl_general_f64};
const convi_algorithm REAL_NAME(convi_cl_pool_general) = {
    "pool-general", CONVI_REAL_TYPES, configure, prepare, .f64 = &convi_cl_pool_general_f64};
