/* Chooses the shape of the tiles of rank_tiles.h: the one with the lowest estimate. */
#include "gpu/rank/plan.h"

enum { ROWS = CONVI_RANK_ROWS, QUAD = CONVI_RANK_QUAD, WARP = 32, MIN_WIDTH = 4 };

/* Cycles of a compute unit for each word, and for each work-item. */
static const double LOAD_CYCLES = 0.15, STORE_CYCLES = 0.1, ITEM_CYCLES = 3;

typedef struct tile_shape {
    int pixel;                /* The channels that are merged into x. */
    int width, bands, slices; /* Of work-items. Their product is the group. */
} tile_shape;

typedef struct tile_search {
    const convi_problem *problem;
    convi_rank_limits limits;
    convi_rank_cost cost;
    tile_shape best;
    double seconds;
} tile_search;

static int lanes_of(const convi_problem *p)
{
    return convi_is_integer(p->in.type) ? 2 : 1;
}

static ptrdiff_t shift_of(const convi_problem *p, tile_shape s)
{
    return convi_round_up(p->x.pad * s.pixel, QUAD) - p->x.pad * s.pixel;
}

static ptrdiff_t columns_of(const convi_problem *p, tile_shape s)
{
    return convi_round_up(shift_of(p, s) + s.width + (p->x.taps - 1) * s.pixel, QUAD);
}

static double rows_of(const convi_problem *p, tile_shape s)
{
    return (double)(s.slices + p->z.taps - 1) * (double)((ptrdiff_t)s.bands * ROWS + p->y.taps - 1);
}

/* The tile, and the offset of each row in each lane. */
static double local_bytes_of(const convi_problem *p, tile_shape s)
{
    return rows_of(p, s) * ((double)columns_of(p, s) * (double)convi_rank_word_bytes(p) +
                            lanes_of(p) * (double)sizeof(convi_index));
}

/* The slowdown of a warp's access to samples that are not adjacent. */
static double scatter_of(const convi_layout *layout, tile_shape s)
{
    const double stride = s.pixel > 1 ? 1 : (double)convi_abs(layout->w_stride);
    return fmax(fmin(stride, WARP), fmax((double)WARP / s.width, 1));
}

static void try_shape(tile_search *search, tile_shape s)
{
    const convi_problem *p = search->problem;
    const ptrdiff_t planes = p->in.n * p->in.c / s.pixel;
    const ptrdiff_t groups = planes * convi_div_up(p->in.w * s.pixel, s.width) *
                             convi_div_up(p->in.h, (ptrdiff_t)s.bands * ROWS * lanes_of(p)) *
                             convi_div_up(convi_slices(&p->in), s.slices);
    const int group = s.width * s.bands * s.slices;
    const double local_bytes = local_bytes_of(p, s);
    if (local_bytes > search->limits.local_bytes || groups > INT32_MAX / group)
        return;
    const double per_input = search->cost.per_input + LOAD_CYCLES * scatter_of(&p->in, s);
    const double per_output = search->cost.per_output * fmax((double)WARP / s.width, 1) +
                              STORE_CYCLES * scatter_of(&p->out, s);
    const double cycles = rows_of(p, s) * (double)columns_of(p, s) * per_input +
                          group * (ITEM_CYCLES + ROWS * per_output);
    const double seconds =
        convi_rank_seconds(&search->limits, p, (double)groups, group, local_bytes, cycles);
    if (seconds < search->seconds) {
        search->seconds = seconds;
        search->best = s;
    }
}

static void try_shapes(tile_search *search, int pixel)
{
    const ptrdiff_t max_slices = 2 * convi_slices(&search->problem->in) - 1;
    for (int group = search->limits.min_group; group <= search->limits.max_group; group *= 2)
        for (int width = group; width >= MIN_WIDTH; width /= 2)
            for (int slices = 1; slices <= group / width && slices <= max_slices; slices *= 2)
                try_shape(search, (tile_shape){pixel, width, group / width / slices, slices});
}

static bool can_merge_channels(const convi_problem *p)
{
    return convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) &&
           (!p->epilogue.has_residual || convi_is_interleaved(&p->epilogue.residual));
}

/* Where channels are merged, x counts pixels in `inputs` and samples in `outputs`. */
static void set_shape(const convi_problem *p, tile_shape s, convi_rank_launch *launch)
{
    convi_rank_args *a = &launch->args;
    if (s.pixel > 1) {
        a->in.x = a->out.x = a->residual.x = 1;
        a->x.outputs *= s.pixel;
    }
    const ptrdiff_t columns = columns_of(p, s), height = (ptrdiff_t)s.bands * ROWS;
    launch->group = s.width * s.bands * s.slices;
    launch->local_bytes = (int)local_bytes_of(p, s);
    launch->groups = p->in.n * p->in.c / s.pixel;
    convi_rank_cut(&a->x, s.width, columns, 1, &launch->groups);
    convi_rank_cut(&a->y, height, height + p->y.taps - 1, lanes_of(p), &launch->groups);
    convi_rank_cut(&a->z, s.slices, s.slices + p->z.taps - 1, 1, &launch->groups);
    a->planes = convi_make_divisor(p->in.c / s.pixel);
    a->pixel = convi_make_divisor(s.pixel);
    a->quads = convi_make_divisor(columns / QUAD);
    a->bands = convi_make_divisor(s.bands);
    a->row_teams = (int)convi_max(launch->group / a->quads.value, 1);
    a->shift = (int)shift_of(p, s);
    a->has_quads = a->in.x == 1 && a->in.y % QUAD == 0 && a->in.z % QUAD == 0;
}

convi_estimate convi_rank_choose_tiles(const conv_context *ctx, const convi_problem *p,
                                       convi_rank_cost cost, convi_rank_launch *launch)
{
    tile_search search = {p, ctx->device->rank->limits(ctx), cost, .seconds = INFINITY};
    if (can_merge_channels(p))
        try_shapes(&search, (int)p->in.c);
    try_shapes(&search, 1);
    if (search.best.pixel == 0)
        return convi_decline("its tile would not fit in local memory");
    set_shape(p, search.best, launch);
    return convi_takes(search.seconds);
}
