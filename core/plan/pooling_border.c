/*
 * Lowers a pooling with a border. An average is a box filter, and a maximum over every window is a
 * rank filter. The rest goes the way of missing data, whose split fills in any border.
 */
#include "backend/accuracy.h"
#include "backend/context.h"
#include "backend/rank.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/input_limits.h"
#include "plan/problem.h"

/* Each is whether something holds along all axes. */
typedef struct reach {
    bool is_inside;  /* No window reaches the border. */
    bool has_pixels; /* Each undilated window holds a pixel of the input. */
    bool has_mirror; /* It also holds all the pixels that its part of a mirrored border repeats. */
    bool is_dense;   /* There is a window around each pixel. */
} reach;

static void measure_axis(const convi_axis *a, ptrdiff_t size, ptrdiff_t outputs, reach *r)
{
    const ptrdiff_t after = convi_input_span(a, outputs) - a->pad - size;
    const ptrdiff_t furthest = convi_max(a->pad, after);
    r->is_inside &= furthest <= 0;
    r->has_pixels &= a->dilation == 1 && furthest < a->taps;
    r->has_mirror &= a->dilation == 1 && 2 * furthest < a->taps;
    r->is_dense &= a->stride == 1 && a->dilation == 1 && outputs == size;
}

static reach measure_reach(const convi_problem *p)
{
    reach r = {true, true, true, true};
    measure_axis(&p->z, convi_slices(&p->in), convi_slices(&p->out), &r);
    measure_axis(&p->y, p->in.h, p->out.h, &r);
    measure_axis(&p->x, p->in.w, p->out.w, &r);
    return r;
}

/* Whether the border can never win a maximum. */
static bool never_wins(const convi_problem *p, reach r)
{
    switch (p->border) {
    case CONV_BORDER_CONSTANT:
        return r.has_pixels && p->missing.method == CONVI_MISSING_NONE &&
               p->border_value <= convi_traits(p->in.type).min;
    case CONV_BORDER_REPLICATE:
        return r.has_pixels;
    case CONV_BORDER_REFLECT:
    case CONV_BORDER_REFLECT101:
        return r.has_mirror;
    case CONV_BORDER_WRAP:
        break;
    }
    return false;
}

static conv_status make_box(const conv_context *ctx, convi_problem *p, void **storage)
{
    const ptrdiff_t taps[] = {p->y.taps, p->x.taps, p->z.taps};
    if (convi_max(convi_max(taps[0], taps[1]), taps[2]) > CONVI_MAX_TAPS)
        return convi_fail(
            CONV_ERR_ARGUMENT,
            "the window is %tdx%tdx%td (D, H, W); with a border the limit is %d a side", p->z.taps,
            p->y.taps, p->x.taps, CONVI_MAX_TAPS);
    void *reals = *storage =
        convi_allocate_zeroed(ctx, taps[0] + taps[1] + taps[2] + p->out.c, convi_real_bytes(p));
    if (!reals)
        return CONV_ERR_MEMORY;
    const void *factors[CONVI_COUNT(taps)];
    ptrdiff_t at = 0;
    for (int axis = 0; axis < CONVI_COUNT(taps); axis++) {
        factors[axis] = convi_real_address(p, reals, at);
        for (ptrdiff_t i = 0; i < taps[axis]; i++)
            convi_set_real(p, reals, at++, 1 / (double)taps[axis]);
    }
    p->kind = CONVI_CONVOLUTION;
    p->any_column = factors[0];
    p->any_row = factors[1];
    p->any_tube = p->in.d > 0 ? factors[2] : NULL;
    p->epilogue.any_bias = convi_real_address(p, reals, at);
    p->is_blur = convi_is_blur(p);
    return CONV_OK;
}

static conv_status make_rank_filter(convi_problem *p, reach r)
{
    p->kind = CONVI_RANK;
    p->rank = (convi_rank){.operation = CONV_RANK_MAX, .border_value = p->border_value};
    return convi_rank_count_rectangle(p, r.is_dense);
}

conv_status convi_pooling_lower_border(const conv_context *ctx, convi_problem *p, void **storage)
{
    if (!p->pooling.has_border)
        return CONV_OK;
    const reach r = measure_reach(p);
    const bool is_max = convi_is_max_pooling(p), is_whole = p->missing.method == CONVI_MISSING_NONE;
    p->border_value = is_max ? convi_rank_convert(p->in.type, p->border_value)
                             : convi_round_real(p, p->border_value);
    const bool is_dilation = is_max && is_whole && r.is_dense && p->in.type == p->out.type;
    if (!is_dilation && (r.is_inside || (is_max && never_wins(p, r)))) {
        p->pooling.has_border = p->pooling.counts_padding = false;
        p->border = CONV_BORDER_CONSTANT;
        p->border_value = 0;
        return CONV_OK;
    }
    if (!is_whole || !is_max)
        return is_whole ? make_box(ctx, p, storage) : CONV_OK;
    /* Only the general rank filter takes the others. It is much slower, but needs no workspace. */
    const bool can_split = convi_is_f64(p) ? ctx->device->missing_f64 : ctx->device->missing;
    if (!is_dilation && can_split && p->workspace_limit == SIZE_MAX) {
        p->missing = (convi_missing){CONVI_MISSING_PROPAGATE, NAN, NAN};
        return CONV_OK;
    }
    return make_rank_filter(p, r);
}
