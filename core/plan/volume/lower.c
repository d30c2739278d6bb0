/* Splits a volume's problem into a depth pass and a plane pass, and prepares its operation. */
#include "plan/volume/volume.h"

#include "backend/accuracy.h"
#include "base/arith.h"
#include "base/error.h"
#include "plan/rewrite.h"

/* Makes the volumes of a batch further channels, where the strides allow it. */
static void join_batch(convi_problem *p)
{
    convi_layout *const layouts[] = {&p->in, &p->out, &p->epilogue.residual};
    const int count = p->epilogue.has_residual ? 3 : 2;
    bool joins = p->in.n > 1;
    for (int i = 0; i < count; i++)
        joins &= p->in.c == 1 || (layouts[i]->n_stride % p->in.c == 0 &&
                                  layouts[i]->n_stride / p->in.c == layouts[i]->c_stride);
    for (int i = 0; joins && i < count; i++) {
        convi_layout *l = layouts[i];
        l->c_stride = l->c > 1 ? l->c_stride : l->n_stride;
        p->groups = l->c *= l->n;
        l->n = 1;
        l->n_stride = 0;
    }
}

/* Takes the next `count` reals of the storage. */
static void *take_reals(const convi_problem *p, char **storage, ptrdiff_t count)
{
    char *reals = *storage;
    *storage += count * convi_real_bytes(p);
    return reals;
}

static const void *scaled_reals(const convi_problem *p, const void *reals, ptrdiff_t count,
                                double scale, char **storage)
{
    void *scaled = take_reals(p, storage, count);
    for (ptrdiff_t i = 0; i < count; i++)
        convi_set_real(p, scaled, i, convi_real(p, reals, i) * scale);
    return scaled;
}

/*
 * The factor that moves from the tube to the column, so that the depth pass cannot overflow where
 * the whole does not. Both passes of a blur become blurs. Otherwise it is a power of two.
 */
static double tube_scale(const convi_problem *p)
{
    enum { MAX_EXPONENT = 24 };
    const double gain = convi_measure_reals(p, p->any_tube, p->z.taps).gain;
    if (convi_is_integer(p->in.type) || (gain > 0.999 && gain <= CONVI_SATURATION))
        return 1;
    int exponent;
    frexp(gain, &exponent);
    return p->is_blur ? gain : ldexp(1, (int)convi_clamp(exponent, 0, MAX_EXPONENT));
}

/* Gives the tube to the depth pass, or folds a single tap of it into the column. */
static void share_factors(convi_volume_passes *passes, char **storage)
{
    const convi_problem *p = passes->whole;
    convi_problem *depth = &passes->depth, *plane = &passes->plane;
    const double scale = passes->is_separable ? tube_scale(p) : convi_real(p, p->any_tube, 0);
    plane->any_column = scaled_reals(p, p->any_column, p->y.taps, scale, storage);
    if (!passes->is_separable)
        return;
    depth->any_weights = scaled_reals(p, p->any_tube, p->z.taps, 1 / scale, storage);
    depth->is_blur = p->is_blur;
    const double sum = convi_measure_reals(p, depth->any_weights, p->z.taps).sum;
    plane->border_value = convi_round_real(p, p->border_value * sum);
}

/* Whether two passes that each err by 1e-4 * M * S could move an integer output too far. */
static bool needs_exact_passes(const convi_problem *p)
{
    const double gain = convi_has_weights(p) ? convi_measure_filter(p, 0).gain : 1;
    const double largest = fmax(convi_largest_magnitude(p->in.type), fabs(p->border_value));
    return convi_is_integer(p->out.type) && !(1e-4 * largest * gain <= 0.05);
}

static ptrdiff_t count_reals(const convi_problem *p, ptrdiff_t channels)
{
    return convi_has_weights(p) ? 2 * channels + 1 + p->z.taps + p->y.taps : 0;
}

/* `storage` has room for count_reals(), and is zeroed. */
static void split_passes(convi_volume_passes *passes, ptrdiff_t channels, char *storage)
{
    const convi_problem *p = passes->whole;
    convi_problem *depth = &passes->depth, *plane = &passes->plane;
    *plane = *p;
    plane->z = (convi_axis){1, 1, 1, 0};
    plane->any_tube = NULL;
    plane->missing = (convi_missing){0};
    plane->feeds_integers = passes->is_separable && needs_exact_passes(p);
    plane->needs_compensation |= plane->feeds_integers;

    *depth = *plane;
    depth->x = plane->z;
    depth->epilogue = (convi_epilogue){.activation = convi_no_activation()};
    depth->pooling.pad_bottom = p->pooling.pad_back;
    depth->pooling.pad_right = 0;
    if (!convi_has_weights(p))
        return;

    void *one = take_reals(p, &storage, 1);
    convi_set_real(p, one, 0, 1);
    depth->any_weights = one;
    depth->any_column = depth->any_row = NULL;
    depth->filter_stride = 0;
    depth->epilogue.any_bias = take_reals(p, &storage, channels);
    depth->precision = CONV_PRECISION_F32;
    depth->is_blur = false;
    if (p->any_tube)
        share_factors(passes, &storage);
}

