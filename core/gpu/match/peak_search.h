/*
 * Device code for CUDA and OpenCL: finds the local maxima of planes of scores.
 *
 * The file that includes this defines the macros of backend_opencl/cl/common.cl, its value_of(),
 * and the type `template_info`, which is or extends convi_gpu_template. It also defines
 * offer_best().
 */
#ifndef CONVI_GPU_MATCH_PEAK_SEARCH_H
#define CONVI_GPU_MATCH_PEAK_SEARCH_H

#include "gpu/match/match_args.h"

typedef struct search_buffers {
    GLOBAL const template_info *templates; /* All of them. */
    GLOBAL const float *planes;
    GLOBAL convi_peak_buffer *list;
    GLOBAL float *winners;
} search_buffers;

/*
 * Raises the rank and the position in `best` atomically, if this peak is better. `group_rank` is
 * what was given to search_column().
 */
INLINE void offer_best(const convi_search_args *args, LOCAL unsigned *group_rank,
                       GLOBAL convi_best_peak *best, int position, float value);

/* Never a negative zero. A score that is not finite is no candidate, and beats none. */
INLINE float signed_score(float score, float sign)
{
    return isfinite(score) ? score * sign + 0.f : NAN;
}

INLINE GLOBAL convi_best_peak *best_peaks_of(GLOBAL convi_peak_buffer *list)
{
    return (GLOBAL convi_best_peak *)(list + 1);
}

/* Of equal neighbours, the first in row order is the maximum. */
INLINE bool is_local_max(const convi_region *region, float sign, GLOBAL const float *plane, int y,
                         int x, float value)
{
    for (int row = max(y - 1, 0); row <= y + 1 && row < region->rows; row++)
        for (int column = max(x - 1, 0); column <= x + 1 && column < region->columns; column++) {
            const float other = signed_score(plane[row * region->stride + column], sign);
            if (other > value || (other == value && (row < y || (row == y && column < x))))
                return false;
        }
    return true;
}

/* A bit for each of the first `rows` scores that passes `threshold` and those above and below. */
INLINE unsigned screen_column(GLOBAL const float *column, int stride, int rows, float sign,
                              float threshold)
{
    float values[CONVI_SEARCH_ROWS];
    unsigned passed = 0;
    UNROLL
    for (int i = 0; i < CONVI_SEARCH_ROWS; i++)
        values[i] = column[min(i, rows - 1) * stride];
    UNROLL
    for (int i = 0; i < CONVI_SEARCH_ROWS; i++)
        values[i] = i < rows ? signed_score(values[i], sign) : NAN;
    UNROLL
    for (int i = 0; i < CONVI_SEARCH_ROWS; i++) {
        const bool is_beaten = (i > 0 && values[i - 1] >= values[i]) ||
                               (i + 1 < CONVI_SEARCH_ROWS && values[i + 1] > values[i]);
        passed |= (unsigned)(!is_beaten && !isnan(values[i]) && !(values[i] < threshold)) << i;
    }
    return passed;
}

INLINE void add_peak(const convi_search_args *args, GLOBAL convi_peak_buffer *list,
                     convi_gpu_peak peak)
{
    const unsigned slot = ATOMIC_ADD(&list->count, 1u);
    if (slot < (unsigned)args->capacity)
        ((GLOBAL convi_gpu_peak *)(best_peaks_of(list) + args->best_peaks))[slot] = peak;
    else if (slot > INT_MAX)
        ATOMIC_ADD(&list->count, ~0u);
}

/* A work-item takes CONVI_SEARCH_ROWS positions of one column, in one plane or in the winners. */
INLINE void search_column(const convi_search_args *args, search_buffers in,
                          LOCAL unsigned *group_rank, int plane_index, int item)
{
    const int own = args->first + plane_index;
    const convi_region region =
        convi_clip_region(args->region, in.templates[own].rows, in.templates[own].columns);
    const int top = item / region.stride * CONVI_SEARCH_ROWS, x = item % region.stride;
    if (top >= region.rows || x >= region.columns)
        return;
    GLOBAL const float *plane =
        args->has_winners ? in.winners : in.planes + plane_index * region.area;
    unsigned passed =
        screen_column(plane + top * region.stride + x, region.stride, region.rows - top, args->sign,
                      args->has_winners ? -INFINITY : in.templates[own].min_signed_score);
    while (passed != 0) {
        const int i = 31 - clz(passed), y = top + i, at = y * region.stride + x;
        passed ^= 1u << i;
        const int k = args->has_winners ? ((GLOBAL int *)in.winners)[region.area + at] : own;
        const float value = signed_score(plane[at], args->sign);
        const float threshold = in.templates[k].min_signed_score;
        if (value < threshold || !is_local_max(&region, args->sign, plane, y, x, value))
            continue;
        if (isnan(threshold)) {
            offer_best(args, group_rank, best_peaks_of(in.list) + k, at, value);
        } else if (!args->is_second_pass) {
            const convi_gpu_peak peak = {in.templates[k].index, region.top + y, region.left + x,
                                         plane[at]};
            add_peak(args, in.list, peak);
        }
    }
}

/* Follows the search of a region. Keeps its best peak for template `k`, if that is the best yet. */
INLINE void update_best_peak(const convi_search_args *args, search_buffers in, int k)
{
    GLOBAL convi_best_peak *best = best_peaks_of(in.list) + k;
    if (k >= args->best_peaks || best->rank == 0)
        return;
    const int position = (int)~best->position, stride = args->region.stride;
    const float value = value_of(best->rank), old = best->peak.score * args->sign;
    const convi_gpu_peak peak = {in.templates[k].index, args->region.top + position / stride,
                                 args->region.left + position % stride, value * args->sign};
    /* Regions come in row order, so of two equal peaks in one row the left one came first. */
    if (!best->has_peak || value > old || (value == old && peak.y < best->peak.y))
        best->peak = peak;
    best->has_peak = true;
    best->rank = best->position = 0;
}

/* An argmax over templates at one position. Among equal scores the problem's first one wins. */
INLINE void update_winner(const convi_search_args *args, search_buffers in, int at)
{
    const convi_region region = args->region;
    if (at >= region.rows * region.stride || at % region.stride >= region.columns)
        return;
    GLOBAL int *numbers = (GLOBAL int *)in.winners + region.area;
    float best = args->has_winners ? signed_score(in.winners[at], args->sign) : NAN;
    int winner = args->has_winners ? numbers[at] : args->first;
#pragma unroll 4
    for (int i = 0; i < args->count; i++) {
        const int k = args->first + i;
        const float value = signed_score(in.planes[i * region.area + at], args->sign);
        if (isnan(best) || value > best ||
            (value == best && in.templates[k].index < in.templates[winner].index)) {
            best = value;
            winner = k;
        }
    }
    in.winners[at] = best * args->sign;
    numbers[at] = winner;
}

#endif
