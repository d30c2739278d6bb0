/* The CPU's "fft" algorithm: chooses the tiles, estimates the time, and prepares the spectra. */
#include "base/arith.h"
#include "cpu/cpu.h"
#include "cpu/fft/convolve.h"

/* Up to these areas, a kernel or a kernel of integers is left to direct sums, which are exact. */
enum { SMALL_KERNEL = 7 * 7, SMALL_INTEGER_KERNEL = 15 * 15 };
enum { SMALL_LAYER_KERNEL = 5 * 5, LAYER_CHANNELS = 8 }; /* Channels share their transforms. */
enum { BAND_FILTERS = 4 }; /* Filters that share the forward transforms of a tile's bands. */

static void choose_tiles(convi_fft_op *op, const conv_context *ctx, const convi_problem *p)
{
    const bool pixels = convi_is_interleaved(&p->out) && p->out.c <= CONVI_MAX_INTERLEAVE;
    *op = (convi_fft_op){.ctx = ctx,
                         .problem = *p,
                         .channels = p->in.c / p->groups,
                         .filters = p->out.c / p->groups,
                         .interleave = pixels ? p->out.c : 1};
    op->planes = op->interleave > 1 ? op->interleave : convi_min(op->filters, BAND_FILTERS);
    op->stores_directly = convi_has_float_rows(&p->out) && op->interleave == 1 &&
                          p->x.stride == 1 && !p->epilogue.has_residual && !convi_has_activation(p);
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
        .busy_planes = (double)(op->interleave + op->channels),
        .planes = (double)(op->interleave + op->channels),
        /* For bands: more outputs, spectra and a work plane in f64, and the codes. */
        .spare_planes = (double)(op->planes - op->interleave + op->channels) + 2.5,
        .spare_spectra = (convi_is_integer(p->in.type) ? 2 : 4) *
                         (double)convi_distinct_filters(p) * (double)op->channels,
        .workspace_limit = p->workspace_limit};
    op->tiling = convi_fft_tiling(ctx->kernels, &job);
}

static bool has_integer_weights(const convi_problem *p)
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

static double seconds(const convi_fft_op *op)
{
    const convi_problem *p = &op->problem;
    const double loads = convi_is_integer(p->in.type) ? 6 * (double)convi_element_count(&p->in) : 0;
    const double stores = op->stores_directly ? 0 : 8 * (double)convi_element_count(&p->out);
    /* Channels that `direct` filters as one long row must be deinterleaved here. */
    const bool interleaves =
        convi_is_interleaved(&p->in) && convi_is_interleaved(&p->out) && convi_channels_alike(p);
    const double interleaving =
        interleaves ? 1.5 * op->ctx->kernels->lanes * (double)convi_element_count(&p->out) : 0;
    return op->tiling.seconds + convi_cpu_seconds(op->ctx->kernels, loads + stores + interleaving);
}

/* Spectra are far larger than weights, and only whole tiles can be given to threads. */
static bool suits_layer(const convi_fft_op *op)
{
    const double spectrum = (double)op->tiling.height * (double)op->tiling.width * sizeof(float);
    return spectrum * (double)op->problem.out.c * (double)op->channels <= 16e6 &&
           convi_fft_task_count(op) >= 8;
}

static bool prefers_direct_sums(const convi_problem *p)
{
    const double area = (double)p->y.taps * (double)p->x.taps;
    const double small = p->in.c / p->groups >= LAYER_CHANNELS ? SMALL_LAYER_KERNEL : SMALL_KERNEL;
    return area <= small || (area <= SMALL_INTEGER_KERNEL && has_integer_weights(p));
}

static double cost(const convi_fft_op *op)
{
    const conv_context *ctx = op->ctx;
    const convi_problem *p = &op->problem;
    if ((double)p->y.taps * (double)p->x.taps <= SMALL_KERNEL && !suits_layer(op))
        return INFINITY;
    /* A Skylake transforms no faster with wider vectors, and direct filters win to about 12x12. */
    const double penalty =
        convi_cpu_tuning()->has_slow_outer_caches ? 1 + ctx->kernels->lanes / 7.0 : 1;
    const double tile_bytes = (double)op->tiling.height * (double)op->tiling.width * sizeof(float);
    return penalty * convi_fft_separable_penalty(p, tile_bytes) * seconds(op);
}

/* The weights are checked only by prepare(), because that takes a pass over them. */
static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    CONVI_ASSERT_CONFIG_FITS(convi_fft_op);
    convi_fft_op *op = config;
    if (!p->is_forced && prefers_direct_sums(p))
        return convi_decline("direct sums are faster, or exact");
    choose_tiles(op, ctx, p);
    return op->tiling.height > 0 ? convi_takes(cost(op))
                                 : convi_decline("its tiles and spectra would be too large");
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

static conv_status prepare(const conv_context *ctx, const convi_problem *p, const void *config,
                           convi_op **made)
{
    convi_fft_op *op = convi_allocate(ctx, 1, sizeof *op);
    if (!op)
        return CONV_ERR_MEMORY;
    *op = *(const convi_fft_op *)config;
    op->op = (convi_op){.run = convi_fft_run, .destroy = destroy};
    conv_status status = measure_filters(op);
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

const convi_algorithm convi_cpu_fft = {"fft", CONVI_TYPES_F32_U8_U16, configure, prepare};
