/*
 * Device code for CUDA and OpenCL: how the check and the repair find their data.
 *
 * Beside the macros of backend_opencl/cl/common.cl, the file that includes this defines
 * `repair_images` and two functions on them:
 * - read_samples(images, n, c, y, x, gap, last, to) reads POINTS samples of a row,
 *   at min(x + i * gap, last), by way of the border.
 * - write_outputs(images, n, k, y, x, down, across, chosen, sums) applies the residual and the
 * clamp to sums[i] for each bit i of `chosen`, and stores it at (y + i * down, x + i * across).
 */
#ifndef CONVI_GPU_FFT_REPAIR_TILE_H
#define CONVI_GPU_FFT_REPAIR_TILE_H

#include "gpu/fft/line_points.h"
#include "gpu/fft/repair_args.h"

typedef struct repair_run {
    const convi_repair_args *job;
    const repair_images *images;
    GLOBAL const unsigned char *constants;
    GLOBAL unsigned char *spectra, *workspace;
} repair_run;

#define PLACED(type, base, units) ((GLOBAL type *)((base) + (size_t)(units)*CONVI_REPAIR_UNIT))
#define IN_WORKSPACE(type, run, part) PLACED(type, (run)->workspace, (run)->job->part)
#define IN_CONSTANTS(type, run, part) PLACED(const type, (run)->constants, (run)->job->part)

typedef struct repair_tile {
    int index, n, group;
    int top, left, rows, columns; /* Of its outputs. */
} repair_tile;

INLINE repair_tile tile_of(const convi_repair_args *job, int index)
{
    const int place = index / job->groups, row = place / job->x.tiles;
    repair_tile tile;
    tile.index = index;
    tile.n = row / job->y.tiles;
    tile.group = index % job->groups;
    tile.top = row % job->y.tiles * job->y.step;
    tile.left = place % job->x.tiles * job->x.step;
    tile.rows = min(job->y.step, job->y.outputs - tile.top);
    tile.columns = min(job->x.step, job->x.outputs - tile.left);
    return tile;
}

/* This work-item's POINTS samples of a row that starts at `x`, repeating the last of `width`. */
INLINE void tile_samples(const repair_run *run, const repair_tile *tile, int c, int y, int x,
                         int width, float *samples)
{
    const convi_repair_args *job = run->job;
    const int members = job->x.size / POINTS, first = job->x.first + tile->left + x;
    read_samples(run->images, tile->n, tile->group * job->channels + c,
                 job->y.first + tile->top + y, first + (ITEM & (members - 1)), members,
                 first + width - 1, samples);
}

/* How many places, a dilation apart, lie within `count`. Division is slow, and seldom needed. */
INLINE int count_dilated(const convi_repair_axis *axis, int count)
{
    return axis->dilation == 1 ? count : (count + axis->dilation - 1) / axis->dilation;
}

/* Outputs that lie a dilation apart share taps. This many blocks of such outputs cover `count`. */
INLINE int count_blocks(const convi_repair_axis *axis, int count, int block)
{
    return min(axis->dilation, count) * ((count_dilated(axis, count) + block - 1) / block);
}

/* A block's first output. It may lie past the last. */
INLINE int block_start(const convi_repair_axis *axis, int count, int block, int index)
{
    const int phases = min(axis->dilation, count);
    return axis->dilation == 1 ? index * block
                               : index % phases + index / phases * block * axis->dilation;
}

#endif
