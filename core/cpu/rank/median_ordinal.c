/*
 * median-ordinal: the median of any type and footprint, at a cost that hardly grows with the
 * window. Each tile is sorted once, and kernels/rank/median_ordinal.c then works on the keys'
 * ranks.
 */
#include "cpu/rank/median.h"
#include "cpu/rank/radix_sort.h"

enum { MAX_KEYS = (CONVI_NO_GROUP - 1) * CONVI_RANK_GROUP, LANE_MULTIPLE = 32 };

typedef struct ordinal_op {
    convi_median_op median;
    convi_ordinal_tile window; /* The members that are the same for all tiles. */
    ptrdiff_t items_at, spare_at, counters_at, groups_at;
} ordinal_op;
CONVI_ASSERT_CONFIG_FITS(ordinal_op);

static void filter_tile(const convi_median_op *median, const convi_median_tile *t, char *memory)
{
    const ordinal_op *op = (const ordinal_op *)median;
    const ptrdiff_t lines = (t->rows - 1) * t->depth + t->lines, stride = op->window.stride;
    const ptrdiff_t width = t->row_bytes / t->pixel_bytes + t->columns - 1;
    const convi_sort_memory arrays = {(uint64_t *)(memory + op->items_at),
                                      (uint64_t *)(memory + op->spare_at),
                                      (uint32_t *)(memory + op->counters_at)};
    convi_ordinal_tile o = op->window;
    const uint64_t *sorted = convi_sort_keys(t, lines, width, &arrays, &o.count);

    const ptrdiff_t count = o.count, padded = convi_round_up(count, CONVI_RANK_GROUP);
    uint16_t *column_of = (uint16_t *)(sorted == arrays.items ? arrays.spare : arrays.items);
    uint16_t *line_of = column_of + padded;
    uint16_t *above = (uint16_t *)(memory + op->groups_at), *groups = above + t->lines * stride;
    memset(above, 0xff, (size_t)((t->lines + (t->has_missing ? lines : 0)) * stride) * 2);
    for (size_t i = 0; i < (size_t)count; i++) {
        const uint16_t column = (uint16_t)sorted[i], line = (uint16_t)(sorted[i] >> 16);
        column_of[i] = column;
        line_of[i] = line;
        groups[line * stride + column] = (uint16_t)(i / CONVI_RANK_GROUP);
    }
    for (ptrdiff_t i = count; i < padded; i++)
        column_of[i] = line_of[i] = UINT16_MAX;
    o.column_of = column_of;
    o.line_of = line_of;
    o.groups = groups;
    median->base.kernels->median->ordinal(t, &o);
}

/* Copies the footprint in the order of a tile's lines, and finds the ring in which its rim lies. */
static void copy_footprint(const convi_median_op *m, const uint8_t *given, uint8_t *copy,
                           convi_ordinal_tile *w)
{
    const ptrdiff_t lines = convi_window_lines(m), columns = m->x.taps;
    w->footprint = copy;
    w->inner = UINT16_MAX;
    for (ptrdiff_t line = 0; line < lines; line++)
        for (ptrdiff_t x = 0; x < columns; x++, copy++) {
            const uint16_t radius = convi_squared_radius(line, x, lines, columns);
            *copy = convi_window_has(m, given, line, x);
            if (*copy && radius > w->outer)
                w->outer = radius;
            if (!*copy && radius < w->inner)
                w->inner = radius;
        }
}

/* Lists the window's edges. */
CONVI_PLANNING static conv_status describe_window(void *self, const convi_problem *p)
{
    ordinal_op *op = self;
    const convi_median_op *m = &op->median;
    convi_zone *zone = &op->median.base.zone;
    convi_ordinal_tile *w = &op->window;
    const uint8_t *given = p->rank.footprint;
    int32_t *gained = convi_zone_allocate(zone, 2 * w->edge_count, sizeof *gained);
    uint8_t *footprint = given ? convi_zone_allocate(zone, convi_footprint_box(p), 1) : NULL;
    if (zone->status != CONV_OK)
        return zone->status;
    int32_t *lost = gained + w->edge_count;
    w->gained = gained;
    w->lost = lost;
    if (given)
        copy_footprint(m, given, footprint, w);
    const ptrdiff_t depth = m->z.taps;
    for (ptrdiff_t line = 0; line < convi_window_lines(m); line++) {
        if (!given && line >= depth && line + depth < convi_window_lines(m))
            continue;
        for (ptrdiff_t x = 0; x < m->x.taps; x++) {
            const bool has = convi_window_has(m, given, line, x);
            if (has && !convi_window_has(m, given, line + depth, x))
                *gained++ = (int32_t)(line * w->stride + x);
            if (has && !convi_window_has(m, given, line - depth, x))
                *lost++ = (int32_t)((line - depth) * w->stride + x);
        }
    }
    return CONV_OK;
}

