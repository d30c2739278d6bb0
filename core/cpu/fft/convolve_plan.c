/* The "fft" row of the CPU's algorithms. */
#include "base/arith.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "cpu/cpu.h"
#include "cpu/fft/convolve.h"

#include <string.h>

/* Up to these areas a kernel, or one of whole numbers, is left to the exact sums of other rows. */
enum { SMALL_KERNEL = 7 * 7, SMALL_WHOLE_KERNEL = 15 * 15 };
enum { SMALL_LAYER_KERNEL = 5 * 5, LAYER_CHANNELS = 8 }; /* Channels share their transforms. */

static ptrdiff_t distinct_filters(const convi_problem *p)
{
    return p->weights && p->filter_step ? p->out.c : 1;
}

static void design(convi_fft_op *op, const conv_context *ctx, const convi_problem *p)
{
    const bool pixels = convi_is_interleaved(&p->out) && p->out.c <= CONVI_MAX_INTERLEAVE;
    *op = (convi_fft_op){.ctx = ctx,
                         .problem = *p,
                         .channels = p->in.c / p->groups,
                         .filters = p->out.c / p->groups,
                         .bundle = pixels ? p->out.c : 1};
    op->checks_samples = p->in.type == CONV_F32 || !(fabsf(p->border_value) <= UINT16_MAX);
    op->stores_directly = convi_has_float_rows(&p->out) && op->bundle == 1 && p->x.stride == 1 &&
                          !p->has_residual && !convi_has_clamp(p);
    op->streams = op->stores_directly && convi_cpu_should_stream(convi_packed_bytes(&p->out));

    const double images = (double)p->in.n;
    const convi_fft_job job = {.y = {p->out.h, convi_window_span(&p->y), p->y.stride, 1},
                               .x = {p->out.w, convi_window_span(&p->x), p->x.stride,
                                     op->streams ? CONVI_CACHE_LINE / (ptrdiff_t)sizeof(float) : 1},
                               .forwards = images * (double)p->in.c,
                               .inverses = images * (double)p->out.c,
                               .products = images * (double)p->out.c * (double)op->channels,
                               .spectra = (double)distinct_filters(p) * (double)op->channels,
                               .planes = (double)(op->bundle + op->channels),
                               .busy_planes = (double)(op->bundle + op->channels),
                               .workspace_limit = p->workspace_limit};
    op->tiling = convi_fft_tiling(ctx->kernels, &job);
}

/* The largest sum of a filter's magnitudes, or NaN; and whether all weights are whole numbers. */
static double survey_weights(const convi_problem *p, bool *whole)
{
    const ptrdiff_t area = p->y.taps * p->x.taps;
    double largest = 0;
    *whole = true;
    for (ptrdiff_t k = 0; k < distinct_filters(p); k++) {
        double sum = 0;
        for (ptrdiff_t row = 0; row < p->in.c / p->groups * area / p->x.taps; row++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++) {
                const float weight = convi_weight(p, k, row / p->y.taps, row % p->y.taps, x);
                sum += fabsf(weight);
                *whole = *whole && weight == truncf(weight);
            }
        largest = isnan(sum) || sum > largest ? sum : largest;
    }
    return largest;
}

/* The checks take time, so they wait until the row is chosen. */
static bool applies(const conv_context *ctx, const convi_problem *p, const char **why)
{
    (void)ctx, (void)p, (void)why;
    return true;
}

