/*
 * Estimates of scores from the transforms of a tile. They are in units of one pixel: variances
 * and mean squares, and correlations with a template whose mean square is 1.
 */
#include "backend/fft_error.h"
#include "base/arith.h"
#include "cpu/match/scorer.h"

/*
 * Errors of a correlation relative to the view's level, and of a variance relative to its square:
 * by running sums, and by transforms under a mask.
 */
static const double TRANSFORM_ERROR = 4e-7, BOX_ERROR = 1e-12, MASK_ERROR = 1.6e-6;

/* The parts of the bounds that those errors may use: for normalised scores, SSD and CCORR. */
static const double SCORE_TOLERANCE = 4.5e-4, SSD_TOLERANCE = 8e-6, CCORR_TOLERANCE = 9e-5;

/* Between these magnitudes, sums of squares neither overflow nor vanish in single precision. */
static const double SMALLEST = 1e-10, LARGEST = 1e13;
/* Views beyond them are scaled to about these. */
static const double SMALL_SCALED = 0x1p-10, LARGE_SCALED = 0x1p40;

enum { PIVOT_GRID = 6 }; /* The first pivot is the mean of this many samples, squared. */

static bool is_moderate(double magnitude)
{
    return magnitude == 0 || (magnitude > SMALLEST && magnitude < LARGEST);
}

static convi_area whole_plane(const convi_fft *fft)
{
    return (convi_area){2 * fft->y.points, fft->x.points, fft->pitch};
}

static float guess_pivot(const convi_tile *t, const float *plane)
{
    double sum = 0;
    int count = 0;
    for (int i = 0; i < PIVOT_GRID; i++) {
        const float *row = plane + (2 * i + 1) * t->height / (2 * PIVOT_GRID) * t->batch->fft.pitch;
        for (int j = 0; j < PIVOT_GRID; j++) {
            const float sample = row[(2 * j + 1) * t->width / (2 * PIVOT_GRID)];
            sum += fabsf(sample) < LARGEST ? sample : 0;
            count += fabsf(sample) < LARGEST;
        }
    }
    return (float)(sum / (double)convi_max(count, 1));
}

/* Subtracts the pivots from the planes at `from`, whose padding it sets. */
static void centre(const convi_tile *t, convi_view *view, float *from, float radius)
{
    const convi_fft *fft = &t->batch->fft;
    const convi_score_kernels *kernels = t->kernels->score;
    view->peak = view->mean_square = 0;
    view->scale = 1;
    view->has_mask_spectra = false;
    for (ptrdiff_t c = 0, at = 0; c < t->scorer->problem.frame.c; c++, at += fft->plane_elements) {
        float *gaps = !view->has_gaps ? NULL : c == 0 ? view->gaps : t->work;
        convi_fft_pad(fft, t->height, t->width, view->pivot[c], from + at);
        const convi_loudness loudness = kernels->centre(whole_plane(fft), from + at, view->pivot[c],
                                                        radius, view->samples + at, gaps);
        if (gaps && c > 0)
            kernels->add_squares(whole_plane(fft), gaps, 1, view->gaps);
        view->peak = hypot(view->peak, loudness.peak);
        view->mean_square += loudness.squares / ((double)t->height * (double)t->width);
    }
}

/* The length of the pivots, less `origins` if there are any. */
static double pivot_distance(const convi_tile *t, const convi_view *view, const double *origins)
{
    double squares = 0;
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++) {
        const double distance = view->pivot[c] - (origins ? view->scale * origins[c] : 0);
        squares += distance * distance;
    }
    return sqrt(squares);
}

/* How far what is correlated lies from zero, beyond the view's own samples. */
static double offset_of(const convi_tile *t, const convi_view *view)
{
    const conv_method method = t->scorer->problem.method;
    return method == CONV_NCC || method == CONV_CCORR ? pivot_distance(t, view, NULL) : 0;
}

static double magnitude_of(const convi_tile *t, const convi_view *view)
{
    return fmax(view->peak, offset_of(t, view));
}

static bool is_usable(const convi_tile *t, const convi_view *view)
{
    return is_moderate(magnitude_of(t, view));
}

/*
 * Scales a view of huge or tiny samples into the moderate range. SSD would scale the
 * template too, which could overflow, so there tiny samples stay as they are.
 */
static void rescale(const convi_tile *t, convi_view *view)
{
    const convi_fft *fft = &t->batch->fft;
    const double magnitude = magnitude_of(t, view);
    if (magnitude < 1 && t->scorer->problem.method == CONV_SSD)
        return;
    const float scale =
        ldexpf(1, ilogb(magnitude < 1 ? SMALL_SCALED : LARGE_SCALED) - ilogb(magnitude));
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++)
        view->pivot[c] *= scale;
    view->scale = scale;
    view->peak *= scale;
    view->mean_square = 0;
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++)
        view->mean_square += t->kernels->score->rescale(whole_plane(fft), scale,
                                                        view->samples + c * fft->plane_elements) /
                             ((double)t->height * (double)t->width);
}