static double tile_keys(const convi_median_op *op)
{
    return (double)convi_tile_lines(op) * (double)convi_tile_width(op);
}

/* A larger tile sorts each key fewer times, but has more keys outside a window to walk past. */
static void choose_tile(convi_median_op *op)
{
    ptrdiff_t rows = convi_max(op->y.taps, convi_clamp(2 * op->y.taps, 64, 256));
    ptrdiff_t columns = convi_max(op->x.taps, convi_clamp(3 * op->x.taps / 2, LANE_MULTIPLE, 256));
    do {
        convi_median_set_tile(op, rows, columns, LANE_MULTIPLE);
        rows /= 2;
        columns /= 2;
    } while (tile_keys(op) > MAX_KEYS && rows + columns > LANE_MULTIPLE);
}

/* Fitted on Zen 5 to a photograph, on which the median passes more groups than on noise. */
static double tile_cycles(const ordinal_op *op, const convi_problem *p)
{
    const convi_median_op *m = &op->median;
    const double lanes = m->base.kernels->median->vector_bytes / 2.0, keys = tile_keys(m);
    const double count = (double)m->count, fill = count / (double)convi_footprint_box(p);
    const bool is_round = m->z.taps == 1 && m->y.taps == m->x.taps && fill > 0.7;
    const double per_key = 7 + 3 * __builtin_ctz((unsigned)m->sample_bytes), per_edge = 2;
    const double per_output = 42, per_test = 2 + 128 / lanes;
    const double per_group = !p->rank.footprint ? per_test
                             : is_round         ? 1.4 * per_test
                                                : 2 * per_test + 20;
    const double groups = 1 + keys / sqrt(count) / CONVI_RANK_GROUP;
    const double slides =
        (double)(m->tile_rows + m->y.taps) * ceil((double)m->tile_columns / lanes);
    return keys * per_key + slides * per_edge * (double)op->window.edge_count +
           (double)(m->tile_rows * m->tile_columns) * (per_output + groups * per_group);
}

CONVI_PLANNING static convi_estimate configure(const conv_context *ctx, const convi_problem *p,
                                               void *config)
{
    const char *why_not = convi_median_why_not(p);
    if (why_not)
        return convi_decline(why_not);
    if (convi_footprint_box(p) > MAX_KEYS)
        return convi_decline("its window is too large");
    ordinal_op *op = config;
    convi_median_op *m = &op->median;
    convi_median_init(m, ctx, p, sizeof *op, false);
    m->filter = filter_tile;
    m->base.finish = describe_window;
    if (m->y.taps == 1) /* Windows slide along y. */
        convi_median_swap_axes(&m->y, &m->x);
    choose_tile(m);
    op->window = (convi_ordinal_tile){
        .stride = convi_padded_stride(convi_tile_width(m) + LANE_MULTIPLE, sizeof(uint16_t)),
        .edge_count = convi_window_edge(m, p->rank.footprint),
        .window_count = m->count};
    if (tile_keys(m) > MAX_KEYS ||
        convi_max(convi_tile_lines(m), convi_tile_width(m)) > UINT16_MAX ||
        op->window.edge_count > INT16_MAX)
        return convi_decline("its window is too large");

    const ptrdiff_t keys = (ptrdiff_t)tile_keys(m) + CONVI_RANK_GROUP;
    op->items_at = convi_reserve(&m->worker_bytes, 1, keys, sizeof(uint64_t));
    op->spare_at = convi_reserve(&m->worker_bytes, 1, keys, sizeof(uint64_t));
    op->counters_at = convi_reserve(&m->worker_bytes, 1, CONVI_SORT_COUNTER_BYTES, 1);
    op->groups_at = convi_reserve(&m->worker_bytes, convi_window_lines(m) + convi_tile_lines(m),
                                  op->window.stride, sizeof(uint16_t));
    return convi_median_schedule(m, p, tile_cycles(op, p));
}

const convi_algorithm convi_cpu_median_ordinal = {"median-ordinal", CONVI_SAMPLE_TYPES, configure,
                                                  convi_cpu_prepare};
