/* Computes scores from f64 sums over each window, and finds the windows that are exactly flat. */
#include "base/arith.h"
#include "cpu/match/tile.h"
#include "cpu/tuning.h"

#include <string.h>

enum { RUN = 48 }; /* Windows at a time: whole blocks of every back end. */

/* The sums of a run of windows, over all channels. */
typedef struct totals {
    double centred_energy[RUN]; /* sum((f - mean)^2), with each channel's mean. */
    double covariance[RUN];     /* sum((f - mean) * (t - mean)). */
    double of_means[RUN];       /* What the means add to the method's sum, per pixel. */
    double squared_means[RUN];
    double first_origin[RUN], origin_spread[RUN]; /* The second is 0 if all origins are equal. */
} totals;

static void add_channel(const convi_tile *t, const convi_tile_windows *w, ptrdiff_t c,
                        const float *samples, ptrdiff_t count, totals *all)
{
    const convi_packed_template *templ = w->templ;
    const bool is_ssd = t->problem->method == CONV_SSD;
    const double share = 1 / (double)templ->pixels, own_mean = templ->mean[c];
    double origins[RUN], sums[RUN], squares[RUN], products[RUN];
    const convi_window_run run = {
        samples,     w->area.stride, count,    templ->values + c * templ->h * templ->w,
        templ->mask, templ->h,       templ->w, origins,
        sums,        squares,        products};
    t->kernels->score->sum_windows(&run);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double above = sums[i] * share, mean = origins[i] + above;
        const double apart = origins[i] - own_mean + above;
        if (c == 0) {
            all->centred_energy[i] = all->covariance[i] = all->of_means[i] = 0;
            all->squared_means[i] = all->origin_spread[i] = 0;
            all->first_origin[i] = origins[i];
        }
        all->centred_energy[i] += squares[i] - sums[i] * above;
        all->covariance[i] += products[i] - sums[i] * own_mean;
        all->of_means[i] += is_ssd ? apart * apart : mean * own_mean;
        all->squared_means[i] += mean * mean;
        all->origin_spread[i] += fabs(origins[i] - all->first_origin[i]);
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
    const double pixels = (double)templ->pixels, centred_energy = all->centred_energy[i];
    if (method == CONV_ZNCC)
        return normalised(all->covariance[i], centred_energy * templ->centred_energy, false);
    const double of_means = pixels * all->of_means[i];
    if (method == CONV_NCC)
        return normalised(all->covariance[i] + of_means,
                          (centred_energy + pixels * all->squared_means[i]) * templ->energy,
                          centred_energy == 0 && all->origin_spread[i] == 0);
    if (method == CONV_CCORR)
        return (float)(all->covariance[i] + of_means);
    const double distance = centred_energy + templ->centred_energy - 2 * all->covariance[i];
    return (float)((distance < 0 ? 0 : distance) + of_means);
}

void convi_score_directly(const convi_tile *t, const convi_tile_windows *w, ptrdiff_t y,
                          ptrdiff_t x, ptrdiff_t count, float *to)
{
    const convi_score_problem *p = t->problem;
    const convi_packed_template *templ = w->templ;
    const float *tile = convi_tile_samples(t);
    /* match/ccorr.c finds the peaks of a map with a template that leaves it as it is. */
    if (p->method == CONV_CCORR && p->frame.c * templ->h * templ->w == 1 && *templ->values == 1) {
        const float *samples = tile + y * w->area.stride + x;
        for (ptrdiff_t i = 0; i < count; i++)
            to[i] = samples[i] + 0 * samples[i]; /* An infinity becomes NaN, and so no peak. */
        return;
    }
    for (ptrdiff_t done = 0; done < count; done += RUN) {
        const float *samples = tile + y * w->area.stride + x + done;
        const ptrdiff_t windows = convi_min(RUN, count - done);
        totals all;
        ptrdiff_t c = 0;
        do
            add_channel(t, w, c, samples + c * t->fft->plane_elements, windows, &all);
        while (++c < p->frame.c);
        for (ptrdiff_t i = 0; i < windows; i++)
            to[done + i] = w->sign * score_of(p->method, templ, &all, i);
    }
}

/* For NCC, a flat window's channels are equal too. */
static bool is_grey(const convi_tile *t, const float *pixel)
{
    for (ptrdiff_t c = 1; c < t->problem->frame.c; c++)
        if (pixel[c * t->fft->plane_elements] != *pixel)
            return false;
    return true;
}

/* The first index from `x` that holds `value`, or `end`. */
static ptrdiff_t next_with(uint8_t value, const uint8_t *marks, ptrdiff_t x, ptrdiff_t end)
{
    const uint8_t *found = memchr(marks + x, value, end - x);
    return found ? found - marks : end;
}

bool convi_clear_flat_windows(const convi_tile *t, const convi_tile_windows *w, float *weights)
{
    const convi_packed_template *templ = w->templ;
    const ptrdiff_t stride = w->area.stride, count = w->columns + templ->w - 1;
    int32_t *run_lengths = memset(t->scratch->sums, 0, count * sizeof *run_lengths);
    uint8_t *is_constant = (uint8_t *)(run_lengths + count), *equals_next = is_constant + count;
    convi_flat_columns rows = {.channels = t->problem->frame.c,
                               .plane_stride = t->fft->plane_elements,
                               .count = count,
                               .min_run = (int32_t)templ->h,
                               .run_lengths = run_lengths,
                               .is_constant = is_constant,
                               .equals_next = equals_next};
    const bool needs_grey = t->problem->method == CONV_NCC;
    bool remains = false;
    const float *tile = convi_tile_samples(t);

    for (ptrdiff_t y = 1 - templ->h; y < w->area.rows; y++) {
        rows.above = rows.row ? rows.row : tile;
        rows.row = tile + (y + templ->h - 1) * stride;
        t->kernels->score->find_flat_columns(&rows);
        if (y < 0)
            continue;
        /* The flat windows lie within runs of constant columns that each equal the next. */
        for (ptrdiff_t x = 0, run; (x = next_with(1, is_constant, x, count)) < w->columns;
             x += run) {
            run = next_with(0, equals_next, x, count - 1) + 1 - x;
            if (run >= templ->w && (!needs_grey || is_grey(t, rows.row + x)))
                memset(weights + y * stride + x, 0, (run - templ->w + 1) * sizeof *weights);
        }
        remains =
            remains || t->kernels->score->find_nan(weights + y * stride, w->columns) < w->columns;
    }
    return remains;
}

double convi_direct_seconds(const convi_kernels *kernels, ptrdiff_t channels, double pixels,
                            double windows)
{
    /* In multiply-adds of one lane: a pixel takes four operations on doubles. */
    return windows * (double)channels * (convi_cpu_seconds(kernels, 9 * pixels) + 6e-9);
}
