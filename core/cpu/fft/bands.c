/*
 * Convolves a tile whose samples span a wide range, or are not finite.
 *
 * A sliding maximum gives the largest magnitude in each window. That identifies the windows of
 * zeros and those with a NaN, which need no transform. The others are computed in bands, from the
 * highest magnitude down. A band transforms only the samples up to some magnitude, its `top`, and
 * yields the outputs whose windows hold no larger one. The top of the next band is the largest
 * magnitude of any window whose output missed its error bound.
 */
#include "cpu/fft/convolve.h"

#include <string.h>

typedef struct band_job {
    const convi_fft_tile *tile;
    const convi_band_kernels *kernels;
    ptrdiff_t k, count; /* The first filter, and their number. */
    real *planes;
    convi_code_range codes; /* The range of the windows' largest magnitudes. */
    bool bounds_outputs;    /* Whether CONVI_BOUND_OUTPUT can apply to any of them. */
} band_job;

/* The samples that are transformed, and the spectra that they are multiplied by. */
typedef struct band {
    convi_spectrum_kind kind;
    unsigned top;  /* The highest magnitude code that is kept. */
    real infinity; /* For CONVI_SIGNS_F64: the infinity that is counted. */
} band;

/* A power of two that brings a band of doubles into the range of a transform. */
static double scale_of(band b)
{
    if (!REAL_IS_F64 || b.kind != CONVI_WEIGHTS_F64)
        return 1;
    return convi_code_ceiling(b.top) > 1 ? 0x1p-500 : 0x1p500;
}

static void transform_band(const band_job *job, band b)
{
    const convi_fft_tile *t = job->tile;
    const convi_fft *fft = convi_fft_of(t->op, b.kind);
    const ptrdiff_t bytes = fft->kernels->element_bytes, row_bytes = fft->stride * bytes;
    for (ptrdiff_t c = 0; c < t->op->channels; c++) {
        char *row = t->work;
        for (ptrdiff_t y = 0; y < t->height; y++, row += row_bytes) {
            real *samples = b.kind == CONVI_WEIGHTS_REAL ? (real *)row : t->row;
            convi_fft_read_row(t, c, y, samples);
            if (b.kind == CONVI_SIGNS_F64)
                job->kernels->indicate(samples, t->width, b.infinity);
            else
                job->kernels->select(samples, t->width, b.top);
            if (b.kind != CONVI_WEIGHTS_REAL)
                job->kernels->widen(samples, scale_of(b), t->width, (double *)row);
            memset(row + t->width * bytes, 0, (fft->x.points - t->width) * bytes);
        }
        memset(row, 0, (2 * fft->y.points - t->height) * row_bytes);
        fft->kernels->forward(fft, t->work, t->work,
                              (char *)t->spectra + c * fft->spectrum_elements * bytes, NULL);
    }
}

/* Leaves the result in the tile's work plane. */
static void correlate(const band_job *job, band b, ptrdiff_t k)
{
    const convi_fft_tile *t = job->tile;
    const convi_fft *fft = convi_fft_of(t->op, b.kind);
    const convi_spectrum_kind kind =
        REAL_IS_F64 && b.kind == CONVI_WEIGHTS_F64 ? CONVI_WEIGHTS_REAL : b.kind;
    const convi_fft_product product = {t->spectra, convi_fft_spectra_of(t->op, kind, k, t->work),
                                       t->op->channels, t->windows.columns, t->line};
    fft->kernels->inverse(fft, &product, t->work);
}

static convi_error_limits limits_of(const band_job *job, convi_filter_norm norm, band b)
{
    if (norm.bound == CONVI_BOUND_OUTPUT && !job->bounds_outputs)
        norm.bound = CONVI_BOUND_WINDOW;
    return convi_limits_of(norm,
                           b.kind == CONVI_WEIGHTS_REAL ? CONVI_FFT_ERROR : CONVI_FFT_ERROR_F64,
                           convi_code_ceiling(b.top));
}

