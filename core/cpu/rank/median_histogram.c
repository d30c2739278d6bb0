/* median-histogram: the median of bytes over a box, at a cost that does not grow with the box. */
#include "cpu/rank/median.h"

CONVI_ASSERT_CONFIG_FITS(convi_median_op);

static void filter_tile(const convi_median_op *op, const convi_median_tile *tile, char *memory)
{
    op->base.kernels->median->histogram(tile, memory);
}

static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    const char *why_not = convi_median_why_not(p);
    if (why_not)
        return convi_decline(why_not);
    if (!ctx->kernels->median->histogram)
        return convi_decline("it needs a back end with vectors");
    if (p->rank.footprint || p->z.taps * p->y.taps > UINT8_MAX || p->rank.count > UINT16_MAX)
        return convi_decline("it needs a box of at most 255 rows and 65535 elements");
    convi_median_op *op = config;
    convi_median_init(op, ctx, p, sizeof *op, false);
    op->filter = filter_tile;
    convi_median_set_tile(op, convi_max(256, 4 * op->y.taps), convi_max(640, 4 * op->x.taps), 1);
    const ptrdiff_t width = convi_tile_width(op);
    convi_reserve(&op->worker_bytes, 1, width + 1, CONVI_COLUMN_HISTOGRAM_BYTES);

    /* Fitted on Zen 5 to a photograph. Noise takes up to a half more. */
    const double per_key = 5, per_output = 10, per_column = 20;
    const double cycles = (double)width * (per_column + per_key * (double)convi_tile_lines(op)) +
                          per_output * (double)(op->tile_rows * op->tile_columns);
    return convi_median_schedule(op, p, cycles);
}

const convi_algorithm convi_cpu_median_histogram = {"median-histogram", CONVI_TYPES_U8, configure,
                                                    convi_cpu_prepare};