static conv_status check_limits(const convi_fft_op *op)
{
    bool whole;
    const char *why = op->tiling.height == 0 ? "its tiles and spectra would be too large"
                      : survey_weights(&op->problem, &whole) < CONVI_FFT_WEIGHT_LIMIT
                          ? NULL
                          : "it needs weights that are finite, and add up to less than 1e12";
    return why ? convi_fail(CONV_ERR_UNSUPPORTED, "the fft algorithm does not apply: %s", why)
               : CONV_OK;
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
    bool whole = false;
    if (area > small && area <= SMALL_WHOLE_KERNEL)
        survey_weights(p, &whole);
    if (area <= small || whole)
        return INFINITY;
    convi_fft_op op;
    design(&op, ctx, p);
    if (area <= SMALL_KERNEL && !suits_layer(&op))
        return INFINITY;
    /* A Skylake transforms no faster with wider vectors, and direct filters win to about 12x12. */
    const double handicap = convi_cpu_has_slow_caches() ? 1 + ctx->kernels->lanes / 7.0 : 1;
    return op.tiling.height > 0 ? handicap * seconds(&op) : INFINITY;
}

static void transform_weights(const convi_fft_op *op, float *plane)
{
    const convi_problem *p = &op->problem;
    const convi_fft *fft = &op->fft;
    const double scale = convi_fft_scale(fft);
    for (ptrdiff_t i = 0; i < distinct_filters(p) * op->channels; i++) {
        memset(plane, 0, fft->plane_floats * sizeof *plane);
        for (ptrdiff_t y = 0; y < p->y.taps; y++)
            for (ptrdiff_t x = 0; x < p->x.taps; x++)
                plane[y * p->y.dilation * fft->pitch + x * p->x.dilation] =
                    (float)(scale * convi_weight(p, i / op->channels, i % op->channels, y, x));
        op->ctx->kernels->fft->forward(fft, plane, plane, op->spectra + i * fft->spectrum_floats,
                                       NULL);
    }
}

static conv_status make_spectra(convi_fft_op *op)
{
    op->tables = convi_fft_create(op->ctx, &op->tiling, &op->fft);
    if (!op->tables)
        return CONV_ERR_MEMORY;
    op->spectra = convi_allocate(op->ctx, distinct_filters(&op->problem) * op->channels,
                                 op->fft.spectrum_floats * sizeof(float));
    float *plane =
        op->spectra ? convi_allocate(op->ctx, op->fft.plane_floats, sizeof(float)) : NULL;
    if (!plane)
        return CONV_ERR_MEMORY;
    const convi_float_mode mode = convi_float_mode_enter();
    transform_weights(op, plane);
    convi_float_mode_leave(mode);
    convi_free(op->ctx, plane);
    return CONV_OK;
}

static void destroy(convi_op *base)
{
    convi_fft_op *op = (convi_fft_op *)base;
    convi_free(op->ctx, op->weights);
    convi_free(op->ctx, op->tables);
    convi_free(op->ctx, op->spectra);
    convi_free(op->ctx, op);
}

static conv_status prepare(const conv_context *ctx, const convi_problem *p, convi_op **made)
{
    convi_fft_op *op = convi_allocate(ctx, 1, sizeof *op);
    if (!op)
        return CONV_ERR_MEMORY;
    design(op, ctx, p);
    op->op = (convi_op){.run = convi_fft_run, .destroy = destroy};
    conv_status status = check_limits(op);
    if (status == CONV_OK)
        status = convi_problem_keep_weights(ctx, &op->problem, &op->weights);
    if (status == CONV_OK)
        status = make_spectra(op);
    if (status != CONV_OK) {
        destroy(&op->op);
        return status;
    }

    op->worker_floats = op->bundle * op->fft.plane_floats + op->channels * op->fft.spectrum_floats +
                        convi_round_up(op->fft.line_floats, CONVI_ALIGNMENT / sizeof(float));
    const size_t each = op->worker_floats * sizeof(float);
    const size_t room =
        p->workspace_limit > CONVI_ALIGNMENT ? p->workspace_limit - CONVI_ALIGNMENT : 0;
    op->workers =
        (int)convi_min(convi_workers_for(ctx, seconds(op), each, room), convi_fft_task_count(op));
    op->op.workspace_bytes = op->workers * each + CONVI_ALIGNMENT;
    *made = &op->op;
    return CONV_OK;
}

const convi_algorithm convi_cpu_fft = {"fft", applies, cost, prepare};