/* Returns the top of the next band, or 0 if all outputs are accurate. */
static unsigned convolve_band(const band_job *job, band b)
{
    const convi_fft_tile *t = job->tile;
    const convi_fft_op *op = t->op;
    const convi_area area = t->windows;
    unsigned next = 0;
    transform_band(job, b);
    for (ptrdiff_t i = 0; i < job->count; i++) {
        const convi_error_limits limits =
            limits_of(job, op->norms[convi_fft_distinct_filter(op, job->k + i)], b);
        real *outputs = job->planes + i * op->fft.plane_elements;
        correlate(job, b, job->k + i);
        for (ptrdiff_t y = 0; y < area.rows; y += op->problem.y.stride) {
            const real *results = (const real *)t->work + y * area.stride;
            if (b.kind == CONVI_WEIGHTS_F64) {
                job->kernels->narrow((const double *)t->work + y * op->fft_f64.stride,
                                     1 / scale_of(b), area.columns, t->row);
                results = t->row;
            }
            const unsigned failed =
                job->kernels->merge(t->codes + y * area.stride, results, area.columns, b.top,
                                    limits, outputs + y * area.stride);
            next = failed > next ? failed : next;
        }
    }
    /* Among denormal numbers, the limits can exceed the top itself. */
    return (REAL_IS_F64 || b.kind == CONVI_WEIGHTS_F64) && next == b.top ? next - 1 : next;
}

static void add_infinities(const band_job *job, real infinity)
{
    const convi_fft_tile *t = job->tile;
    const convi_fft_op *op = t->op;
    const convi_area area = t->windows;
    const band b = {CONVI_SIGNS_F64, 0, infinity};
    const double base = convi_sign_base((real)convi_filter_taps(&op->problem));
    transform_band(job, b);
    for (ptrdiff_t i = 0; i < job->count; i++) {
        correlate(job, b, job->k + i);
        for (ptrdiff_t y = 0; y < area.rows; y++)
            job->kernels->add_infinities(
                t->codes + y * area.stride, (const double *)t->work + y * op->fft_f64.stride,
                area.columns, base, infinity,
                job->planes + i * op->fft.plane_elements + y * area.stride);
    }
}

/* Whether a band would be accurate enough for the smallest window, except for outputs near 0. */
static bool covers_all_windows(const band_job *job, band b)
{
    return limits_of(job, job->tile->op->strictest, b).window_code <= job->codes.min_nonzero;
}

/* A band in f64 takes over twice the time of one in f32, and spans a ratio of 1e10, not 60. A
 * problem in f64 has nothing wider, so each of its bands spans about 80, and is scaled if it has to
 * be. */
static band choose_band(const band_job *job, unsigned top, bool follows_plain)
{
    const band plain = {CONVI_WEIGHTS_REAL, top}, wide = {CONVI_WEIGHTS_F64, top};
    if (!job->tile->op->fits_reals || !convi_fits_fft(convi_code_ceiling(top)))
        return wide;
    if (REAL_IS_F64)
        return plain;
    /* Beside windows of zeros, or much smaller ones, some outputs are nearly zero. */
    if (job->bounds_outputs)
        return covers_all_windows(job, plain) && job->codes.min > 0 && !follows_plain ? plain
                                                                                      : wide;
    return covers_all_windows(job, plain) || !(covers_all_windows(job, wide) || follows_plain)
               ? plain
               : wide;
}

void convi_fft_by_bands(const convi_fft_tile *tile, ptrdiff_t k, ptrdiff_t count, bool whole_failed,
                        real *planes)
{
    const convi_fft_op *op = tile->op;
    const convi_area area = tile->windows;
    band_job job = {tile, op->base.kernels->bands, k, count, planes};
    job.bounds_outputs =
        op->strictest.bound == CONVI_BOUND_OUTPUT && !convi_windows_hold_negatives(tile);
    const int infinities = convi_window_codes(tile);
    job.codes = job.kernels->summarize(tile->codes, area.rows * area.stride);
    const bool all_are_in_bands = job.codes.min > 0 && job.codes.max < CONVI_CODE_INFINITY;
    for (ptrdiff_t i = 0; i < count && !all_are_in_bands; i++)
        job.kernels->clear(tile->codes, area.rows * area.stride,
                           planes + i * op->fft.plane_elements);

    bool follows_plain = whole_failed;
    for (unsigned top = job.codes.max_finite; top > 0;) {
        const band b = choose_band(&job, top, follows_plain);
        top = convolve_band(&job, b);
        follows_plain = b.kind == CONVI_WEIGHTS_REAL;
    }
    if (job.codes.has_infinity && (infinities & CONVI_PLUS_INFINITY))
        add_infinities(&job, INFINITY);
    if (job.codes.has_infinity && (infinities & CONVI_MINUS_INFINITY))
        add_infinities(&job, -INFINITY);
}