static void transform(convi_tile *t, convi_view *view)
{
    const convi_fft *fft = &t->batch->fft;
    if (!is_usable(t, view))
        rescale(t, view);
    if (!is_usable(t, view))
        return;
    const double error = TRANSFORM_ERROR * (view->peak + offset_of(t, view)) / view->scale;
    t->error = fmax(t->error, error);
    if (view == &t->second)
        t->second_error = fmax(t->second_error, error);
    for (ptrdiff_t c = 0; view->peak > 0 && c < t->scorer->problem.frame.c; c++) {
        t->kernels->fft->forward(fft, view->samples + c * fft->plane_elements, t->work,
                                 view->spectra + c * fft->spectrum_elements, &t->ahead);
        t->ahead.rows = 0;
    }
}

void convi_view_open(convi_tile *t)
{
    convi_view *view = &t->first;
    convi_tile_read(t, view->samples);
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++)
        view->pivot[c] = guess_pivot(t, view->samples + c * t->batch->fft.plane_elements);
    centre(t, view, view->samples, INFINITY);
    if (!isfinite(view->mean_square)) {
        view->has_gaps = true;
        convi_tile_keep_samples(t);
        centre(t, view, t->samples, INFINITY);
        /* The squares of huge samples overflow too. */
        view->has_gaps = t->kernels->score->highest(whole_plane(&t->batch->fft), view->gaps) > 0;
    }
    transform(t, view);
}

void convi_view_narrow(convi_tile *t, float radius)
{
    t->second.has_gaps = true;
    centre(t, &t->second, t->samples, radius);
    transform(t, &t->second);
}

static void correlate(convi_tile *t, const float *tiles, const float *kernels, ptrdiff_t channels,
                      float *plane)
{
    const convi_fft_product product = {tiles,           kernels, channels,
                                       t->area.columns, t->line, t->ahead};
    t->kernels->fft->inverse(&t->batch->fft, &product, plane);
    t->ahead.rows = 0;
}

static void make_mask_spectra(const convi_tile *t, convi_view *view)
{
    const convi_fft *fft = &t->batch->fft;
    if (view->has_gaps)
        t->kernels->fft->forward(fft, view->gaps, t->work, view->gaps_spectrum, NULL);
    if (view->peak > 0 && is_usable(t, view)) {
        convi_fft_pad(fft, 0, 0, 0, t->work);
        for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++)
            t->kernels->score->add_squares(whole_plane(fft),
                                           view->samples + c * fft->plane_elements, 1, t->work);
        t->kernels->fft->forward(fft, t->work, t->work, view->squares_spectrum, NULL);
    }
    view->has_mask_spectra = true;
}

static void measure_under_mask(convi_tile *t, convi_view *view, float *variance)
{
    const convi_fft *fft = &t->batch->fft;
    const float *mask = t->member->mask_spectrum;
    correlate(t, view->squares_spectrum, mask, 1, variance);
    /* No correlation exceeds the root of the highest mean square. */
    const double squares = fmax(t->kernels->score->highest(t->area, variance), view->mean_square);
    view->level = fmin(view->peak,
                       sqrt(squares + view->peak * view->peak / (double)t->member->templ->pixels));
    view->variance_error = MASK_ERROR * view->level * view->level;
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++) {
        float *mean = view->means + c * fft->plane_elements;
        correlate(t, view->spectra + c * fft->spectrum_elements, mask, 1, mean);
        t->kernels->score->add_squares(t->area, mean, -1, variance);
    }
}

static void measure_variance(convi_tile *t, convi_view *view, float *variance, float *means)
{
    const convi_fft *fft = &t->batch->fft;
    const convi_packed_template *templ = t->member->templ;
    view->variance_error = BOX_ERROR * view->peak * view->peak;
    if (view->peak > 0 && templ->mask) {
        measure_under_mask(t, view, variance);
        return;
    }
    if (view->peak == 0)
        convi_fft_pad(fft, 0, 0, 0, variance);
    for (ptrdiff_t c = 0, at = 0; c < t->scorer->problem.frame.c; c++, at += fft->plane_elements)
        if (view->peak > 0)
            t->kernels->score->box(t->area, view->samples + at, templ->h, templ->w, t->scratch,
                                   c > 0, variance, means ? means + at : NULL);
        else if (means)
            convi_fft_pad(fft, 0, 0, 0, means + at);
}

/*
 * Gives a weight of NaN to the windows that are too small for the bound of CCORR, which is that of
 * a convolution. The root of a window's mean square stands in for its largest magnitude.
 */
static void mark_small_windows(const convi_tile *t, convi_view *view, const convi_windows *windows)
{
    const double error = CONVI_FFT_ERROR_F32 * view->peak + 2 * FLT_EPSILON * offset_of(t, view);
    const double least = error / CCORR_TOLERANCE;
    const convi_weight_limits limits = {
        (float)((double)t->scorer->problem.frame.c * least * least + 2 * view->variance_error),
        -INFINITY, view->peak > 0 ? NAN : 0};
    view->has_unweighed = t->kernels->score->weigh(t->area, windows, &limits, view->weights);
}

