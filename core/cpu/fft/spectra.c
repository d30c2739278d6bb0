/* Computes the filters' spectra: in reals with the plan, and the others when a run first needs
 * them. */
#include "base/float_mode.h"
#include "cpu/fft/convolve.h"

#include <string.h>

static ptrdiff_t spectrum_bytes(const convi_fft_op *op, convi_spectrum_kind kind)
{
    const convi_fft *fft = convi_fft_of(op, kind);
    return fft->spectrum_elements * fft->kernels->element_bytes;
}

/* Writes one channel of a filter into a plane of zeros. */
static void place_weights(const convi_fft_op *op, convi_spectrum_kind kind, ptrdiff_t k,
                          ptrdiff_t c, void *plane)
{
    const convi_problem *p = &op->problem;
    const convi_fft *fft = convi_fft_of(op, kind);
    const double scale = convi_fft_scale(fft), base = convi_sign_base((real)convi_filter_taps(p));
    for (ptrdiff_t y = 0; y < p->y.taps; y++)
        for (ptrdiff_t x = 0; x < p->x.taps; x++) {
            const ptrdiff_t at = y * p->y.dilation * fft->stride + x * p->x.dilation;
            const real weight = convi_weight(p, k, c, y, x);
            if (kind == CONVI_WEIGHTS_REAL)
                ((real *)plane)[at] = (real)(scale * weight);
            else
                ((double *)plane)[at] =
                    scale * (kind == CONVI_SIGNS_F64 ? convi_sign_weight(weight, base) : weight);
        }
}

static void transform_filters(const convi_fft_op *op, convi_spectrum_kind kind, void *plane)
{
    const convi_fft *fft = convi_fft_of(op, kind);
    char *spectrum = op->spectra->of_kind[kind];
    for (ptrdiff_t i = 0; i < convi_distinct_filters(&op->problem) * op->channels; i++) {
        memset(plane, 0, fft->plane_elements * fft->kernels->element_bytes);
        place_weights(op, kind, i / op->channels, i % op->channels, plane);
        fft->kernels->forward(fft, plane, plane, spectrum + i * spectrum_bytes(op, kind), NULL);
    }
}

conv_status convi_fft_spectra_create(convi_fft_op *op)
{
    convi_zone *zone = &op->base.zone;
    const convi_problem *p = &op->problem;
    op->spectra = convi_zone_allocate_zeroed(zone, 1, sizeof *op->spectra);
    if (!op->spectra)
        return CONV_ERR_MEMORY;
    convi_mutex_init(&op->spectra->mutex);
    const bool may_be_infinite = !convi_is_integer(p->in.type) || isinf(p->border_value);
    for (int kind = 0; kind < (may_be_infinite ? CONVI_SPECTRUM_KINDS : CONVI_SIGNS_F64); kind++)
        if (!REAL_IS_F64 || kind != CONVI_WEIGHTS_F64)
            op->spectra->of_kind[kind] = convi_zone_allocate(
                zone, convi_distinct_filters(p) * op->channels, spectrum_bytes(op, kind));
    if (zone->status != CONV_OK)
        return CONV_ERR_MEMORY;
    real *plane = convi_allocate(op->base.ctx, op->fft.plane_elements, sizeof *plane);
    if (!plane)
        return CONV_ERR_MEMORY;
    const convi_float_mode mode = convi_float_mode_enter();
    transform_filters(op, CONVI_WEIGHTS_REAL, plane);
    convi_float_mode_leave(mode);
    convi_free(op->base.ctx, plane);
    return CONV_OK;
}

const void *convi_fft_spectra_of(const convi_fft_op *op, convi_spectrum_kind kind, ptrdiff_t k,
                                 void *plane)
{
    convi_filter_spectra *spectra = op->spectra;
    if (kind != CONVI_WEIGHTS_REAL) {
        convi_mutex_lock(&spectra->mutex);
        if (!spectra->is_ready[kind])
            transform_filters(op, kind, plane);
        spectra->is_ready[kind] = true;
        convi_mutex_unlock(&spectra->mutex);
    }
    return (const char *)spectra->of_kind[kind] +
           convi_fft_distinct_filter(op, k) * op->channels * spectrum_bytes(op, kind);
}
