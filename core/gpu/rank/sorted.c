/*
 * Plans the medians of rank_sorted.h: covers the footprint with boxes, and chooses the tile. The
 * constants are where each box begins and ends along x, y and z. A plain rectangle has no boxes.
 */
#include "gpu/rank/plan.h"

enum {
    AXES = 3,
    MAX_BOXES = 256,
    MIN_SORT_BITS = 9,
    MAX_LOCAL_BITS = 15, /* A position has 16 bits, and one value of them is reserved. */
    MAX_SPILLED_BITS = 22,
    SLOTS_PER_UNIT = 2,
    CHUNK = 32 * CONVI_RANK_MASK_WORDS
};

static const size_t WORKSPACE_BUDGET = 256 << 20;

static bool contains(const convi_tap_box *box, const convi_tap_box *part)
{
    for (int axis = 0; axis < AXES; axis++)
        if (part->first[axis] < box->first[axis] ||
            part->first[axis] + part->size[axis] > box->first[axis] + box->size[axis])
            return false;
    return true;
}

/* Whether the footprint has all of a box's cross-section, moved to `at` along y or z. */
static bool has_section(const convi_problem *p, convi_tap_box box, int axis, ptrdiff_t at)
{
    if (at < 0 || at >= (axis == 1 ? p->y.taps : p->z.taps))
        return false;
    box.first[axis] = at;
    box.size[axis] = 1;
    for (ptrdiff_t y = 0; y < box.size[1]; y++)
        for (ptrdiff_t x = 0; x < box.size[0]; x++)
            if (!convi_footprint_has(p, box.first[2], box.first[1] + y, box.first[0] + x))
                return false;
    return true;
}

/* Grows each run that no box holds yet as far as it goes. Returns 0 if there are too many. */
static int cover_with_boxes(const convi_problem *p, convi_tap_box *boxes)
{
    int count = 0;
    for (convi_tap_box run = {{0}}; convi_rank_next_run(p, &run);) {
        int holder = 0;
        while (holder < count && !contains(&boxes[holder], &run))
            holder++;
        if (holder < count)
            continue;
        if (count == MAX_BOXES)
            return 0;
        convi_tap_box box = run;
        for (int axis = 1; axis < AXES; axis++) {
            for (; has_section(p, box, axis, box.first[axis] - 1); box.size[axis]++)
                box.first[axis]--;
            while (has_section(p, box, axis, box.first[axis] + box.size[axis]))
                box.size[axis]++;
        }
        boxes[count++] = box;
    }
    return count;
}

/* A tile of 2^bits entries, with so many outputs along each axis. */
typedef struct tile_shape {
    int bits;
    ptrdiff_t width, height, depth;
} tile_shape;

/* The cycles of a compute unit for one tile. About two thirds of the ranks are scanned. */
static double tile_cycles(const convi_problem *p, const convi_rank_args *a, double entry_bytes,
                          double masks)
{
    const double bits = a->sort_bits, entries = exp2(bits);
    const double outputs =
        (double)a->x.tile_outputs.value * a->y.tile_outputs.value * a->z.tile_outputs.value;
    const double sorting = entries * (1 + bits * bits * entry_bytes * 0.004);
    const double scanning = outputs * (1.3 + fmax(a->boxes, 0.5) * (p->z.taps > 1 ? 2.2 : 1.5));
    return sorting + outputs + ceil(0.65 * entries / CHUNK) * (CHUNK + 5 * masks + scanning);
}

/* Replaces the tiles of `best` if these are faster. */
static void try_shape(const convi_problem *p, const convi_rank_limits *limits, tile_shape s,
                      convi_rank_launch *best)
{
    convi_rank_launch launch = *best;
    convi_rank_args *a = &launch.args;
    a->sort_bits = s.bits;
    launch.groups = p->in.n * p->in.c;
    convi_rank_cut(&a->x, s.width, s.width + p->x.taps - 1, 1, &launch.groups);
    convi_rank_cut(&a->y, s.height, s.height + p->y.taps - 1, 1, &launch.groups);
    convi_rank_cut(&a->z, s.depth, s.depth + p->z.taps - 1, 1, &launch.groups);
    const int masks = a->x.tile_inputs.value + a->y.tile_inputs.value + a->z.tile_inputs.value + 3;
    const bool spills = launch.size == CONVI_RANK_SPILLED;
    const int entry_bytes =
        (int)convi_rank_word_bytes(p) * (convi_is_integer(p->in.type) && !spills ? 1 : 2);
    const ptrdiff_t states = convi_round_up(s.width * s.height * s.depth, 4);
    a->slot_bytes = (entry_bytes << s.bits) + (int)(states * sizeof(int));
    launch.local_bytes = (spills ? 0 : a->slot_bytes) + (masks * CONVI_RANK_MASK_STRIDE + 2) * 4;
    launch.group = (int)convi_clamp(1 << (s.bits - CONVI_RANK_SORT_BITS), limits->min_group,
                                    limits->max_group);
    if (launch.local_bytes > limits->local_bytes || launch.groups > INT32_MAX / launch.group)
        return;
    a->tiles = (int)launch.groups;
    double cycles = tile_cycles(p, a, entry_bytes * (spills ? 4 : 1), masks);
    if (spills) { /* Each group has a slot, and takes tile after tile. */
        const size_t room =
            p->workspace_limit < WORKSPACE_BUDGET ? p->workspace_limit : WORKSPACE_BUDGET;
        const ptrdiff_t slots = ((ptrdiff_t)room - CONVI_ALIGNMENT) / a->slot_bytes;
        launch.groups =
            convi_clamp(slots, 1, convi_min(a->tiles, (ptrdiff_t)SLOTS_PER_UNIT * limits->units));
        launch.workspace_bytes = CONVI_ALIGNMENT + (size_t)launch.groups * a->slot_bytes;
        cycles *= 2 * (double)convi_div_up(a->tiles, launch.groups);
    }
    launch.seconds = convi_rank_seconds(limits, p, (double)launch.groups, launch.group,
                                        launch.local_bytes, cycles);
    if (launch.seconds < best->seconds)
        *best = launch;
}

