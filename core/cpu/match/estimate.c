/*
 * The normalised cross-correlation of Lewis: correlations by FFT, and window statistics by running
 * sums, or under a mask by FFT too. All quantities are per pixel: variances, mean squares, and
 * correlations with a template whose mean square is 1.
 */
#include "backend/fft_error.h"
#include "base/arith.h"
#include "cpu/match/fft.h"

/*
 * The error of a correlation relative to the centred tile's `max_rms`, and that of a variance
 * relative to max_rms^2: by running sums, and by FFT under a mask.
 */
static const double TRANSFORM_ERROR = 4e-7, BOX_ERROR = 1e-12, MASK_ERROR = 1.6e-6;

/* The shares of the error bounds that those may use: for normalised scores, SSD and CCORR. */
static const double SCORE_TOLERANCE = 4.5e-4, SSD_TOLERANCE = 8e-6, CCORR_TOLERANCE = 9e-5;

/* Between these magnitudes, sums of squares neither overflow nor vanish in single precision. */
static const double SMALLEST = 1e-10, LARGEST = 1e13;
/* Tiles beyond them are scaled to about these. */
static const double SMALL_SCALED = 0x1p-10, LARGE_SCALED = 0x1p40;

enum { PIVOT_GRID = 6 }; /* The first pivot is the mean of a grid with this many samples a side. */

static bool is_moderate(double magnitude)
{
    return magnitude == 0 || (magnitude > SMALLEST && magnitude < LARGEST);
}

static convi_area whole_plane(const convi_fft *fft)
{
    return (convi_area){2 * fft->y.points, fft->x.points, fft->stride};
}

static float guess_pivot(const convi_tile *t, const float *plane)
{
    double sum = 0;
    int count = 0;
    for (int i = 0; i < PIVOT_GRID; i++) {
        const float *row = plane + (2 * i + 1) * t->height / (2 * PIVOT_GRID) * t->fft->stride;
        for (int j = 0; j < PIVOT_GRID; j++) {
            const float sample = row[(2 * j + 1) * t->width / (2 * PIVOT_GRID)];
            sum += fabsf(sample) < LARGEST ? sample : 0;
            count += fabsf(sample) < LARGEST;
        }
    }
    return (float)(sum / (double)convi_max(count, 1));
}

/* Subtracts the pivots from the planes at `from`, whose padding it sets. */
static void centre(const convi_tile *t, convi_centred_tile *centred, float *from, float radius)
{
    const convi_fft *fft = t->fft;
    const convi_score_kernels *kernels = t->kernels->score;
    centred->max_abs = centred->mean_square = 0;
    centred->scale = 1;
    for (ptrdiff_t c = 0, at = 0; c < t->problem->frame.c; c++, at += fft->plane_elements) {
        float *clipped = !centred->has_clipped ? NULL
                         : c == 0              ? centred->clipped
                                               : t->scratch->plane;
        convi_fft_pad(fft, t->height, t->width, centred->pivot[c], from + at);
        const convi_magnitudes magnitudes = kernels->centre(
            whole_plane(fft), from + at, centred->pivot[c], radius, centred->samples + at, clipped);
        if (clipped && c > 0)
            kernels->add_squares(whole_plane(fft), clipped, 1, centred->clipped);
        centred->max_abs = hypot(centred->max_abs, magnitudes.max_abs);
        centred->mean_square += magnitudes.squares / ((double)t->height * (double)t->width);
    }
}

/* The norm of the pivots, less `origins` unless that is NULL. */
static double pivot_distance(const convi_tile *t, const convi_centred_tile *centred,
                             const double *origins)
{
    double squares = 0;
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++) {
        const double distance = centred->pivot[c] - (origins ? centred->scale * origins[c] : 0);
        squares += distance * distance;
    }
    return sqrt(squares);
}

/* The offset that NCC and CCORR must add back, since they correlate the uncentred samples. */
static double offset_of(const convi_tile *t, const convi_centred_tile *centred)
{
    const conv_method method = t->problem->method;
    return method == CONV_NCC || method == CONV_CCORR ? pivot_distance(t, centred, NULL) : 0;
}

