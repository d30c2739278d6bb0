/*
 * Device code for CUDA and OpenCL: lists the tiles where the main pass may have missed a bound.
 *
 * The outputs are cut into cells that are smaller than a window, so all the windows of a cell share
 * some samples. One of those that is large enough beside the main pass's peak vouches for the whole
 * cell, and on most data the first that is tried will do.
 */
#ifndef CONVI_REPAIR_CHECK_H
#define CONVI_REPAIR_CHECK_H

#include "gpu/repair_tile.h"

enum { PROBED_SIDE = 8, MAX_PROBES = PROBED_SIDE * PROBED_SIDE };

typedef struct main_result {
    float peak;
    unsigned is_near_zero;
} main_result;

/* Over the pairs that computed any of the tile's outputs. */
INLINE main_result main_result_of(const repair_run *run, const repair_tile *tile)
{
    const convi_repair_job *job = run->job;
    const int places = (job->y.main_tiles * job->x.main_tiles + 1) / 2;
    const int bottom = (tile->top + tile->rows - 1) / job->y.main_step;
    const int left = tile->left / job->x.main_step;
    const int right = (tile->left + tile->columns - 1) / job->x.main_step;
    main_result all = {0, 0};
    for (int y = tile->top / job->y.main_step; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            const int place = tile->n * places + (y * job->x.main_tiles + x) / 2;
            const int pair = place * job->groups + tile->group;
            all.peak = fmax(all.peak, IN_WORKSPACE(float, run, peaks)[pair]);
            all.is_near_zero |= IN_WORKSPACE(unsigned, run, near_zero)[pair];
        }
    return all;
}

/* Up to PROBED_SIDE samples that are spread over the shared ones, from `first` on in the tile. */
typedef struct shared_taps {
    int first, count, gap;
} shared_taps;

/* Along one axis of a cell. The count is 0 if the cell has no outputs. */
INLINE shared_taps taps_of_cell(const convi_repair_job *job, const convi_repair_axis *axis,
                                int origin, int outputs, int cell)
{
    const int side = axis->cell, dilation = axis->dilation;
    const int start = block_start(axis, outputs, side, cell);
    const int members = min(side, count_dilated(axis, outputs - start));
    shared_taps taps = {start + (members - 1) * dilation,
                        members > 0 ? axis->taps - members + 1 : 0, dilation};
    if (job->has_constant_border) { /* It tells nothing, so the image is tried if it is met. */
        const int at = axis->first + origin + taps.first;
        const int before = count_dilated(axis, max(-at, 0));
        const int end = min(taps.count, count_dilated(axis, max(axis->inputs - at, 0)));
        if (before < end) {
            taps.first += before * dilation;
            taps.count = end - before;
        }
    }
    taps.gap *= max(taps.count / PROBED_SIDE, 1);
    taps.count = min(taps.count, (int)PROBED_SIDE);
    return taps;
}

/* Whether some of the shared samples reaches `code` and, if that is asked, some is negative. */
INLINE bool probe_cell(const repair_run *run, const repair_tile *tile, shared_taps y, shared_taps x,
                       unsigned code, bool needs_negative)
{
    bool needs_magnitude = code > 0;
    if (y.count == 0 || x.count == 0)
        return true;
    ROLLED
    for (int i = 0, c = 0, down = 0, across = 0; needs_magnitude || needs_negative; i++) {
        if (i == MAX_PROBES || down == y.count)
            return false;
        const float sample =
            tile_sample(run, tile, c, y.first + down * y.gap, x.first + across * x.gap);
        needs_magnitude &= convi_magnitude_code(sample) < code;
        needs_negative &= !(sample < 0);
        across = across + 1 < x.count ? across + 1 : 0;
        c += across == 0;
        down += c == run->job->channels;
        c = c == run->job->channels ? 0 : c;
    }
    return true;
}

/* Whether this work-item's share of the tile's cells is accurate. */
INLINE bool cells_are_accurate(const repair_run *run, const repair_tile *tile, int part)
{
    const convi_repair_job *job = run->job;
    const main_result result = main_result_of(run, tile);
    if (!convi_fits_f32_fft(result.peak))
        return false;
    const unsigned code =
        convi_limits_of(job->strictest, CONVI_FFT_ERROR_F32, result.peak).window_code;
    const int across = count_blocks(&job->x, tile->columns, job->x.cell);
    const int cells = across * count_blocks(&job->y, tile->rows, job->y.cell);
    for (int cell = part * GROUP + ITEM; cell < cells; cell += job->check_parts * GROUP)
        if (!probe_cell(run, tile, taps_of_cell(job, &job->y, tile->top, tile->rows, cell / across),
                        taps_of_cell(job, &job->x, tile->left, tile->columns, cell % across), code,
                        result.is_near_zero))
            return false;
    return true;
}

/* For each of the job's tiles * check_parts work-groups. */
INLINE void check_tile(const repair_run *run, int work_group)
{
    const convi_repair_job *job = run->job;
    const repair_tile tile = tile_of(job, work_group / job->check_parts);
    if (!job->repairs_all && cells_are_accurate(run, &tile, work_group % job->check_parts))
        return;
    GLOBAL unsigned *is_listed =
        &IN_WORKSPACE(convi_tile_record, run, records)[tile.index].is_listed;
    if (ATOMIC_OR(is_listed, 1) == 0)
        IN_WORKSPACE(int, run, list)[ATOMIC_ADD((GLOBAL unsigned *)run->workspace, 1)] = tile.index;
}

#endif
