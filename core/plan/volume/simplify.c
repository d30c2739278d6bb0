/* Rewrites of a volume's problem: the order of its axes, and the factors of a separable kernel. */
#include "plan/rewrite.h"

#include "backend/context.h"
#include "base/arith.h"

enum { AXES = 3 }; /* z, y and x. */

/* Each gets what axis `order[i]` had. */
static void permute(ptrdiff_t *z, ptrdiff_t *y, ptrdiff_t *x, const int order[AXES])
{
    const ptrdiff_t given[AXES] = {*z, *y, *x};
    *z = given[order[0]];
    *y = given[order[1]];
    *x = given[order[2]];
}

/*
 * Orders the axes by the input's strides, since algorithms vectorize along x. An axis of one sample
 * comes first. Returns false if x has the smallest stride already.
 */
static bool choose_order(const convi_problem *p, int order[AXES])
{
    const ptrdiff_t sizes[AXES] = {p->in.d, p->in.h, p->in.w};
    const ptrdiff_t strides[AXES] = {p->in.d_stride, p->in.h_stride, p->in.w_stride};
    ptrdiff_t distance[AXES];
    for (int a = 0; a < AXES; a++) {
        distance[a] = sizes[a] > 1 && strides[a] != 0 ? convi_abs(strides[a]) : PTRDIFF_MAX;
        int i = a;
        for (; i > 0 && distance[order[i - 1]] < distance[a]; i--)
            order[i] = order[i - 1];
        order[i] = a;
    }
    return order[AXES - 1] != AXES - 1;
}

static void permute_weights(convi_problem *p, const int order[AXES], void *to)
{
    const ptrdiff_t channels = p->in.c / p->groups, plane = p->y.taps * p->x.taps;
    ptrdiff_t taps[AXES] = {p->z.taps, p->y.taps, p->x.taps};
    ptrdiff_t stride[AXES] = {channels * plane, p->x.taps, 1};
    permute(&taps[0], &taps[1], &taps[2], order);
    permute(&stride[0], &stride[1], &stride[2], order);
    for (ptrdiff_t i = 0; i < convi_weight_planes(p) * plane; i++) {
        ptrdiff_t rest = i, from = convi_take_index(&rest, taps[2]) * stride[2];
        from += convi_take_index(&rest, taps[1]) * stride[1];
        from += convi_take_index(&rest, channels) * plane;
        from += convi_take_index(&rest, taps[0]) * stride[0];
        convi_set_real(p, to, i, convi_real(p, p->any_weights, from + rest * p->filter_stride));
    }
    p->any_weights = to;
}

/* All of a problem but its `weights`. */
static void permute_axes(convi_problem *p, const int order[AXES])
{
    convi_layout *const layouts[] = {&p->in, &p->out, &p->epilogue.residual};
    for (int i = 0; i < CONVI_COUNT(layouts); i++) {
        convi_layout *l = layouts[i];
        permute(&l->d, &l->h, &l->w, order);
        permute(&l->d_stride, &l->h_stride, &l->w_stride, order);
    }
    permute(&p->pooling.pad_back, &p->pooling.pad_bottom, &p->pooling.pad_right, order);
    permute(&p->missing.anchor_z, &p->missing.anchor_y, &p->missing.anchor_x, order);
    const convi_axis axes[AXES] = {p->z, p->y, p->x};
    const void *const factors[AXES] = {p->any_tube, p->any_column, p->any_row};
    p->z = axes[order[0]], p->any_tube = factors[order[0]];
    p->y = axes[order[1]], p->any_column = factors[order[1]];
    p->x = axes[order[2]], p->any_row = factors[order[2]];
}

/* `to` has room for the three factors and for one plane of the kernel. */
static void factor(convi_problem *p, char *to)
{
    const ptrdiff_t bytes = convi_real_bytes(p);
    char *tube = to, *column = tube + p->z.taps * bytes, *row = column + p->y.taps * bytes;
    char *plane = row + p->x.taps * bytes;
    if (!convi_factor_matrix(p, p->any_weights, p->z.taps, p->y.taps * p->x.taps, tube, plane) ||
        !convi_factor_matrix(p, plane, p->y.taps, p->x.taps, column, row))
        return;
    p->any_weights = NULL;
    p->any_tube = tube;
    p->any_column = column;
    p->any_row = row;
}

conv_status convi_volume_simplify(const conv_context *ctx, convi_problem *p, bool may_factor,
                                  void **storage)
{
    int order[AXES];
    *storage = NULL;
    if (!convi_has_weights(p) && p->kind != CONVI_POOLING)
        return CONV_OK;
    const bool permutes = choose_order(p, order);
    const bool factors = may_factor && p->weights && p->filter_stride == 0 &&
                         p->groups == p->in.c && p->groups == p->out.c;
    if (p->weights && (permutes || factors)) {
        const ptrdiff_t plane = p->y.taps * p->x.taps;
        const ptrdiff_t count = convi_weight_planes(p) * plane + p->z.taps + p->y.taps + p->x.taps;
        if (!(*storage = convi_allocate(ctx, count, convi_real_bytes(p))))
            return CONV_ERR_MEMORY;
    }
    if (factors)
        factor(p, *storage);
    if (permutes && p->weights)
        permute_weights(p, order, *storage);
    if (permutes)
        permute_axes(p, order);
    return CONV_OK;
}
