/* The CPU's "fft" algorithm: chooses the tiles, estimates the time, and prepares the spectra. */
#include "base/arith.h"
#include "cpu/cpu.h"
#include "cpu/fft/convolve.h"

/* Up to these areas, a kernel or a kernel of integers is left to direct sums, which are exact. */
enum { SMALL_KERNEL = 7 * 7, SMALL_INTEGER_KERNEL = 15 * 15 };
enum { SMALL_LAYER_KERNEL = 5 * 5, LAYER_CHANNELS = 8 }; /* Channels share their transforms. */
enum { BAND_FILTERS = 4 }; /* Filters that share the forward transforms of a tile's bands. */

static void choose_tiles(convi_fft_op *op, const convi_problem *p)
{
    const bool pixels = convi_is_interleaved(&p->out) && p->out.c <= CONVI_MAX_INTERLEAVE;
    op->channels = p->in.c / p->groups;
    op->filters = p->out.c / p->groups;
    op->interleave = pixels ? p->out.c : 1;
    op->task_groups = op->interleave > 1 ? p->groups : 1;
    op->planes = op->interleave > 1 ? op->interleave : convi_min(op->filters, BAND_FILTERS);
    op->stores_directly = convi_has_float_rows(&p->out) && op->interleave == 1 &&
                          p->x.stride == 1 && !p->epilogue.has_residual && !convi_has_activation(p);
    op->base.streams = op->stores_directly && convi_should_stream(&p->out);

    const double images = (double)p->in.n;
    const convi_fft_job job = {
        .y = {p->out.h, convi_window_span(&p->y), p->y.stride, 1},
        .x = {p->out.w, convi_window_span(&p->x), p->x.stride,
              op->base.streams ? CONVI_LINE_REALS : 1},
        .forwards = images * (double)p->in.c,
        .inverses = images * (double)p->out.c,
        .products = images * (double)p->out.c * (double)op->channels,
        .spectra = (double)convi_distinct_filters(p) * (double)op->channels,
        .busy_planes = (double)(op->interleave + op->channels),
        .planes = (double)(op->interleave + op->channels),
        /* For bands: more outputs, spectra and a work plane in f64, and the codes. */
        .spare_planes = (double)(op->planes - op->interleave) +
                        (REAL_IS_F64 ? 1.25 : (double)op->channels + 2.5),
        .spare_spectra = (convi_is_integer(p->in.type) ? REAL_CHOICE(2, 0) : REAL_CHOICE(4, 1)) *
                         (double)convi_distinct_filters(p) * (double)op->channels,
        .workspace_limit = p->workspace_limit};
    op->tiling = convi_fft_tiling(op->base.kernels, &job);
}

static bool has_integer_weights(const convi_problem *p)
{
    const ptrdiff_t rows = p->in.c / p->groups * p->y.taps;
    for (ptrdiff_t i = 0; i < convi_distinct_filters(p) * rows; i++)
        for (ptrdiff_t x = 0; x < p->x.taps; x++) {
            const real weight = convi_weight(p, i / rows, i % rows / p->y.taps, i % p->y.taps, x);
            if (weight != REAL_MATH(trunc)(weight))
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
        interleaves ? 1.5 * op->base.kernels->lanes * (double)convi_element_count(&p->out) : 0;
    return op->tiling.seconds + convi_cpu_seconds(op->base.kernels, loads + stores + interleaving);
}

static ptrdiff_t task_count(const convi_fft_op *op)
{
    const convi_problem *p = &op->problem;
    return p->in.n * p->groups / op->task_groups * op->tiling.down * op->tiling.across;
}

/* Spectra are far larger than weights, and only whole tiles can be given to threads. */
static bool suits_layer(const convi_fft_op *op)
{
    const double spectrum = (double)op->tiling.height * (double)op->tiling.width * sizeof(real);
    return spectrum * (double)op->problem.out.c * (double)op->channels <= 16e6 &&
           task_count(op) >= 8;
}

static bool prefers_direct_sums(const convi_problem *p)
{
    const double area = (double)p->y.taps * (double)p->x.taps;
    const double small = p->in.c / p->groups >= LAYER_CHANNELS ? SMALL_LAYER_KERNEL : SMALL_KERNEL;
    return area <= small || (area <= SMALL_INTEGER_KERNEL && has_integer_weights(p));
}

static double cost(const convi_fft_op *op)
{
    const convi_problem *p = &op->problem;
    if ((double)p->y.taps * (double)p->x.taps <= SMALL_KERNEL && !suits_layer(op))
        return INFINITY;
    /* A Skylake transforms no faster with wider vectors, and direct filters win to about 12x12. */
    const double penalty =
        convi_cpu_tuning()->has_slow_outer_caches ? 1 + op->base.kernels->lanes / 7.0 : 1;
    const double tile_bytes = (double)op->tiling.height * (double)op->tiling.width * sizeof(real);
    return penalty * convi_fft_separable_penalty(p, tile_bytes) * seconds(op);
}

static void destroy(convi_op *base)
{
    convi_fft_op *op = (convi_fft_op *)base;
    if (op->spectra)
        convi_mutex_destroy(&op->spectra->mutex);
    convi_cpu_destroy(base);
}

static conv_status finish(void *self, const convi_problem *p)
{
    convi_fft_op *op = self;
    const conv_context *ctx = op->base.ctx;
    convi_zone *zone = &op->base.zone;
    op->base.op.destroy = destroy;
    convi_fft_create(ctx, op->base.kernels->fft, &op->tiling, zone, &op->fft);
    op->fft_f64 = op->fft;
    if (!REAL_IS_F64)
        convi_fft_create(ctx, op->base.kernels->fft_f64, &op->tiling, zone, &op->fft_f64);
    op->norms = convi_zone_allocate(zone, convi_distinct_filters(p), sizeof *op->norms);
    conv_status status = convi_cpu_keep_weights(&op->base, &op->problem);
    if (status == CONV_OK)
        status = convi_fft_measure_filters(p, op->norms, &op->strictest);
    if (status != CONV_OK)
        return status;
    op->fits_reals = convi_fft_filters_fit_f32(op->norms, convi_distinct_filters(p));
    op->needs_no_check = convi_fft_needs_no_check(p, op->strictest);
    const ptrdiff_t bytes = convi_fft_tile_lay_out(&(convi_fft_tile){.op = op}, NULL);
    const convi_work work = {seconds(op), task_count(op), 1, .worker_bytes = bytes};
    convi_cpu_schedule(&op->base, p, work);
    return convi_fft_spectra_create(op);
}

/* The weights are checked only by finish(), because that takes a pass over them. */
static convi_estimate configure(const conv_context *ctx, const convi_problem *p, void *config)
{
    CONVI_ASSERT_CONFIG_FITS(convi_fft_op);
    convi_fft_op *op = config;
    if (!p->is_forced && prefers_direct_sums(p))
        return convi_decline("direct sums are faster, or exact");
    *op = (convi_fft_op){convi_cpu_op_of(ctx, sizeof *op, convi_fft_compute, finish), *p};
    choose_tiles(op, p);
    return op->tiling.height > 0 ? convi_takes(cost(op))
                                 : convi_decline("its tiles and spectra would be too large");
}

const convi_algorithm REAL_NAME(convi_cpu_fft) = {"fft", CONVI_REAL_TYPES, configure,
                                                  convi_cpu_prepare, .f64 = &convi_cpu_fft_f64};
