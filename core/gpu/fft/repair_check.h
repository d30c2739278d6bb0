/*
 * Device code for CUDA and OpenCL: lists the tiles where the main pass may have missed a bound.
 *
 * The bounds hold for a window whose largest magnitude is not far below that of its pair of tiles.
 * The outputs are cut into cells that are smaller than a window, so all the windows of a cell share
 * some samples. One shared sample that is large enough proves the bounds for the whole cell, and on
 * most data the first that is probed will do.
 */
#ifndef CONVI_GPU_FFT_REPAIR_CHECK_H
#define CONVI_GPU_FFT_REPAIR_CHECK_H

#include "gpu/fft/repair_tile.h"

enum { PROBED_SIDE = 8, MAX_PROBES = PROBED_SIDE * PROBED_SIDE };

typedef struct main_pass_result {
    float max_abs;
    unsigned is_near_zero;
} main_pass_result;

/* Reduces over the main pass's pairs that computed any of the tile's outputs. */
INLINE main_pass_result main_pass_result_of(const repair_run *run, const repair_tile *tile)
{
    const convi_repair_args *args = run->args;
    const int plane_pairs = (args->y.main_tiles * args->x.main_tiles + 1) / 2;
    const int bottom = (tile->top + tile->rows - 1) / args->y.main_step;
    const int left = tile->left / args->x.main_step;
    const int right = (tile->left + tile->columns - 1) / args->x.main_step;
    main_pass_result all = {0, 0};
    for (int y = tile->top / args->y.main_step; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            const int position = tile->n * plane_pairs + (y * args->x.main_tiles + x) / 2;
            const int pair = position * args->groups + tile->group;
            all.max_abs = fmax(all.max_abs, IN_WORKSPACE(float, run, max_abs)[pair]);
            all.is_near_zero |= IN_WORKSPACE(unsigned, run, near_zero)[pair];
        }
    return all;
}

/* The offset of a probe. Up to PROBED_SIDE are spread over the samples that a cell shares. */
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
 * Whether each of POINTS cells in a row, from output (y, x) on, shares a sample whose magnitude
 * reaches `threshold` and, if asked, a negative one. A cell's shared samples begin where its last
 * window does.
 */
INLINE bool probe_cells(const repair_run *run, const repair_tile *tile, int y, int x,
                        float threshold, bool needs_negative)
{
    const convi_repair_args *args = run->args;
    const int top = args->y.first + tile->top + last_output(&args->y, y, tile->rows, args->y.cell);
    const int left = args->x.first + tile->left, gap = args->x.cell * args->x.dilation;
    const int last = last_output(&args->x, x, tile->columns, POINTS * args->x.cell);
    real largest[POINTS], lowest[POINTS];
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        largest[i] = 0;
        lowest[i] = needs_negative ? 0 : -1;
    }
    ROLLED
    for (int probes = 0, c = 0, down = 0, across = 0;
         probes < MAX_PROBES && down < count_probes(&args->y); probes++) {
        const int from = left + probe_offset(&args->x, across);
        real samples[POINTS];
        bool is_done = true;
        read_samples(run->images, tile->n, tile->group * args->channels + c,
                     top + probe_offset(&args->y, down), from + x + gap - args->x.dilation, gap,
                     from + last, samples);
        UNROLL
        for (int i = 0; i < POINTS; i++) {
            largest[i] = fmax(largest[i], fabs(samples[i]));
            lowest[i] = fmin(lowest[i], samples[i]);
            is_done &= largest[i] >= threshold && lowest[i] < 0;
        }
        if (is_done)
            return true;
        across = across + 1 < count_probes(&args->x) ? across + 1 : 0;
        c += across == 0;
        down += c == args->channels;
        c = c == args->channels ? 0 : c;
    }
    return false;
}

/*
 * Whether the outputs of the same cells reach `min_output`, but for those that the caller discards.
 * As abs(output) is at most M * S, a large output proves its own accuracy.
 */
INLINE bool kept_outputs_reach(const repair_run *run, const repair_tile *tile, int y, int x,
                               float min_output)
{
    const convi_repair_args *args = run->args;
    const int left = tile->left + x, last = tile->left + tile->columns - 1;
    const int anchor_y = args->y.first + args->y.taps / 2,
              anchor_x = args->x.first + args->x.taps / 2;
    const int bottom = tile->top + min(y + args->y.cell, tile->rows);
    bool reach = true;
    ROLLED
    for (y += tile->top; y < bottom && reach; y++) {
        real outputs[POINTS], anchors[POINTS];
        UNROLL
        for (int i = 0; i < POINTS; i++)
            outputs[i] = read_output(run->images, tile->n, tile->group, y, min(left + i, last));
        read_samples(run->images, tile->n, tile->group, y + anchor_y, left + anchor_x, 1,
                     last + anchor_x, anchors);
        UNROLL
        for (int i = 0; i < POINTS; i++)
            reach &=
                (fabs(outputs[i]) >= min_output) | ((anchors[i] == 0) & (signbit(anchors[i]) != 0));
    }
    return reach;
}

INLINE bool cells_are_accurate(const repair_run *run, const repair_tile *tile, int item)
{
    const convi_repair_args *args = run->args;
    const int across = count_blocks(&args->x, args->x.step, POINTS * args->x.cell);
    const int y = block_start(&args->y, args->y.step, args->y.cell, item / across);
    const int x = block_start(&args->x, args->x.step, POINTS * args->x.cell, item % across);
    if (y >= tile->rows || x >= tile->columns)
        return true;
    const main_pass_result result = main_pass_result_of(run, tile);
    const unsigned code =
        convi_limits_of(args->strictest, CONVI_FFT_ERROR_F32, result.max_abs).window_code;
    const float threshold = code > 0 ? convi_code_ceiling(code) : 0;
    return convi_fits_fft(result.max_abs) &&
           ((code == 0 && !result.is_near_zero) ||
            (args->has_holes && result.is_near_zero &&
             kept_outputs_reach(run, tile, y, x, threshold * args->strictest.gain)) ||
            probe_cells(run, tile, y, x, threshold, result.is_near_zero));
}

/* Checks one run of POINTS cells, of which there are tiles * check_items in all. */
INLINE void check_cells(const repair_run *run, int item)
{
    const convi_repair_args *args = run->args;
    if (item >= args->tiles * args->check_items)
        return;
    const repair_tile tile = tile_of(args, item / args->check_items);
    if (!REAL_IS_F64 && !args->repairs_all &&
        cells_are_accurate(run, &tile, item % args->check_items))
        return;
    GLOBAL unsigned *is_listed =
        &IN_WORKSPACE(convi_tile_record, run, records)[tile.index].is_listed;
    if (ATOMIC_OR(is_listed, 1) == 0)
        IN_WORKSPACE(int, run, list)[ATOMIC_ADD((GLOBAL unsigned *)run->workspace, 1)] = tile.index;
}

#endif
