/* What the planners of the GPUs' rank filters share. Each one's configuration is a launch. */
#ifndef CONVI_GPU_RANK_PLAN_H
#define CONVI_GPU_RANK_PLAN_H

#include "backend/context.h"
#include "backend/rank.h"
#include "base/arith.h"
#include "gpu/rank/device.h"

CONVI_ASSERT_CONFIG_FITS(convi_rank_launch);

static inline bool convi_is_median(const convi_problem *p)
{
    return p->rank.operation == CONV_RANK_MEDIAN;
}

/* The bytes of a `word` in the kernels. */
static inline ptrdiff_t convi_rank_word_bytes(const convi_problem *p)
{
    return convi_max(convi_element_bytes(&p->in), 4);
}

/* A launch with all but its tiles, its groups and its time. */
convi_rank_launch convi_rank_start(const convi_problem *p, convi_rank_kernel kernel);

/* Returns NULL, or the reason why no tiled kernel takes the problem. */
const char *convi_rank_check_tiles(const convi_problem *p);

/* Cuts an axis into tiles, each of `lanes` runs of `outputs`, and multiplies `groups` by them. */
void convi_rank_cut(convi_rank_axis *axis, ptrdiff_t outputs, ptrdiff_t inputs, int lanes,
                    ptrdiff_t *groups);

/* Estimates the time of work-groups that each keep a compute unit busy for so many cycles. */
double convi_rank_seconds(const convi_rank_limits *limits, const convi_problem *p, double groups,
                          int group, double local_bytes, double cycles);

/* The cycles of a kernel on the tiles of rank_tiles.h, once they are loaded. */
typedef struct convi_rank_cost {
    double per_output, per_input; /* For each word. */
} convi_rank_cost;

/* Chooses those tiles for a launch that convi_rank_start() has made. */
convi_estimate convi_rank_choose_tiles(const conv_context *ctx, const convi_problem *p,
                                       convi_rank_cost cost, convi_rank_launch *launch);

/* The words from a window's first tap to another in such a tile. */
static inline int convi_rank_tap_offset(const convi_rank_args *a, ptrdiff_t z, ptrdiff_t y,
                                        ptrdiff_t x)
{
    return (int)((z * a->y.tile_inputs.value + y) * a->x.tile_inputs.value + x * a->pixel.value);
}

/* A box of taps. Its axes are x, y and z. */
typedef struct convi_tap_box {
    ptrdiff_t first[3], size[3];
} convi_tap_box;

/*
 * Moves `run`, which starts zeroed, to the footprint's next run of taps along a row. A rectangle is
 * one whole box instead. Returns false after the last.
 */
bool convi_rank_next_run(const convi_problem *p, convi_tap_box *run);

#endif