static void destroy(convi_op *op)
{
    convi_volume_op *self = (convi_volume_op *)op;
    for (ptrdiff_t i = 0; self->steps && i < self->classes; i++) {
        convi_op_destroy(self->steps[i].depth);
        if (!self->steps[i].borrows_plane)
            convi_op_destroy(self->steps[i].plane);
    }
    convi_free(self->ctx, self->steps);
    convi_free(self->ctx, self);
}

/* Threads take whole tiles, unless too many would then idle. A GPU's tiles take turns on one queue.
 */
static int count_workers(const convi_volume_op *self, const convi_problem *p)
{
    static const double SAMPLE_SECONDS = 0.5e-9; /* A small kernel's, on Zen 5. */
    const conv_context *ctx = self->ctx;
    const ptrdiff_t idle = convi_round_up(self->tiles, ctx->threads) - self->tiles;
    if (ctx->device->gpu || 3 * idle > self->tiles)
        return 1;
    const double seconds = SAMPLE_SECONDS * (double)convi_element_count(&p->out) *
                           (p->weights ? fmax(convi_filter_taps(p) / 64, 1) : 1);
    return convi_workers_for(ctx, seconds, 0, 0);
}

static conv_status reserve_workspace(convi_volume_op *self, size_t limit)
{
    ptrdiff_t passes_bytes = 0;
    for (const convi_volume_steps *s = self->steps; s < self->steps + self->classes; s++) {
        passes_bytes = convi_max(passes_bytes, s->depth ? (ptrdiff_t)s->depth->workspace_bytes : 0);
        passes_bytes = convi_max(passes_bytes, (ptrdiff_t)s->plane->workspace_bytes);
    }
    self->worker_bytes =
        self->slab_bytes + self->stack_bytes + convi_round_up(passes_bytes, CONVI_ALIGNMENT);
    const size_t each = (size_t)self->worker_bytes;
    if (each == 0)
        return CONV_OK;
    if (each + CONVI_ALIGNMENT > limit)
        return convi_fail(CONV_ERR_UNSUPPORTED,
                          "this volume needs a workspace of %zu bytes, but the limit is %zu",
                          each + CONVI_ALIGNMENT, limit);
    const size_t fitting = (limit - CONVI_ALIGNMENT) / each;
    self->workers = fitting < (size_t)self->workers ? (int)fitting : self->workers;
    self->op.workspace_bytes = (size_t)self->workers * each + CONVI_ALIGNMENT;
    return CONV_OK;
}

static conv_status prepare(convi_volume_op *self, const convi_volume_passes *passes,
                           const char *algorithm)
{
    const convi_volume_tiling *tiling = &self->tiling;
    const convi_problem *p = passes->whole;
    self->tiles = p->in.n * (p->in.c / tiling->channels) * tiling->y.pieces * tiling->z.pieces;
    self->workers = count_workers(self, p);
    self->tile_ctx.threads = self->workers > 1 ? 1 : self->ctx->threads;
    self->classes = convi_cut_classes(&tiling->y) * convi_cut_classes(&tiling->z);
    self->steps = convi_allocate_zeroed(self->ctx, self->classes, sizeof *self->steps);
    if (!self->steps)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t i = 0; i < self->classes; i++) {
        const conv_status status = convi_volume_prepare_steps(self, passes, algorithm, i);
        if (status != CONV_OK)
            return status;
    }
    self->op.algorithm = self->steps[self->classes / 2].plane->algorithm;
    return reserve_workspace(self, p->workspace_limit);
}

/* A bias for a tile's channels, which may be more than the problem had before join_batch(). */
static const void *repeated_bias(const convi_problem *p, ptrdiff_t channels, char **storage)
{
    void *bias = take_reals(p, storage, channels);
    for (ptrdiff_t c = 0; c < channels; c++)
        convi_set_real(p, bias, c, convi_real(p, p->epilogue.any_bias, 0));
    return bias;
}

conv_status convi_volume_create(const conv_context *ctx, const convi_problem *problem,
                                const char *algorithm, convi_op **op)
{
    convi_volume_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    convi_problem p = *problem;
    const bool is_alike = convi_channels_alike(&p);
    if (is_alike)
        join_batch(&p);
    convi_volume_passes passes = {&p, !p.weights && p.z.taps > 1};
    *self = (convi_volume_op){{.run = convi_volume_run, .destroy = destroy},
                              ctx,
                              *ctx,
                              p.in,
                              p.out,
                              p.epilogue.residual,
                              convi_volume_choose_tiling(ctx, &p, passes.is_separable, is_alike)};

    const ptrdiff_t channels = self->tiling.channels;
    char *reals = convi_allocate_zeroed(ctx, count_reals(&p, channels) + 1, convi_real_bytes(&p));
    conv_status status = CONV_ERR_MEMORY;
    if (reals) {
        char *storage = reals;
        if (convi_has_weights(&p) && is_alike)
            p.epilogue.any_bias = repeated_bias(&p, channels, &storage);
        split_passes(&passes, channels, storage);
        status = prepare(self, &passes, algorithm);
    }
    convi_free(ctx, reals);
    if (status == CONV_OK)
        *op = &self->op;
    else
        destroy(&self->op);
    return status;
}
