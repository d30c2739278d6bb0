/* The "fft" row of the CPU's algorithms. */
#include "base/arith.h"
#include "base/error.h"
#include "cpu/cpu.h"
#include "cpu/fft/convolve.h"

/* Up to these areas a kernel, or one of whole numbers, is left to the exact sums of other rows. */
enum { SMALL_KERNEL = 7 * 7, SMALL_WHOLE_KERNEL = 15 * 15 };
enum { SMALL_LAYER_KERNEL = 5 * 5, LAYER_CHANNELS = 8 }; /* Channels share their transforms. */
enum { BAND_FILTERS = 4 }; /* The most that share the forward transforms of a tile's bands. */

static void design(convi_fft_op *op, const conv_context *ctx, const convi_problem *p)
{
    const bool pixels = convi_is_interleaved(&p->out) && p->out.c <= CONVI_MAX_INTERLEAVE;
    *op = (convi_fft_op){.ctx = ctx,
                         .problem = *p,
                         .channels = p->in.c / p->groups,
                         .filters = p->out.c / p->groups,
                         .bundle = pixels ? p->out.c : 1};
    op->planes = op->bundle > 1 ? op->bundle : convi_min(op->filters, BAND_FILTERS);
    op->stores_directly = convi_has_float_rows(&p->out) && op->bundle == 1 && p->x.stride == 1 &&
                          !p->epilogue.has_residual && !convi_has_activation(p);
    op->streams = op->stores_directly &&
                  convi_packed_bytes(&p->out) >= convi_cpu_tuning()->min_streamed_bytes;

    const double images = (double)p->in.n;
    const convi_fft_job job = {
        .y = {p->out.h, convi_window_span(&p->y), p->y.stride, 1},
        .x = {p->out.w, convi_window_span(&p->x), p->x.stride,
              op->streams ? CONVI_CACHE_LINE / (ptrdiff_t)sizeof(float) : 1},
        .forwards = images * (double)p->in.c,
        .inverses = images * (double)p->out.c,
        .products = images * (double)p->out.c * (double)op->channels,
        .spectra = (double)convi_distinct_filters(p) * (double)op->channels,
        .busy_planes = (double)(op->bundle + op->channels),
        .planes = (double)(op->bundle + op->channels),
        /* For bands: more outputs, spectra and a work plane in f64, and the codes. */
        .spare_planes = (double)(op->planes - op->bundle + op->channels) + 2.5,
        .spare_spectra = (p->in.type == CONV_F32 ? 4 : 2) * (double)convi_distinct_filters(p) *
                         (double)op->channels,
        .workspace_limit = p->workspace_limit};
    op->tiling = convi_fft_tiling(ctx->kernels, &job);
}

static bool has_whole_weights(const convi_problem *p)
{
    const ptrdiff_t rows = p->in.c / p->groups * p->y.taps;
    for (ptrdiff_t i = 0; i < convi_distinct_filters(p) * rows; i++)
        for (ptrdiff_t x = 0; x < p->x.taps; x++) {
            const float weight = convi_weight(p, i / rows, i % rows / p->y.taps, i % p->y.taps, x);
            if (weight != truncf(weight))
                return false;
        }
    return true;
}

/* The checks take time, so they wait until the row is chosen. */
static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    (void)ctx, (void)p, (void)why;
    return true;
}

static double seconds(const convi_fft_op *op)
{
    const convi_problem *p = &op->problem;
    const double loads = p->in.type == CONV_F32 ? 0 : 6 * (double)convi_element_count(&p->in);
    const double stores = op->stores_directly ? 0 : 8 * (double)convi_element_count(&p->out);
    /* Channels that `direct` filters as one long row have to be parted and joined here. */
    const bool parts =
        convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) && convi_channels_alike(p);
    const double parting =
        parts ? 1.5 * op->ctx->kernels->lanes * (double)convi_element_count(&p->out) : 0;
    return op->tiling.seconds + convi_cpu_seconds(op->ctx->kernels, loads + stores + parting);
}

/* Unlike the algorithms for layers, this keeps far more than the weights, and shares out only
 * tiles. */
