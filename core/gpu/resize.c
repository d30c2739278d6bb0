/* Chooses the tiles, the passes and the teams of a GPU's resize, and packs its tables. */
#include "gpu/resize.h"

#include "backend/accuracy.h"
#include "backend/context.h"
#include "base/arith.h"

enum { TILE_ROWS = CONVI_RESIZE_TILE_ROWS, TILE_COLUMNS = CONVI_RESIZE_TILE_COLUMNS };
enum { FULL_ITEMS = 1024 }; /* The work-items that keep one compute unit busy. */

static convi_resize_tensor strides_of(const convi_layout *layout)
{
    return (convi_resize_tensor){layout->n_stride, layout->c_stride, layout->h_stride,
                                 layout->w_stride};
}

/* Appends an axis's table to the `*bytes` so far. */
static convi_resize_lookup place_table(ptrdiff_t count, ptrdiff_t taps, conv_type weight_type,
                                       convi_index *bytes)
{
    const convi_index stride = convi_round_up(count, TILE_ROWS), first = *bytes;
    const convi_index weights = first + stride * (convi_index)sizeof(int);
    *bytes = weights + stride * taps * (convi_index)conv_type_size(weight_type);
    return (convi_resize_lookup){first, weights, (int)count, (int)taps, (int)stride};
}

/* One pass over both axes. */
static convi_resize_launches whole_resize(const convi_problem *p, conv_type weight_type)
{
    convi_resize_launches l = {.passes = 1, .weight_type = weight_type};
    convi_index bytes = 0;
    l.pass[0] = (convi_resize_pass){.in = strides_of(&p->in),
                                    .out = strides_of(&p->out),
                                    .channels = p->in.c,
                                    .in_type = p->in.type,
                                    .out_type = p->out.type,
                                    .unscales = !convi_is_integer(p->in.type),
                                    .is_channels_last = p->in.c_stride == 1};
    l.pass[0].y = place_table(p->out.h, p->y.taps, weight_type, &bytes);
    l.pass[0].x = place_table(p->out.w, p->x.taps, weight_type, &bytes);
    l.table_bytes = (size_t)(bytes < PTRDIFF_MAX ? bytes : PTRDIFF_MAX);
    return l;
}

/* The input samples that `outputs` adjacent outputs read, at most. */
static double span_of(const convi_resize_axis *axis, ptrdiff_t taps, ptrdiff_t outputs)
{
    return fmin(ceil((double)(outputs - 1) * convi_resize_step(axis) + 1e-3) + (double)taps,
                (double)axis->size);
}

/* The widest tile that fits, made narrower if the tiles would be too few to fill the device. */
static ptrdiff_t choose_tile_width(const convi_problem *p, convi_resize_device device,
                                   ptrdiff_t channels, double rows_of_tiles)
{
    enum { SECTOR = 32 };
    const convi_resize_axis *x = &p->resize.x;
    ptrdiff_t columns = TILE_COLUMNS, width;
    do {
        for (width = convi_min(columns / channels, p->out.w);
             width > 1 && span_of(x, p->x.taps, width) * (double)channels > (double)columns;)
            width--;
        columns /= 2;
    } while (columns >= convi_max(device.group, 4 * p->x.taps * channels) &&
             rows_of_tiles * (double)convi_div_up(p->out.w, width) * device.group <
                 2.0 * FULL_ITEMS * device.units);
    /* Where the stores outnumber the loads, their runs start at whole sectors. */
    const bool aligns = convi_resize_step(x) < 1 && width >= 2 * SECTOR && width < p->out.w;
    return aligns ? width / SECTOR * SECTOR : width;
}

const char *convi_resize_plan_tiles(const convi_problem *p, convi_resize_device device,
                                    convi_resize_launches *launches)
{
    enum { MAX_CHANNELS = 32, MAX_INDEX = 1 << 29 };
    const bool is_interleaved = convi_abs(p->in.c_stride) == 1 || convi_abs(p->out.c_stride) == 1;
    const ptrdiff_t channels = is_interleaved ? convi_min(p->in.c, MAX_CHANNELS) : 1;
    if ((double)(p->x.taps + 1) * (double)channels > TILE_COLUMNS)
        return "its windows are wider than a tile";
    if (!convi_resize_sums_suffice(p, p->y.taps + p->x.taps))
        return "its sums would be too long for f32";
    const ptrdiff_t deep = convi_div_up(p->in.c, channels),
                    down = convi_div_up(p->out.h, TILE_ROWS);
    const double rows_of_tiles = (double)p->in.n * (double)deep * (double)down;
    const ptrdiff_t width = choose_tile_width(p, device, channels, rows_of_tiles);
    const ptrdiff_t across = convi_div_up(p->out.w, width);
    const double rows = span_of(&p->resize.y, p->y.taps, TILE_ROWS);
    if (rows_of_tiles * (double)across > MAX_INDEX || p->in.c > MAX_INDEX ||
        rows * (double)convi_abs(p->in.h_stride) > MAX_INDEX ||
        convi_abs(p->out.h_stride) > MAX_INDEX / TILE_ROWS)
        return "its coordinates do not fit in 32 bits";

    *launches = whole_resize(p, CONV_F32);
    convi_resize_pass *pass = launches->pass;
    pass->tile_channels = convi_make_divisor(channels);
    pass->tiles_deep = convi_make_divisor(deep);
    pass->tiles_down = convi_make_divisor(down);
    pass->tiles_across = convi_make_divisor(across);
    pass->tile_width = (int)width;
    pass->groups = p->in.n * deep * down * across;
    const double per_tile = 100, per_column = 60, per_tap = 45;
    const double columns = span_of(&p->resize.x, p->x.taps, width);
    launches->items = (double)pass->groups * device.group;
    launches->instructions =
        per_tile + (columns * (per_column + per_tap * (double)p->y.taps) +
                    (double)width * (per_column + per_tap * (double)p->x.taps)) *
                       (double)channels / device.group;
    return NULL;
}

