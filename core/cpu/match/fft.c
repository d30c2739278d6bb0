/*
 * Resolves the scores that the first estimate leaves as NaN: those of windows whose variance is too
 * low beside the rest of the tile. A few are summed directly. If there are many, the tile is
 * centred again on the mean of one of them, with the samples far from it clipped. The FFT's error
 * is then as small as that window needs, and the estimate serves all windows without a clipped
 * sample.
 */
#include "cpu/match/fft.h"

#include "base/arith.h"

#include <float.h>

enum { MAX_FAILURES = 3 }; /* Second centrings that resolved too few windows to pay. */

/*
 * Clip radius, in standard deviations of the window. A larger one keeps more samples but raises the
 * FFT's rounding error.
 */
static const double PLAIN_RADIUS = 128, MASKED_RADIUS = 16, SSD_RADIUS = 4;

/* The next run of NaN in a row, from `*x`, with gaps of less than a block bridged; 0 for none. */
static ptrdiff_t next_run(const convi_tile *t, const convi_tile_windows *w, const float *row,
                          ptrdiff_t *x)
{
    *x += t->kernels->score->find_nan(row + *x, w->columns - *x);
    const ptrdiff_t block = t->kernels->score->block;
    ptrdiff_t end = *x;
    while (end < w->columns && isnan(row[end]))
        end += block;
    return convi_min(end, w->columns) - *x;
}

/* Counts the unresolved windows in whole blocks, and sets `*offset` to about the `wanted`th. */
static ptrdiff_t count_unresolved(const convi_tile *t, const convi_tile_windows *w,
                                  convi_score_rows scores, ptrdiff_t wanted, ptrdiff_t *offset)
{
    const ptrdiff_t block = t->kernels->score->block;
    ptrdiff_t count = 0;
    for (ptrdiff_t y = 0; y < w->area.rows; y++)
        for (ptrdiff_t x = 0, run; (run = next_run(t, w, scores.at + y * scores.stride, &x));
             x += run) {
            if (count <= wanted)
                *offset = y * w->area.stride + x + convi_round_up(run, block) / block / 2 * block;
            count += convi_round_up(run, block);
        }
    return count;
}

/* Centres the tile on the mean of the window at `offset`. */
static void centre_on_window(const convi_tile *t, const convi_tile_windows *w, ptrdiff_t offset,
                             convi_centred_tile *centred)
{
    const convi_score_problem *p = t->problem;
    const convi_packed_template *templ = w->templ;
    const double pixels = (double)templ->pixels;
    double squares = p->method == CONV_SSD ? templ->centred_energy / pixels : 0, range = 0;

    for (ptrdiff_t c = 0; c < p->frame.c; c++) {
        const float *samples = convi_tile_samples(t) + c * t->fft->plane_elements + offset;
        double origin = 0, sum = 0, sum_of_squares = 0, count = 0;
        for (ptrdiff_t y = 0; y < templ->h; y++)
            for (ptrdiff_t x = 0; x < templ->w; x++) {
                if (templ->mask && !templ->mask[y * templ->w + x])
                    continue;
                origin = count++ > 0 ? origin : samples[y * w->area.stride + x];
                const double above = samples[y * w->area.stride + x] - origin;
                sum += above;
                sum_of_squares += above * above;
                range = fabs(above) > range ? fabs(above) : range;
            }
        centred->pivot[c] = (float)(origin + sum / pixels);
        squares += fabs(sum_of_squares - sum * sum / pixels) / pixels;
    }
    const double deviations = p->method == CONV_SSD ? SSD_RADIUS
                              : templ->mask         ? MASKED_RADIUS
                                                    : PLAIN_RADIUS;
    const double radius = fmax(2 * range, deviations * sqrt(squares));
    convi_centre_on_pivot(t, templ->mask != NULL, (float)fmin(fmax(radius, FLT_MIN), FLT_MAX),
                          centred);
}

/* The share of a window that one sample is, halved. */
static float half_a_sample(const convi_tile_windows *w)
{
    return 0.5f / (float)w->templ->pixels;
}

static void resolve(const convi_tile *t, const convi_tile_windows *w, convi_fft_scoring *f,
                    convi_score_rows scores)
{
    const convi_packed_template *templ = w->templ;
    const ptrdiff_t channels = t->problem->frame.c;
    const double transforms = templ->mask ? 3 * (double)channels + 8 : 3 * (double)channels + 4;
    const double break_even = transforms * convi_fft_seconds(t->kernels, t->fft) /
                              convi_direct_seconds(t->kernels, channels, (double)templ->pixels, 1);
    ptrdiff_t offset = 0, left = count_unresolved(t, w, scores, 0, &offset);
    for (int failures = 0; (double)left > break_even && failures < MAX_FAILURES;) {
        /* Take the middle one of the unresolved windows, or after a failure that at 1/6 or 5/6. */
        count_unresolved(t, w, scores, left / 6 * ((3 + 4 * failures) % 6), &offset);
        centre_on_window(t, w, offset, &f->second);
        t->scratch->errors.resolved = fmax(t->scratch->errors.resolved, f->second.error);
        convi_measure_windows(t, w, &f->second);
        convi_estimate_scores(t, w, &f->second, (convi_score_rows){f->retry, w->area.stride});
        t->kernels->score->fill_nan(w->area, f->retry, f->second.clipped_share, half_a_sample(w),
                                    scores);
        const ptrdiff_t before = left;
        left = count_unresolved(t, w, scores, 0, &offset);
        failures += (double)(before - left) < break_even;
    }
    for (ptrdiff_t y = 0; left > 0 && y < w->area.rows; y++) {
        float *row = scores.at + y * scores.stride;
        for (ptrdiff_t x = 0, run; (run = next_run(t, w, row, &x)); x += run)
            convi_score_directly(t, w, y, x, run, row + x);
    }
}

/* Sets the scores of the windows that hold a sample which is not finite. */
static void set_non_finite_windows(const convi_tile *t, const convi_tile_windows *w,
                                   const convi_centred_tile *first, convi_score_rows scores,
                                   float value)
{
    if (first->has_clipped)
        t->kernels->score->invalidate(w->area, value, first->clipped_share, half_a_sample(w),
                                      scores);
}

void convi_score_by_fft(const convi_tile *t, const convi_tile_windows *w, convi_fft_scoring *f,
                        convi_score_rows to)
{
    convi_centred_tile *centred = &f->first;
    if (!w->member->same_window) {
        convi_measure_windows(t, w, centred);
        if (centred->has_unresolved && t->problem->method != CONV_CCORR) {
            set_non_finite_windows(t, w, centred,
                                   (convi_score_rows){centred->weights, w->area.stride}, 0);
            centred->has_unresolved = convi_clear_flat_windows(t, w, centred->weights);
        }
    }
    /* A resolved CCORR window does not have the first centring's error, which may be huge. */
    const bool has_resolved = t->problem->mode == CONVI_CANDIDATES && centred->has_unresolved;
    t->scratch->errors.resolved = 0;
    t->scratch->errors.weights = has_resolved ? centred->weights : NULL;
    const bool has_unresolved = convi_estimate_scores(t, w, centred, to);
    set_non_finite_windows(t, w, centred, to, 0);
    if (has_unresolved)
        resolve(t, w, f, to);
    if (!convi_is_normalised(t->problem->method))
        set_non_finite_windows(t, w, centred, to, NAN);
}