void convi_view_measure(convi_tile *t, convi_view *view)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_packed_template *templ = t->member->templ;
    if (templ->mask && !view->has_mask_spectra)
        make_mask_spectra(t, view);
    if (view->has_gaps && templ->mask)
        correlate(t, view->gaps_spectrum, t->member->mask_spectrum, 1, view->touched);
    else if (view->has_gaps)
        t->kernels->score->box(t->area, view->gaps, templ->h, templ->w, t->scratch, false, t->work,
                               view->touched);
    view->level = view->peak;
    view->has_unweighed = false;
    if (!is_usable(t, view))
        return;

    const convi_windows windows = {p->method == CONV_SSD ? view->weights : t->work,
                                   p->method == CONV_ZNCC ? NULL : view->means, p->frame.c,
                                   t->batch->fft.plane_elements, view->pivot};
    measure_variance(t, view, windows.variance, windows.means);
    if (p->method == CONV_SSD)
        return;
    if (p->method == CONV_CCORR) {
        mark_small_windows(t, view, &windows);
        return;
    }
    /* Above this floor the variance is roughly right. How right it must be depends on the score. */
    const double least = TRANSFORM_ERROR * (view->level + offset_of(t, view)) / SCORE_TOLERANCE;
    const convi_weight_limits limits = {(float)fmax(least * least, 8 * view->variance_error),
                                        (float)(2 * view->variance_error),
                                        view->peak > 0 ? NAN : 0};
    view->has_unweighed = t->kernels->score->weigh(t->area, &windows, &limits, view->weights);
}

static bool score_distances(const convi_tile *t, const convi_view *view, convi_score_rows to)
{
    const convi_packed_template *templ = t->member->templ;
    const double pixels = (double)templ->pixels;
    const double deviation = view->scale * sqrt(templ->centred_energy / pixels);
    float shifts[CONVI_MAX_TEMPLATE_CHANNELS];
    for (ptrdiff_t c = 0; c < t->scorer->problem.frame.c; c++)
        shifts[c] = (float)(view->pivot[c] - view->scale * templ->mean[c]);
    /* Where the means nearly cancel, their rounding counts for much. */
    const double rounding = 0.08 * fmin(pivot_distance(t, view, templ->mean), 2 * view->peak);
    const double error = 2 * TRANSFORM_ERROR * view->level * deviation + view->variance_error;
    const double gain = pixels / (view->scale * view->scale);
    /* If even the error is too large for a float, distances well above it are infinite. */
    const double tolerance = error * gain > FLT_MAX ? 0.25 : SSD_TOLERANCE;
    const convi_score_terms terms = {.gain = t->sign * (float)gain,
                                     .deviation = (float)deviation,
                                     .floor = (float)(error / tolerance + rounding * rounding)};
    const convi_windows windows = {view->weights, view->means, t->scorer->problem.frame.c,
                                   t->batch->fft.plane_elements, shifts};
    return t->kernels->score->differ(t->area, t->work, &windows, &terms, to);
}

bool convi_view_score(convi_tile *t, const convi_view *view, convi_score_rows to)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_packed_template *templ = t->member->templ;
    const double pixels = (double)templ->pixels;
    const double length = sqrt(convi_template_squares(p->method, templ) / pixels);
    const float gain = (float)(length * pixels / view->scale);
    if (!is_usable(t, view) || !(convi_is_normalised(p->method) || is_moderate(length)) ||
        (p->method == CONV_CCORR && length > 0 && !isnormal(gain))) {
        for (ptrdiff_t y = 0; y < t->area.rows; y++)
            for (ptrdiff_t x = 0; x < t->columns; x++)
                to.at[y * to.pitch + x] = NAN;
        return true;
    }
    if (view->peak > 0)
        correlate(t, view->spectra, t->member->spectra, p->frame.c, t->work);
    else
        convi_fft_pad(&t->batch->fft, 0, 0, 0, t->work);
    if (p->method == CONV_SSD)
        return score_distances(t, view, to);

    double offset = 0;
    for (ptrdiff_t c = 0; p->method != CONV_ZNCC && length > 0 && c < p->frame.c; c++)
        offset += view->pivot[c] * templ->mean[c] / length;
    const convi_score_terms terms = {
        .offset = (float)offset,
        .doubt = templ->mask ? (float)(view->variance_error / (2 * SCORE_TOLERANCE)) : 0,
        .gain = gain};
    const float *weights = p->method == CONV_CCORR ? NULL : view->weights;
    const bool refused = t->kernels->score->finish(t->area, t->work, weights, &terms, to);
    if (!weights && view->has_unweighed)
        t->kernels->score->spoil(t->area, NAN, view->weights, INFINITY, to);
    return refused || view->has_unweighed;
}
