/*
 * Device code for CUDA and OpenCL: how the check and the repair find their data.
 *
 * Beside the macros of backend_opencl/cl/common.cl, the file that includes this defines the type
 * `repair_images` and three functions on it:
 * - read_samples(images, n, c, y, x, gap, last, to) reads POINTS samples of a row, at min(x + i *
 *   gap, last), applying the border.
 * - read_output(images, n, k, y, x) returns an f32 output of the main pass.
 * - write_outputs(images, n, k, y, x, down, across, chosen, sums) applies the epilogue to sums[i]
 *   for each bit i of `chosen`, and stores it at (y + i * down, x + i * across).
 */
#ifndef CONVI_GPU_FFT_REPAIR_TILE_H
#define CONVI_GPU_FFT_REPAIR_TILE_H

#include "gpu/fft/line_points.h"
#include "gpu/fft/repair_args.h"

typedef struct repair_run {
    const convi_repair_args *args;
    const repair_images *images;
    GLOBAL const unsigned char *constants;
    GLOBAL unsigned char *spectra, *workspace;
} repair_run;

#define PLACED(type, base, units) ((GLOBAL type *)((base) + (size_t)(units)*CONVI_REPAIR_UNIT))
#define IN_WORKSPACE(type, run, field) PLACED(type, (run)->workspace, (run)->args->field)
#define IN_CONSTANTS(type, run, field) PLACED(const type, (run)->constants, (run)->args->field)

typedef struct repair_tile {
    int index, n, group;
    int top, left, rows, columns; /* Of its outputs. */
} repair_tile;

INLINE repair_tile tile_of(const convi_repair_args *args, int index)
{
    const int position = index / args->groups, row = position / args->x.tiles;
    repair_tile tile;
    tile.index = index;
    tile.n = row / args->y.tiles;
    tile.group = index % args->groups;
    tile.top = row % args->y.tiles * args->y.step;
    tile.left = position % args->x.tiles * args->x.step;
    tile.rows = min(args->y.step, args->y.outputs - tile.top);
    tile.columns = min(args->x.step, args->x.outputs - tile.left);
    return tile;
}

/* Reads this work-item's samples of a row from `x` on. Past `width`, the last one repeats. */
INLINE void tile_samples(const repair_run *run, const repair_tile *tile, int c, int y, int x,
                         int width, real *samples)
{
    const convi_repair_args *args = run->args;
    const int lanes = args->x.size / POINTS, first = args->x.first + tile->left + x;
    read_samples(run->images, tile->n, tile->group * args->channels + c,
                 args->y.first + tile->top + y, first + (ITEM & (lanes - 1)), lanes,
                 first + width - 1, samples);
}

/* Returns ceil(count / dilation), without a slow division in the usual case. */
INLINE int count_dilated(const convi_repair_axis *axis, int count)
{
    return axis->dilation == 1 ? count : (count + axis->dilation - 1) / axis->dilation;
}

/*
 * A block is `block` outputs that lie a dilation apart, and so share samples. Returns the number of
 * blocks that cover `count` outputs.
 */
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