/* Lets teams share long sums where the outputs are too few to fill the device. */
static void add_teams(convi_resize_launches *l, convi_resize_pass *pass, ptrdiff_t images,
                      convi_resize_device device)
{
    enum { COALESCED_ITEMS = 8, MIN_SHARE = 8 };
    const double per_item = 200, per_term = 16;
    const int taps = pass->y.taps > pass->x.taps ? pass->y.taps : pass->x.taps;
    pass->outputs = images * pass->channels * pass->y.count * pass->x.count;
    pass->is_team_adjacent = pass->x.taps >= pass->y.taps;
    const int limit = pass->is_team_adjacent ? device.group : device.group / COALESCED_ITEMS;
    for (pass->team = 1; 2 * pass->team <= limit && 2 * pass->team * MIN_SHARE <= taps &&
                         ((double)pass->outputs * pass->team < 2.0 * FULL_ITEMS * device.units ||
                          (pass->is_team_adjacent && pass->team < COALESCED_ITEMS));)
        pass->team *= 2;
    const int teams = device.group / pass->team;
    pass->groups = (pass->outputs + teams - 1) / teams;
    const double items = (double)pass->outputs * pass->team;
    const double terms = fmax(pass->y.taps, 1) * fmax(pass->x.taps, 1) / pass->team;
    /* A pass with few work-items takes as long as one that fills the device. */
    const double charged = fmax(items, (double)FULL_ITEMS * device.units);
    l->instructions = (l->items * l->instructions + charged * (per_item + per_term * terms)) /
                      (l->items + charged);
    l->items += charged;
}

/* Splits the pass in two, around a packed image that is resized along one axis. */
static bool split_passes(const convi_problem *p, convi_resize_launches *l, conv_type sum_type)
{
    convi_resize_pass *first = &l->pass[0], *second = &l->pass[1];
    const bool is_vertical_first = (double)p->out.h * (double)p->in.w * (double)p->y.taps <=
                                   4 * (double)p->in.h * (double)p->out.w * (double)p->x.taps;
    convi_layout middle = p->in;
    middle.type = sum_type;
    middle.h = is_vertical_first ? p->out.h : p->in.h;
    middle.w = is_vertical_first ? p->in.w : p->out.w;
    const double bytes = (double)(middle.n * middle.c) * (double)middle.h * (double)middle.w *
                         (double)conv_type_size(sum_type);
    if (bytes > fmin((double)p->workspace_limit - CONVI_ALIGNMENT, (double)CONVI_MAX_EXTENT))
        return false;
    const convi_index plane = middle.h * middle.w, pixel = first->is_channels_last ? middle.c : 1;
    *second = *first;
    first->out = second->in = (convi_resize_tensor){
        plane * middle.c, first->is_channels_last ? 1 : plane, middle.w * pixel, pixel};
    first->out_type = second->in_type = sum_type;
    first->unscales = false;
    first->y.count = (int)middle.h;
    first->x.count = (int)middle.w;
    (is_vertical_first ? &first->x : &first->y)->taps = 0;
    (is_vertical_first ? &second->y : &second->x)->taps = 0;
    l->passes = 2;
    l->workspace_bytes = (size_t)bytes + CONVI_ALIGNMENT;
    return true;
}

void convi_resize_plan_outputs(const convi_problem *p, convi_resize_device device,
                               convi_resize_launches *launches)
{
    convi_resize_launches split = *launches = whole_resize(p, device.sum_type);
    add_teams(launches, launches->pass, p->in.n, device);
    if (!split_passes(p, &split, device.sum_type))
        return;
    for (int i = 0; i < split.passes; i++)
        add_teams(&split, &split.pass[i], p->in.n, device);
    if (split.items * split.instructions < launches->items * launches->instructions)
        *launches = split;
}

static void pack_table(const convi_resize_table *table, ptrdiff_t count, convi_resize_lookup at,
                       conv_type type, double scale, char *tables)
{
    const ptrdiff_t bytes = (ptrdiff_t)conv_type_size(type);
    for (ptrdiff_t i = 0; i < at.stride; i++) {
        memcpy(tables + at.first_bytes + i * sizeof(int), &table->first[convi_min(i, count - 1)],
               sizeof(int));
        for (ptrdiff_t t = 0; t < table->taps; t++)
            convi_store_sample(type, tables + at.weights_bytes + (t * at.stride + i) * bytes,
                               i < count ? scale * table->weights[i * table->taps + t] : 0);
    }
}

void *convi_resize_pack_tables(const conv_context *ctx, const convi_problem *p,
                               const convi_resize_launches *launches)
{
    const convi_resize_pass *last = &launches->pass[launches->passes - 1];
    const double scale = last->unscales ? 1 / sqrt(CONVI_RESIZE_GAIN) : 1;
    convi_zone zone = {&ctx->allocator, SIZE_MAX};
    convi_resize_table y, x;
    char *tables = convi_resize_tabulate(&zone, &p->resize, &y, &x) == CONV_OK
                       ? convi_allocate(ctx, launches->table_bytes, 1)
                       : NULL;
    if (tables) {
        pack_table(&y, p->out.h, last->y, launches->weight_type, scale, tables);
        pack_table(&x, p->out.w, last->x, launches->weight_type, scale, tables);
    }
    convi_zone_clear(&zone);
    return tables;
}