/* Tries the tallest tile of each of a series of widths and depths. */
static void try_shapes(const convi_problem *p, const convi_rank_limits *limits, int bits,
                       convi_rank_launch *best)
{
    enum { MAX_SIDE = 256 };
    const ptrdiff_t max_depth = p->z.taps > 1 ? convi_min(convi_slices(&p->in), MAX_SIDE) : 1;
    for (ptrdiff_t depth = 1; depth <= max_depth; depth += 1 + depth / 3) {
        for (ptrdiff_t width = 1; width <= convi_min(p->in.w, MAX_SIDE); width += 1 + width / 8) {
            const ptrdiff_t rows = (1 << bits) / (width + p->x.taps - 1) / (depth + p->z.taps - 1);
            if (rows < p->y.taps)
                break;
            const ptrdiff_t height = convi_min(rows - p->y.taps + 1, p->in.h);
            try_shape(p, limits, (tile_shape){bits, width, height, depth}, best);
        }
    }
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, bool spills,
                                convi_rank_launch *launch)
{
    if (!convi_is_median(p))
        return convi_decline("it needs a median");
    const char *why_not = convi_rank_check_tiles(p);
    if (why_not)
        return convi_decline(why_not);
    const int max_bits = spills ? MAX_SPILLED_BITS : MAX_LOCAL_BITS;
    *launch = convi_rank_start(p, CONVI_RANK_SORTED);
    launch->args.nan_is_missing |= !convi_is_integer(p->in.type);
    launch->args.planes = convi_make_divisor(p->in.c);
    launch->size = spills ? CONVI_RANK_SPILLED : 1;
    launch->seconds = INFINITY;
    if ((double)p->z.taps * (double)p->y.taps * (double)p->x.taps < 1 << max_bits) {
        convi_tap_box boxes[MAX_BOXES];
        launch->args.boxes = p->rank.footprint ? cover_with_boxes(p, boxes) : 0;
        if (p->rank.footprint && launch->args.boxes == 0)
            return convi_decline("it needs a footprint that 256 boxes cover");
        const convi_rank_limits limits = ctx->device->rank->limits(ctx);
        /* A tile of 64 windows or more only adds ranks to scan. */
        const int last = (int)convi_clamp(ilogb((double)convi_footprint_box(p)) + 6,
                                          MIN_SORT_BITS + 1, max_bits);
        for (int bits = MIN_SORT_BITS; bits <= last; bits++)
            try_shapes(p, &limits, bits, launch);
    }
    return launch->groups > 0 ? convi_takes(launch->seconds)
                              : convi_decline("its tile would not fit in local memory");
}

static convi_estimate configure_local(const conv_context *ctx, const convi_problem *p, void *config)
{
    return configure(ctx, p, false, config);
}

static convi_estimate configure_spilled(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    return configure(ctx, p, true, config);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **op)
{
    const convi_rank_launch *launch = config;
    convi_tap_box boxes[MAX_BOXES];
    const int count = cover_with_boxes(p, boxes);
    const size_t bytes = sizeof(int) * 2 * AXES * count;
    int *constants = convi_allocate(ctx, bytes, 1), *next = constants;
    if (!constants)
        return CONV_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < AXES; axis++, next += 2) {
            next[0] = (int)boxes[i].first[axis];
            next[1] = next[0] + (int)boxes[i].size[axis];
        }
    }
    return ctx->device->rank->prepare(ctx, launch, constants, bytes, op);
}

const convi_algorithm convi_gpu_rank_sorted = {"rank-sorted", CONVI_SAMPLE_TYPES, configure_local,
                                               prepare};
const convi_algorithm convi_gpu_rank_spilled = {"rank-sorted-global", CONVI_SAMPLE_TYPES,
                                                configure_spilled, prepare};
