/* Finds the 3x3 local maxima in a tile's signed scores, and collects them from all workers. */
#include "base/arith.h"
#include "cpu/match/tile.h"

#include <float.h>
#include <string.h>

enum { RUN = 256 };

static void add_peak(convi_cpu_scorer *s, convi_peak peak)
{
    const ptrdiff_t at = atomic_fetch_add_explicit(&s->found_count, 1, memory_order_relaxed);
    if (s->problem.method == CONV_SSD)
        peak.score = -peak.score;
    if (at < s->problem.capacity)
        s->found[at] = peak;
}

/* Ties go to the first position, so that the order of the tiles plays no part. */
static void keep_better(convi_peak *best, convi_peak peak)
{
    if (convi_peak_precedes(&peak, best))
        *best = peak;
}

static convi_peak *best_peak_of(const convi_peak_finder *f, const convi_packed_template *templ)
{
    const convi_score_problem *p = &f->scorer->problem;
    return f->scorer->best_peaks + f->worker * p->count + (templ - p->templates);
}

/* The lowest signed score that passes, with room for the error of SSD or CCORR. */
static double min_score(const convi_peak_finder *f, const convi_packed_template *templ,
                        double error)
{
    const conv_method method = f->scorer->problem.method;
    const double threshold = templ->threshold;
    if (isnan(threshold))
        return best_peak_of(f, templ)->score;
    if (convi_is_normalised(method) || isinf(threshold))
        return method == CONV_SSD ? -threshold : threshold;
    if (method == CONV_SSD)
        return -threshold - 1e-5 * (2 * fabs(threshold) + 3 * templ->centred_energy);
    return threshold - 1e-6 * fabs(threshold) - error * sqrt(templ->energy * (double)templ->pixels);
}

static bool is_peak(const convi_tile_windows *w, const float *scores, ptrdiff_t y, ptrdiff_t x)
{
    const ptrdiff_t centre = y * w->area.stride + x;
    for (ptrdiff_t v = convi_max(y - 1, 0); v < convi_min(y + 2, w->area.rows); v++)
        for (ptrdiff_t u = convi_max(x - 1, 0); u < convi_min(x + 2, w->columns); u++) {
            const ptrdiff_t other = v * w->area.stride + u;
            if (other < centre ? scores[other] >= scores[centre] : scores[other] > scores[centre])
                return false;
        }
    return true;
}

/*
 * Marks the positions of a row, from `x` on, that reach `threshold` and that none of their four
 * nearest neighbours beats. It has no branches, since on a ramp every position passes the
 * threshold.
 */
static void mark_possible_peaks(const convi_tile_windows *w, const float *scores, ptrdiff_t y,
                                ptrdiff_t x, ptrdiff_t count, float threshold,
                                uint8_t *restrict marks)
{
    const float *row = scores + y * w->area.stride + x;
    const float *above = y > 0 ? row - w->area.stride : row;
    const float *below = y + 1 < w->area.rows ? row + w->area.stride : row;
    const int is_top = y == 0;
    for (ptrdiff_t i = 1; i < count - 1; i++)
        marks[i] = (row[i] >= threshold) & !(row[i - 1] >= row[i]) & !(row[i + 1] > row[i]) &
                   (is_top | !(above[i] >= row[i])) & !(below[i] > row[i]);
    marks[0] = marks[count - 1] = 1;
}

static void offer_peak(const convi_peak_finder *f, convi_peak peak, double error)
{
    const convi_packed_template *templ = &f->scorer->problem.templates[peak.index];
    if (isnan(templ->threshold))
        keep_better(best_peak_of(f, templ), peak);
    else if (peak.score >= min_score(f, templ, error))
        add_peak(f->scorer, peak);
}

/* The scores are the best of members `f->first_of_size` to `w->member`, as `owners` tells. */
static void find_peaks(const convi_tile *t, const convi_tile_windows *w, const convi_peak_finder *f,
                       const float *scores, const float *owners)
{
    const convi_score_errors *errors = &t->scratch->errors;
    const convi_area one_row = {1, w->area.columns, w->area.stride};
    double threshold = INFINITY;
    for (const convi_member *m = f->first_of_size; m <= w->member; m++)
        threshold = fmin(threshold, min_score(f, m->templ, errors->any));
    if (t->kernels->score->max_score(w->area, scores) < threshold)
        return;

    for (ptrdiff_t y = 0; y < w->area.rows; y++) {
        const float *row = scores + y * w->area.stride;
        if (t->kernels->score->max_score(one_row, row) < threshold)
            continue;
        for (ptrdiff_t left = 0; left < w->columns; left += RUN) {
            uint8_t marks[RUN];
            const ptrdiff_t count = convi_min(RUN, w->columns - left);
            mark_possible_peaks(w, scores, y, left, count,
                                (float)fmin(fmax(threshold, -FLT_MAX), FLT_MAX), marks);
            for (const uint8_t *mark = marks;
                 (mark = memchr(mark, 1, marks + count - mark)) != NULL; mark++) {
                const ptrdiff_t x = left + (mark - marks), at = y * w->area.stride + x;
                if (!(row[x] >= threshold && row[x] > -INFINITY && is_peak(w, scores, y, x)))
                    continue;
                const convi_member *owner = f->first_of_size + (owners ? (ptrdiff_t)owners[at] : 0);
                const convi_peak peak = {(int32_t)(owner->templ - t->problem->templates),
                                         (int32_t)(t->y + y), (int32_t)(t->x + x), row[x]};
                const bool is_resolved = errors->weights && isnan(errors->weights[at]);
                offer_peak(f, peak, is_resolved ? errors->resolved : errors->any);
            }
        }
    }
}

void convi_peaks_add(const convi_tile *t, const convi_tile_windows *w, convi_peak_finder *f,
                     const float *scores)
{
    const convi_member *member = w->member;
    const bool competes = t->problem->mode == CONVI_BEST_CANDIDATES;
    const bool is_first = !competes || !member->same_size;
    const bool is_last = !competes || member + 1 == f->end || !member[1].same_size;
    if (is_first)
        f->first_of_size = member;
    if (is_first && is_last) {
        find_peaks(t, w, f, scores, NULL);
        return;
    }
    if (is_first)
        convi_fft_pad(t->fft, 0, 0, -INFINITY, f->best);
    t->kernels->score->keep_best(w->area, scores, (float)(member - f->first_of_size), f->best,
                                 f->owners);
    if (is_last)
        find_peaks(t, w, f, f->best, f->owners);
}

void convi_peaks_begin(convi_cpu_scorer *s)
{
    atomic_store(&s->found_count, 0);
    for (ptrdiff_t i = 0; i < s->workers * s->problem.count; i++)
        s->best_peaks[i] = (convi_peak){.score = -INFINITY};
}

ptrdiff_t convi_peaks_end(convi_cpu_scorer *s)
{
    for (ptrdiff_t k = 0; k < s->problem.count; k++) {
        for (int worker = 1; worker < s->workers; worker++)
            keep_better(&s->best_peaks[k], s->best_peaks[worker * s->problem.count + k]);
        if (s->best_peaks[k].score > -INFINITY)
            add_peak(s, s->best_peaks[k]);
    }
    return atomic_load(&s->found_count);
}
