/*
 * Settles the scores that a tile's first view leaves as NaN: those of windows that are too quiet
 * beside the rest. A few are summed one by one. Where they are many, a second view is taken about
 * the level of one of them, without the samples that are far from it. That view is as quiet as the
 * window, and serves all the windows that hold no sample which it left out.
 */
#include "base/arith.h"
#include "cpu/match/scorer.h"

#include <float.h>

enum { MAX_FAILURES = 3 }; /* Second views that did not pay. */

/* A view's radius in deviations of its window: wide, yet leaving that window well audible. */
static const double PLAIN_RADIUS = 128, MASKED_RADIUS = 16, SSD_RADIUS = 4;

/* The next run of NaN in a row, from `*x`, with gaps of less than a block bridged; 0 for none. */
static ptrdiff_t next_run(const convi_tile *t, const float *row, ptrdiff_t *x)
{
    *x += t->kernels->score->find_nan(row + *x, t->columns - *x);
    const ptrdiff_t block = t->kernels->score->block;
    ptrdiff_t end = *x;
    while (end < t->columns && isnan(row[end]))
        end += block;
    return convi_min(end, t->columns) - *x;
}

/* Counts the windows that summing the unsettled ones would take, and finds the `wanted`th. */
static ptrdiff_t count_unsettled(const convi_tile *t, convi_score_rows scores, ptrdiff_t wanted,
                                 ptrdiff_t *offset)
{
    const ptrdiff_t block = t->kernels->score->block;
    ptrdiff_t count = 0;
    for (ptrdiff_t y = 0; y < t->area.rows; y++)
        for (ptrdiff_t x = 0, run; (run = next_run(t, scores.at + y * scores.pitch, &x));
             x += run) {
            if (count <= wanted)
                *offset = y * t->area.pitch + x + convi_round_up(run, block) / block / 2 * block;
            count += convi_round_up(run, block);
        }
    return count;
}

/* Takes the second view about the window at `offset`. */
static void view_about(convi_tile *t, ptrdiff_t offset)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_packed_template *templ = t->member->templ;
    const double pixels = (double)templ->pixels;
    double squares = p->method == CONV_SSD ? templ->centred_energy / pixels : 0, range = 0;
    convi_tile_keep_samples(t);
    for (ptrdiff_t c = 0; c < p->frame.c; c++) {
        const float *samples = t->samples + c * t->batch->fft.plane_elements + offset;
        double origin = 0, sum = 0, sum_of_squares = 0, count = 0;
        for (ptrdiff_t y = 0; y < templ->h; y++)
            for (ptrdiff_t x = 0; x < templ->w; x++) {
                if (templ->mask && !templ->mask[y * templ->w + x])
                    continue;
                origin = count++ > 0 ? origin : samples[y * t->area.pitch + x];
                const double above = samples[y * t->area.pitch + x] - origin;
                sum += above;
                sum_of_squares += above * above;
                range = fabs(above) > range ? fabs(above) : range;
            }
        t->second.pivot[c] = (float)(origin + sum / pixels);
        squares += fabs(sum_of_squares - sum * sum / pixels) / pixels;
    }
    const double deviations = p->method == CONV_SSD ? SSD_RADIUS
                              : templ->mask         ? MASKED_RADIUS
                                                    : PLAIN_RADIUS;
    const double radius = fmax(2 * range, deviations * sqrt(squares));
    convi_view_narrow(t, (float)fmin(fmax(radius, FLT_MIN), FLT_MAX));
}

/* The share of a window that one sample is, halved. */
static float half_a_sample(const convi_tile *t)
{
    return 0.5f / (float)t->member->templ->pixels;
}

static void take_second_opinions(convi_tile *t, convi_score_rows scores)
{
    convi_view_measure(t, &t->second);
    convi_view_score(t, &t->second, (convi_score_rows){t->retry, t->area.pitch});
    t->kernels->score->settle(t->area, t->retry, t->second.touched, half_a_sample(t), scores);
}

static void refine(convi_tile *t, convi_score_rows scores)
{
    const convi_packed_template *templ = t->member->templ;
    const ptrdiff_t channels = t->scorer->problem.frame.c;
    const double transforms = templ->mask ? 3 * (double)channels + 8 : 3 * (double)channels + 4;
    const double worth = transforms * convi_fft_seconds(t->kernels, &t->batch->fft) /
                         convi_exact_seconds(t->kernels, channels, (double)templ->pixels, 1);
    ptrdiff_t offset = 0, left = count_unsettled(t, scores, 0, &offset);
    for (int failures = 0; (double)left > worth && failures < MAX_FAILURES;) {
        /* From the middle of the unsettled ones, or after a failure a sixth or five sixths in. */
        count_unsettled(t, scores, left / 6 * ((3 + 4 * failures) % 6), &offset);
        view_about(t, offset);
        take_second_opinions(t, scores);
        const ptrdiff_t before = left;
        left = count_unsettled(t, scores, 0, &offset);
        failures += (double)(before - left) < worth;
    }
    for (ptrdiff_t y = 0; left > 0 && y < t->area.rows; y++) {
        float *row = scores.at + y * scores.pitch;
        for (ptrdiff_t x = 0, run; (run = next_run(t, row, &x)); x += run)
            convi_score_exactly(t, y, x, run, row + x);
    }
}

/* Sets the scores of the windows that hold a sample which is not finite. */
static void set_spoiled(const convi_tile *t, convi_score_rows scores, float value)
{
    if (t->first.has_gaps)
        t->kernels->score->spoil(t->area, value, t->first.touched, half_a_sample(t), scores);
}

void convi_score_by_transform(convi_tile *t, convi_score_rows to)
{
    convi_view *view = &t->first;
    t->second_error = 0;
    if (!t->member->same_window) {
        convi_view_measure(t, view);
        if (view->has_unweighed && t->scorer->problem.method != CONV_CCORR) {
            set_spoiled(t, (convi_score_rows){view->weights, t->area.pitch}, 0);
            view->has_unweighed = convi_clear_flat_windows(t, view->weights);
        }
    }
    const bool unsettled = convi_view_score(t, view, to);
    set_spoiled(t, to, 0);
    if (unsettled)
        refine(t, to);
    if (!convi_is_normalised(t->scorer->problem.method))
        set_spoiled(t, to, NAN);
}
