/* median-network: interprets a selection network, which it builds for any footprint. */
#include "base/error.h"
#include "cpu/rank/network_builder.h"

/* Larger networks, or those of larger boxes, are slow to build and lose to median-ordinal. */
enum { MAX_ELEMENTS = 2048, MAX_BOX = 1 << 16 };

typedef struct network_op {
    convi_median_op median;
    convi_network network;
    double cycles; /* Of one tile. */
} network_op;
CONVI_ASSERT_CONFIG_FITS(network_op);

static void filter_network(const convi_median_op *op, const convi_median_tile *tile, char *memory)
{
    (void)memory;
    op->keys->interpret(&((const network_op *)op)->network, tile);
}

/* The scratch memory is known only now. It goes before all that the worker has. */
static conv_status build(void *self, const convi_problem *p)
{
    network_op *op = self;
    convi_median_op *m = &op->median;
    const conv_status status =
        convi_build_network(m, p->rank.footprint, !convi_is_integer(p->in.type), &op->network);
    if (status != CONV_OK)
        return status;
    m->worker_bytes = op->network.scratch_bytes;
    const convi_estimate estimate = convi_median_schedule(m, p, op->cycles);
    return estimate.why_not ? convi_fail(CONV_ERR_UNSUPPORTED, "%s", estimate.why_not) : CONV_OK;
}

static convi_estimate configure_network(const conv_context *ctx, const convi_problem *p,
                                        void *config)
{
    const char *why_not = convi_median_why_not(p);
    if (why_not)
        return convi_decline(why_not);
    if (p->rank.count > MAX_ELEMENTS || convi_footprint_box(p) > MAX_BOX)
        return convi_decline("its network would be too large");
    network_op *op = config;
    convi_median_op *m = &op->median;
    convi_median_init(m, ctx, p, sizeof *op, true);
    if (!m->keys->interpret)
        return convi_decline("it needs a back end with vectors");
    m->filter = filter_network;
    m->base.finish = build;
    m->min_row_bytes = CONVI_NETWORK_BYTES;
    convi_median_set_network_tile(m);
    op->cycles =
        convi_tile_vectors(m) * convi_configure_network(m, p->rank.footprint, &op->network);
    return convi_median_schedule(m, p, op->cycles);
}

const convi_algorithm convi_cpu_median_network = {"median-network", CONVI_SAMPLE_TYPES,
                                                  configure_network, convi_cpu_prepare};