static double magnitude_of(const convi_tile *t, const convi_centred_tile *centred)
{
    return fmax(centred->max_abs, offset_of(t, centred));
}

static bool is_usable(const convi_tile *t, const convi_centred_tile *centred)
{
    return is_moderate(magnitude_of(t, centred));
}

/*
 * Scales huge or tiny samples into the moderate range. SSD would have to scale the template too,
 * which could overflow, so there tiny samples stay as they are.
 */
static void rescale(const convi_tile *t, convi_centred_tile *centred)
{
    const convi_fft *fft = t->fft;
    const double magnitude = magnitude_of(t, centred);
    if (magnitude < 1 && t->problem->method == CONV_SSD)
        return;
    const float scale =
        ldexpf(1, ilogb(magnitude < 1 ? SMALL_SCALED : LARGE_SCALED) - ilogb(magnitude));
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++)
        centred->pivot[c] *= scale;
    centred->scale = scale;
    centred->max_abs *= scale;
    centred->mean_square = 0;
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++)
        centred->mean_square +=
            t->kernels->score->rescale(whole_plane(fft), scale,
                                       centred->samples + c * fft->plane_elements) /
            ((double)t->height * (double)t->width);
}

static void make_mask_spectra(const convi_tile *t, convi_centred_tile *centred)
{
    const convi_fft *fft = t->fft;
    if (centred->has_clipped)
        t->kernels->fft->forward(fft, centred->clipped, t->scratch->plane,
                                 centred->clipped_spectrum, NULL);
    if (centred->max_abs > 0 && is_usable(t, centred)) {
        convi_fft_pad(fft, 0, 0, 0, t->scratch->plane);
        for (ptrdiff_t c = 0; c < t->problem->frame.c; c++)
            t->kernels->score->add_squares(
                whole_plane(fft), centred->samples + c * fft->plane_elements, 1, t->scratch->plane);
        t->kernels->fft->forward(fft, t->scratch->plane, t->scratch->plane,
                                 centred->squares_spectrum, NULL);
    }
}

static void transform(const convi_tile *t, bool for_masks, convi_centred_tile *centred)
{
    const convi_fft *fft = t->fft;
    if (!is_usable(t, centred))
        rescale(t, centred);
    const bool is_in_range = is_usable(t, centred);
    const double error =
        TRANSFORM_ERROR * (centred->max_abs + offset_of(t, centred)) / centred->scale;
    centred->error = is_in_range ? error : 0;
    t->scratch->errors.any = fmax(t->scratch->errors.any, centred->error);
    for (ptrdiff_t c = 0; is_in_range && centred->max_abs > 0 && c < t->problem->frame.c; c++) {
        t->kernels->fft->forward(fft, centred->samples + c * fft->plane_elements, t->scratch->plane,
                                 centred->spectra + c * fft->spectrum_elements, &t->scratch->ahead);
        t->scratch->ahead.rows = 0;
    }
    if (for_masks)
        make_mask_spectra(t, centred);
}

void convi_centre_on_mean(const convi_tile *t, bool for_masks, convi_centred_tile *centred)
{
    convi_tile_read(t, centred->samples);
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++)
        centred->pivot[c] = guess_pivot(t, centred->samples + c * t->fft->plane_elements);
    centre(t, centred, centred->samples, INFINITY);
    if (!isfinite(centred->mean_square)) {
        centred->has_clipped = true;
        centre(t, centred, convi_tile_samples(t), INFINITY);
        /* The squares of huge samples overflow too. */
        centred->has_clipped =
            t->kernels->score->max_score(whole_plane(t->fft), centred->clipped) > 0;
    }
    transform(t, for_masks, centred);
}

void convi_centre_on_pivot(const convi_tile *t, bool for_masks, float radius,
                           convi_centred_tile *centred)
{
    centred->has_clipped = true;
    centre(t, centred, convi_tile_samples(t), radius);
    transform(t, for_masks, centred);
}

