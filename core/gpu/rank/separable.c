/*
 * A minimum or a maximum over a box, as one pass for each axis through the workspace. A tile then
 * has a halo on one axis only, so the cost grows with the logarithm of the window.
 */
#include "gpu/rank/plan.h"
#include "runtime/address.h"

enum { MAX_PASSES = 3, X = 1, Y = 2, Z = 4 };

/* The sets of axes that the passes take. */
static const int ORDERS[][MAX_PASSES] = {{X, Y, Z}, {X | Y, Z}};

typedef struct separable_op {
    convi_op op;
    const conv_context *ctx;
    int count;
    int axes[MAX_PASSES];
    convi_op *passes[MAX_PASSES];
    ptrdiff_t image_bytes; /* Of each image between two passes. */
    bool has_residual;
} separable_op;

CONVI_ASSERT_CONFIG_FITS(separable_op);

/* The input's sizes without gaps, and with rows that vectors can load. */
static convi_layout packed(const convi_layout *in)
{
    convi_layout l = *in;
    const bool interleaves = in->c_stride == 1;
    l.w_stride = interleaves ? l.c : 1;
    l.h_stride = convi_round_up(l.w * l.w_stride, CONVI_RANK_QUAD);
    l.d_stride = l.h * l.h_stride;
    l.c_stride = interleaves ? 1 : convi_slices(&l) * l.d_stride;
    l.n_stride = convi_slices(&l) * l.d_stride * (interleaves ? 1 : l.c);
    return l;
}

static void swap_depth_and_height(convi_layout *l)
{
    const convi_layout old = *l;
    l->h = old.d;
    l->h_stride = old.d_stride;
    l->d = old.h;
    l->d_stride = old.h_stride;
}

/*
 * With missing data, only the last pass marks the outputs of missing samples. It finds them in its
 * residual, which is the input unless there is another.
 */
static convi_problem pass_of(const convi_problem *p, const separable_op *plan, int index)
{
    const convi_axis point = {1, 1, 1, 0};
    const int axes = plan->axes[index];
    convi_problem pass = *p;
    pass.x = axes & X ? p->x : point;
    pass.y = axes & Y ? p->y : axes == Z ? p->z : point;
    pass.z = point;
    pass.rank.count = convi_footprint_box(&pass);
    if (index > 0)
        pass.in = packed(&p->in);
    if (index + 1 < plan->count) {
        pass.out = packed(&p->in);
        pass.epilogue.has_residual = false;
        pass.rank.marker = p->rank.missing_value;
    } else if (!p->epilogue.has_residual && p->rank.skips_missing) {
        pass.epilogue.has_residual = true;
        pass.epilogue.residual = p->in;
        pass.rank.sign = 0;
    }
    if (axes == Z) { /* Tiles are long along y. */
        swap_depth_and_height(&pass.in);
        swap_depth_and_height(&pass.out);
        swap_depth_and_height(&pass.epilogue.residual);
    }
    return pass;
}

/* A window that is too long for any tile falls back on the general kernel. */
static const convi_algorithm *configure_pass(const conv_context *ctx, const convi_problem *pass,
                                             convi_config *config, double *seconds)
{
    const convi_algorithm *algorithm = &convi_gpu_rank_dilate;
    convi_estimate estimate = algorithm->configure(ctx, pass, config);
    if (estimate.why_not) {
        algorithm = &convi_gpu_rank_general;
        estimate = algorithm->configure(ctx, pass, config);
    }
    *seconds += estimate.seconds;
    return algorithm;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const int axes = (p->x.taps > 1 ? X : 0) | (p->y.taps > 1 ? Y : 0) | (p->z.taps > 1 ? Z : 0);
    if (convi_is_median(p) || p->rank.footprint || (axes & (axes - 1)) == 0)
        return convi_decline("it needs a minimum or a maximum over a box of two or three axes");
    const char *why_not = convi_rank_check_tiles(p);
    if (why_not)
        return convi_decline(why_not);
    if (convi_packed_bytes(&p->in) > (double)CONVI_MAX_EXTENT / CONVI_RANK_QUAD)
        return convi_decline("its workspace would be too large");
    double least = INFINITY;
    for (int order = 0; order < CONVI_COUNT(ORDERS); order++) {
        separable_op plan = {.has_residual = p->epilogue.has_residual};
        for (int i = 0; i < MAX_PASSES; i++)
            if (ORDERS[order][i] & axes)
                plan.axes[plan.count++] = ORDERS[order][i];
        double seconds = 0;
        for (int i = 0; i < plan.count; i++) {
            const convi_problem pass = pass_of(p, &plan, i);
            convi_config unused;
            configure_pass(ctx, &pass, &unused, &seconds);
        }
        if (plan.count > 1 && seconds < least) {
            least = seconds;
            *(separable_op *)config = plan;
        }
    }
    return convi_takes(least);
}

static conv_status run(const convi_op *op, const convi_operands *operands)
{
    const separable_op *self = (const separable_op *)op;
    convi_address image = convi_address_align(self->ctx, operands->workspace, CONVI_ALIGNMENT);
    convi_operands pass = *operands;
    pass.residual = self->has_residual ? operands->residual : operands->in;
    conv_status status = CONV_OK;
    for (int i = 0; i < self->count && status == CONV_OK; i++) {
        pass.out = i + 1 < self->count ? image : operands->out;
        status = self->passes[i]->run(self->passes[i], &pass);
        pass.in = image;
        image.offset += self->image_bytes;
    }
    return status;
}

static void destroy(convi_op *op)
{
    separable_op *self = (separable_op *)op;
    for (int i = 0; i < self->count; i++)
        convi_op_destroy(self->passes[i]);
    convi_free(self->ctx, self);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    separable_op *self = convi_allocate(ctx, 1, sizeof *self);
    if (!self)
        return CONV_ERR_MEMORY;
    *self = *(const separable_op *)config;
    const convi_layout image = packed(&p->in);
    self->ctx = ctx;
    self->image_bytes = convi_byte_offset(&image, image.n, 0, 0, 0);
    self->op = (convi_op){run, destroy, CONVI_ALIGNMENT + (self->count - 1) * self->image_bytes};
    for (int i = 0; i < self->count; i++) {
        const convi_problem pass = pass_of(p, self, i);
        convi_config chosen;
        double unused = 0;
        const convi_algorithm *algorithm = configure_pass(ctx, &pass, &chosen, &unused);
        convi_rank_args *args = &((convi_rank_launch *)&chosen)->args; /* Each begins with one. */
        args->marks_residual = args->marks_input && pass.epilogue.has_residual;
        args->marks_input = false;
        const conv_status status = algorithm->prepare(ctx, &pass, &chosen, &self->passes[i]);
        if (status != CONV_OK) {
            destroy(&self->op);
            return status;
        }
    }
    *op = &self->op;
    return CONV_OK;
}

const convi_algorithm convi_gpu_rank_separable = {"rank-separable", CONVI_SAMPLE_TYPES, configure,
                                                  prepare};
