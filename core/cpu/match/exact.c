/* What is worked out from a tile's own samples, beyond doubt: single scores, and flatness. */
#include "base/arith.h"
#include "cpu/match/scorer.h"

#include <string.h>

enum { RUN = 48 }; /* Windows at a time: whole blocks of every back end. */

/* Of a run of windows, summed over the channels. */
typedef struct totals {
    double deviation[RUN];  /* The squares about each channel's mean. */
    double covariance[RUN]; /* The products about the means. */
    double of_means[RUN];   /* What the means add to the method's sum, per pixel. */
    double squared_means[RUN];
    double first_origin[RUN], unlike[RUN]; /* The second is 0 if all origins are equal. */
} totals;

static void add_channel(const convi_tile *t, ptrdiff_t c, const float *samples, ptrdiff_t count,
                        totals *all)
{
    const convi_packed_template *templ = t->member->templ;
    const bool is_ssd = t->scorer->problem.method == CONV_SSD;
    const double share = 1 / (double)templ->pixels, own_mean = templ->mean[c];
    double origins[RUN], sums[RUN], squares[RUN], products[RUN];
    const convi_window_run run = {
        samples,     t->area.pitch, count,    templ->values + c * templ->h * templ->w,
        templ->mask, templ->h,      templ->w, origins,
        sums,        squares,       products};
    t->kernels->score->sum_windows(&run);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double above = sums[i] * share, mean = origins[i] + above;
        const double apart = origins[i] - own_mean + above;
        if (c == 0) {
            all->deviation[i] = all->covariance[i] = all->of_means[i] = 0;
            all->squared_means[i] = all->unlike[i] = 0;
            all->first_origin[i] = origins[i];
        }
        all->deviation[i] += squares[i] - sums[i] * above;
        all->covariance[i] += products[i] - sums[i] * own_mean;
        all->of_means[i] += is_ssd ? apart * apart : mean * own_mean;
        all->squared_means[i] += mean * mean;
        all->unlike[i] += fabs(origins[i] - all->first_origin[i]);
    }
}

static float normalised(double products, double squares, bool is_flat)
{
    if (is_flat || !(squares > 0 && squares < INFINITY))
        return 0;
    const double score = products / sqrt(squares);
    return score > 1 ? 1 : score < -1 ? -1 : (float)score;
}

static float score_of(conv_method method, const convi_packed_template *templ, const totals *all,
                      ptrdiff_t i)
{
    const double pixels = (double)templ->pixels, deviation = all->deviation[i];
    if (method == CONV_ZNCC)
        return normalised(all->covariance[i], deviation * templ->centred_energy, false);
    const double of_means = pixels * all->of_means[i];
    if (method == CONV_NCC)
        return normalised(all->covariance[i] + of_means,
                          (deviation + pixels * all->squared_means[i]) * templ->energy,
                          deviation == 0 && all->unlike[i] == 0);
    if (method == CONV_CCORR)
        return (float)(all->covariance[i] + of_means);
    const double distance = deviation + templ->centred_energy - 2 * all->covariance[i];
    return (float)((distance < 0 ? 0 : distance) + of_means);
}

void convi_score_exactly(convi_tile *t, ptrdiff_t y, ptrdiff_t x, ptrdiff_t count, float *to)
{
    const convi_score_problem *p = &t->scorer->problem;
    const convi_packed_template *templ = t->member->templ;
    convi_tile_keep_samples(t);
    /* match/ccorr.c finds the peaks of a map with a template that leaves it as it is. */
    if (p->method == CONV_CCORR && p->frame.c * templ->h * templ->w == 1 && *templ->values == 1) {
        const float *samples = t->samples + y * t->area.pitch + x;
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = samples[i] + 0 * samples[i]; /* An infinity becomes NaN, and so no peak. */
        return;
    }
    for (ptrdiff_t done = 0; done < count; done += RUN) {
        const float *samples = t->samples + y * t->area.pitch + x + done;
        const ptrdiff_t windows = convi_min(RUN, count - done);
        totals all;
        ptrdiff_t c = 0;
        do
            add_channel(t, c, samples + c * t->batch->fft.plane_elements, windows, &all);
        while (++c < p->frame.c);
        for (ptrdiff_t i = 0; i < windows; i++)
            to[done + i] = t->sign * score_of(p->method, templ, &all, i);
    }
}

/* For NCC, a flat window's channels are equal too. */
static bool is_grey(const convi_tile *t, const float *pixel)
{
    for (ptrdiff_t c = 1; c < t->scorer->problem.frame.c; c++)
        if (pixel[c * t->batch->fft.plane_elements] != *pixel)
            return false;
    return true;
}

/* The first index from `x` that holds `value`, or `end`. */
static ptrdiff_t next_with(uint8_t value, const uint8_t *marks, ptrdiff_t x, ptrdiff_t end)
{
    const uint8_t *found = memchr(marks + x, value, end - x);
    return found ? found - marks : end;
}

bool convi_clear_flat_windows(convi_tile *t, float *weights)
{
    const convi_packed_template *templ = t->member->templ;
    const ptrdiff_t pitch = t->area.pitch, count = t->columns + templ->w - 1;
    int32_t *depths = memset(t->scratch, 0, count * sizeof *depths);
    uint8_t *steady = (uint8_t *)(depths + count), *joined = steady + count;
    convi_steadiness rows = {.channels = t->scorer->problem.frame.c,
                             .step = t->batch->fft.plane_elements,
                             .count = count,
                             .depth = (int32_t)templ->h,
                             .depths = depths,
                             .steady = steady,
                             .joined = joined};
    const bool needs_grey = t->scorer->problem.method == CONV_NCC;
    bool remains = false;
    convi_tile_keep_samples(t);

    for (ptrdiff_t y = 1 - templ->h; y < t->area.rows; y++) {
        rows.above = rows.row ? rows.row : t->samples;
        rows.row = t->samples + (y + templ->h - 1) * pitch;
        t->kernels->score->follow_columns(&rows);
        if (y < 0)
            continue;
        /* Windows are flat within a run of steady columns, each of which is joined to the next. */
        for (ptrdiff_t x = 0, run; (x = next_with(1, steady, x, count)) < t->columns; x += run) {
            run = next_with(0, joined, x, count - 1) + 1 - x;
            if (run >= templ->w && (!needs_grey || is_grey(t, rows.row + x)))
                memset(weights + y * pitch + x, 0, (run - templ->w + 1) * sizeof *weights);
        }
        remains =
            remains || t->kernels->score->find_nan(weights + y * pitch, t->columns) < t->columns;
    }
    return remains;
}