static void correlate(const convi_tile *t, const convi_tile_windows *w, const float *tiles,
                      const float *kernels, ptrdiff_t channels, float *plane)
{
    const convi_fft_product product = {tiles,           kernels,          channels,
                                       w->area.columns, t->scratch->line, t->scratch->ahead};
    t->kernels->fft->inverse(t->fft, &product, plane);
    t->scratch->ahead.rows = 0;
}

static void measure_under_mask(const convi_tile *t, const convi_tile_windows *w,
                               convi_centred_tile *centred, float *variance)
{
    const convi_fft *fft = t->fft;
    const float *mask = w->member->mask_spectrum;
    correlate(t, w, centred->squares_spectrum, mask, 1, variance);
    /* By Cauchy-Schwarz, no correlation exceeds the largest RMS of a window. */
    const double squares =
        fmax(t->kernels->score->max_score(w->area, variance), centred->mean_square);
    centred->max_rms = fmin(centred->max_abs, sqrt(squares + centred->max_abs * centred->max_abs /
                                                                 (double)w->templ->pixels));
    centred->variance_error = MASK_ERROR * centred->max_rms * centred->max_rms;
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++) {
        float *mean = centred->means + c * fft->plane_elements;
        correlate(t, w, centred->spectra + c * fft->spectrum_elements, mask, 1, mean);
        t->kernels->score->add_squares(w->area, mean, -1, variance);
    }
}

static void measure_variance(const convi_tile *t, const convi_tile_windows *w,
                             convi_centred_tile *centred, float *variance, float *means)
{
    const convi_fft *fft = t->fft;
    const convi_packed_template *templ = w->templ;
    centred->variance_error = BOX_ERROR * centred->max_abs * centred->max_abs;
    if (centred->max_abs > 0 && templ->mask) {
        measure_under_mask(t, w, centred, variance);
        return;
    }
    if (centred->max_abs == 0)
        convi_fft_pad(fft, 0, 0, 0, variance);
    for (ptrdiff_t c = 0, at = 0; c < t->problem->frame.c; c++, at += fft->plane_elements)
        if (centred->max_abs > 0)
            t->kernels->score->box_stats(w->area, centred->samples + at, templ->h, templ->w,
                                         t->scratch->sums, c > 0, variance,
                                         means ? means + at : NULL);
        else if (means)
            convi_fft_pad(fft, 0, 0, 0, means + at);
}

/* Windows below these limits get a weight of NaN, since their scores might err too much. */
static convi_weight_limits weight_limits(const convi_tile *t, const convi_centred_tile *centred)
{
    const double offset = offset_of(t, centred), variance_error = centred->variance_error;
    const float otherwise = centred->max_abs > 0 ? NAN : 0;
    if (t->problem->method == CONV_CCORR) {
        /* The bound is a convolution's. A window's RMS stands in for its largest magnitude. */
        const double rms =
            (CONVI_FFT_ERROR_F32 * centred->max_abs + 2 * FLT_EPSILON * offset) / CCORR_TOLERANCE;
        const double squares = (double)t->problem->frame.c * rms * rms + 2 * variance_error;
        return (convi_weight_limits){(float)squares, -INFINITY, otherwise};
    }
    /* Above this the variance is roughly right. How precise it must be depends on the score. */
    const double rms = TRANSFORM_ERROR * (centred->max_rms + offset) / SCORE_TOLERANCE;
    return (convi_weight_limits){(float)fmax(rms * rms, 8 * variance_error),
                                 (float)(2 * variance_error), otherwise};
}

void convi_measure_windows(const convi_tile *t, const convi_tile_windows *w,
                           convi_centred_tile *centred)
{
    const convi_score_problem *p = t->problem;
    const convi_packed_template *templ = w->templ;
    if (centred->has_clipped && templ->mask)
        correlate(t, w, centred->clipped_spectrum, w->member->mask_spectrum, 1,
                  centred->clipped_share);
    else if (centred->has_clipped)
        t->kernels->score->box_stats(w->area, centred->clipped, templ->h, templ->w,
                                     t->scratch->sums, false, t->scratch->plane,
                                     centred->clipped_share);
    centred->max_rms = centred->max_abs;
    centred->has_unresolved = false;
    if (!is_usable(t, centred))
        return;

    const convi_window_stats stats = {p->method == CONV_SSD ? centred->weights : t->scratch->plane,
                                      p->method == CONV_ZNCC ? NULL : centred->means, p->frame.c,
                                      t->fft->plane_elements, centred->pivot};
    measure_variance(t, w, centred, stats.variance, stats.means);
    if (p->method == CONV_SSD)
        return;
    const convi_weight_limits limits = weight_limits(t, centred);
    centred->has_unresolved =
        t->kernels->score->make_weights(w->area, &stats, &limits, centred->weights);
}

