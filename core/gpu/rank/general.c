/* Plans the kernel of rank_general.h, which takes every rank filter. */
#include "gpu/rank/plan.h"

enum { MAX_GROUPS = 1 << 20 }; /* Work-items loop over the rest. */

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const convi_rank_limits limits = ctx->device->rank->limits(ctx);
    convi_rank_launch *launch = config;
    *launch = convi_rank_start(p, CONVI_RANK_GENERAL);
    launch->args.boxes = p->rank.footprint != NULL;
    launch->group = limits.min_group;
    const ptrdiff_t groups = convi_div_up(convi_element_count(&p->out), launch->group);
    launch->groups = convi_min(groups, MAX_GROUPS);

    const double taps = (double)p->z.taps * (double)p->y.taps * (double)p->x.taps;
    const double passes = convi_is_median(p) ? 4 + log2((double)p->rank.count) : 1;
    const double cycles = 4 + 0.8 * taps * passes;
    return convi_takes(
        convi_rank_seconds(&limits, p, (double)groups, launch->group, 0, cycles * launch->group));
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    if (!p->rank.footprint)
        return ctx->device->rank->prepare(ctx, config, NULL, 0, op);
    const size_t bytes = (size_t)convi_footprint_box(p);
    void *footprint = convi_allocate(ctx, bytes, 1);
    if (!footprint)
        return CONV_ERR_MEMORY;
    memcpy(footprint, p->rank.footprint, bytes);
    return ctx->device->rank->prepare(ctx, config, footprint, bytes, op);
}

const convi_algorithm convi_gpu_rank_general = {"rank-general", CONVI_SAMPLE_TYPES, configure,
                                                prepare};
