/* Folds a kernel that is wider than its image, and transposes a narrow image. */
#include "plan/rewrite.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/arith.h"
#include "base/border.h"
#include "runtime/staged_op.h"

enum {
    MIN_SAVING = 1 << 16, /* Multiply-adds. Saving fewer does not repay a copy of the weights. */
    MIN_TRANSPOSED_HEIGHT = 256,
    MAX_TRANSPOSED_WIDTH = 8 /* In samples. */
};

/* Tap i of the folded `axis` sums tap `first` + i of the given axis, and any others that read the
 * same samples. */
typedef struct axis_fold {
    convi_axis axis;
    ptrdiff_t given_taps, first;
    bool is_periodic; /* The border repeats, so taps that lie axis.taps apart are summed. */
    /* Otherwise the taps beyond either end are added to that end's, or dropped if they read 0. */
    bool drops;
} axis_fold;

static axis_fold keep_taps(const convi_axis *a, ptrdiff_t first, ptrdiff_t taps)
{
    const convi_axis kept = {taps, a->stride, taps > 1 ? a->dilation : 1,
                             a->pad - first * a->dilation};
    return (axis_fold){.axis = kept, .given_taps = a->taps, .first = first};
}

static axis_fold fold_axis(const convi_problem *p, const convi_axis *a, ptrdiff_t size,
                           ptrdiff_t outputs)
{
    const ptrdiff_t period = convi_border_period(p->border, size);
    const ptrdiff_t max_first = a->pad / a->dilation; /* The padding must not become negative. */
    if (period > 0) {
        const ptrdiff_t taps = convi_min(period / convi_gcd(period, a->dilation), a->taps);
        axis_fold fold = keep_taps(a, convi_min((a->taps - taps) / 2, max_first), taps);
        fold.is_periodic = true;
        return fold;
    }

    /* The extended image is constant up to index `low`, and from index `high` on. */
    const bool is_constant = p->border == CONV_BORDER_CONSTANT;
    const bool drops =
        is_constant && p->border_value == 0 && p->missing.method == CONVI_MISSING_NONE;
    const ptrdiff_t low = is_constant ? -1 : 0, high = is_constant ? size : size - 1;
    const ptrdiff_t room = low + a->pad - (outputs - 1) * a->stride;
    const ptrdiff_t before = room < 0 ? 0 : room / a->dilation + drops;
    const ptrdiff_t last = convi_min(convi_div_up(high + a->pad, a->dilation) - drops, a->taps - 1);
    const ptrdiff_t first = convi_min(convi_min(before, max_first), last);
    axis_fold fold = keep_taps(a, first, last - first + 1);
    fold.drops = drops;
    return fold;
}

/* As fold_axis(), unless the folded window would lose the anchor of backend/missing.h. */
static axis_fold fold_around(const convi_problem *p, const convi_axis *a, ptrdiff_t size,
                             ptrdiff_t outputs, ptrdiff_t anchor)
{
    const axis_fold fold = fold_axis(p, a, size, outputs);
    anchor += fold.axis.pad - a->pad;
    const bool keeps_anchor = anchor >= 0 && anchor < convi_window_span(&fold.axis);
    return keeps_anchor || !p->missing.has_anchor ? fold : keep_taps(a, 0, a->taps);
}

/* The given taps `begin`, `begin` + `stride`, ... before `end`, which one folded tap stands for. */
typedef struct tap_range {
    ptrdiff_t begin, end, stride;
} tap_range;

static tap_range sources_of(const axis_fold *fold, ptrdiff_t tap)
{
    const ptrdiff_t taps = fold->axis.taps, own = fold->first + tap;
    if (fold->is_periodic)
        return (tap_range){own % taps, fold->given_taps, taps};
    return (tap_range){tap == 0 && !fold->drops ? 0 : own,
                       tap == taps - 1 && !fold->drops ? fold->given_taps : own + 1, 1};
}

