/*
 * Device code for CUDA and OpenCL: lists the tiles where the main pass may have missed a bound.
 *
 * The outputs are cut into cells that are smaller than a window, so all the windows of a cell share
 * some samples. One of those that is large enough beside the main pass's peak vouches for the whole
 * cell, and on most data the first that is tried will do.
 */
#ifndef CONVI_GPU_FFT_REPAIR_CHECK_H
#define CONVI_GPU_FFT_REPAIR_CHECK_H

#include "gpu/fft/repair_tile.h"

enum { PROBED_SIDE = 8, MAX_PROBES = PROBED_SIDE * PROBED_SIDE };

typedef struct main_result {
    float peak;
    unsigned is_near_zero;
} main_result;

/* Over the pairs that computed any of the tile's outputs. */
INLINE main_result main_result_of(const repair_run *run, const repair_tile *tile)
{
    const convi_repair_args *job = run->job;
    const int places = (job->y.main_tiles * job->x.main_tiles + 1) / 2;
    const int bottom = (tile->top + tile->rows - 1) / job->y.main_step;
    const int left = tile->left / job->x.main_step;
    const int right = (tile->left + tile->columns - 1) / job->x.main_step;
    main_result all = {0, 0};
    for (int y = tile->top / job->y.main_step; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            const int place = tile->n * places + (y * job->x.main_tiles + x) / 2;
            const int pair = place * job->groups + tile->group;
            all.peak = fmax(all.peak, IN_WORKSPACE(float, run, max_abs)[pair]);
            all.is_near_zero |= IN_WORKSPACE(unsigned, run, near_zero)[pair];
        }
    return all;
}

/* The `index`th of up to PROBED_SIDE places that are spread over the samples that a cell shares. */
INLINE int probe_offset(const convi_repair_axis *axis, int index)
{
    const int shared = axis->taps - axis->cell + 1;
    return (shared <= PROBED_SIDE ? index : index * (shared - 1) / (PROBED_SIDE - 1)) *
           axis->dilation;
}

INLINE int count_probes(const convi_repair_axis *axis)
{
    return min(axis->taps - axis->cell + 1, (int)PROBED_SIDE);
}

/* The last of up to `count` outputs that lie a dilation apart, from `start` on and before `end`. */
INLINE int last_output(const convi_repair_axis *axis, int start, int end, int count)
{
    return start + (min(count, count_dilated(axis, end - start)) - 1) * axis->dilation;
}

/*
 * Whether each of POINTS cells in a row, from output (y, x) on, shares a sample above `least` and,
 * if that is asked, a negative one. A cell's shared samples begin where its last window does.
 */
INLINE bool probe_cells(const repair_run *run, const repair_tile *tile, int y, int x, float least,
                        bool needs_negative)
{
    const convi_repair_args *job = run->job;
    const int top = job->y.first + tile->top + last_output(&job->y, y, tile->rows, job->y.cell);
    const int left = job->x.first + tile->left, gap = job->x.cell * job->x.dilation;
    const int last = last_output(&job->x, x, tile->columns, POINTS * job->x.cell);
    float largest[POINTS], lowest[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        largest[i] = 0;
        lowest[i] = needs_negative ? 0 : -1;
    }
    ROLLED
    for (int probes = 0, c = 0, down = 0, across = 0;
         probes < MAX_PROBES && down < count_probes(&job->y); probes++) {
        const int from = left + probe_offset(&job->x, across);
        float samples[POINTS];
        bool is_done = true;
        read_samples(run->images, tile->n, tile->group * job->channels + c,
                     top + probe_offset(&job->y, down), from + x + gap - job->x.dilation, gap,
                     from + last, samples);
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            largest[i] = fmax(largest[i], fabs(samples[i]));
            lowest[i] = fmin(lowest[i], samples[i]);
            is_done &= largest[i] >= least && lowest[i] < 0;
        }
        if (is_done)
            return true;
        across = across + 1 < count_probes(&job->x) ? across + 1 : 0;
        c += across == 0;
        down += c == job->channels;
        c = c == job->channels ? 0 : c;
    }
    return false;
}

INLINE bool cells_are_accurate(const repair_run *run, const repair_tile *tile, int part)
{
    const convi_repair_args *job = run->job;
    const int across = count_blocks(&job->x, job->x.step, POINTS * job->x.cell);
    const int y = block_start(&job->y, job->y.step, job->y.cell, part / across);
    const int x = block_start(&job->x, job->x.step, POINTS * job->x.cell, part % across);
    if (y >= tile->rows || x >= tile->columns)
        return true;
    const main_result result = main_result_of(run, tile);
    const unsigned code =
        convi_limits_of(job->strictest, CONVI_FFT_ERROR_F32, result.peak).window_code;
    return convi_fits_f32_fft(result.peak) &&
           ((code == 0 && !result.is_near_zero) ||
            probe_cells(run, tile, y, x, code > 0 ? convi_code_ceiling(code) : 0,
                        result.is_near_zero));
}

/* Work-items share the job's tiles * check_parts rows of cells. */
INLINE void check_cells(const repair_run *run, int item)
{
    const convi_repair_args *job = run->job;
    if (item >= job->tiles * job->check_parts)
        return;
    const repair_tile tile = tile_of(job, item / job->check_parts);
    if (!job->repairs_all && cells_are_accurate(run, &tile, item % job->check_parts))
        return;
    GLOBAL unsigned *is_listed =
        &IN_WORKSPACE(convi_tile_record, run, records)[tile.index].is_listed;
    if (ATOMIC_OR(is_listed, 1) == 0)
        IN_WORKSPACE(int, run, list)[ATOMIC_ADD((GLOBAL unsigned *)run->workspace, 1)] = tile.index;
}

#endif
