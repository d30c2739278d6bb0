/* What is worked out from a tile's own samples, beyond doubt: single scores, and flatness. */
#include "base/arith.h"
#include "cpu/score/scorer.h"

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
    const convi_pattern *pattern = t->member->pattern;
    const bool is_ssd = t->scorer->problem.method == CONV_SSD;
    const double share = 1 / (double)pattern->pixels, own_mean = pattern->mean[c];
    double origins[RUN], sums[RUN], squares[RUN], products[RUN];
    const convi_window_run run = {
        samples,       t->area.pitch, count,      pattern->values + c * pattern->h * pattern->w,
        pattern->mask, pattern->h,    pattern->w, origins,
        sums,          squares,       products};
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

static float score_of(conv_method method, const convi_pattern *pattern, const totals *all,
                      ptrdiff_t i)
{
    const double pixels = (double)pattern->pixels, deviation = all->deviation[i];
    if (method == CONV_ZNCC)
        return normalised(all->covariance[i], deviation * pattern->deviation, false);
    const double of_means = pixels * all->of_means[i];
    if (method == CONV_NCC)
        return normalised(all->covariance[i] + of_means,
                          (deviation + pixels * all->squared_means[i]) * pattern->energy,
                          deviation == 0 && all->unlike[i] == 0);
    if (method == CONV_CCORR)
        return (float)(all->covariance[i] + of_means);
    const double distance = deviation + pattern->deviation - 2 * all->covariance[i];
    return (float)((distance < 0 ? 0 : distance) + of_means);
}

void convi_score_exactly(convi_tile *t, ptrdiff_t y, ptrdiff_t x, ptrdiff_t count, float *to)
{
    const convi_score_problem *p = &t->scorer->problem;
    convi_tile_keep_samples(t);
    for (ptrdiff_t done = 0; done < count; done += RUN) {
        const float *samples = t->samples + y * t->area.pitch + x + done;
        const ptrdiff_t windows = convi_min(RUN, count - done);
        totals all;
        ptrdiff_t c = 0;
        do
            add_channel(t, c, samples + c * t->batch->fft.plane_floats, windows, &all);
        while (++c < p->frame.c);
        for (ptrdiff_t i = 0; i < windows; i++)
            to[done + i] = t->sign * score_of(p->method, t->member->pattern, &all, i);
    }
}

/* Whether two pixels are equal in every channel. */
static bool are_alike(const float *a, const float *b, ptrdiff_t channels, ptrdiff_t step)
{
    bool alike = *a == *b;
    for (ptrdiff_t c = 1; c < channels; c++)
        alike &= a[c * step] == b[c * step];
    return alike;
}

bool convi_clear_flat_windows(convi_tile *t, float *weights)
{
    const convi_pattern *pattern = t->member->pattern;
    const ptrdiff_t channels = t->scorer->problem.frame.c, step = t->batch->fft.plane_floats;
    const ptrdiff_t pitch = t->area.pitch, h = pattern->h, w = pattern->w;
    const bool needs_grey = t->scorer->problem.method == CONV_NCC;
    ptrdiff_t *heights = (ptrdiff_t *)t->scratch; /* Of the flat rectangle, `w` wide, above. */
    bool remains = false;
    convi_tile_keep_samples(t);

    for (ptrdiff_t y = 0; y < t->area.rows + h - 1; y++) {
        const float *row = t->samples + y * pitch;
        for (ptrdiff_t x = t->columns + w - 2, run = 0; x >= 0; x--) {
            run = run > 0 && are_alike(row + x, row + x + 1, channels, step) ? run + 1 : 1;
            if (x >= t->columns)
                continue;
            const bool grows = y > 0 && are_alike(row + x, row + x - pitch, channels, step);
            heights[x] = run < w ? 0 : grows ? heights[x] + 1 : 1;
            if (y < h - 1)
                continue;
            float *weight = weights + (y - h + 1) * pitch + x;
            if (heights[x] >= h && (!needs_grey || channels == 1 ||
                                    are_alike(row + x, row + x + step, channels - 1, step)))
                *weight = 0;
            remains |= isnan(*weight);
        }
    }
    return remains;
}
