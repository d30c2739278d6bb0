/* What algorithms ask of a problem, beyond the inline functions of its headers. */
#include "backend/pooling.h"
#include "base/arith.h"

bool convi_channels_alike(const convi_problem *p)
{
    return !convi_has_weights(p) ||
           (p->groups == p->in.c && p->groups == p->out.c && p->filter_stride == 0 &&
            convi_reals_repeat(p, p->epilogue.any_bias, p->out.c, 1));
}

bool convi_is_box(const convi_problem *p)
{
    if (p->kind != CONVI_CONVOLUTION || !convi_channels_alike(p))
        return false;
    return p->weights ? convi_reals_repeat(p, p->any_weights, p->y.taps * p->x.taps, 1)
                      : convi_reals_repeat(p, p->any_column, p->y.taps, 1) &&
                            convi_reals_repeat(p, p->any_row, p->x.taps, 1);
}

static convi_pool_axis make_axis(const convi_problem *p, convi_axis axis, ptrdiff_t size,
                                 ptrdiff_t after)
{
    return p->pooling.counts_padding ? (convi_pool_axis){axis, size, -axis.pad, size + after}
                                     : (convi_pool_axis){axis, size, 0, size};
}

convi_pool_axis convi_pool_z(const convi_problem *problem)
{
    const convi_axis z = problem->in.d > 0 ? problem->z : (convi_axis){1, 1, 1, 0};
    return make_axis(problem, z, convi_slices(&problem->in), problem->pooling.pad_back);
}

convi_pool_axis convi_pool_y(const convi_problem *problem)
{
    return make_axis(problem, problem->y, problem->in.h, problem->pooling.pad_bottom);
}

convi_pool_axis convi_pool_x(const convi_problem *problem)
{
    return make_axis(problem, problem->x, problem->in.w, problem->pooling.pad_right);
}

float convi_pool_scale(const convi_problem *p)
{
    if (p->kind != CONVI_POOLING || p->pooling.reducer != CONVI_REDUCE_MEAN ||
        convi_is_integer(p->in.type))
        return 1;
    int exponent;
    frexp((double)convi_min(p->y.taps, p->in.h) * (double)convi_min(p->x.taps, p->in.w), &exponent);
    return ldexpf(1, -exponent);
}