/* Folds one plane of weights, and maybe transposes it. False if a sum is too large for a real. */
static bool fold_plane(const convi_problem *p, const void *from, const axis_fold *y,
                       const axis_fold *x, bool transposes, void *to)
{
    for (ptrdiff_t i = 0; i < y->axis.taps; i++)
        for (ptrdiff_t j = 0; j < x->axis.taps; j++) {
            const tap_range rows = sources_of(y, i), columns = sources_of(x, j);
            double sum = 0;
            for (ptrdiff_t row = rows.begin; row < rows.end; row += rows.stride)
                for (ptrdiff_t at = columns.begin; at < columns.end; at += columns.stride)
                    sum += convi_real(p, from, row * x->given_taps + at);
            if (!isfinite(convi_round_real(p, sum)))
                return false;
            convi_set_real(p, to, transposes ? j * y->axis.taps + i : i * x->axis.taps + j, sum);
        }
    return true;
}

/* Points `p` at weights in `to`, for the folded axes. On failure it is left as it was. */
static bool fold_weights(convi_problem *p, const axis_fold *y, const axis_fold *x, bool transposes,
                         char *to)
{
    const ptrdiff_t taps = y->axis.taps * x->axis.taps, bytes = convi_real_bytes(p);
    if (p->weights) {
        for (ptrdiff_t i = 0; i < convi_weight_planes(p); i++)
            if (!fold_plane(p, convi_real_address(p, p->any_weights, i * p->y.taps * p->x.taps), y,
                            x, transposes, to + i * taps * bytes))
                return false;
        p->any_weights = to;
        p->filter_stride = p->filter_stride ? p->in.c / p->groups * taps : 0;
    } else {
        const axis_fold one = {.axis.taps = 1, .given_taps = 1};
        char *row = to + y->axis.taps * bytes;
        if (!fold_plane(p, p->any_column, y, &one, false, to) ||
            !fold_plane(p, p->any_row, &one, x, false, row))
            return false;
        p->any_column = transposes ? row : to;
        p->any_row = transposes ? to : row;
    }
    p->missing.anchor_y += y->axis.pad - p->y.pad;
    p->missing.anchor_x += x->axis.pad - p->x.pad;
    p->y = y->axis;
    p->x = x->axis;
    return true;
}

static void swap(ptrdiff_t *a, ptrdiff_t *b)
{
    const ptrdiff_t first = *a;
    *a = *b;
    *b = first;
}

/* Exchanges the two axes in all of a problem but its weights. */
static void transpose(convi_problem *p)
{
    convi_layout *layouts[] = {&p->in, &p->out, &p->epilogue.residual};
    for (int i = 0; i < CONVI_COUNT(layouts); i++) {
        swap(&layouts[i]->h, &layouts[i]->w);
        swap(&layouts[i]->h_stride, &layouts[i]->w_stride);
    }
    swap(&p->pooling.pad_bottom, &p->pooling.pad_right);
    swap(&p->missing.anchor_y, &p->missing.anchor_x);
    const convi_axis y = p->y;
    p->y = p->x;
    p->x = y;
}

/* Pooling has microkernels for narrow f32 planes, and none for strided rows, so only its single
 * columns are transposed. */
static bool is_narrow(const convi_problem *p, const convi_layout *layout)
{
    if (p->kind == CONVI_POOLING && p->in.type == CONV_F32)
        return layout->w == 1;
    const ptrdiff_t pixel = convi_is_interleaved(layout) ? layout->c : 1;
    return layout->w == 1 || layout->w * pixel <= MAX_TRANSPOSED_WIDTH;
}

/* Compares the estimates. They do not depend on the order of the weights, so those are not
 * transposed. */
static bool is_faster_transposed(const conv_context *ctx, const convi_problem *p, double penalty)
{
    convi_problem given = *p;
    convi_measure_sums(&given);
    convi_problem transposed = given;
    transpose(&transposed);
    transposed.column = p->row;
    transposed.row = p->column;
    return penalty * convi_min_cost(ctx, &transposed) < convi_min_cost(ctx, &given);
}

