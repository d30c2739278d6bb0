/* Checks that a problem fits 32-bit indices, and converts it to the kernels' arguments. */
#include "backend_opencl/views.h"

#include "backend/pooling.h"
#include "base/arith.h"

enum { MAX_FLAT_CHANNELS = 4 };

_Static_assert((int)WRAP == CONV_BORDER_WRAP && (int)REFLECT == CONV_BORDER_REFLECT &&
                   (int)REPLICATE == CONV_BORDER_REPLICATE,
               "the kernels number borders as the API does");

convi_cl_flat convi_cl_flatten(const convi_problem *problem)
{
    convi_cl_flat flat = {*problem, 1};
    if (problem->in.c <= MAX_FLAT_CHANNELS)
        flat.pixel = (int)convi_merge_channels(&flat.problem);
    return flat;
}

static double plane_reach(const convi_layout *l)
{
    return (double)l->h * (double)convi_max(convi_abs(l->h_stride), 1) +
           (double)l->w * (double)convi_max(convi_abs(l->w_stride), 1);
}

static double whole_reach(const convi_layout *l)
{
    return plane_reach(l) + (double)l->n * (double)convi_max(convi_abs(l->n_stride), 1) +
           (double)l->c * (double)convi_max(convi_abs(l->c_stride), 1);
}

/* The largest coordinate that a tile may read. */
static double axis_reach(const convi_axis *a, ptrdiff_t outputs, ptrdiff_t tile)
{
    const double dilation = a->taps > 1 ? (double)a->dilation : 1;
    return ((double)outputs + (double)(tile + a->taps) * dilation) * (double)a->stride +
           (double)convi_abs(a->pad);
}

static bool fits(const convi_problem *p, double (*reach)(const convi_layout *), ptrdiff_t tile)
{
    const double limit = 2.0 * CONVI_CL_MAX_INDEX;
    return reach(&p->in) < limit && reach(&p->out) < limit &&
           (!p->epilogue.has_residual || reach(&p->epilogue.residual) < limit) &&
           p->in.h < CONVI_CL_MAX_INDEX && p->in.w < CONVI_CL_MAX_INDEX &&
           axis_reach(&p->y, p->out.h, tile) < CONVI_CL_MAX_INDEX &&
           axis_reach(&p->x, p->out.w, tile) < CONVI_CL_MAX_INDEX &&
           convi_max(p->pooling.pad_bottom, p->pooling.pad_right) < CONVI_CL_MAX_INDEX;
}

bool convi_cl_fits_planes(const convi_problem *p, ptrdiff_t tile)
{
    return fits(p, plane_reach, tile) && p->in.c < CONVI_CL_MAX_INDEX &&
           p->out.c < CONVI_CL_MAX_INDEX;
}

const char *convi_cl_check_layer(const convi_problem *p)
{
    enum { MAX_ROWS = 8 };
    if (convi_has_weights(p) && p->border != CONV_BORDER_CONSTANT)
        return "it needs a constant border";
    const double reach = axis_reach(&p->y, p->out.h, 0) * (double)convi_abs(p->in.h_stride) +
                         axis_reach(&p->x, p->out.w, 0) * (double)convi_abs(p->in.w_stride);
    return fits(p, whole_reach, MAX_ROWS) && reach < CONVI_CL_MAX_INDEX
               ? NULL
               : "its offsets do not fit in 32 bits";
}

static view view_of(const convi_layout *l)
{
    return (view){l->n_stride,      l->c_stride, (int)l->h_stride,
                  (int)l->w_stride, (int)l->h,   (int)l->w};
}

static sampling sampling_of(const convi_layout *layout)
{
    return (sampling){type_code(layout->type), layout->w_stride == 1};
}

static bool reaches_far(const convi_axis *a, ptrdiff_t size, ptrdiff_t outputs, ptrdiff_t pixel)
{
    const ptrdiff_t past = (outputs - 1) * a->stride - a->pad + convi_window_span(a) - size;
    return convi_max(a->pad, past) > size - pixel;
}

static int reducer_code(convi_reducer reducer)
{
    switch (reducer) {
    case CONVI_REDUCE_MEAN:
        return AVERAGE;
    case CONVI_REDUCE_MAX:
        return MAXIMUM;
    }
    __builtin_unreachable();
}

traits convi_cl_traits(const convi_problem *p, int pixel)
{
    traits made = {sampling_of(&p->in), sampling_of(&p->out), .pixel = pixel};
    if (p->kind == CONVI_POOLING) {
        made.reducer = reducer_code(p->pooling.reducer);
        return made;
    }
    if (p->epilogue.has_residual)
        made.residual = sampling_of(&p->epilogue.residual);
    made.has_residual = p->epilogue.has_residual;
    made.has_activation = convi_has_activation(p);
    made.border = p->border;
    made.is_far =
        p->border > CONV_BORDER_REPLICATE &&
        (reaches_far(&p->y, p->in.h, p->out.h, 1) || reaches_far(&p->x, p->in.w, p->out.w, pixel));
    return made;
}

layer_traits convi_cl_layer_traits(const convi_problem *p)
{
    const convi_layout *residual = &p->epilogue.residual;
    return (layer_traits){convi_cl_traits(p, 1), convi_is_float4_aligned(&p->in, p->in.c),
                          convi_is_float4_aligned(&p->out, p->out.c),
                          p->epilogue.has_residual &&
                              convi_is_float4_aligned(residual, residual->c)};
}

views convi_cl_views(const convi_problem *p)
{
    views made = {view_of(&p->in), view_of(&p->out), .top = (int)p->y.pad, .left = (int)p->x.pad,
                  .activation = convi_no_activation()};
    if (p->kind == CONVI_POOLING) {
        const convi_pool_axis y = convi_pool_y(p), x = convi_pool_x(p);
        made.border_value = convi_is_max_pooling(p) ? -INFINITY : 0;
        made.scale = convi_pool_scale(p);
        made.counted_top = (int)y.counted_begin;
        made.counted_bottom = (int)y.counted_end;
        made.counted_left = (int)x.counted_begin;
        made.counted_right = (int)x.counted_end;
        return made;
    }
    if (p->epilogue.has_residual)
        made.residual = view_of(&p->epilogue.residual);
    made.border_value = (float)p->border_value;
    made.activation = p->epilogue.activation;
    return made;
}

axis_partition convi_cl_partition(const convi_axis *axis, ptrdiff_t max_taps)
{
    assert(axis->stride > 0);
    const ptrdiff_t dilation = axis->taps > 1 ? axis->dilation : axis->stride;
    const ptrdiff_t common = convi_gcd(axis->stride, dilation), phases = axis->stride / common;
    const ptrdiff_t phase_taps = convi_div_up(axis->taps, phases);
    const ptrdiff_t each = convi_div_up(phase_taps, max_taps);
    assert(common > 0 && each > 0);
    return (axis_partition){.taps = (int)axis->taps,
                            .stride = (int)axis->stride,
                            .dilation = (int)dilation,
                            .phases = (int)phases,
                            .spacing = (int)(dilation / common),
                            .group_taps = (int)convi_div_up(phase_taps, each),
                            .tap_groups = (int)(convi_min(phases, axis->taps) * each)};
}

double convi_cl_work(const convi_problem *p)
{
    return convi_filter_taps(p) * (double)convi_element_count(&p->out);
}

double convi_cl_scatter(const convi_layout *layout)
{
    return (double)convi_clamp(convi_abs(layout->w_stride) / 2, 1, 12);
}