static bool score_distances(const convi_tile *t, const convi_tile_windows *w,
                            const convi_centred_tile *centred, convi_score_rows to)
{
    const convi_packed_template *templ = w->templ;
    const double pixels = (double)templ->pixels;
    const double sigma = centred->scale * sqrt(templ->centred_energy / pixels);
    float shifts[CONVI_MAX_TEMPLATE_CHANNELS];
    for (ptrdiff_t c = 0; c < t->problem->frame.c; c++)
        shifts[c] = (float)(centred->pivot[c] - centred->scale * templ->mean[c]);
    /* Where the means nearly cancel, their rounding counts for much. */
    const double rounding =
        0.08 * fmin(pivot_distance(t, centred, templ->mean), 2 * centred->max_abs);
    const double error = 2 * TRANSFORM_ERROR * centred->max_rms * sigma + centred->variance_error;
    const double gain = pixels / (centred->scale * centred->scale);
    /* If even the error is too large for a float, distances well above it are infinite. */
    const double tolerance = error * gain > FLT_MAX ? 0.25 : SSD_TOLERANCE;
    const convi_score_terms terms = {.gain = w->sign * (float)gain,
                                     .sigma = (float)sigma,
                                     .floor = (float)(error / tolerance + rounding * rounding)};
    const convi_window_stats stats = {centred->weights, centred->means, t->problem->frame.c,
                                      t->fft->plane_elements, shifts};
    return t->kernels->score->finish_ssd(w->area, t->scratch->plane, &stats, &terms, to);
}

bool convi_estimate_scores(const convi_tile *t, const convi_tile_windows *w,
                           const convi_centred_tile *centred, convi_score_rows to)
{
    const convi_score_problem *p = t->problem;
    const convi_packed_template *templ = w->templ;
    const double pixels = (double)templ->pixels;
    const double length = sqrt(convi_template_squares(p->method, templ) / pixels);
    const float gain = (float)(length * pixels / centred->scale);
    if (!is_usable(t, centred) || !(convi_is_normalised(p->method) || is_moderate(length)) ||
        (p->method == CONV_CCORR && length > 0 && !isnormal(gain))) {
        for (ptrdiff_t y = 0; y < w->area.rows; y++)
            for (ptrdiff_t x = 0; x < w->columns; x++)
                to.at[y * to.stride + x] = NAN;
        return true;
    }
    if (centred->max_abs > 0)
        correlate(t, w, centred->spectra, w->member->spectra, p->frame.c, t->scratch->plane);
    else
        convi_fft_pad(t->fft, 0, 0, 0, t->scratch->plane);
    if (p->method == CONV_SSD)
        return score_distances(t, w, centred, to);

    double offset = 0;
    for (ptrdiff_t c = 0; p->method != CONV_ZNCC && length > 0 && c < p->frame.c; c++)
        offset += centred->pivot[c] * templ->mean[c] / length;
    const convi_score_terms terms = {
        .offset = (float)offset,
        .error_bound = templ->mask ? (float)(centred->variance_error / (2 * SCORE_TOLERANCE)) : 0,
        .gain = gain};
    const float *weights = p->method == CONV_CCORR ? NULL : centred->weights;
    const bool has_nan =
        t->kernels->score->finish_correlation(w->area, t->scratch->plane, weights, &terms, to);
    if (!weights && centred->has_unresolved)
        t->kernels->score->invalidate(w->area, NAN, centred->weights, INFINITY, to);
    return has_nan || centred->has_unresolved;
}