/* A single line of pixels is best a row on the CPU, and may be best a column on a GPU. */
static bool should_transpose(const conv_context *ctx, const convi_problem *p)
{
    const bool is_gpu = ctx->device->gpu != NULL;
    if (p->kind == CONVI_RANK) /* These footprints are the same in either order. */
        return !is_gpu && p->in.w == 1 && p->out.w == 1 && p->out.h >= MIN_TRANSPOSED_HEIGHT &&
               (!p->rank.footprint || p->x.taps == 1);
    if ((p->kind != CONVI_CONVOLUTION && p->kind != CONVI_POOLING) || convi_is_staged(ctx, p))
        return false;
    if (is_gpu && p->in.h == 1 && p->out.h == 1 && p->out.w >= MIN_TRANSPOSED_HEIGHT)
        return is_faster_transposed(ctx, p, 1);
    if (!is_narrow(p, &p->in) || !is_narrow(p, &p->out) || p->out.h < MIN_TRANSPOSED_HEIGHT)
        return false;
    if (p->out.w == 1)
        return !is_gpu || is_faster_transposed(ctx, p, 1);
    /* The factor by which strided rows exceed their estimate, as measured for 3x3 on Zen 5. */
    return is_faster_transposed(ctx, p, p->in.type == p->compute_type ? 1.5 : 2.5);
}

/* A fold makes a box's weights unequal and puts steps in a Gaussian, which slows the CPU down. */
static bool is_faster_unfolded(const conv_context *ctx, convi_problem given, convi_problem folded)
{
    enum { MAX_IMAGES_PER_SIDE = 32 }; /* This bounds the cost of a forced algorithm. */
    if (ctx->device->gpu || (given.weights && !convi_is_box(&given)) ||
        given.y.taps / MAX_IMAGES_PER_SIDE >= given.in.h ||
        given.x.taps / MAX_IMAGES_PER_SIDE >= given.in.w || given.workspace_limit < SIZE_MAX)
        return false;
    convi_measure_sums(&given);
    convi_measure_sums(&folded);
    return convi_min_cost(ctx, &given) < convi_min_cost(ctx, &folded);
}

/* New weights lie in `*storage`, which the caller frees with convi_free(). */
static conv_status simplify(const conv_context *ctx, convi_problem *p, void **storage)
{
    const bool transposes = should_transpose(ctx, p);
    *storage = NULL;
    if (p->kind == CONVI_CONVOLUTION) {
        const axis_fold y = fold_around(p, &p->y, p->in.h, p->out.h, p->missing.anchor_y);
        const axis_fold x = fold_around(p, &p->x, p->in.w, p->out.w, p->missing.anchor_x);
        const double kept =
            (double)y.axis.taps / (double)p->y.taps * (double)x.axis.taps / (double)p->x.taps;
        const double work = convi_filter_taps(p) * (double)convi_element_count(&p->out);
        const bool folds = y.axis.taps < p->y.taps || x.axis.taps < p->x.taps;
        if (!transposes && (!folds || (1 - kept) * work < MIN_SAVING))
            return CONV_OK;
        *storage = convi_allocate(ctx,
                                  p->weights ? convi_weight_planes(p) * y.axis.taps * x.axis.taps
                                             : y.axis.taps + x.axis.taps,
                                  convi_real_bytes(p));
        if (!*storage)
            return CONV_ERR_MEMORY;
        convi_problem folded = *p;
        if (!fold_weights(&folded, &y, &x, transposes, *storage) ||
            (!transposes && is_faster_unfolded(ctx, *p, folded)))
            return CONV_OK;
        *p = folded;
    }
    if (transposes)
        transpose(p);
    return CONV_OK;
}

/* A forced algorithm may need the problem as it was given, as Winograd needs its 3x3. */
conv_status convi_simplified_create(const conv_context *ctx, const convi_problem *problem,
                                    const char *algorithm, convi_op_factory *create, convi_op **op)
{
    convi_problem simple = *problem;
    void *factors = NULL, *weights = NULL;
    if (!algorithm && problem->kind == CONVI_RESIZE)
        convi_resize_to_pooling(ctx, &simple);
    const bool is_volume = problem->in.d > 0;
    conv_status status = is_volume   ? convi_volume_simplify(ctx, &simple, !algorithm, &factors)
                         : algorithm ? CONV_OK
                                     : convi_problem_factor(ctx, &simple, &factors);
    if (status == CONV_OK && !is_volume)
        status = simplify(ctx, &simple, &weights);
    if (status == CONV_OK)
        status = create(ctx, &simple, algorithm, op);
    if (status == CONV_ERR_UNSUPPORTED && (weights || simple.out.h != problem->out.h))
        status = create(ctx, problem, algorithm, op);
    convi_free(ctx, factors);
    convi_free(ctx, weights);
    return status;
}