static bool suits_layer(const convi_fft_op *op)
{
    const double spectrum = (double)op->tiling.height * (double)op->tiling.width * sizeof(float);
    return spectrum * (double)op->problem.out.c * (double)op->channels <= 16e6 &&
           convi_fft_task_count(op) >= 8;
}

static double cost(const conv_context *ctx, const convi_problem *p)
{
    const double area = (double)p->y.taps * (double)p->x.taps;
    const double small = p->in.c / p->groups >= LAYER_CHANNELS ? SMALL_LAYER_KERNEL : SMALL_KERNEL;
    if (area <= small || (area <= SMALL_WHOLE_KERNEL && has_whole_weights(p)))
        return INFINITY;
    convi_fft_op op;
    design(&op, ctx, p);
    if (area <= SMALL_KERNEL && !suits_layer(&op))
        return INFINITY;
    /* A Skylake transforms no faster with wider vectors, and direct filters win to about 12x12. */
    const double handicap =
        convi_cpu_tuning()->has_slow_outer_caches ? 1 + ctx->kernels->lanes / 7.0 : 1;
    const double tile_bytes = (double)op.tiling.height * (double)op.tiling.width * sizeof(float);
    return op.tiling.height > 0
               ? handicap * convi_fft_separable_penalty(p, tile_bytes) * seconds(&op)
               : INFINITY;
}

static conv_status measure_filters(convi_fft_op *op)
{
    const convi_problem *p = &op->problem;
    op->norms = convi_allocate(op->ctx, convi_distinct_filters(p), sizeof *op->norms);
    if (!op->norms)
        return CONV_ERR_MEMORY;
    const conv_status status = convi_fft_measure_filters(p, op->norms, &op->strictest);
    if (status != CONV_OK)
        return status;
    op->fits_f32 = convi_fft_filters_fit_f32(op->norms, convi_distinct_filters(p));
    op->needs_no_check = convi_fft_needs_no_check(p, op->strictest);
    return CONV_OK;
}

static conv_status make_transforms(convi_fft_op *op)
{
    const convi_kernels *kernels = op->ctx->kernels;
    op->tables = convi_fft_create(op->ctx, kernels->fft, &op->tiling, &op->fft);
    if (op->tables)
        op->tables_f64 = convi_fft_create(op->ctx, kernels->fft_f64, &op->tiling, &op->fft_f64);
    return op->tables_f64 ? convi_fft_spectra_create(op) : CONV_ERR_MEMORY;
}

static void destroy(convi_op *base)
{
    convi_fft_op *op = (convi_fft_op *)base;
    convi_free(op->ctx, op->weights);
    convi_free(op->ctx, op->tables);
    convi_free(op->ctx, op->tables_f64);
    convi_free(op->ctx, op->norms);
    convi_fft_spectra_destroy(op);
    convi_free(op->ctx, op);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    convi_fft_op *op = convi_allocate(ctx, 1, sizeof *op);
    if (!op)
        return CONV_ERR_MEMORY;
    design(op, ctx, p);
    op->op = (convi_op){.run = convi_fft_run, .destroy = destroy};
    conv_status status =
        op->tiling.height > 0
            ? measure_filters(op)
            : convi_fail(
                  CONV_ERR_UNSUPPORTED,
                  "the fft algorithm does not apply: its tiles and spectra would be too large");
    if (status == CONV_OK)
        status = convi_problem_keep_weights(ctx, &op->problem, &op->weights);
    if (status == CONV_OK)
        status = make_transforms(op);
    if (status != CONV_OK) {
        destroy(&op->op);
        return status;
    }

    op->worker_bytes = convi_fft_tile_lay_out(&(convi_fft_tile){.op = op}, NULL);
    const size_t each = op->worker_bytes;
    const size_t room =
        p->workspace_limit > CONVI_ALIGNMENT ? p->workspace_limit - CONVI_ALIGNMENT : 0;
    op->workers =
        (int)convi_min(convi_workers_for(ctx, seconds(op), each, room), convi_fft_task_count(op));
    op->op.workspace_bytes = op->workers * each + CONVI_ALIGNMENT;
    *made = &op->op;
    return CONV_OK;
}

CONVI_ADAPT(convi_cpu_fft, "fft", applies, cost, prepare, false);
