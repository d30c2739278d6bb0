/* median-square: the compiled networks of 3x3 and 5x5. */
#include "base/border.h"
#include "cpu/rank/median.h"
#include "kernels/unroll.h"

typedef struct square_op {
    convi_median_op median;
    convi_median_band band; /* The members that are the same for all bands. */
} square_op;
CONVI_ASSERT_CONFIG_FITS(square_op);

static void filter_tile(const convi_median_op *op, const convi_median_tile *tile, char *memory)
{
    (void)memory;
    op->keys->square[op->x.taps / 2 - 1][tile->has_missing](tile);
}

/* Returns false if the rows hold NaN. A negative float sets `*is_signed`. */
static bool filter_band(const square_op *op, const convi_operands *operands, convi_median_place at,
                        ptrdiff_t rows, bool *is_signed)
{
    const convi_median_op *m = &op->median;
    const char *lines[CONVI_MAX_BAND_ROWS + 2];
    convi_median_band band = op->band;
    const char *in = convi_pointer(operands->in) + convi_median_in_offset(m, at);
    band.out = convi_pointer(operands->out) + convi_median_out_offset(m, at);
    band.lines = lines;
    band.rows = rows;
    ROLLED_FOR (ptrdiff_t i = 0; i < rows; i++)
        lines[i + 1] = in + i * m->y.in_stride;
    ROLLED_FOR (ptrdiff_t i = 0; i < rows + 2; i += rows + 1) {
        const ptrdiff_t y = convi_border_index(m->border, at.y + i - 1, m->y.size);
        lines[i] = y < 0 ? band.constants : in + (y - at.y) * m->y.in_stride;
    }
    if (!*is_signed && m->keys->band[0](&band))
        return true;
    *is_signed = true;
    return m->keys->band[1](&band);
}

/* A row of the partition is a row of tiles, which serve where the band's kernel does not. */
static void filter_bands(const void *self, convi_cpu_task task)
{
    const square_op *op = self;
    const convi_median_op *m = &op->median;
    convi_median_place at = {.n = task.strip};
    at.c = convi_take_index(&at.n, m->c.size);
    at.z = convi_take_index(&at.n, m->z.size);
    bool is_signed = false;
    for (ptrdiff_t row = task.first_row; row < task.end_row; row++) {
        at.y = row * m->tile_rows;
        const ptrdiff_t rows = convi_min(m->tile_rows, m->y.size - at.y);
        if (rows >= CONVI_BAND_PASS_ROWS && filter_band(op, task.operands, at, rows, &is_signed))
            continue;
        for (convi_median_place tile = at; tile.x < m->x.size; tile.x += m->tile_columns)
            convi_median_tiles(m, &task, tile, 1);
    }
}

CONVI_PLANNING static conv_status make_constant_row(void *self, const convi_problem *p)
{
    square_op *op = self;
    const convi_median_op *m = &op->median;
    char *row = convi_zone_allocate(&op->median.base.zone, op->band.row_bytes, 1);
    for (ptrdiff_t i = 0; row && i < op->band.row_bytes; i += m->sample_bytes)
        memcpy(row + i, &m->border_sample, (size_t)conv_type_size(p->in.type));
    op->band.constants = row;
    return m->base.zone.status;
}

static bool suits_bands(const convi_median_op *m, conv_type type)
{
    const ptrdiff_t pixel = m->pixel_bytes, vector = m->min_row_bytes;
    return m->keys->band[convi_traits(type).min < 0] && m->x.taps == 3 && m->x.pad == 1 &&
           m->y.pad == 1 && !m->coding.skips_missing && m->x.in_stride == pixel &&
           m->x.out_stride == pixel && m->x.size * pixel >= vector &&
           pixel <= CONVI_MAX_BAND_PIXEL_BYTES;
}

static convi_estimate schedule_bands(square_op *op, const convi_problem *p, double seconds)
{
    convi_median_op *m = &op->median;
    const bool is_constant = m->border == CONV_BORDER_CONSTANT;
    const ptrdiff_t pixel = m->pixel_bytes, width = m->x.size;
    m->base.compute = filter_bands;
    m->base.finish = is_constant ? make_constant_row : NULL;
    m->base.streams = m->y.out_stride % CONVI_CACHE_LINE == 0 &&
                      convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;
    op->band = (convi_median_band){
        .row_bytes = width * pixel,
        .pixel_bytes = pixel,
        .out_stride_bytes = m->y.out_stride,
        .left_bytes = is_constant ? 0 : convi_border_index(m->border, -1, width) * pixel,
        .right_bytes = is_constant ? 0 : convi_border_index(m->border, width, width) * pixel,
        .ahead_bytes = CONVI_BAND_PASS_ROWS * m->y.in_stride,
        .streams = m->base.streams};
    const convi_work work = {seconds, m->n.size * m->z.size * m->c.size,
                             convi_div_up(m->y.size, m->tile_rows),
                             .worker_bytes = m->base.partition.worker_bytes};
    return convi_cpu_schedule(&m->base, p, work);
}

CONVI_PLANNING static convi_estimate configure(const conv_context *ctx, const convi_problem *p,
                                               void *config)
{
    const char *why_not = convi_median_why_not(p);
    const ptrdiff_t side = p->x.taps;
    if (why_not)
        return convi_decline(why_not);
    if (p->rank.footprint || p->z.taps != 1 || p->y.taps != side || (side != 3 && side != 5))
        return convi_decline("it needs a square of 3x3 or 5x5");
    square_op *op = config;
    convi_median_op *m = &op->median;
    convi_median_init(m, ctx, p, sizeof *op, true);
    if (!m->keys->square[side / 2 - 1][p->rank.skips_missing || !convi_is_integer(p->in.type)])
        return convi_decline("it has no network for this size and type");
    m->filter = filter_tile;
    m->min_row_bytes = ctx->kernels->median->vector_bytes;
    convi_median_set_network_tile(m);
    const double per_vector = (double)m->count * (p->rank.skips_missing ? 1.5 : 0.7);
    const convi_estimate tiled = convi_median_schedule(m, p, convi_tile_vectors(m) * per_vector);
    return !tiled.why_not && suits_bands(m, p->in.type) ? schedule_bands(op, p, tiled.seconds * 0.6)
                                                        : tiled;
}

const convi_algorithm convi_cpu_median_square = {"median-square", CONVI_SAMPLE_TYPES, configure,
                                                 convi_cpu_prepare};
