/* Plans the kernels that hold a whole window in registers: a few taps, or a small square. */
#include "gpu/rank/plan.h"

#define LISTED(size) size,
static const int NETWORK_SIZES[] = {CONVI_RANK_NETWORK_SIZES(LISTED)};
static const int SQUARE_SIDES[] = {CONVI_RANK_SQUARE_SIDES(LISTED)};

static const double COMPARE_CYCLES = 1.0 / 64, TAP_CYCLES = 1.0 / 32;

/* The smallest of the sizes that is at least `needed`, or 0. */
static int size_for(const int *sizes, int count, ptrdiff_t needed)
{
    for (int i = 0; i < count; i++)
        if (sizes[i] >= needed)
            return sizes[i];
    return 0;
}

static convi_estimate configure_network(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    const int size = size_for(NETWORK_SIZES, CONVI_COUNT(NETWORK_SIZES), p->rank.count);
    if (!convi_is_median(p) || size == 0 || p->rank.skips_missing)
        return convi_decline("it needs a median of up to 31 samples, without missing data");
    const char *why_not = convi_rank_check_tiles(p);
    if (why_not)
        return convi_decline(why_not);
    convi_rank_launch *launch = config;
    *launch = convi_rank_start(p, CONVI_RANK_NETWORK);
    launch->size = size;
    const double compares = 2.2 * size * log2(size) * (p->in.type == CONV_F64 ? 3 : 1);
    const convi_rank_cost cost = {size * TAP_CYCLES + compares * COMPARE_CYCLES};
    return convi_rank_choose_tiles(ctx, p, cost, launch);
}

/* The constants are the taps' offsets. The first is repeated to fill the network. */
static conv_status prepare_network(const conv_context *ctx, const convi_problem *p,
                                   const void *config, convi_op **op)
{
    const convi_rank_launch *launch = config;
    int *taps = convi_allocate(ctx, launch->size, sizeof *taps), count = 0;
    if (!taps)
        return CONV_ERR_MEMORY;
    for (ptrdiff_t z = 0; z < p->z.taps; z++)
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                if (convi_footprint_has(p, z, y, x))
                    taps[count++] = convi_rank_tap_offset(&launch->args, z, y, x);
    while (count < launch->size)
        taps[count++] = taps[0];
    return ctx->device->rank->prepare(ctx, launch, taps, count * sizeof *taps, op);
}

static convi_estimate configure_square(const conv_context *ctx, const convi_problem *p,
                                       void *config)
{
    const int side = size_for(SQUARE_SIDES, CONVI_COUNT(SQUARE_SIDES), p->x.taps);
    if (p->rank.footprint || p->x.taps != side || p->y.taps != side || p->z.taps != 1)
        return convi_decline("it needs a square of 3, 5, 7 or 9 pixels a side");
    if (convi_is_median(p) && p->rank.skips_missing)
        return convi_decline("its medians take no missing data");
    const char *why_not = convi_rank_check_tiles(p);
    if (why_not)
        return convi_decline(why_not);
    convi_rank_launch *launch = config;
    *launch = convi_rank_start(p, CONVI_RANK_SQUARE);
    launch->size = side;
    const double compares = convi_is_median(p) ? 0.6 * side * side * side : side;
    const convi_rank_cost cost = {side * TAP_CYCLES + compares * COMPARE_CYCLES};
    return convi_rank_choose_tiles(ctx, p, cost, launch);
}

static conv_status prepare_square(const conv_context *ctx, const convi_problem *p,
                                  const void *config, convi_op **op)
{
    (void)p;
    return ctx->device->rank->prepare(ctx, config, NULL, 0, op);
}

const convi_algorithm convi_gpu_rank_network = {"rank-network", CONVI_SAMPLE_TYPES,
                                                configure_network, prepare_network};
const convi_algorithm convi_gpu_rank_square = {"rank-square", CONVI_TYPES_WITHIN_F32,
                                               configure_square, prepare_square};
