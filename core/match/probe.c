/* A device's direct scorer reads the grid, as the scores of a template that is one pixel of ones.
 */
#include "match/probe.h"

#include "base/arith.h"
#include "base/sort.h"

enum { GRID_SIDE = 16, GRID_POINTS = GRID_SIDE * GRID_SIDE };

static void subsample(ptrdiff_t *size, ptrdiff_t *stride)
{
    const ptrdiff_t every = convi_div_up(*size, GRID_SIDE);
    *size = convi_div_up(*size, every);
    *stride *= every;
}

conv_status convi_probe_prepare(const conv_context *ctx, const convi_score_algorithm *direct,
                                const convi_layout *frame, convi_probe *probe)
{
    static const float ONES[CONVI_MAX_TEMPLATE_CHANNELS] = {1, 1, 1, 1};
    const double channels = (double)frame->c;
    probe->ones = (convi_packed_template){1, 1,        ONES,      NULL,    1, {1, 1, 1, 1},
                                          0, channels, -INFINITY, channels};
    probe->problem = (convi_score_problem){.frame = *frame,
                                           .method = CONV_CCORR,
                                           .templates = &probe->ones,
                                           .count = 1,
                                           .mode = CONVI_CANDIDATES,
                                           .capacity = GRID_POINTS};
    subsample(&probe->problem.frame.h, &probe->problem.frame.h_stride);
    subsample(&probe->problem.frame.w, &probe->problem.frame.w_stride);
    return convi_scorer_create(ctx, direct, &probe->problem, &probe->scorer);
}

static bool is_less(const void *first, const void *second)
{
    return *(const float *)first < *(const float *)second;
}

conv_status convi_probe_magnitude(const convi_probe *probe, convi_address frame, void *queue,
                                  double *magnitude)
{
    const convi_peak *peaks;
    ptrdiff_t count, finite = 0;
    float magnitudes[GRID_POINTS];
    const conv_status status =
        probe->scorer->candidates(probe->scorer, frame, queue, &peaks, &count);
    for (ptrdiff_t i = 0; status == CONV_OK && i < count; i++)
        if (isfinite(peaks[i].score))
            magnitudes[finite++] = fabsf(peaks[i].score);
    convi_sort(magnitudes, finite, sizeof *magnitudes, is_less);
    *magnitude = finite > 0 ? magnitudes[(finite - 1) / 2] : 0;
    return status;
}
