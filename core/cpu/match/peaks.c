/* Picks candidates from a tile of merits: scores, with the sign of SSD turned. */
#include "base/arith.h"
#include "cpu/match/scorer.h"

#include <float.h>
#include <string.h>

enum { RUN = 256 };

static void add_candidate(convi_cpu_scorer *s, convi_peak candidate)
{
    const ptrdiff_t at = atomic_fetch_add_explicit(&s->found_count, 1, memory_order_relaxed);
    if (s->problem.method == CONV_SSD)
        candidate.score = -candidate.score;
    if (at < s->problem.capacity)
        s->found[at] = candidate;
}

/* Ties go to the first position, so that the order of the tiles plays no part. */
static void challenge(convi_peak *leader, convi_peak rival)
{
    const bool earlier = rival.y != leader->y ? rival.y < leader->y : rival.x < leader->x;
    if (rival.score > leader->score || (rival.score == leader->score && earlier))
        *leader = rival;
}

static convi_peak *leader_of(const convi_tile *t, const convi_packed_template *templ)
{
    const convi_score_problem *p = &t->scorer->problem;
    return t->scorer->leaders + t->worker * p->count + (templ - p->templates);
}

/* The least merit of a candidate, with room for the error of a method that is not normalised. */
static double min_merit(const convi_tile *t, const convi_packed_template *templ, double error)
{
    const double threshold = templ->threshold;
    if (isnan(threshold))
        return leader_of(t, templ)->score;
    if (convi_is_normalised(t->scorer->problem.method) || isinf(threshold))
        return t->sign * threshold;
    if (t->scorer->problem.method == CONV_SSD)
        return -threshold - 1e-5 * (2 * fabs(threshold) + 3 * templ->centred_energy);
    return threshold - 1e-6 * fabs(threshold) - error * sqrt(templ->energy * (double)templ->pixels);
}

static bool is_peak(const convi_tile *t, const float *merits, ptrdiff_t y, ptrdiff_t x)
{
    const ptrdiff_t centre = y * t->area.pitch + x;
    for (ptrdiff_t v = convi_max(y - 1, 0); v < convi_min(y + 2, t->area.rows); v++)
        for (ptrdiff_t u = convi_max(x - 1, 0); u < convi_min(x + 2, t->columns); u++) {
            const ptrdiff_t other = v * t->area.pitch + u;
            if (other < centre ? merits[other] >= merits[centre] : merits[other] > merits[centre])
                return false;
        }
    return true;
}

/*
 * Marks the positions of a row, from `x` on, that reach `least` and that none of their four nearest
 * neighbours beats. It has no branches, since on a ramp every position passes the threshold.
 */
static void mark_hopeful(const convi_tile *t, const float *merits, ptrdiff_t y, ptrdiff_t x,
                         ptrdiff_t count, float least, uint8_t *restrict marks)
{
    const float *row = merits + y * t->area.pitch + x;
    const float *above = y > 0 ? row - t->area.pitch : row;
    const float *below = y + 1 < t->area.rows ? row + t->area.pitch : row;
    const int is_top = y == 0;
    for (ptrdiff_t i = 1; i < count - 1; i++)
        marks[i] = (row[i] >= least) & !(row[i - 1] >= row[i]) & !(row[i + 1] > row[i]) &
                   (is_top | !(above[i] >= row[i])) & !(below[i] > row[i]);
    marks[0] = marks[count - 1] = 1;
}

/* A CCORR window that the first view refused does not have that view's error, which may be huge. */
static double error_at(const convi_tile *t, ptrdiff_t y, ptrdiff_t x)
{
    const bool is_refined = t->scorer->problem.mode == CONVI_CANDIDATES && t->first.has_unweighed &&
                            isnan(t->first.weights[y * t->area.pitch + x]);
    return is_refined ? t->second_error : t->error;
}

static void add_peak(const convi_tile *t, const convi_packed_template *templ, ptrdiff_t y,
                     ptrdiff_t x, float merit)
{
    const convi_peak peak = {(int32_t)(templ - t->scorer->problem.templates), (int32_t)(t->y + y),
                             (int32_t)(t->x + x), merit};
    if (isnan(templ->threshold))
        challenge(leader_of(t, templ), peak);
    else if (merit >= min_merit(t, templ, error_at(t, y, x)))
        add_candidate(t->scorer, peak);
}

/* The merits are those of members `first` to the one in hand; `owners` count from `first`. */
static void find_peaks(const convi_tile *t, const convi_member *first, const float *merits,
                       const float *owners)
{
    const convi_area one_row = {1, t->area.columns, t->area.pitch};
    double least = INFINITY;
    for (const convi_member *m = first; m <= t->member; m++)
        least = fmin(least, min_merit(t, m->templ, t->error));
    if (t->kernels->score->highest(t->area, merits) < least)
        return;

    for (ptrdiff_t y = 0; y < t->area.rows; y++) {
        const float *row = merits + y * t->area.pitch;
        if (t->kernels->score->highest(one_row, row) < least)
            continue;
        for (ptrdiff_t left = 0; left < t->columns; left += RUN) {
            uint8_t marks[RUN];
            const ptrdiff_t count = convi_min(RUN, t->columns - left);
            mark_hopeful(t, merits, y, left, count, (float)fmin(fmax(least, -FLT_MAX), FLT_MAX),
                         marks);
            for (const uint8_t *mark = marks;
                 (mark = memchr(mark, 1, marks + count - mark)) != NULL; mark++) {
                const ptrdiff_t x = left + (mark - marks), at = y * t->area.pitch + x;
                if (row[x] >= least && row[x] > -INFINITY && is_peak(t, merits, y, x))
                    add_peak(t, first[owners ? (ptrdiff_t)owners[at] : 0].templ, y, x, row[x]);
            }
        }
    }
}

void convi_peaks_add(convi_tile *t)
{
    const convi_member *member = t->member, *end = t->batch->members + t->batch->count;
    const bool is_last = member + 1 == end || !member[1].same_size;
    if (t->scorer->problem.mode == CONVI_CANDIDATES || (is_last && !member->same_size)) {
        find_peaks(t, member, t->scores, NULL);
        return;
    }
    if (!member->same_size) {
        t->first_of_size = member;
        convi_fft_pad(&t->batch->fft, 0, 0, -INFINITY, t->best);
    }
    t->kernels->score->keep_best(t->area, t->scores, (float)(member - t->first_of_size), t->best,
                                 t->owners);
    if (is_last)
        find_peaks(t, t->first_of_size, t->best, t->owners);
}

void convi_peaks_begin(convi_cpu_scorer *s)
{
    atomic_store(&s->found_count, 0);
    for (ptrdiff_t i = 0; i < s->workers * s->problem.count; i++)
        s->leaders[i] = (convi_peak){.score = -INFINITY};
}

ptrdiff_t convi_peaks_end(convi_cpu_scorer *s)
{
    for (ptrdiff_t k = 0; k < s->problem.count; k++) {
        for (int worker = 1; worker < s->workers; worker++)
            challenge(&s->leaders[k], s->leaders[worker * s->problem.count + k]);
        if (s->leaders[k].score > -INFINITY)
            add_candidate(s, s->leaders[k]);
    }
    return atomic_load(&s->found_count);
}
