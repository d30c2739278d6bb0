/*
 * Plans a minimum or a maximum over any footprint, after Urbach and Wilkinson. Each word of a tile
 * holds the maximum of a box, which starts as one sample and is widened up to threefold in each
 * stage. A run of the footprint is covered by a few such boxes, in the last stage that they fit it.
 *
 * A stage's constants are the number of its taps, their offsets, and the two offsets by which the
 * tile is then widened. Those are 0 after the last stage.
 */
#include "gpu/rank/plan.h"

enum { AXES = 3, MAX_STAGES = 32 };

/* Cycles of a compute unit for one word, which local memory bounds. */
static const double TAP_CYCLES = 1.0 / 32, WIDEN_CYCLES = 5.0 / 32;
/* A widening also covers the tile's halo, so it costs about as much as this many taps. */
static const double WIDEN_TAPS = 7;

typedef struct box_size {
    ptrdiff_t along[AXES];
} box_size;

static const box_size NEVER_FITS = {{PTRDIFF_MAX}};

typedef struct dilate_config {
    convi_rank_launch launch;
    box_size boxes[MAX_STAGES + 1]; /* NEVER_FITS follows the last stage's. */
    int stages;
    ptrdiff_t taps;
} dilate_config;

CONVI_ASSERT_CONFIG_FITS(dilate_config);

static bool fits(box_size box, const convi_tap_box *run)
{
    return box.along[0] <= run->size[0] && box.along[1] <= run->size[1] &&
           box.along[2] <= run->size[2];
}

/* Counts the taps that cover the runs which `box` fits and `next` does not. May list them too. */
static ptrdiff_t cover_runs(const convi_problem *p, box_size box, box_size next,
                            const convi_rank_args *args, int *offsets)
{
    ptrdiff_t count = 0;
    for (convi_tap_box run = {{0}}; convi_rank_next_run(p, &run);) {
        if (!fits(box, &run) || fits(next, &run))
            continue;
        ptrdiff_t across[AXES], at[AXES], taps = 1;
        for (int axis = 0; axis < AXES; axis++)
            taps *= across[axis] = convi_div_up(run.size[axis], box.along[axis]);
        for (ptrdiff_t tap = 0; offsets && tap < taps; tap++) {
            ptrdiff_t index = tap;
            for (int axis = 0; axis < AXES; axis++)
                at[axis] = run.first[axis] +
                           convi_min(convi_take_index(&index, across[axis]) * box.along[axis],
                                     run.size[axis] - box.along[axis]);
            offsets[count + tap] = convi_rank_tap_offset(args, at[2], at[1], at[0]);
        }
        count += taps;
    }
    return count;
}

/* The widening that saves the most taps, or NEVER_FITS if none pays. */
static box_size best_widening(const convi_problem *p, box_size box)
{
    const ptrdiff_t taps[AXES] = {p->x.taps, p->y.taps, p->z.taps};
    double fewest = (double)cover_runs(p, box, NEVER_FITS, NULL, NULL) - WIDEN_TAPS;
    box_size best = NEVER_FITS;
    for (int axis = 0; axis < (p->rank.footprint ? 1 : AXES); axis++) {
        for (int factor = 3; factor > 1; factor--) {
            box_size next = box;
            next.along[axis] = convi_min(factor * box.along[axis], taps[axis]);
            const double count = (double)(cover_runs(p, box, next, NULL, NULL) +
                                          cover_runs(p, next, NEVER_FITS, NULL, NULL));
            if (count < fewest) {
                fewest = count;
                best = next;
            }
        }
    }
    return best;
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    if (convi_is_median(p))
        return convi_decline("it needs a minimum or a maximum");
    const char *why_not = convi_rank_check_tiles(p);
    if (why_not)
        return convi_decline(why_not);
    if ((double)p->z.taps * (double)p->y.taps * (double)p->x.taps * 4 >
        ctx->device->rank->limits(ctx).local_bytes)
        return convi_decline("its tile would not fit in local memory");
    dilate_config *plan = config;
    *plan = (dilate_config){convi_rank_start(p, CONVI_RANK_DILATE), {{{1, 1, 1}}}};
    for (box_size *box = plan->boxes; box->along[0] != NEVER_FITS.along[0]; box++) {
        box[1] = ++plan->stages < MAX_STAGES ? best_widening(p, box[0]) : NEVER_FITS;
        plan->taps += cover_runs(p, box[0], box[1], NULL, NULL);
    }
    const convi_rank_cost cost = {(double)plan->taps * TAP_CYCLES,
                                  (plan->stages - 1) * WIDEN_CYCLES};
    return convi_rank_choose_tiles(ctx, p, cost, &plan->launch);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    const dilate_config *plan = config;
    const convi_rank_args *args = &plan->launch.args;
    const size_t count = (size_t)plan->taps + 3 * (size_t)plan->stages;
    int *constants = convi_allocate_zeroed(ctx, count, sizeof *constants), *next = constants;
    if (!constants)
        return CONV_ERR_MEMORY;
    for (int stage = 0; stage < plan->stages; stage++, next += 2) {
        const box_size box = plan->boxes[stage], wider = plan->boxes[stage + 1];
        *next = (int)cover_runs(p, box, wider, args, next + 1);
        next += 1 + *next;
        if (stage + 1 == plan->stages)
            break;
        ptrdiff_t gain[AXES];
        for (int axis = 0; axis < AXES; axis++)
            gain[axis] = wider.along[axis] - box.along[axis];
        next[0] =
            convi_rank_tap_offset(args, (gain[2] + 1) / 2, (gain[1] + 1) / 2, (gain[0] + 1) / 2);
        next[1] = convi_rank_tap_offset(args, gain[2], gain[1], gain[0]);
    }
    return ctx->device->rank->prepare(ctx, &plan->launch, constants, count * sizeof *constants, op);
}

const convi_algorithm convi_gpu_rank_dilate = {"rank-tiles", CONVI_SAMPLE_TYPES, configure,
                                               prepare};
